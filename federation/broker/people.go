package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/ledger"
	"hansa/internal/database"
	"hansa/internal/desk"
	"hansa/internal/signin"
)

// An acquaintance is a person as their last token described them. That gives names to
// statements and the audit trail. It never decides what someone may do.
type acquaintance struct {
	federation.Person
	seen    time.Time
	refused string // by the token service
}

func findPeople(ctx context.Context, db *database.DB, subjectOrName string) ([]acquaintance, error) {
	if !utf8.ValidString(subjectOrName) || strings.ContainsRune(subjectOrName, 0) {
		return nil, nil // PostgreSQL would refuse the question
	}
	return database.All(ctx, db, func(row database.Row) (a acquaintance, err error) {
		var groups []byte
		var seen int64
		if err := row.Scan(&a.Subject, &a.Name, &a.Provider, &groups, &seen); err != nil {
			return a, err
		}
		a.seen = time.UnixMilli(seen).UTC()
		return a, json.Unmarshal(groups, &a.Groups)
	}, `SELECT subject, name, provider, group_names, seen FROM people WHERE subject = $1 OR folded = $2 LIMIT 10`, subjectOrName, strings.ToLower(subjectOrName))
}

// meet notes a person, unless it would say nothing new.
func (b *Broker) meet(ctx context.Context, p federation.Person) error {
	groups := encode(p.Groups)
	if b.db.QueryRow(ctx, `SELECT 1 FROM people WHERE subject = $1 AND name = $2 AND group_names = $3 AND seen > $4`,
		p.Subject, p.Name, groups, now()-time.Hour.Milliseconds()).Scan(new(int)) == nil {
		return nil
	}
	_, err := b.db.Exec(ctx, `INSERT INTO people VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (subject) DO UPDATE SET name = $2, folded = $3, group_names = $5, seen = $6`, p.Subject, p.Name, strings.ToLower(p.Name), p.Provider, groups, now())
	return err
}

// namesOf returns the names of those subjects that the broker has met.
func namesOf(ctx context.Context, db *database.DB, subjects []string) (map[string]string, error) {
	names := map[string]string{}
	for some := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(subjects))), 100) {
		list, args := in(some)
		if _, err := database.All(ctx, db, func(row database.Row) (subject string, err error) {
			var name string
			err = row.Scan(&subject, &name)
			names[subject] = name
			return subject, err
		}, `SELECT subject, name FROM people WHERE subject IN `+list, args...); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// lookUp asks the token service about a name, and otherwise goes by whom the broker has met.
func (b *Broker) lookUp(ctx context.Context, name string) ([]acquaintance, error) {
	p, err := signin.Ask[desk.Person](ctx, b.tokens, desk.People, desk.Name{Name: name})
	if errors.Is(err, signin.ErrRefused) {
		return findPeople(ctx, b.db, name)
	}
	return []acquaintance{{Person: federation.Person{Subject: p.Subject, Name: p.Name, Provider: p.Provider, Groups: p.Groups}, refused: p.Refused}}, unavailable(err)
}

// unavailable words the token service's failure to answer a question.
func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return problemf(errUnavailable, "cannot ask the token service: %v", err)
}

// administers reports whether who is an admin of an organisation, or an operator.
func administers(c *federation.Config, who caller, organisation string) bool {
	return c.Operates(who.Person) || c.Role(who.Person, organisation, "") == federation.Admin
}

func needAdmin(who caller, organisation, what string) error {
	return federation.Refuse("%s needs the role admin in organisation %s; an operator can list one of your groups (%s) under its `admins`",
		what, organisation, cmp.Or(strings.Join(who.Groups, ", "), "you have none"))
}

// describeOther tells an admin what someone in their organisation could do.
func (b *Broker) describeOther(ctx context.Context, who caller, s api.Someone) (api.Me, error) {
	c := b.config.Load()
	organisation := cmp.Or(s.Organisation, c.OrganisationOf(who.Person))
	if !administers(c, who, organisation) {
		return api.Me{}, needAdmin(who, organisation, "asking about someone else")
	}
	if s.Name == "" {
		return b.describe(ctx, c.Supposing(organisation), federation.Person{Name: "someone", Groups: s.Groups})
	}
	found, err := b.lookUp(ctx, s.Name)
	switch found = slices.DeleteFunc(found, func(a acquaintance) bool {
		own := c.OrganisationOf(a.Person)
		return !administers(c, who, own) || s.Organisation != "" && own != s.Organisation
	}); {
	case err != nil:
		return api.Me{}, err
	case len(found) == 0:
		return api.Me{}, problemf(errNotFound, "nobody called %q is known in your organisations; describe them by their groups instead", s.Name)
	case len(found) > 1:
		return api.Me{}, problemf(errConflict, "several people have been called %q; give a subject, such as %s", s.Name, found[0].Subject)
	}
	if a := found[0]; a.refused != "" {
		return api.Me{Subject: a.Subject, Name: a.Name, Organisation: c.OrganisationOf(a.Person), Groups: []string{}, Roles: []api.Membership{}, Rights: []api.Right{},
			Refused: a.Name + " cannot sign in: " + a.refused}, nil
	}
	found[0].Groups = append(found[0].Groups, s.Groups...)
	me, err := b.describe(ctx, c, found[0].Person)
	me.AsOf = found[0].seen
	return me, err
}

