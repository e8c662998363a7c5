package directory

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"testing"

	"hansa/sts/identity"
)

// element encodes as Active Directory does, with a length of four bytes.
func element(tag byte, content ...string) string {
	n := len(strings.Join(content, ""))
	return string([]byte{tag, 0x84, byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)}) + strings.Join(content, "")
}

func encodeEntry(attribute string, values ...string) string {
	var encoded []string
	for _, value := range values {
		encoded = append(encoded, element(4, value))
	}
	return element(4, "cn=a") + element(0x30, element(0x30, element(4, attribute), element(0x31, encoded...)))
}

// scripted serves one connection, and answers each request with the entry that answer makes of its bytes, if any.
func scripted(t *testing.T, answer func(request string) string) *Directory {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		conn, err := listener.Accept()
		if _ = listener.Close(); err != nil {
			return
		}
		defer conn.Close()
		in := bufio.NewReader(conn)
		for request, err := readMessage(in); err == nil; request, err = readMessage(in) {
			_, content, _ := next(string(request))
			_, id, _ := next(content)
			if entry := answer(content); entry != "" {
				fmt.Fprint(conn, element(0x30, element(2, id), element(tagEntry, entry)))
			}
			fmt.Fprint(conn, element(0x30, element(2, id), element(0x65, "\x0a\x01\x00\x04\x00\x04\x00")))
		}
	}()
	d := New(Config{Name: "corp", URLs: []string{"ldap://" + listener.Addr().String()}, Base: "o=lab"})
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// Samba sends all of an attribute's values at once, so Active Directory's ranges are played here.
func TestRangesAreReadToTheEnd(t *testing.T) {
	for last, want := range map[string]string{encodeEntry("member;range=4-*", "e"): "[[a b c d e]]", "": "did not give a full answer"} {
		columns, err := scripted(t, func(request string) string {
			switch {
			case strings.Contains(request, "range=4-*"):
				return last
			case strings.Contains(request, "range=2-*"):
				return encodeEntry("member;range=2-3", "c", "d")
			case strings.Contains(request, "member"):
				return encodeEntry("member;range=0-1", "a", "b")
			}
			return ""
		}).Search(t.Context(), "(cn=a)", "", []string{"member"})
		if got := fmt.Sprint(columns, err); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNoPasswordIsSentWithoutTLS(t *testing.T) {
	d := scripted(t, func(request string) string {
		if strings.Contains(request, "a secret") {
			t.Error("the password came in the clear")
		}
		return ""
	})
	d.StartTLS, d.BindDN, d.Password = true, "cn=hansa", "a secret"
	if _, err := d.Find(t.Context(), "ana"); !errors.As(err, new(identity.Unavailable)) || !strings.Contains(err.Error(), "does not offer StartTLS") {
		t.Errorf("got %v", err)
	}
}

func TestADamagedEntryIsNeverAShorterOne(t *testing.T) {
	whole, random := encodeEntry("memberOf", "cn=x", "cn=y"), rand.New(rand.NewPCG(1, 2))
	if entry, ok := parseEntry(whole); !ok || fmt.Sprint(entry.DN, entry.GetAttributeValues("memberOf")) != "cn=a[cn=x cn=y]" {
		t.Fatalf("got %+v", entry)
	}
	for n := range len(whole) {
		if _, ok := parseEntry(whole[:n]); ok {
			t.Errorf("the first %d bytes pass", n)
		}
	}
	for range 20_000 { // for panics
		damaged := []byte(whole)
		damaged[random.IntN(len(damaged))], damaged[random.IntN(len(damaged))] = byte(random.Uint32()), byte(random.Uint32())
		parseEntry(string(damaged))
	}
}
