// Package ststest runs a real token service for tests.
package ststest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"hansa/internal/database"
	"hansa/internal/seal"
	"hansa/internal/signin"
	"hansa/sts"
	"hansa/sts/accounts"
)

// The account that every Server starts with, and its one site.
const (
	User     = "ana"
	Password = "correct horse"
	Site     = "urn:hansa:site:aws-eu"
	Audience = "sts.amazonaws.com"
)

// Server is two nodes on one database behind one HTTPS address. They take
// requests in turn, so a flow that keeps state in a node fails.
type Server struct {
	URL       string
	HTTP      *http.Client // trusts the server
	DB        *database.DB
	Box       *seal.Box
	Config    sts.Config
	Nodes     [2]*sts.Server
	Accounts  *accounts.Store
	Account   accounts.Account // User's
	BrokerKey *ecdsa.PrivateKey
	Broker    *signin.Service
	Down      atomic.Bool  // answer 502, as a proxy would
	Requests  atomic.Int64 // served so far

	ahead atomic.Int64
}

// New starts a server on SQLite, configured as hansa serve would.
func New(t testing.TB) *Server {
	t.Helper()
	db, err := database.Open(t.Context(), filepath.Join(t.TempDir(), "sts.db"))
	Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return On(t, db)
}

// On is New for a given database.
func On(t testing.TB, db *database.DB) *Server {
	t.Helper()
	s := &Server{DB: db, BrokerKey: NewKey(t)}
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.Down.Load() {
			http.Error(w, "no server", http.StatusBadGateway)
			return
		}
		s.Nodes[s.Requests.Add(1)%2].ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	s.URL, s.HTTP = front.URL, front.Client()
	s.HTTP.Transport.(*http.Transport).MaxIdleConnsPerHost = 64
	s.Config = sts.Config{
		URL:  s.URL,
		Now:  s.Now,
		HTTP: s.HTTP,
		Parties: []sts.Party{
			{Name: "broker", Identifier: signin.BrokerResource, DiscoveryIssuer: true, Clients: []string{signin.CLIClient, signin.BrokerClient}, Agents: true},
			{Name: "aws-eu", Identifier: Site, Audience: Audience, Lifetime: 15 * time.Minute,
				Clients: []string{signin.BrokerClient}, Claims: map[string]string{"amr": "groups"}},
		},
		Clients: []sts.Client{
			{ID: signin.CLIClient, Name: "Hansa command line", RedirectURIs: []string{"http://127.0.0.1/callback"}, Offline: true},
			{ID: signin.BrokerClient, Key: s.BrokerKey.Public(), JobGrants: true, Admin: true},
		},
	}
	var err error
	s.Box, err = seal.New(seal.NewKey())
	Check(t, err)
	for i := range s.Nodes {
		s.Nodes[i], err = sts.New(t.Context(), s.Config, db, s.Box, slog.New(slog.NewTextHandler(t.Output(), nil)))
		Check(t, err)
	}
	s.Accounts, err = accounts.Open(t.Context(), db)
	Check(t, err)
	s.Account, err = s.Accounts.Add(t.Context(), User, Password, []string{"analysts", "staff"})
	Check(t, err)

	s.Broker = signin.NewService(s.HTTP, s.URL, signin.BrokerClient, s.BrokerKey)
	return s
}

// Now is the server's clock.
func (s *Server) Now() time.Time { return time.Now().Add(time.Duration(s.ahead.Load())) }

// Advance moves the server's clock, and no client's.
func (s *Server) Advance(d time.Duration) { s.ahead.Add(int64(d)) }

// Reload gives both nodes Config as it is now.
func (s *Server) Reload(t testing.TB) {
	t.Helper()
	for _, node := range s.Nodes {
		Check(t, node.Reload(s.Config))
	}
}

// SignIn signs User in as the command line does.
func (s *Server) SignIn(t testing.TB) *oauth2.Token {
	t.Helper()
	token, err := s.SignInAs(t, User, Password)
	Check(t, err)
	return token
}

// SignInAs is SignIn with any name and password.
func (s *Server) SignInAs(t testing.TB, user, password string) (*oauth2.Token, error) {
	return signin.Browser(t.Context(), s.HTTP, s.URL, func(url string) error {
		return signin.FillForm(t.Context(), s.HTTP, url, user, password)
	})
}

// NewKey returns a key for a client.
func NewKey(t testing.TB) *ecdsa.PrivateKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Check(t, err)
	return key
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
