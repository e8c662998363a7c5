package partner

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"hansa/federation"
	"hansa/internal/audit"
	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/internal/database/dbtest"
	"hansa/internal/network"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func each(t *testing.T, test func(*testing.T, Registry)) {
	dbtest.Each(t, func(t *testing.T, db *database.DB) {
		if err := errors.Join(Migrate(t.Context(), db), audit.Migrate(t.Context(), db)); err != nil {
			t.Fatal(err)
		}
		test(t, Registry{DB: db, HTTP: must(network.Loopback("")), Config: &federation.Config{Organisation: "league"}})
	})
}

func TestLevelsOfProof(t *testing.T) {
	each(t, func(t *testing.T, r Registry) {
		ctx := t.Context()
		var answer atomic.Value
		var visits atomic.Int32
		serve := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			visits.Add(1)
			fmt.Fprint(w, "\uFEFF", answer.Load(), "\r\n") // as Notepad saves it
		})
		plain, secure := httptest.NewServer(serve), httptest.NewTLSServer(serve)
		elsewhere := httptest.NewServer(http.RedirectHandler(plain.URL, http.StatusFound))
		echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, strings.TrimPrefix(r.URL.Path, WellKnown)) }))
		for _, s := range []*httptest.Server{plain, secure, elsewhere, echo} {
			defer s.Close()
		}
		pin, accepted := []string{Pin(secure.Certificate())}, x509.NewCertPool()
		accepted.AddCert(secure.Certificate())
		for _, c := range []struct {
			url   string
			pins  []string
			roots *x509.CertPool
			want  federation.Proof
		}{
			{echo.URL, nil, accepted, federation.Permissive},
			{elsewhere.URL, nil, accepted, federation.Permissive},
			{plain.URL, pin, accepted, federation.Verified},
			{secure.URL, []string{"sha256:" + strings.Repeat("0", 64)}, accepted, federation.Verified},
			{secure.URL, pin, x509.NewCertPool(), federation.Encrypted},
			{strings.Replace(secure.URL, "127.0.0.1", "localhost", 1), pin, accepted, federation.Encrypted}, // the certificate is another host's
			{secure.URL, pin, accepted, federation.Trusted},
		} {
			network.Base(r.HTTP).TLSClientConfig.RootCAs = c.roots
			before, standing := visits.Load(), must(r.Proofs(ctx))["guild"]
			answer.Store(must(r.Receive(ctx, Request{Name: "guild", URL: c.url, Pins: c.pins})).Answer)
			if visits.Load() != before || must(r.Proofs(ctx))["guild"] != standing {
				t.Error("a stranger's request made the server dial, or changed a partner")
			}
			if p := must(r.Approve(ctx, "guild")); p.Proof != c.want || must(r.Proofs(ctx))["guild"] != c.want {
				t.Errorf("%+v is %s: %s", c, p.Proof, p.Why)
			}
		}

		recheck := func(statement string, want federation.Proof) {
			t.Helper()
			must(r.DB.Exec(ctx, statement))
			if err := r.CheckDue(ctx); err != nil || must(r.Proofs(ctx))["guild"] != want {
				t.Errorf("after %q, the guild is %+v: %v", statement, must(r.List(ctx)), err)
			}
		}
		right := answer.Swap("another's now")
		recheck(`UPDATE partners SET checked = 1`, federation.Permissive)
		answer.Store(right)
		recheck(`UPDATE partners SET why = 'not due'`, federation.Permissive)
		recheck(`UPDATE partners SET checked = checked - 400000`, federation.Trusted)
		secure.Close()
		recheck(`UPDATE partners SET checked = 1`, federation.Trusted)
		recheck(`UPDATE partners SET checked = 1, answered = 1`, federation.Permissive)
		must(r.End(ctx, "guild"))
		if proof, ever := must(r.Proofs(ctx))["guild"]; !ever || proof != federation.NoPartner {
			t.Errorf("after its end the guild is %v", proof)
		}
	})
}

func TestStrangersRequestsAreCheckedAndBounded(t *testing.T) {
	each(t, func(t *testing.T, r Registry) {
		for _, req := range []Request{
			{Name: "league", URL: "https://a.example"}, {Name: "local", URL: "https://a.example"}, {Name: "A b", URL: "https://a.example"},
			{Name: "a", URL: "http://a.example"}, {Name: "a", URL: "https://a.example/~user"}, {Name: "a", URL: "https://a.example?x"}, {Name: "a", URL: "https://а.example"},
			{Name: "a", URL: "https://a.example", Contact: "a\x00"}, {Name: "a", URL: "https://a.example", Pins: []string{"x y"}},
		} {
			if _, err := r.Receive(t.Context(), req); !errors.As(err, new(*config.Error)) {
				t.Errorf("%+v gave %v", req, err)
			}
		}
		var last Challenge
		for range maxWaiting {
			last = must(r.Receive(t.Context(), Request{Name: "a", URL: "https://a.example"}))
		}
		if _, err := r.Receive(t.Context(), Request{Name: "b", URL: "https://b.example"}); !errors.Is(err, ErrFull) {
			t.Errorf("one request too many gave %v", err)
		}
		if _, err := r.Approve(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), "give an id") {
			t.Errorf("a name that many have gave %v", err)
		}
		must(r.Decline(t.Context(), last.ID))
		must(r.Receive(t.Context(), Request{Name: "b", URL: "https://b.example"}))
	})
}
