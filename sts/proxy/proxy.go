// Package proxy is the token service's front in the DMZ, and the server's check of it. The proxy has
// no signing key and no database. Its secret lets it say only that a request comes from outside, and from where.
package proxy

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"hansa/internal/network"
	"hansa/sts/identity"
	"hansa/sts/pages"
	"hansa/sts/secret"
)

const (
	proofHeader  = "Hansa-Proxy"
	clientHeader = "Hansa-Client"
	// CheckPath answers 204 to a proxy that the server knows.
	CheckPath = "/adfs/proxy"
)

// public are the token service's paths for the outside, in lower case, each with all below it.
var public = []string{
	"/adfs/ls", "/adfs/oauth2", "/adfs/.well-known", "/adfs/discovery", "/adfs/userinfo", "/adfs/signout", pages.AccountPath, pages.LogoPath,
	"/adfs/services/trust/13/usernamemixed", "/adfs/services/trust/2005/usernamemixed", "/adfs/services/trust/mex", "/adfs/services/trust/artifactresolution",
	"/federationmetadata",
}

// IsPublic reports whether the outside may reach a path of the token service.
func IsPublic(requested string) bool { return covers(public, strings.ToLower(requested)) }

// covers refuses a path that a server might read as another.
func covers(prefixes []string, requested string) bool {
	clean := path.Clean(requested)
	return clean == strings.TrimSuffix(requested, "/") && !strings.Contains(clean, `\`) && slices.ContainsFunc(prefixes, func(prefix string) bool {
		prefix = strings.TrimSuffix(prefix, "/")
		return clean == prefix || strings.HasPrefix(clean, prefix+"/")
	})
}

// ErrUnknown is the server's answer to a proxy whose secret it does not have.
var ErrUnknown = errors.New("the server does not know this proxy; run `hansa proxy add` there")

// Known holds the names of a server's proxies by the SHA-256 of their secrets.
type Known map[string]string

// Place returns where a request that passed a proxy came from. It returns the zero Place for one that
// passed none, and ErrUnknown for one that only says so.
func (k Known) Place(r *http.Request) (identity.Place, error) {
	if _, claimed := r.Header[proofHeader]; !claimed {
		return identity.Place{}, nil
	}
	presented := []byte(secret.Hash(r.Header.Get(proofHeader)))
	for hash, name := range k {
		if subtle.ConstantTimeCompare(presented, []byte(hash)) == 1 {
			address, _ := netip.ParseAddr(r.Header.Get(clientHeader))
			return identity.Place{Address: address, Proxy: name}, nil
		}
	}
	return identity.Place{}, ErrUnknown
}

// A Proxy forwards the public endpoints to a server.
type Proxy struct {
	URL, Server *url.URL // where people, and where the proxy, reach the host
	Secret      string
	// Publish are more paths to forward, such as the broker's. None opens more of the token service.
	Publish     []string
	BehindProxy bool
	HTTP        *http.Client
	Log         *slog.Logger
}

// transport expects the certificate of the public name at the server's inner address.
func (p *Proxy) transport() http.RoundTripper {
	transport := network.Base(p.HTTP).Clone()
	transport.Proxy, transport.TLSClientConfig.ServerName = nil, p.URL.Hostname()
	return transport
}

// Check asks the server whether it knows the proxy.
func (p *Proxy) Check(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.Server.JoinPath(CheckPath).String(), nil)
	if err != nil {
		return err
	}
	req.Host, req.Close = p.URL.Host, true
	req.Header.Set(proofHeader, p.Secret)
	resp, err := p.transport().RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusNoContent:
		return nil
	case http.StatusForbidden:
		return ErrUnknown
	}
	return fmt.Errorf("the server answered %s", resp.Status)
}

// Handler returns the proxy's HTTP handler.
func (p *Proxy) Handler() http.Handler {
	forward := &httputil.ReverseProxy{
		Transport: p.transport(), ErrorLog: slog.NewLogLogger(p.Log.Handler(), slog.LevelDebug),
		// This runs after the hop-by-hop headers are gone, so a client cannot have the marks dropped by naming them.
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(p.Server)
			r.Out.URL.RawQuery, r.Out.Host = r.In.URL.RawQuery, p.URL.Host // a signature may cover the query as it is
			client := network.Caller(r.In, p.BehindProxy).String()
			r.Out.Header.Set(proofHeader, p.Secret)
			r.Out.Header.Set(clientHeader, client)
			r.Out.Header.Set("X-Forwarded-For", client)
			r.Out.Header.Del("Upgrade")
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() == nil {
				p.Log.ErrorContext(r.Context(), "cannot reach the server", "error", err)
			}
			pages.Show(w, http.StatusBadGateway, pages.Page{Template: "message", Title: "Cannot sign you in", Error: "The server cannot be reached. Try again shortly."})
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requested := r.URL.Path; !IsPublic(requested) && (covers([]string{"/adfs"}, strings.ToLower(requested)) || !covers(p.Publish, requested)) {
			http.NotFound(w, r)
			return
		}
		forward.ServeHTTP(w, r)
	})
}
