package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"

	"hansa/adapters"
	"hansa/adapters/clouds"
	"hansa/adapters/local"
	"hansa/adapters/transfer"
	"hansa/federation/api"
	"hansa/federation/prices"
	"hansa/internal/network"
	"hansa/internal/signin"
)

// stores are those that one data command has opened on this machine.
type stores struct {
	*app
	hc       *http.Client
	signedIn bool
	opened   []*adapters.Store
	places   map[adapters.URL]clouds.Location
}

func (a *app) openStores(own bool, bytesPerSecond int64) (*stores, error) {
	s := &stores{app: a, places: map[adapters.URL]clouds.Location{}}
	err := signin.ErrNotSignedIn
	if !own {
		_, s.hc, err = a.session()
	}
	if s.signedIn = err == nil; errors.Is(err, signin.ErrNotSignedIn) {
		s.hc, err = httpClient("")
	}
	if err != nil {
		return nil, err
	}
	s.hc = network.Throttle(s.hc, bytesPerSecond)
	return s, nil
}

func (s *stores) close() {
	for _, store := range s.opened {
		_ = store.Close()
	}
}

func (s *stores) locate(ctx context.Context, u adapters.URL, write bool) (l transfer.Location, err error) {
	switch l.URL = u; {
	case u.Scheme == "file":
		l.Store, err = local.Open(adapters.URL{Scheme: u.Scheme, Bucket: u.Bucket}.Path())
	case s.signedIn:
		folder, _ := u.CutPattern()
		var taken api.Taken
		l.Store, taken, err = s.openSignedIn(ctx, s.hc, adapters.Access{URL: folder, Write: write})
		if s.places[u] = taken.Cloud.Location(); err == nil && folder == u {
			l.URL = taken.Access[0].URL
		}
	default:
		l.Store, s.places[u], err = openOwn(ctx, s.hc, u)
	}
	if err == nil {
		s.places[l.URL], s.opened = s.places[u], append(s.opened, l.Store)
	}
	return l, err
}

// egress returns what a GB costs to bring here from a URL that has been located.
func (s *stores) egress(u adapters.URL) float64 {
	place := s.places[u]
	if !place.Vendor {
		return 0
	}
	usd, _ := prices.List().Download(place.Cloud, place.Region) // it lists both vendors
	return usd
}

// join opens both sides of a copy, and returns what a GB of it costs.
func (s *stores) join(ctx context.Context, t *transfer.Transfer, from, to adapters.URL) (perGB float64, err error) {
	if from.Scheme == "file" && to.Scheme == "file" && t.Recursive {
		from, to = resolved(from), resolved(to) // a link must not hide that one lies within the other
	}
	if t.From, err = s.locate(ctx, from, false); err != nil {
		return 0, err
	}
	if t.To, err = s.locate(ctx, to, true); err != nil {
		return 0, err
	}
	// One set of settings opens both, so the service can do the work.
	if t.Together = from.Scheme == to.Scheme; t.Together && s.places[from] == s.places[to] {
		return 0, nil
	}
	return s.egress(from), nil
}

func resolved(u adapters.URL) adapters.URL {
	if path, err := filepath.EvalSymlinks(u.Path()); err == nil {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			u, _ = adapters.ParseURL(path) // the system has just given it
		}
	}
	return u
}
