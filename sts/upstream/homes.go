package upstream

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"hansa/internal/network"
	"hansa/sts/identity"
	"hansa/sts/login"
	"hansa/sts/metadata"
)

const (
	maxButtons = 8 // any more are found by searching
	maxFound   = 20
)

func (p *Provider) home() login.Home { return login.Home{ID: p.Name, Title: p.Title} }

func (p *Provider) member(e *metadata.Entity) login.Home {
	return login.Home{ID: p.Name + " " + e.ID, Title: cmp.Or(e.Provider.Name, e.ID), Detail: strings.Join(e.Provider.Scopes[:min(len(e.Provider.Scopes), 3)], ", ")}
}

func (s *Server) admitted(admits func(string) bool) []*Provider {
	return slices.DeleteFunc(slices.Clone(s.current.Load().providers), func(p *Provider) bool { return !admits(p.Name) })
}

// members calls visit for each usable provider in a federation.
func (s *Server) members(p *Provider, visit func(*metadata.Entity)) error {
	entities, err := s.Trust.Entities(p.Source)
	now := s.Now()
	for _, e := range entities {
		if e.Provider != nil && len(e.Provider.SignOn) > 0 && e.Provider.ValidAt(now) {
			visit(e)
		}
	}
	return p.unavailable(err)
}

func (p *Provider) unavailable(cause error) error {
	if cause == nil {
		return nil
	}
	return identity.Unavailable{Reason: "The provider " + p.Title + " cannot be reached", Cause: cause}
}

// Has implements login.Upstream.
func (s *Server) Has(provider string) bool { return s.provider(provider) != nil }

// Homes implements login.Upstream.
func (s *Server) Homes(admits func(string) bool) (homes []login.Home, more bool) {
	for _, p := range s.admitted(admits) {
		if p.Type == Federation || len(homes) == maxButtons {
			more = true
		} else {
			homes = append(homes, p.home())
		}
	}
	return homes, more
}

// Match implements login.Upstream. A domain that several of a federation's members claim matches none.
func (s *Server) Match(hint string, admits func(string) bool) (login.Home, bool) {
	if hint == "" {
		return login.Home{}, false
	}
	providers, domain := s.admitted(admits), strings.ToLower(hint)
	for _, p := range providers {
		if p.Type != Federation && (domain == p.Name || hint == p.Identifier || hint == p.URL || slices.Contains(p.Domains, domain)) {
			return p.home(), true
		}
	}
	if slices.Contains(s.current.Load().taken, domain) {
		return login.Home{}, false
	}
	for _, p := range providers {
		var found []login.Home
		if id := strings.TrimPrefix(hint, p.Name+" "); p.Type == Federation {
			_ = s.members(p, func(e *metadata.Entity) { // one that is not loaded has none
				if e.ID == id || slices.Contains(e.Provider.Scopes, domain) {
					found = append(found, p.member(e))
				}
			})
		}
		if len(found) == 1 {
			return found[0], true
		}
	}
	return login.Home{}, false
}

// Search implements login.Upstream. Every word must occur, in any case and with or without accents.
func (s *Server) Search(text string, admits func(string) bool) (homes []login.Home, total int, err error) {
	const maxText = 200
	text = text[strings.LastIndex(text, "@")+1:]
	text = metadata.Fold(text[:min(len(text), maxText)])
	words := strings.Fields(text)
	if len(words) == 0 {
		return nil, 0, nil
	}
	type match struct {
		login.Home
		rank int
	}
	var matches []match
	consider := func(about string, domains []string, home func() login.Home) {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(about, word) }) {
			matches = append(matches, match{home(), slices.Index([]bool{slices.Contains(domains, words[0]), strings.HasPrefix(about, words[0]), true}, true)})
		}
	}
	for _, p := range s.admitted(admits) {
		if p.Type != Federation {
			consider(metadata.Fold(p.Title+" "+strings.Join(p.Domains, " ")), p.Domains, p.home)
			continue
		}
		err = cmp.Or(err, s.members(p, func(e *metadata.Entity) {
			if !e.Provider.Hidden {
				consider(e.Provider.Words, e.Provider.Scopes, func() login.Home { return p.member(e) })
			}
		}))
	}
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(a.rank-b.rank, len(a.Title)-len(b.Title), strings.Compare(a.Title, b.Title), strings.Compare(a.ID, b.ID))
	})
	for _, m := range matches[:min(len(matches), maxFound)] {
		homes = append(homes, m.Home)
	}
	return homes, len(matches), err
}

// ForFactor implements login.Upstream.
func (s *Server) ForFactor(who identity.Principal) (login.Home, bool) {
	p := s.provider(who.Provider)
	if p == nil || p.wanted(&trip{Trip: login.Trip{Factor: true}}) == "" {
		return login.Home{}, false
	} else if p.Type != Federation {
		return p.home(), true
	}
	return login.Home{ID: p.Name + " " + issuerOf(who.Subject)}, true
}

// Onward implements login.Upstream.
func (s *Server) Onward() string {
	if len(s.current.Load().providers) == 0 {
		return ""
	} else if u, err := url.Parse(s.URL); err == nil && network.IsLoopback(u.Hostname()) {
		return " https: http://127.0.0.1:* http://localhost:*"
	}
	return " https:"
}
