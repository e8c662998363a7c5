package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"hansa/internal/network"
)

// DiscoveryPath follows a provider's issuer.
const DiscoveryPath = "/.well-known/openid-configuration"

type discovery struct {
	Issuer    string   `json:"issuer"`
	Authorize string   `json:"authorization_endpoint"`
	Token     string   `json:"token_endpoint"`
	Keys      string   `json:"jwks_uri"`
	Userinfo  string   `json:"userinfo_endpoint"`
	Logout    string   `json:"end_session_endpoint"`
	Scopes    []string `json:"scopes_supported"`
	Methods   []string `json:"token_endpoint_auth_methods_supported"`

	keys     *oidc.RemoteKeySet
	verifier *oidc.IDTokenVerifier
	client   *oauth2.Config
	read     time.Time
}

// withClient has the libraries use the server's own, and give up soon.
func (s *Server) withClient(ctx context.Context) context.Context {
	hc := *s.HTTP
	hc.Timeout = requestTime
	return oidc.ClientContext(ctx, &hc)
}

func (s *Server) get(ctx context.Context, address, bearer string) (status int, contentType string, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, "", nil, err
	}
	if req.Header.Set("Accept", "application/json"); bearer != "" {
		req.Header.Set("Authorization", "Bearer "+bearer)
	}
	resp, err := s.HTTP.Do(req)
	if err != nil {
		return 0, "", nil, err
	}
	defer resp.Body.Close()
	contentType, _, _ = mime.ParseMediaType(resp.Header.Get("Content-Type"))
	if body, err = io.ReadAll(io.LimitReader(resp.Body, maxAnswer)); resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s", address, resp.Status)
	}
	return resp.StatusCode, contentType, body, err
}

// discover keeps the last good document through an outage.
func (s *Server) discover(ctx context.Context, p *Provider) (*discovery, error) {
	old := p.discovered.Load()
	if old != nil && s.Now().Sub(old.read) < discoveryFresh {
		return old, nil
	}
	d := &discovery{read: s.Now()}
	_, _, body, err := s.get(ctx, p.URL+DiscoveryPath, "")
	if err == nil {
		err = cmp.Or(json.Unmarshal(body, d), network.CheckURL(d.Authorize), network.CheckURL(d.Token), network.CheckURL(d.Keys), network.CheckURL(cmp.Or(d.Userinfo, d.Keys)))
	}
	if err == nil && strings.TrimSuffix(d.Issuer, "/") != p.URL {
		err = fmt.Errorf("its issuer is %q; set url to that", d.Issuer)
	}
	if err != nil && old != nil {
		*d = *old
		d.read = s.Now().Add(time.Minute - discoveryFresh)
		p.discovered.Store(d)
		return d, nil
	} else if err != nil {
		return nil, p.unavailable(err)
	}
	d.keys = oidc.NewRemoteKeySet(s.withClient(context.Background()), d.Keys)
	d.verifier = oidc.NewVerifier(d.Issuer, d.keys, &oidc.Config{ClientID: p.ClientID, SkipExpiryCheck: true, // within does that, with the provider's skew
		SupportedSigningAlgs: []string{oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA}})
	d.client = &oauth2.Config{ClientID: p.ClientID, ClientSecret: p.Secret, RedirectURL: s.URL + oidcPath + p.Name, Scopes: p.Scopes,
		Endpoint: oauth2.Endpoint{AuthURL: d.Authorize, TokenURL: d.Token, AuthStyle: oauth2.AuthStyleInParams}}
	if p.Secret != "" && (len(d.Methods) == 0 || slices.Contains(d.Methods, "client_secret_basic")) {
		d.client.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
	}
	if p.Scopes == nil {
		for scope, wanted := range map[string]bool{"profile": true, "email": true, "groups": len(p.Groups) > 0 || p.Acceptance != nil, "offline_access": !p.NoRecheck} {
			if wanted && (slices.Contains(d.Scopes, scope) || d.Scopes == nil && (scope == "profile" || scope == "email")) {
				d.client.Scopes = append(d.client.Scopes, scope)
			}
		}
	}
	d.client.Scopes = slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(d.client.Scopes), oidc.ScopeOpenID))))
	p.discovered.Store(d)
	return d, nil
}
