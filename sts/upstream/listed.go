package upstream

import "hansa/sts/metadata"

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
