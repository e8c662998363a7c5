// Package oauth is the OAuth 2.0 and OpenID Connect front end of the pipeline,
// at the paths that AD FS uses. Each flow has a file.
package oauth

import (
	"context"
	"embed"
	"maps"
	"net/http"
	"slices"
	"time"

	"hansa/internal/database"
	"hansa/sts/keys"
	"hansa/sts/login"
	"hansa/sts/once"
	"hansa/sts/pipeline"
	"hansa/sts/throttle"
	"hansa/sts/trail"
	"hansa/sts/trust"
)

//go:embed migrations
var migrations embed.FS

// Protocol is this front end's name among a session's participants.
const Protocol = "oidc"

// The paths below the issuer, which is issuerPath on this host.
const (
	issuerPath     = "/adfs"
	keysPath       = "/discovery/keys"
	userinfoPath   = "/userinfo"
	authorizePath  = "/oauth2/authorize"
	signInPath     = "/oauth2/signin"
	tokenPath      = "/oauth2/token"
	revokePath     = "/oauth2/revoke"
	introspectPath = "/oauth2/introspect"
	logoutPath     = "/oauth2/logout"
	signOutPath    = "/oauth2/signout"
	deviceCodePath = "/oauth2/devicecode"
	devicePagePath = "/oauth2/deviceauth"
)

// Server serves the protocol. Set every field, then call Migrate and Mount.
type Server struct {
	DB       *database.DB
	Trust    *trust.Registry
	Pipeline *pipeline.Pipeline
	Login    *login.Login
	Throttle *throttle.Throttle
	Trail    *trail.Trail
	HTTP     *http.Client // reaches clients' back channels
	Now      func() time.Time
}

// Migrate creates or updates the tables.
func (s *Server) Migrate(ctx context.Context) error {
	return s.DB.Migrate(ctx, "sts/oauth", migrations)
}

// Mount adds the routes, in lower case and without a trailing slash.
func (s *Server) Mount(mux *http.ServeMux) {
	for path, answer := range map[string]func(*http.Request) (any, error){"/.well-known/openid-configuration": s.discovery, keysPath: s.keys, userinfoPath: s.userinfo} {
		mux.Handle("GET "+issuerPath+path, s.api(answer))
	}
	mux.Handle("POST "+issuerPath+userinfoPath, s.api(s.userinfo))
	for path, answer := range map[string]endpoint{tokenPath: s.token, revokePath: s.revoke, introspectPath: s.introspect, deviceCodePath: s.beginDevice} {
		mux.Handle("POST "+issuerPath+path, s.api(s.withClient(answer)))
	}
	for _, path := range []string{tokenPath, revokePath, userinfoPath} {
		mux.HandleFunc("OPTIONS "+issuerPath+path, preflight)
	}
	for path, page := range map[string]http.HandlerFunc{
		authorizePath: s.authorize, signInPath: s.signInPage, devicePagePath: s.devicePage, logoutPath: s.logout, signOutPath: s.signOutPage,
	} {
		mux.Handle("GET "+issuerPath+path, page)
		mux.Handle("POST "+issuerPath+path, page)
	}
}

func (s *Server) discovery(*http.Request) (any, error) {
	issuer := s.Pipeline.Issuer
	document := map[string]any{
		"issuer": issuer, "access_token_issuer": s.Pipeline.Entity, "jwks_uri": issuer + keysPath,
		"authorization_endpoint": issuer + authorizePath, "device_authorization_endpoint": issuer + deviceCodePath,
		"userinfo_endpoint": issuer + userinfoPath, "end_session_endpoint": issuer + logoutPath,

		"scopes_supported":                      standardScopes,
		"response_types_supported":              []string{"code", "id_token", "code id_token"},
		"response_modes_supported":              responseModes,
		"grant_types_supported":                 slices.Sorted(maps.Keys(grants)),
		"code_challenge_methods_supported":      []string{"S256"},
		"subject_types_supported":               []string{"public"},
		"id_token_signing_alg_values_supported": []string{"RS256"},
		"claims_supported":                      []string{"iss", "aud", "iat", "exp", "auth_time", "nonce", "sid", "amr", "acr", "sub", "preferred_username", "upn", "unique_name"},
		"request_uri_parameter_supported":       false,

		"frontchannel_logout_supported": true, "frontchannel_logout_session_supported": true,
		"backchannel_logout_supported": true, "backchannel_logout_session_supported": true,
	}
	for name, path := range map[string]string{"token": tokenPath, "revocation": revokePath, "introspection": introspectPath} {
		document[name+"_endpoint"] = issuer + path
		document[name+"_endpoint_auth_methods_supported"] = []string{"private_key_jwt", "client_secret_basic", "client_secret_post", "none"}
		document[name+"_endpoint_auth_signing_alg_values_supported"] = assertionAlgorithms
	}
	return document, nil
}

func (s *Server) keys(r *http.Request) (any, error) {
	published, err := s.Pipeline.Keys.Published(r.Context(), keys.Rolling, keys.Pinned)
	return keys.JWKS(published), err
}

// Collect deletes expired rows.
func (s *Server) Collect(ctx context.Context) error {
	return once.Expire(ctx, s.DB, s.Now(), "sts_codes", "sts_device_codes", "sts_sign_ins", "sts_job_grants")
}
