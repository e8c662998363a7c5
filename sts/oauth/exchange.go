package oauth

import "context"

const (
	accessTokenType  = "urn:ietf:params:oauth:token-type:access_token"
	refreshTokenType = "urn:ietf:params:oauth:token-type:refresh_token"
	jwtTokenType     = "urn:ietf:params:oauth:token-type:jwt"
)

// exchangeToken is RFC 8693.
func (s *Server) exchangeToken(ctx context.Context, c call) (any, error) {
	given, wanted := c.Get("subject_token_type"), c.Get("requested_token_type")
	switch {
	case given != accessTokenType && given != jwtTokenType || c.Has("actor_token"):
		return nil, refuse("invalid_request", "only an access token can be exchanged, with no actor_token")
	case wanted == refreshTokenType:
		return s.beginJobGrant(ctx, c)
	case wanted != "" && wanted != accessTokenType && wanted != jwtTokenType:
		return nil, refuse("invalid_request", "the requested_token_type cannot be had")
	}
	reply, err := s.delegate(ctx, c, c.Get("subject_token"))
	reply.IssuedType = accessTokenType
	return reply, err
}

// onBehalfOf is the same in Microsoft's dialect.
func (s *Server) onBehalfOf(ctx context.Context, c call) (any, error) {
	if c.Get("requested_token_use") != "on_behalf_of" {
		return nil, refuse("invalid_request", "requested_token_use must be on_behalf_of")
	}
	return s.delegate(ctx, c, c.Get("assertion"))
}

// delegate lets an API that was given a person's token call another API as them. The
// new token hangs on the same sign-in, and the other API's rules run as for any.
func (s *Server) delegate(ctx context.Context, c call, raw string) (tokenReply, error) {
	own, ok := s.Trust.Own(c.client)
	if !ok {
		return tokenReply{}, refuse("unauthorized_client", "no relying party has the id of client %s among its identifiers", c.client.ID)
	}
	_, in, err := s.presented(ctx, raw, own.Identifier)
	if err != nil {
		return tokenReply{}, err
	}
	given := consent{Person: in.Person, Client: c.client.ID, ByPassword: in.ByPassword}
	t, err := s.target(c, &given)
	if err != nil {
		return tokenReply{}, err
	}
	request := s.forPerson("exchange", c.client, given, t)
	request.SignIn, request.Delegated, request.Known = in.ID, true, &in.known
	return s.issue(ctx, request, t)
}
