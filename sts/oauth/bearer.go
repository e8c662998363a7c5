package oauth

import (
	"context"

	"hansa/sts/identity"
	"hansa/sts/trust"
)

// Bearer returns whose token for the broker this is, if their sign-in still stands.
func (s *Server) Bearer(ctx context.Context, token string) (identity.Principal, error) {
	_, in, err := s.presented(ctx, token, trust.BrokerResource)
	return in.Person, err
}
