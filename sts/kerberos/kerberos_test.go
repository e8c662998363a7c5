package kerberos

import (
	"encoding/base64"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"

	"hansa/sts/identity"
	"hansa/sts/trail"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Good tickets are tried in the lab. None of these gets as far as the database or the directory.
func TestTicketsThatDoNotCount(t *testing.T) {
	keys := keytab.New()
	check(t, keys.AddEntry("HTTP/sso", "CORP", "a password", time.Now(), 1, etypeID.AES256_CTS_HMAC_SHA1_96))
	file, err := keys.Marshal()
	check(t, err)
	realm, err := NewRealm(nil, file)
	check(t, err)
	// The client says that it is of CORP, whichever realm its ticket names.
	ticket := func(from string, ends time.Time) []byte {
		began := ends.Add(-2 * time.Hour)
		issued, session, err := messages.NewTicket(types.NewPrincipalName(1, "ana"), from, types.NewPrincipalName(2, "HTTP/sso"), "CORP",
			types.NewKrbFlags(), keys, etypeID.AES256_CTS_HMAC_SHA1_96, 1, began, began, ends, ends)
		check(t, err)
		token, err := spnego.NewKRB5TokenAPREQ(client.NewWithPassword("ana", "CORP", "", config.New()), issued, session, nil, nil)
		check(t, err)
		raw, err := token.Marshal()
		check(t, err)
		return raw
	}
	want := func(raw []byte, inside bool, reason string) {
		t.Helper()
		ctx := trail.WithOrigin(t.Context(), trail.Origin{Place: identity.Place{Address: netip.MustParseAddr("10.0.0.1"), Inside: inside}})
		r := &http.Request{Header: http.Header{"Authorization": {"negotiate " + base64.StdEncoding.EncodeToString(raw)}}}
		if _, err := Check(ctx, nil, []*Realm{realm}, r); !identity.IsRefusal(err) || !strings.Contains(err.Error(), reason) {
			t.Fatalf("got %v, want %q", err, reason)
		}
	}
	later := time.Now().UTC().Add(time.Hour)
	want(ticket("CORP", later), false, "only for the intranet")
	want(ticket("CORP", later.Add(-2*time.Hour)), true, "expired")
	want([]byte("NTLMSSP\x00\x01\x00\x00\x00"), true, "NTLM")
	foreign, random := ticket("OTHER", later), rand.New(rand.NewPCG(1, 2))
	want(foreign, true, "another realm")
	for range 500 {
		damaged := append([]byte{}, foreign...)
		damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		want(damaged, true, "not valid")
	}
}
