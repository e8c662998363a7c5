package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"hansa/adapters"
	"hansa/adapters/aws"
	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/audit"
	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/internal/desk"
	"hansa/internal/signin"
)

// noteAccess records the stores that an attempt is about to read or write, so that one that fails is on record too.
func noteAccess(ctx context.Context, tx *database.Tx, c *federation.Config, agent Agent, a *api.Assignment) error {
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
	e := audit.Event{Job: t.Job, Detail: map[string]string{
		"task": t.Name, "attempt": fmt.Sprint(a.Lease.Attempt), "agent": agent.ID, "at": t.Site, "to": cmp.Or(t.Scratch.Site, t.Output.Site),
	}}
	if t.Size > 0 {
		e.Detail["bytes"] = fmt.Sprint(t.Size)
	}
	var output string
	if err := tx.QueryRow(ctx, `SELECT owner, output FROM jobs WHERE id = $1`, t.Job).Scan(&e.Actor, &output); err != nil {
		return err
	}
	e.Detail["output"] = output
	return noteStores(ctx, tx, c, e, accesses)
}

// noteStores writes e once for each store that is read, and once for each that is written.
func noteStores(ctx context.Context, q database.Querier, c *federation.Config, e audit.Event, accesses []adapters.Access) error {
	paths := map[adapters.Access][]string{}
	for _, a := range accesses {
		_, store := c.StoreOf(a.URL)
		key := adapters.Access{URL: store, Write: a.Write}
		paths[key] = append(paths[key], a.URL.String())
	}
	for store, some := range paths {
		e.Action, e.Target, e.Detail["path"] = "data.read", store.URL.String(), strings.Join(slices.Compact(some), " ")
		if store.Write {
			e.Action = "data.write"
		}
		if err := audit.Write(ctx, q, e); err != nil {
			return err
		}
	}
	return nil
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
	e.Detail = map[string]string{"to": "their own tools", "key_id": e.Detail["key_id"], "audit_id": e.Detail["audit_id"]}
	return noteStores(ctx, q, c, e, accesses)
}

// noteMoves records the bytes that a winning attempt carried between sites.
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

// An Auditor searches the broker's and the token service's trails as one.
type Auditor struct {
	DB     *database.DB
	Config *federation.Config
	// Tokens searches the token service's trail, and Subject finds one of its accounts or returns "".
	Tokens  func(context.Context, audit.Query) (audit.Page, error)
	Subject func(ctx context.Context, name string) (string, error)
}

// Search returns the next page.
func (a Auditor) Search(ctx context.Context, s api.Search) (api.Trail, error) {
	q, err := a.query(ctx, s)
	if err != nil {
		return api.Trail{}, err
	}
	var theirs audit.Page
	var failed error
	done := make(chan struct{})
	go func() {
		defer close(done)
		if s.Store == "" {
			theirs, failed = a.Tokens(ctx, q)
		}
	}()
	ours, err := audit.Search(ctx, a.DB, q)
	<-done
	if err := errors.Join(err, failed); err != nil {
		return api.Trail{}, err
	}
	page := audit.Merge(q, ours, theirs)
	trail, actors := api.Trail{Records: make([]api.Record, len(page.Records)), Next: page.Next}, []string{}
	for _, r := range page.Records {
		actors = append(actors, r.Actor)
	}
	names, err := namesOf(ctx, a.DB, actors)
	for i, r := range page.Records {
		trail.Records[i] = api.Record{Record: r, Name: cmp.Or(names[r.Actor], r.Detail["name"])}
	}
	return trail, err
}

func (a Auditor) query(ctx context.Context, s api.Search) (q audit.Query, err error) {
	q = audit.Query{Actor: s.Who, Action: s.Action, Target: s.Target, Job: s.Job, Reference: s.Reference, Text: s.Text, Refused: s.Refused, Before: s.Before, Limit: s.Limit}
	since, err := moment("since", s.Since)
	if err != nil {
		return q, err
	}
	until, err := moment("until", s.Until)
	if q.Since, q.Until = since.First, until.End; err != nil {
		return q, err
	}
	if s.Store != "" {
		if q.Target, err = a.store(s); err != nil {
			return q, config.Within("store", err)
		}
	}
	if s.Who == "" {
		return q, nil
	}
	known, err := findPeople(ctx, a.DB, s.Who)
	switch {
	case err != nil:
		return q, err
	case len(known) > 1:
		return q, config.Errorf("who", "several people have been called %q; give a subject, such as %s or %s", s.Who, known[0].Subject, known[1].Subject)
	case len(known) == 1:
		q.Actor = known[0].Subject
		return q, nil
	}
	subject, err := a.Subject(ctx, s.Who)
	q.Actor = cmp.Or(subject, s.Who)
	return q, err
}

// store returns the name under which a store's events stand. One that is no longer in the settings must be named exactly.
func (a Auditor) store(s api.Search) (string, error) {
	u, err := adapters.ParseURL(s.Store)
	if err != nil || u.Scheme == "file" || s.Target != "" {
		return "", cmp.Or(err, errors.New("should be a store's URL, such as s3://logs/, and takes the place of a target"))
	}
	site, store := a.Config.StoreOf(u)
	for _, other := range a.Config.Sites {
		for _, below := range other.Stores {
			if site == nil && store.Contains(below.URL) {
				return "", fmt.Errorf("%s is not a store, but holds some, such as %s; name one", u, below.URL)
			}
		}
	}
	return store.String(), nil
}

// moment also reads how long ago something was.
func moment(field, text string) (m federation.Moment, err error) {
	ago, err := time.ParseDuration(text)
	if number, ok := strings.CutSuffix(text, "d"); ok {
		var days float64
		days, err = strconv.ParseFloat(number, 64)
		ago = time.Duration(math.Min(days, 50_000) * 24 * float64(time.Hour))
	}
	switch {
	case text == "":
		return m, nil
	case err == nil && ago >= 0:
		return federation.Moment{First: time.Now().Add(-ago), End: time.Now().Add(-ago)}, nil
	case m.UnmarshalText([]byte(text)) != nil:
		return m, config.Errorf(field, "%q is not a date such as 2027-06-30, a time such as 2027-06-30T18:00:00Z, or an age such as 7d or 90m", text)
	}
	return m, nil
}

// searchTrail is for operators, and for other organisations' admins as far as their own stores.
func (b *Broker) searchTrail(ctx context.Context, who caller, s api.Search) (api.Trail, error) {
	c := b.config.Load()
	u, _ := adapters.ParseURL(s.Store) // what is no URL is in no store
	if site, _ := c.StoreOf(u); !c.Operates(who.Person) && (site == nil || !administers(c, who, site.Organisation)) {
		return api.Trail{}, needAdmin(who, c.Organisation, "searching the audit trail, other than for a store of an organisation whose admin you are,")
	}
	return Auditor{DB: b.db, Config: c,
		Tokens: func(ctx context.Context, q audit.Query) (audit.Page, error) {
			page, err := signin.Ask[audit.Page](ctx, b.tokens, desk.Audit, q)
			return page, unavailable(err)
		},
		Subject: func(ctx context.Context, name string) (string, error) {
			found, err := b.lookUp(ctx, name)
			if len(found) == 0 {
				return "", err
			}
			return found[0].Subject, err
		},
	}.Search(ctx, s)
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
