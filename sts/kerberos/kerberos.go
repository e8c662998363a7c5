// Package kerberos checks the tickets that browsers and WS-Trust clients send in an Authorization
// header. It is the only user of gokrb5, whose own acceptor keeps its replay cache in one process
// and believes the client about its realm.
package kerberos

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"

	"hansa/internal/database"
	"hansa/sts/claims"
	"hansa/sts/directory"
	"hansa/sts/identity"
	"hansa/sts/once"
	"hansa/sts/trail"
)

// Scheme is the HTTP authentication scheme.
const Scheme = "Negotiate"

// A Realm is a directory whose people may sign in by ticket.
type Realm struct {
	directory *directory.Directory
	keys      *keytab.Keytab
}

// NewRealm takes a keytab file with the keys of the service HTTP/HOST.
func NewRealm(d *directory.Directory, file []byte) (*Realm, error) {
	r := &Realm{d, keytab.New()}
	// The library's error would quote the keys.
	if guard(func() error { return r.keys.Unmarshal(file) }) != nil {
		return nil, errors.New("it is not a keytab")
	}
	strong := r.keys.Entries[:0]
	for _, e := range r.keys.Entries {
		if kind := e.Key.KeyType; kind >= etypeID.AES128_CTS_HMAC_SHA1_96 && kind <= etypeID.AES256_CTS_HMAC_SHA384_192 {
			strong = append(strong, e)
		}
	}
	if r.keys.Entries = strong; len(strong) == 0 {
		return nil, errors.New("it has no AES key")
	}
	return r, nil
}

// guard is for the library's parsers, which index a stranger's bytes without checking.
func guard(parse func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("it is malformed")
		}
	}()
	return parse()
}

// Offered reports whether a request carries a ticket, or something in its place.
func Offered(r *http.Request) bool {
	scheme, _, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, Scheme)
}

// Check returns whose ticket a request carries, or a refusal. A ticket counts once, and only on the intranet.
func Check(ctx context.Context, db *database.DB, realms []*Realm, r *http.Request) (identity.Principal, error) {
	if !trail.OriginOf(ctx).Inside || len(realms) == 0 {
		return identity.Principal{}, identity.Refuse("Windows sign-in is only for the intranet")
	}
	var request messages.APReq
	var realm *Realm
	var sid string
	err := guard(func() (err error) {
		if request, err = parse(r.Header.Get("Authorization")[len(Scheme):]); err != nil {
			return err
		}
		for _, realm = range realms {
			if sid, err = realm.verify(ctx, &request); err == nil {
				break
			}
		}
		return err
	})
	if err != nil {
		return identity.Principal{}, identity.Refuse("the Kerberos ticket is not valid: %s", err)
	}
	name, sent := request.Ticket.DecryptedEncPart.CName.PrincipalNameString(), request.Authenticator
	used := once.Key{Kind: "Kerberos ticket", Party: name, ID: fmt.Sprint(sent.CTime.Unix(), " ", sent.Cusec, " ", sent.SeqNumber)}
	if err := once.Use(ctx, db, used, time.Now().Add(2*once.Skew)); err != nil {
		return identity.Principal{}, err
	}
	who, err := realm.directory.Vouched(ctx, name, sid)
	who.Method = claims.Windows
	return who, err
}

// parse takes a ticket with or without SPNEGO's wrapping.
func parse(text string) (messages.APReq, error) {
	raw, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if wrapper := new(spnego.SPNEGOToken); err == nil && wrapper.Unmarshal(raw) == nil {
		raw = wrapper.NegTokenInit.MechTokenBytes
	}
	var token spnego.KRB5Token
	if err != nil || token.Unmarshal(raw) != nil || !token.IsAPReq() {
		return messages.APReq{}, errors.New("it is something else, such as NTLM")
	}
	return token.APReq, nil
}

// verify returns the client's SID if the ticket is a domain's.
func (r *Realm) verify(ctx context.Context, request *messages.APReq) (sid string, err error) {
	ticket := &request.Ticket
	if ok, err := request.Verify(r.keys, once.Skew, types.HostAddressFromNetIP(trail.Address(ctx).AsSlice()), nil); !ok {
		return "", errors.Join(errors.New("it is not for this service now"), err)
	}
	if from := ticket.DecryptedEncPart.CRealm; from != ticket.Realm {
		return "", fmt.Errorf("it is from another realm, %s", from)
	}
	hasPAC, pac, err := ticket.GetPACType(r.keys, nil, log.New(io.Discard, "", 0))
	if err != nil || !hasPAC {
		return "", err
	}
	if info := pac.KerbValidationInfo; info != nil {
		sid = fmt.Sprint(info.LogonDomainID.String(), "-", info.UserID)
	}
	return sid, nil
}
