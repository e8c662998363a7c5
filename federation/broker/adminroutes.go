package broker

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"

	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/ledger"
	"hansa/federation/partner"
	"hansa/internal/config"
	"hansa/internal/desk"
	"hansa/internal/signin"
)

type sitePath struct {
	Site string `path:"site" pattern:"^[a-z0-9-]{1,63}$" patternDescription:"a site's name"`
}

// accountRoutes are about who may use what, and who did.
func (r router) accountRoutes() {
	b := r.Broker
	handle(r, personScheme, operation(http.MethodGet, "/me", "show-me", "Who you are and what you may do"),
		func(ctx context.Context, _ *struct{}) (api.Me, error) {
			return b.describe(ctx, b.config.Load(), personIn(ctx).Person)
		})
	handle(r, personScheme, operation(http.MethodGet, "/rights", "show-rights", "What someone else could do, for an admin"),
		func(ctx context.Context, in *api.Someone) (api.Me, error) {
			return b.describeOther(ctx, personIn(ctx), *in)
		})
	handle(r, personScheme, operation(http.MethodGet, "/agreements", "list-agreements", "Your organisation's agreements, for an admin"),
		func(ctx context.Context, _ *struct{}) ([]api.Right, error) {
			return b.listAgreements(ctx, personIn(ctx))
		})
	handle(r, personScheme, operation(http.MethodGet, "/sites", "list-sites", "The sites that you may use or manage, and their health"),
		func(ctx context.Context, _ *struct{}) ([]api.Site, error) { return b.listSites(ctx, personIn(ctx)) })
	for verb, summary := range map[string]string{"drain": "Keep new work off a site", "resume": "Let work back onto a drained site"} {
		handle(r, personScheme, operation(http.MethodPost, "/sites/{site}/"+verb, verb+"-site", summary),
			func(ctx context.Context, in *sitePath) (struct{}, error) {
				return struct{}{}, b.drain(ctx, personIn(ctx), in.Site, verb == "drain")
			})
	}
	handle(r, personScheme, operation(http.MethodGet, "/usage", "show-usage", "A month's statement, and who owes whom"),
		func(ctx context.Context, in *ledger.Request) (ledger.Statement, error) {
			who := personIn(ctx)
			return Usage(ctx, b.db, ledger.View{Person: who.Subject, Scopes: b.config.Load().ScopesOf(who.Person)}, *in)
		})
	handle(r, personScheme, operation(http.MethodGet, "/audit", "search-audit", "Search the audit trail"),
		func(ctx context.Context, in *api.Search) (api.Trail, error) {
			return b.searchTrail(ctx, personIn(ctx), *in)
		})
	handle(r, personScheme, operation(http.MethodGet, "/applications", "list-applications", "The applications and consoles that you may open"),
		func(ctx context.Context, in *struct {
			Address string `query:"address" maxLength:"50" doc:"Where the browser is, for rules that tell the intranet from outside"`
		}) ([]desk.Application, error) {
			all, err := signin.Ask[[]desk.Application](ctx, b.tokens, desk.Applications, desk.Visitor{Token: personIn(ctx).token, Address: in.Address})
			if errors.Is(err, signin.ErrRefused) {
				return nil, problemf(errUnknown, "the token service no longer accepts your sign-in")
			}
			return all, unavailable(err)
		})
}

// handleOperator registers an operation that is for operators alone.
func handleOperator[In, Out any](r router, method, path, id, summary string, do func(context.Context, *In) (Out, error)) {
	op := operation(method, path, id, summary+", for an operator")
	op.Metadata = map[string]any{forOperators: true}
	handle(r, personScheme, op, do)
}

