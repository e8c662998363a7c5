package signin

import (
	"context"
	"net/url"

	"golang.org/x/oauth2"
)

// SignInURL starts the code flow for a web application that calls the broker as the person.
func (s *Service) SignInURL(redirect, state, verifier string) string {
	config := oauth2.Config{ClientID: s.id, RedirectURL: redirect, Scopes: []string{"openid"}, Endpoint: oauth2.Endpoint{AuthURL: s.server.endpoint("authorize")}}
	return config.AuthCodeURL(state, forBroker, oauth2.S256ChallengeOption(verifier))
}

// Exchange ends the code flow.
func (s *Service) Exchange(ctx context.Context, redirect, code, verifier string) (*oauth2.Token, error) {
	return s.request(ctx, url.Values{"grant_type": {"authorization_code"}, "redirect_uri": {redirect}, "code": {code}, "code_verifier": {verifier}}, nil)
}

// Refresh returns new tokens, as long as the person's sign-in stands.
func (s *Service) Refresh(ctx context.Context, refreshToken string) (*oauth2.Token, error) {
	return s.request(ctx, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refreshToken}}, nil)
}

// SignOutURL ends the browser's session at the token service, and so at every application.
func (s *Service) SignOutURL(idToken string) string {
	return s.server.endpoint("logout") + "?" + url.Values{"id_token_hint": {idToken}}.Encode()
}