func (b *Broker) describe(ctx context.Context, c *federation.Config, p federation.Person) (api.Me, error) {
	me := api.Me{
		Subject: p.Subject, Name: p.Name, Organisation: c.OrganisationOf(p), Groups: append([]string{}, p.Groups...),
		Operator: c.Operates(p), Roles: []api.Membership{}, Rights: []api.Right{},
	}
	if err := c.Admit(p); err != nil {
		me.Refused = err.Error()
	}
	scopes := slices.DeleteFunc(c.ScopesOf(p), func(s federation.Scope) bool { return s.Project != "" })
	for _, q := range c.Projects {
		if role := c.Role(p, q.Organisation, q.Name); role > federation.NoRole {
			scopes = append(scopes, federation.Scope{Organisation: q.Organisation, Project: q.Name, Role: role})
		}
	}
	for _, s := range scopes {
		meter := ledger.Meter{Organisation: s.Organisation, Project: s.Project}
		m := api.Membership{Organisation: s.Organisation, Project: s.Project, Role: s.Role.String(), BudgetUSD: meter.Limit(c).USD}
		if m.BudgetUSD != nil {
			used, err := meter.Read(ctx, b.db)
			if m.UsedUSD = used.USD; err != nil {
				return me, err
			}
		}
		me.Roles = append(me.Roles, m)
	}
	rights, err := b.describeAgreements(ctx, c, c.Covering(p))
	for _, r := range rights {
		if r.Lapse == "" {
			me.Rights = append(me.Rights, r)
		} else {
			r.Stores = nil // they are no longer the person's to know
			me.Lapsed = append(me.Lapsed, r)
		}
	}
	return me, err
}

func (b *Broker) describeAgreements(ctx context.Context, c *federation.Config, agreements []federation.Agreement) (rights []api.Right, err error) {
	rights = []api.Right{}
	for _, a := range agreements {
		site := c.Site(a.Site)
		r := api.Right{
			Site: a.Site, Cloud: site.Cloud, Jurisdiction: site.Jurisdiction, Who: a.Who, Allow: a.Allow, Stores: c.StoresOf(a), Role: a.Role,
			Unfederated: site.Unfederated, Needs: a.Level(), From: a.From.String(), Until: a.Until.String(), Lapse: c.Lapse(&a), Lease: a.Lease,
		}
		if !slices.ContainsFunc(a.Allow, func(verb string) bool { return verb != federation.Run && verb != federation.Cluster }) {
			r.Stores = r.Stores[:0] // capacity alone tells nobody what a site holds
		}
		if a.Lease != nil {
			if r.Used, err = (ledger.Meter{Site: a.Site, Lease: a.Lease.Name}).Read(ctx, b.db); err != nil {
				return nil, err
			}
		}
		rights = append(rights, r)
	}
	return rights, nil
}

// listAgreements gives an admin those at their organisation's sites, and those for its people.
func (b *Broker) listAgreements(ctx context.Context, who caller) ([]api.Right, error) {
	c := b.config.Load()
	if own := c.OrganisationOf(who.Person); !administers(c, who, own) {
		return nil, needAdmin(who, own, "listing agreements")
	}
	return b.describeAgreements(ctx, c, slices.DeleteFunc(slices.Clone(c.Agreements), func(a federation.Agreement) bool {
		return !administers(c, who, c.Site(a.Site).Organisation) && !administers(c, who, cmp.Or(a.Who.Organisation, c.Organisation))
	}))
}

// Usage draws up a statement, with people's names in place of their subjects.
func Usage(ctx context.Context, db *database.DB, v ledger.View, r ledger.Request) (ledger.Statement, error) {
	s, err := ledger.Draw(ctx, db, v, r)
	if err != nil || s.By != ledger.ByPerson {
		return s, err
	}
	var subjects []string
	for _, l := range s.Lines {
		subjects = append(subjects, l.Subject)
	}
	names, err := namesOf(ctx, db, subjects)
	for i, l := range s.Lines {
		s.Lines[i].Name = cmp.Or(names[l.Subject], l.Name)
	}
	return s, err
}
