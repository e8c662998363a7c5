package upstream

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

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

func usable(e *metadata.Entity, now time.Time) bool {
	return e != nil && e.Provider != nil && len(e.Provider.SignOn) > 0 && e.Provider.ValidAt(now)
}

// members calls visit for each usable provider in a federation.
func (s *Server) members(p *Provider, visit func(*metadata.Entity)) error {
	entities, err := s.Trust.Entities(p.Source)
	now := s.Now()
	for _, e := range entities {
		if usable(e, now) {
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
		if p.Type != Federation {
			continue
		}
		entities, _ := s.Trust.Entities(p.Source)                                                                       // one that is not loaded has none
		if e := entities[strings.TrimPrefix(hint, p.Name+" ")]; usable(e, s.Now()) && strings.ContainsAny(hint, ": ") { // never a domain
			return p.member(e), true
		}
		var found []login.Home
		_ = s.members(p, func(e *metadata.Entity) {
			if slices.Contains(e.Provider.Scopes, domain) {
				found = append(found, p.member(e))
			}
		})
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
	order := func(a, b match) int {
		if coarse := cmp.Or(a.rank-b.rank, len(a.Title)-len(b.Title)); coarse != 0 {
			return coarse
		}
		return cmp.Or(strings.Compare(a.Title, b.Title), strings.Compare(a.ID, b.ID))
	}
	var best []match // in order
	consider := func(title, about string, domains []string, home func() login.Home) {
		if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(about, word) }) {
			return
		}
		total++
		m := match{login.Home{Title: title}, slices.Index([]bool{slices.Contains(domains, words[0]), strings.HasPrefix(about, words[0]), true}, true)}
		if len(best) < maxFound || order(m, best[maxFound-1]) < 0 {
			m.Home = home()
			at, _ := slices.BinarySearchFunc(best, m, order)
			best = slices.Insert(best, at, m)
			best = best[:min(len(best), maxFound)]
		}
	}
	for _, p := range s.admitted(admits) {
		if p.Type != Federation {
			consider(p.Title, metadata.Fold(p.Title+" "+strings.Join(p.Domains, " ")), p.Domains, p.home)
			continue
		}
		err = cmp.Or(err, s.members(p, func(e *metadata.Entity) {
			if !e.Provider.Hidden {
				consider(cmp.Or(e.Provider.Name, e.ID), e.Provider.Words, e.Provider.Scopes, func() login.Home { return p.member(e) })
			}
		}))
	}
	for _, m := range best {
		homes = append(homes, m.Home)
	}
	return homes, total, err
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

// Each gives do every provider. One that is a single SAML or WS-Federation service comes with its
// description, or with why there is none.
func (s *Server) Each(do func(*Provider, *metadata.Provider, error)) {
	for _, p := range s.current.Load().providers {
		if p.Type == Federation || p.Type == OIDC {
			do(p, nil, nil)
		} else {
			described, err := s.described(p, p.Identifier)
			do(p, described, err)
		}
	}
}
