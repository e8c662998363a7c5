package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"hansa/sts/claims"
	"hansa/sts/identity"
	"hansa/sts/rules"
	"hansa/sts/trail"
	"hansa/sts/trust"
	"hansa/sts/xmldoc"
)

// A Tracer is told what each rule of each stage did.
type Tracer func(stage string, step rules.Step)

type decision struct {
	person   identity.Person
	accepted claims.List // worked out only if some rules need it
	issued   claims.List
	forID    claims.List // what the client's own party is told
}

// Rehearse returns the claims that a request would get, and issues nothing.
func (p *Pipeline) Rehearse(ctx context.Context, req Request, trace Tracer) (claims.List, error) {
	d, err := p.decide(ctx, &req, trace)
	return d.issued, err
}

// ErrNoFactor follows the name of a party that demands a second factor.
var ErrNoFactor = identity.Refuse("needs a second factor, and this sign-in had none")

// NeedsFactor reports whether the rules would refuse any of one person's requests for want
// of a second factor. The requests have Known. It spares a refusal, and Issue does not rely on it.
func (p *Pipeline) NeedsFactor(ctx context.Context, requests ...Request) (bool, error) {
	d := new(decision)
	for i := range requests {
		req := &requests[i]
		d.person = *req.Known
		s, parties := stages{p, req, d, p.Common.Load(), nil}, []trust.Party{req.Party}
		if req.ID != nil && req.ID.Own != nil {
			parties = append(parties, *req.ID.Own)
		}
		for _, party := range parties {
			if err := s.checkFactor(ctx, party); errors.Is(err, ErrNoFactor) {
				return true, nil
			} else if err != nil {
				return false, err
			}
		}
	}
	return false, nil
}

func (p *Pipeline) decide(ctx context.Context, req *Request, trace Tracer) (d *decision, err error) {
	d = new(decision)
	if req.Known != nil {
		d.person = *req.Known
	} else if req.Person != nil {
		if d.person, err = p.Accept(ctx, *req.Person, req.Job != ""); err != nil {
			return d, err
		}
	}
	if err := Authorize(req.Client, req.Party, req.Person != nil); err != nil {
		return d, err
	}
	s := stages{p, req, d, p.Common.Load(), trace}
	if req.Factor && !req.Person.HasFactor() {
		return d, fmt.Errorf("%s %w", req.Party.Name, ErrNoFactor)
	}
	if d.issued, err = s.apply(ctx, req.Party); err != nil || req.ID == nil {
		return d, err
	}
	// The ID token signs the person in to the client, whichever resource the request named.
	switch own := req.ID.Own; {
	case own == nil:
		err = s.accept(identity.WithPerson(ctx, &d.person))
	case own.Is(req.Party.Identifier):
		d.forID = d.issued
	case own.Closed != "":
		err = own.CheckOpen()
	default:
		d.forID, err = s.apply(ctx, *own)
	}
	return d, err
}

type stages struct {
	*Pipeline
	req    *Request
	d      *decision
	common *Common
	trace  Tracer
}

// prepare returns what a party's rules start from.
func (s stages) prepare(ctx context.Context, party trust.Party) (context.Context, claims.List, error) {
	ctx = identity.WithPerson(ctx, &s.d.person)
	if err := s.accept(ctx); err != nil {
		return nil, nil, err
	}
	// This may write behind the accepted claims, which is safe as each party's rules end before the next's begin.
	return trust.WithParty(ctx, &party), s.appendFacts(ctx, s.d.accepted, party), nil
}

// checkFactor runs for every token of a person's, whichever protocol or grant asks for it.
func (s stages) checkFactor(ctx context.Context, party trust.Party) error {
	policy := cmp.Or(party.Policy, new(trust.Policy))
	if s.req.Person == nil || s.req.Person.HasFactor() || s.common.SecondFactor.Len()+policy.SecondFactor.Len() == 0 {
		return nil
	}
	ctx, input, err := s.prepare(ctx, party)
	if err != nil {
		return err
	}
	for i, set := range []*rules.Set{s.common.SecondFactor, policy.SecondFactor} {
		// The rules for all parties have no ignore_case of their own, and must not miss anyone.
		if demands, err := s.runRules(ctx, "second-factor rules of "+party.Name, set, input, policy.IgnoreCase || i == 0); err != nil {
			return err
		} else if demands.Has(claims.AuthMethod, claims.MultiFactor) || demands.Has(claims.AuthMethods, claims.MultiFactor) {
			return fmt.Errorf("%s %w", party.Name, ErrNoFactor)
		}
	}
	return nil
}

