package sts

import (
	"net/http"
	"strings"
	"time"

	"hansa/internal/audit"
	"hansa/internal/network"
	"hansa/sts/admin"
	"hansa/sts/identity"
	"hansa/sts/login"
	"hansa/sts/proxy"
	"hansa/sts/trail"
	"hansa/sts/upstream"
)

const (
	// maxBody has room for the token of a person in the most groups allowed.
	maxBody = 256 << 10
	// readTimeout is set for each request, as the host may also take large uploads.
	readTimeout = 30 * time.Second
)

// ServeHTTP serves the paths below /adfs and /FederationMetadata.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout)) // not every writer has one

	place, status := s.place(r)
	if status != 0 {
		w.WriteHeader(status)
		return
	}
	target := *r.URL
	target.Path, target.RawPath = canonicalPath(target.Path), ""
	r = r.WithContext(trail.WithOrigin(r.Context(), trail.Origin{Place: place, Path: r.URL.Path, UserAgent: r.UserAgent()}))
	r.URL, r.Body = &target, http.MaxBytesReader(w, r.Body, maxBody)
	s.mux.ServeHTTP(w, r)
}

// passive serves the one address that SAML and WS-Federation share, for parties and providers.
func passive(browser *login.Login, providers *upstream.Server, saml, wsfed http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch err := r.ParseForm(); {
		case err != nil:
			browser.Problem(w, r, audit.Event{Action: "token.issue"}, identity.Refuse("the request cannot be read: %s", err))
		case providers.Takes(w, r):
		case r.Form.Has("wa"):
			wsfed.ServeHTTP(w, r)
		default:
			saml.ServeHTTP(w, r)
		}
	}
}

// canonicalPath ignores case and a trailing slash, as AD FS does. Only a
// client's id keeps its case.
func canonicalPath(path string) string {
	if path != "/" {
		path = strings.TrimSuffix(path, "/")
	}
	if n := len(admin.ClientsPath); len(path) > n && strings.EqualFold(path[:n], admin.ClientsPath) {
		return admin.ClientsPath + path[n:]
	}
	return strings.ToLower(path)
}

// place returns where a request came from, or the status with which to turn it away.
func (s *Server) place(r *http.Request) (identity.Place, int) {
	cfg := s.config.Load()
	switch place, err := cfg.Proxies.Place(r); {
	case err != nil:
		return place, http.StatusForbidden
	case place.Proxy == "":
		return s.Pipeline.Common.Load().Place(network.Caller(r, cfg.BehindProxy)), 0
	case r.URL.Path == proxy.CheckPath:
		return place, http.StatusNoContent
	case !proxy.IsPublic(r.URL.Path): // whatever a proxy that has been taken over may send
		return place, http.StatusNotFound
	default:
		return place, 0
	}
}
