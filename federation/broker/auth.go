package broker

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"hansa/federation"
	"hansa/internal/signin"
)

// The security schemes. Each operation but enrolment and asking to join has exactly one.
const (
	personScheme = "person"
	agentScheme  = "agent"
)

// forOperators marks an operation in its metadata.
const forOperators = "operators"

type callerKey struct{}

func personIn(ctx context.Context) caller { return ctx.Value(callerKey{}).(caller) }
func agentIn(ctx context.Context) Agent   { return ctx.Value(callerKey{}).(Agent) }

// authenticate checks the token before the request's body is read.
func (b *Broker) authenticate(web huma.API) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		op := ctx.Operation()
		if len(op.Security) == 0 {
			next(ctx)
			return
		}
		_, forAgents := op.Security[0][agentScheme]
		who, err := b.identify(ctx.Context(), ctx.Header("Authorization"), forAgents)
		if c := b.config.Load(); err == nil && op.Metadata[forOperators] != nil && !c.Operates(who.(caller).Person) {
			err = needAdmin(who.(caller), c.Organisation, "this")
		}
		if err != nil {
			refusal := b.answer(ctx.Context(), op.OperationID, err)
			ctx.SetHeader("WWW-Authenticate", "Bearer")
			_ = huma.WriteErr(web, ctx, refusal.GetStatus(), refusal.Error())
			return
		}
		next(huma.WithValue(ctx, callerKey{}, who))
	}
}

// identify returns an Agent if forAgents is set, and otherwise a caller.
func (b *Broker) identify(ctx context.Context, header string, forAgents bool) (any, error) {
	scheme, token, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, problemf(errUnknown, "the request has no bearer token")
	}
	claims, err := b.verifier.Verify(ctx, token)
	switch {
	case errors.Is(err, signin.ErrUnavailable):
		return nil, err
	case err != nil:
		return nil, problemf(errUnknown, "the token is not valid for the broker")
	case claims.Service != forAgents || claims.Job != "":
		return nil, federation.Refuse("this kind of token cannot be used here")
	case !forAgents:
		who := caller{Person: personOf(claims), token: token, tokenID: claims.ID}
		if err := b.config.Load().Admit(who.Person); err != nil {
			return nil, err
		}
		return who, b.meet(ctx, who.Person)
	case b.restored.Load():
		return nil, errRestored
	}
	agent, err := scanAgent(b.db.QueryRow(ctx, selectAgents+`WHERE id = $1`, claims.Subject))
	if errors.Is(err, sql.ErrNoRows) {
		return nil, federation.Refuse("this agent is not enrolled; get a token with `hansa sites enrol SITE` on the server")
	} else if ended(b.config.Load(), agent.Site) {
		return nil, federation.Refuse("%v", cutOff(agent.Site))
	}
	return agent, err
}
