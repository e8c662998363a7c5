package oauth

import (
	"context"
	"encoding/base64"
	"slices"

	"hansa/internal/samltoken"
	"hansa/sts/metadata"
	"hansa/sts/pipeline"
	"hansa/sts/xmldoc"
)

// issueAssertion answers a job grant with a SAML 2.0 assertion, for a cloud that takes no JWT.
func (s *Server) issueAssertion(ctx context.Context, c call, request pipeline.Request) (reply tokenReply, err error) {
	if request.Party, err = s.Trust.XMLParty(c.Get("resource"), s.Now()); err != nil {
		return reply, err
	}
	request.Format, request.SAML.Role = pipeline.SAML2, c.Get("aws_role")
	if replies := request.Party.XML.Replies; len(replies) > 0 {
		request.SAML.Recipient = replies[max(slices.IndexFunc(replies, func(e metadata.Endpoint) bool { return e.Default }), 0)].URL
	}
	tokens, err := s.Pipeline.Issue(ctx, request)
	if err != nil {
		return reply, err
	}
	return tokenReply{
		Access: base64.RawURLEncoding.EncodeToString(xmldoc.Bytes(tokens.Assertion)), IssuedType: samltoken.Type, Type: "N_A",
		ExpiresIn: int(tokens.Lifetime.Seconds()),
	}, nil
}
