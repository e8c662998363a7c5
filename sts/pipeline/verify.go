package pipeline

import (
	"context"

	"hansa/sts/identity"
	"hansa/sts/keys"
	"hansa/sts/trust"
)

var errForeign = identity.Refuse("the token is not an access token of this server")

// Presented is a JWT that came back to the service that issued it.
type Presented struct {
	Issuer   string `json:"iss"`
	Audience string `json:"aud"`
	Subject  string `json:"sub"`
	Expires  int64  `json:"exp"`
	Kind     string `json:"apptype"` // none for an ID token
	Client   string `json:"client_id"`
	Scope    string `json:"scope"`
	SID      string `json:"sid"` // an access token's sign-in, or an ID token's session
	Job      string `json:"job"`
}

// Read checks only that this service signed raw, or returns a refusal. It also decodes the token into any more.
func (p *Pipeline) Read(ctx context.Context, raw string, more ...any) (token Presented, err error) {
	published, err := p.Keys.Published(ctx, keys.Rolling, keys.Pinned)
	if err == nil && keys.VerifyJWT(published, raw, append(more, &token)...) != nil {
		return Presented{}, errForeign
	}
	return token, err
}

// Verify checks that raw is a live access token for party, or returns a refusal.
func (p *Pipeline) Verify(ctx context.Context, raw string, party trust.Party) (Presented, error) {
	token, err := p.Read(ctx, raw)
	if err == nil {
		err = p.Check(token, party)
	}
	if err != nil {
		return Presented{}, err
	}
	return token, nil
}

// Check is the rest of Verify, for a token from Read.
func (p *Pipeline) Check(token Presented, party trust.Party) error {
	switch {
	case token.Kind == "":
		return errForeign
	case token.Issuer != p.issuerFor(party) || token.Audience != party.Audience && (party.Policy == nil || !party.Is(token.Audience)):
		return identity.Refuse("the token is not for %s", party.Name)
	case p.Now().Unix() >= token.Expires:
		return identity.Refuse("the token has expired")
	}
	return nil
}
