package broker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"hansa/adapters"
	"hansa/adapters/aws"
	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/placement"
)

// noteAccess records the stores that an attempt is about to read or write, so that one that fails is on record too.
func (b *Broker) noteAccess(ctx context.Context, tx *database.Tx, c *federation.Config, agent Agent, a *api.Assignment) error {
	t := &a.Task
	var accesses []adapters.Access
	for _, access := range t.Accesses(a.Lease.Attempt) {
		if site, _ := c.StoreOf(access.URL); site != nil && (!access.Write && t.Kind != job.Check || t.Kind == job.Publish || t.Kind == job.Mirror) {
			accesses = append(accesses, adapters.Access{URL: access.URL, Write: access.Write})
		}
	}
	if len(accesses) == 0 {
		return nil
	}
	e := audit.Event{Job: t.Job, Detail: map[string]string{"task": t.Name, "attempt": fmt.Sprint(a.Lease.Attempt), "agent": agent.ID, "at": t.Site}}
	if t.Size > 0 {
		e.Detail["bytes"] = fmt.Sprint(t.Size)
	}
	r, err := b.load(ctx, tx, t.Job)
	if err != nil {
		return err
	}
	e.Actor, e.Detail["output"] = r.account.Person, r.report.Output
	return noteStores(ctx, tx, c, e, accesses, func(store adapters.URL) string { return destination(t, latestPlan(r.report), store) })
}

// destination says where what a task reads from a store is bound, and in what form.
func destination(t *job.Task, plan *placement.Plan, store adapters.URL) string {
	inputs := slices.Clone(t.Inputs)
	for _, b := range t.Batches {
		inputs = append(inputs, b.Inputs...)
	}
	var ways []string
	for i := 0; plan != nil && t.Kind != job.Survey && i < len(plan.Moves); i++ {
		m := plan.Moves[i]
		if !slices.ContainsFunc(inputs, func(p job.Place) bool { return store.Contains(p.URL) && p.Site == m.Route[0] }) {
			continue
		}
		way := m.Route[0] + " (where it lies)"
		if len(m.Route) > 1 {
			way = fmt.Sprintf("%s (%s)", strings.Join(m.Route[1:], " > "), m.Mode)
		}
		if strings.HasPrefix(m.Input, inputs[0].String()) && len(t.Batches) == 0 {
			return way
		}
		ways = append(ways, way) // a replica has its input's name, so any move from its site may be its own
	}
	return cmp.Or(strings.Join(slices.Compact(slices.Sorted(slices.Values(ways))), ", "), t.Output.Site, t.Site)
}

// noteStores writes e once for each store that is read, and once for each that is written.
func noteStores(ctx context.Context, q database.Querier, c *federation.Config, e audit.Event, accesses []adapters.Access, to func(store adapters.URL) string) error {
	paths := map[adapters.Access][]string{}
	for _, a := range accesses {
		_, store := c.StoreOf(a.URL)
		key := adapters.Access{URL: store, Write: a.Write}
		paths[key] = append(paths[key], a.URL.String())
	}
	for store, some := range paths {
		e.Action, e.Target, e.Detail["path"], e.Detail["to"] = "data.read", store.URL.String(), strings.Join(slices.Compact(some), " "), to(store.URL)
		if store.Write {
			e.Action, e.Detail["to"] = "data.write", ""
		}
		if err := audit.Write(ctx, q, e); err != nil {
			return err
		}
	}
	return nil
}

// prefixes adds to an event's details what a credential may read and write.
func prefixes(detail map[string]string, access []adapters.Access) {
	for _, a := range access {
		verb := map[bool]string{true: federation.Write, false: federation.Read}[a.Write]
		detail[verb] = strings.TrimSpace(detail[verb] + " " + a.URL.String())
	}
}

// noteTaken records the stores that a person's own credentials open. What they do with them is in the cloud's log alone.
func noteTaken(ctx context.Context, q database.Querier, c *federation.Config, e audit.Event, taken api.Taken) error {
	var accesses []adapters.Access
	for _, a := range taken.Access {
		if accesses = append(accesses, adapters.Access{URL: a.URL}); a.Write {
			accesses = append(accesses, a)
		}
	}
	if taken.Access == nil {
		for _, store := range c.Site(taken.Site).Stores {
			accesses = append(accesses, adapters.Access{URL: store.URL})
		}
	}
	e.Detail = map[string]string{"key_id": e.Detail["key_id"], "audit_id": e.Detail["audit_id"]}
	return noteStores(ctx, q, c, e, accesses, func(adapters.URL) string { return "their own tools" })
}

// noteMoves records the bytes that an attempt carried between sites.
func noteMoves(ctx context.Context, tx *database.Tx, a ledger.Account, t *job.Task, charges []job.Charge) error {
	for _, c := range charges {
		if c.Kind != job.TransferCharge {
			continue
		}
		if err := audit.Write(ctx, tx, audit.Event{Action: "data.move", Actor: a.Person, Target: c.Site, Job: a.Job,
			Detail: map[string]string{"task": t.Name, "to": c.To, "bytes": fmt.Sprint(c.Bytes)}}); err != nil {
			return err
		}
	}
	return nil
}

// identifiers adds to an event's details what a cloud's own log calls a credential, and the token that it was bought with.
func identifiers(detail map[string]string, site *federation.Site, id adapters.Identity, credential adapters.Credential) {
	var claims jwt.Claims
	if token, err := jwt.ParseSigned(id.Token, []jose.SignatureAlgorithm{jose.RS256}); err == nil && token.UnsafeClaimsWithoutVerification(&claims) == nil {
		detail["jti"], detail["principal"] = claims.ID, claims.Subject
	}
	if id.Role != "" && !site.SAML() {
		detail["session"] = aws.SessionName(id.Session)
	}
	for key, value := range map[string]string{"key_id": credential.KeyID, "audit_id": credential.AuditID} {
		if value != "" {
			detail[key] = value
		}
	}
}