// apply runs a party's rules, and returns what they issue.
func (s stages) apply(ctx context.Context, party trust.Party) (claims.List, error) {
	// For a plain sign-in to a client, that client's own party decides.
	deferred := party.Identifier == trust.UserinfoResource && s.req.ID != nil && s.req.ID.Own != nil
	if who := s.req.Person; who != nil && !deferred && !s.common.Admits(party, who.Provider) {
		return nil, identity.Refuse("%s does not take people from the provider %s", party.Name, who.Provider)
	}
	policy := party.Policy
	if err := s.checkFactor(ctx, party); err != nil || policy == nil {
		return nil, err
	}
	ctx, input, err := s.prepare(ctx, party)
	if err != nil {
		return nil, err
	}
	run := func(stage string, set *rules.Set) (claims.List, error) {
		return s.runRules(ctx, stage+" rules of "+party.Name, set, input, policy.IgnoreCase)
	}
	verdicts, err := run("authorization", policy.Authorization)
	if err != nil {
		return nil, err
	}
	_, permitted := verdicts.First(claims.Permit)
	if _, denied := verdicts.First(claims.Deny); denied || !permitted {
		return nil, identity.Refuse("the rules of %s do not let %s in", party.Name, cmp.Or(s.d.person.Name, s.req.Client.ID))
	}
	return run("issuance", policy.Issuance)
}

func (s stages) runRules(ctx context.Context, stage string, set *rules.Set, input claims.List, ignoreCase bool) (claims.List, error) {
	options := rules.Options{Stores: s.common.Stores, IgnoreCase: ignoreCase}
	if s.trace != nil {
		options.Trace = func(step rules.Step) { s.trace(stage, step) }
	}
	output, err := set.Run(ctx, input, options)
	if err != nil {
		return nil, fmt.Errorf("the %s: %w", stage, err)
	}
	return output, nil
}

func (s stages) accept(ctx context.Context) (err error) {
	if s.req.Person == nil || s.d.accepted != nil {
		return nil
	}
	list := s.d.person.Claims()
	if set := s.common.Acceptance[s.req.Person.Provider]; set != nil {
		if list, err = s.runRules(ctx, "acceptance rules of "+s.req.Person.Provider, set, list, false); err != nil {
			return err
		}
	}
	who := s.req.Person
	method := cmp.Or(who.Method, claims.Password)
	s.d.accepted = append(slices.DeleteFunc(list, isFact),
		claims.New(claims.Subject, who.ID()), claims.New(claims.Provider, who.Provider), boolean(claims.KnownDevice, who.KnownDevice),
		claims.New(claims.AuthMethod, method), claims.New(claims.AuthMethods, method), claims.New(claims.AuthInstant, xmldoc.Time(who.AuthTime)))
	if who.HasFactor() {
		s.d.accepted = append(s.d.accepted, claims.New(claims.AuthMethods, claims.MultiFactor))
	}
	return nil
}

func boolean(claimType string, value bool) claims.Claim {
	return claims.Claim{Type: claimType, Value: strconv.FormatBool(value), ValueType: claims.Boolean}.WithDefaults()
}

// isFact reports whether only Hansa may set a claim.
func isFact(c claims.Claim) bool {
	switch c.Type {
	case claims.Subject, claims.Provider, claims.KnownDevice, claims.AuthMethod, claims.AuthMethods, claims.AuthInstant, claims.Inside:
		return true
	}
	return strings.Contains(c.Type, "xt/claims/") && // which spares a person's many groups the rest
		(strings.Contains(c.Type, "/requestcontext/claims/") || strings.Contains(c.Type, "/clientcontext/claims/") || strings.Contains(c.Type, "/devicecontext/claims/"))
}

func (s stages) appendFacts(ctx context.Context, facts claims.List, party trust.Party) claims.List {
	origin := trail.OriginOf(ctx)
	if s.req.From != nil {
		origin.Place = *s.req.From
	} else if s.req.Person != nil && s.req.Client.ID != "" && !s.req.Client.Public() {
		origin.Place = s.req.Person.From // the caller is a server, such as the broker, and its address says nothing of the person
	}
	facts = append(facts,
		boolean(claims.Inside, origin.Inside),
		claims.New(claims.ClientIP, origin.Address.String()), claims.New(claims.EndpointPath, origin.Path),
		claims.New(claims.UserAgent, strings.ToValidUTF8(origin.UserAgent[:min(len(origin.UserAgent), 1024)], "")),
		claims.New(claims.RelyingParty, party.Identifier))
	if !origin.Inside { // rules written for AD FS know the outside by its proxy
		facts = append(facts, claims.New(claims.Proxy, cmp.Or(origin.Proxy, "hansa")), claims.New(claims.ForwardedIP, origin.Address.String()))
	}
	if client := s.req.Client; client.ID != "" {
		facts = append(facts, claims.New(claims.ClientAppID, client.ID), claims.New(claims.ClientAppType, appType(client)))
	}
	return facts
}

func appType(client trust.Client) string {
	if client.Public() {
		return "Public"
	}
	return "Confidential"
}
