package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"hansa/adapters"
	"hansa/federation"
	"hansa/federation/api"
	"hansa/internal/audit"
	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/internal/desk"
	"hansa/internal/signin"
)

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
