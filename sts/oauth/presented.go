package oauth

import (
	"context"
	"net/http"
	"strings"

	"hansa/sts/identity"
	"hansa/sts/pipeline"
	"hansa/sts/trust"
)

// signInOf returns the sign-in that a person's access token comes from, if it still stands.
func (s *Server) signInOf(ctx context.Context, token pipeline.Presented) (in signIn, err error) {
	if token.SID == "" {
		return in, identity.Refuse("the token does not come from a person's own sign-in")
	}
	err = s.DB.QueryRow(ctx, `SELECT details FROM sts_sign_ins WHERE id = $1 AND expires_at > $2`, token.SID, s.Now().UnixMilli()).
		Scan(jsonColumn{&in})
	if err == nil {
		in.known, err = s.Pipeline.Accept(ctx, in.Person, false)
	}
	return in, orRefusal(err, errSignInEnded)
}

// presented checks a person's access token for the party with that identifier.
func (s *Server) presented(ctx context.Context, raw, identifier string) (token pipeline.Presented, in signIn, err error) {
	party, err := s.Trust.Party(identifier)
	if err == nil {
		token, err = s.Pipeline.Verify(ctx, raw, party)
	}
	if err == nil {
		in, err = s.signInOf(ctx, token)
	}
	return token, in, err
}

func (s *Server) userinfo(r *http.Request) (any, error) {
	ctx := r.Context()
	scheme, raw, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		raw = r.PostFormValue("access_token")
	}
	token, in, err := s.presented(ctx, raw, trust.UserinfoResource)
	if err != nil {
		return nil, as("invalid_token", err)
	}
	request := pipeline.Request{Person: &in.Person, Known: &in.known, Scope: token.Scope}
	if request.Client, err = s.Trust.Client(ctx, token.Client); err != nil {
		return nil, as("invalid_token", err)
	}
	request.Party, _ = s.Trust.Party(trust.UserinfoResource)
	request.ID = s.idRequest(request.Client)
	profile, err := s.Pipeline.UserInfo(ctx, request)
	return profile, as("invalid_token", err)
}

// introspect tells a client of the tokens that it was given or is meant to accept.
func (s *Server) introspect(ctx context.Context, c call) (any, error) {
	if c.client.Public() || c.client.Closed != "" {
		return nil, refuse("invalid_client", "only an open client with a key or a secret may ask")
	}
	about, err := s.inspect(ctx, c.client, c.Get("token"))
	if identity.IsRefusal(err) {
		return map[string]any{"active": false}, nil
	} else if err != nil {
		return nil, err
	}
	about["active"] = true
	return about, nil
}

func (s *Server) inspect(ctx context.Context, asker trust.Client, raw string) (map[string]any, error) {
	if !strings.Contains(raw, ".") {
		in, usedAt, err := s.findSignIn(ctx, asker, raw)
		if err == nil && usedAt != 0 {
			err = errSignInEnded
		} else if err == nil {
			_, err = s.Pipeline.Accept(ctx, in.Person, false)
		}
		return map[string]any{"client_id": in.Client, "scope": in.Scope}, err
	}
	var all map[string]any
	token, err := s.Pipeline.Read(ctx, raw, &all)
	if err != nil {
		return nil, err
	}
	party, err := s.Trust.Party(token.Audience)
	if own, ok := s.Trust.Own(asker); err == nil && token.Client != asker.ID && (!ok || !own.Is(party.Identifier)) {
		err = identity.Refuse("the token is another's")
	}
	if err == nil {
		err = s.Pipeline.Check(token, party)
	}
	var holder trust.Client
	if err == nil {
		holder, err = s.Trust.Client(ctx, token.Client)
	}
	forPerson := token.SID != "" || token.Job != ""
	if err == nil {
		err = pipeline.Authorize(holder, party, forPerson)
	}
	if err == nil && forPerson {
		_, err = s.signInOf(ctx, token)
	}
	return all, err
}

// revoke answers alike for a token that is unknown or another's, as RFC 7009 asks.
func (s *Server) revoke(ctx context.Context, c call) (any, error) {
	var in signIn
	var err error
	switch raw := c.Get("token"); {
	case raw == "":
		return nil, refuse("invalid_request", "token is missing")
	case isJobGrant(raw):
		err = s.endJobGrant(ctx, c.client, raw)
	case strings.Contains(raw, "."):
		var token pipeline.Presented
		if token, err = s.Pipeline.Read(ctx, raw); err == nil {
			in, err = s.signInOf(ctx, token)
		}
	default:
		in, _, err = s.findSignIn(ctx, c.client, raw)
	}
	if err == nil && in.Client == c.client.ID {
		err = s.endSignIn(ctx, in, "revoked by the client")
	}
	if identity.IsRefusal(err) {
		err = nil
	}
	return struct{}{}, err
}

// Bearer returns whose token for the broker this is, if their sign-in still stands.
func (s *Server) Bearer(ctx context.Context, token string) (identity.Principal, error) {
	_, in, err := s.presented(ctx, token, trust.BrokerResource)
	return in.Person, err
}