func (r router) operatorRoutes() {
	b := r.Broker
	handleOperator(r, http.MethodGet, "/trusts", "list-trusts", "Relying parties, keys and their certificates",
		func(ctx context.Context, _ *struct{}) ([]desk.Trust, error) {
			all, err := signin.Ask[[]desk.Trust](ctx, b.tokens, desk.Trusts, struct{}{})
			return all, unavailable(err)
		})
	handleOperator(r, http.MethodPost, "/rules/try", "try-rules", "Run claim rules and trace them",
		func(ctx context.Context, in *body[desk.Trial]) (desk.Trace, error) {
			trace, err := signin.Ask[desk.Trace](ctx, b.tokens, desk.Rules, in.Body)
			if errors.Is(err, signin.ErrRefused) {
				return trace, problemf(errInvalid, "%v", err)
			}
			return trace, unavailable(err)
		})
	handleOperator(r, http.MethodGet, "/partners", "list-partners", "Partners and requests to join",
		func(ctx context.Context, _ *struct{}) ([]partner.Partner, error) { return b.partners("").List(ctx) })
	for name, d := range Decisions {
		handleOperator(r, http.MethodPost, "/partners/{partner}/"+name, name+"-partner", d.Summary,
			func(ctx context.Context, in *struct {
				Key string `path:"partner" pattern:"^[a-z0-9-]{1,63}$" patternDescription:"a partner's name, or a request's id"`
			}) (partner.Partner, error) {
				p, err := d.Do(b.partners(personIn(ctx).Subject), ctx, in.Key)
				return p, errors.Join(err, b.refresh(ctx))
			})
	}

	handle(r, "", operation(http.MethodPost, "/join", "ask-to-join", "Ask to become a partner"),
		func(ctx context.Context, in *body[partner.Request]) (partner.Challenge, error) {
			challenge, err := b.partners("").Receive(ctx, in.Body)
			if errors.Is(err, partner.ErrFull) {
				err = problemf(errTooMany, "%v", err)
			}
			return challenge, err
		})
	handle(r, "", operation(http.MethodGet, "/join/{request}", "show-join", "What became of a request to join"),
		func(ctx context.Context, in *struct {
			ID string `path:"request" pattern:"^[a-z0-9]{1,32}$"`
		}) (partner.Standing, error) {
			standing, err := b.partners("").Standing(ctx, in.ID)
			if errors.Is(err, partner.ErrUnknown) {
				err = problemf(errNotFound, "%v", err)
			}
			return standing, err
		})
}

func (b *Broker) partners(actor string) partner.Registry {
	return partner.Registry{DB: b.db, HTTP: b.http, Config: b.config.Load(), Actor: actor}
}

// Decisions are what an operator can do to a partner that has a name or an id.
var Decisions = map[string]struct {
	Summary string
	Do      func(partner.Registry, context.Context, string) (partner.Partner, error)
}{
	"check":   {"Establish how far a partner is proven", partner.Registry.Check},
	"approve": {"Check a request to join, and accept it", approve},
	"decline": {"Turn down a request to join", partner.Registry.Decline},
	"end":     {"End a partnership, which stops its people, agents and jobs", partner.Registry.End},
}

// approve keeps a request that bears the name of one of the server's own providers from carrying off its people.
func approve(r partner.Registry, ctx context.Context, key string) (partner.Partner, error) {
	p, err := r.Find(ctx, key, partner.Asked)
	if err != nil {
		return p, err
	}
	c := *r.Config
	if c.Partners, err = r.Proofs(ctx); err != nil {
		return p, err
	}
	err = r.DB.QueryRow(ctx, `SELECT 1 FROM people WHERE provider = $1 LIMIT 1`, p.Name).Scan(new(int))
	if err == nil && c.OrganisationOf(federation.Person{Provider: p.Name}) == c.Organisation {
		return p, &config.Error{Err: fmt.Errorf("people of %s have signed in through a provider called %s, and would become the partner's; "+
			"if that is right, list %[2]s under `organisations` first", c.Organisation, p.Name)}
	} else if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return p, err
	}
	return r.Approve(ctx, p.ID)
}
