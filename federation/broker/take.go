package broker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"hansa/adapters"
	"hansa/adapters/aws"
	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/internal/samltoken"
	"hansa/internal/signin"
)

// A visit is one request in which the broker acts for a person who has no job.
type visit struct {
	*Broker
	grant  string
	person federation.Person
	policy federation.Config // with only the person's agreements
}

// during calls do with a grant that ends with it. The groups in the caller's token may be an hour
// old, so the token service is asked again, as for a job.
func during[T any](ctx context.Context, b *Broker, who caller, do func(*visit) (T, error)) (none T, err error) {
	v := &visit{Broker: b, policy: *b.config.Load()}
	if v.grant, err = b.tokens.JobGrant(ctx, who.token, "visit-"+job.NewID()); errors.Is(err, signin.ErrRefused) {
		return none, problemf(errUnknown, "the token service no longer accepts your sign-in")
	} else if err != nil {
		return none, err
	}
	defer func() { _ = b.tokens.Revoke(context.WithoutCancel(ctx), v.grant) }() // nobody else holds it, and it expires
	fresh, err := b.tokens.Redeem(ctx, v.grant, signin.BrokerResource, nil)
	if errors.Is(err, signin.ErrRefused) {
		return none, federation.Refuse("the token service no longer vouches for you: %v", err)
	} else if err != nil {
		return none, err
	}
	claims, err := b.verifier.Verify(ctx, fresh.AccessToken)
	if err != nil {
		return none, err
	}
	v.person = personOf(claims)
	v.policy.Agreements = v.policy.AgreementsOf(v.person)
	return do(v)
}

// addRoles replaces each agreement that leaves the roles to a party's rules by one for each role that
// they give. It does so for one site, or with no name for all.
func (v *visit) addRoles(ctx context.Context, name string) error {
	var agreements []federation.Agreement
	for _, a := range v.policy.Agreements {
		site := v.policy.Site(a.Site)
		if site.Cloud != federation.AWS || !site.SAML() || a.Role != "" {
			agreements = append(agreements, a)
			continue
		} else if name != "" && name != a.Site {
			continue
		}
		token, err := v.tokens.RedeemSAML(ctx, v.grant, site.Audience(), "")
		if errors.Is(err, signin.ErrRefused) && name == "" {
			continue // the other sites are still theirs
		} else if err != nil {
			return noToken(site, err)
		}
		assertion, err := samltoken.Read(token)
		if err != nil {
			return err
		}
		roles := slices.Sorted(maps.Keys(aws.Roles(assertion)))
		if len(roles) == 0 && name != "" {
			return federation.Refuse("the rules of %s give %s no AWS role", site.Audience(), v.person.Name)
		}
		for _, a.Role = range roles {
			agreements = append(agreements, a)
		}
	}
	v.policy.Agreements = agreements
	return nil
}

func noToken(site *federation.Site, err error) error {
	if errors.Is(err, signin.ErrRefused) {
		return federation.Refuse("no token for site %s: %v", site.Name, err)
	}
	return err
}

// doors lists the sites and roles whose credentials the person may take.
func (v *visit) doors(ctx context.Context) ([]api.Door, error) {
	doors, err := []api.Door{}, v.addRoles(ctx, "")
	for _, a := range v.policy.Agreements {
		listed := slices.ContainsFunc(doors, func(d api.Door) bool { return d.Site == a.Site && d.Role == a.Role })
		if slices.Contains(a.Allow, federation.Credentials) && !listed {
			doors = append(doors, api.Door{Site: a.Site, Role: a.Role, Cloud: v.policy.Site(a.Site).Config})
		}
	}
	return doors, err
}

// handOut gives a person a site's credentials. None leaves without its line in the audit trail.
func (v *visit) handOut(ctx context.Context, req api.TakeRequest) (api.Taken, error) {
	event := audit.Event{Action: "credential.take", Actor: v.person.Subject, Target: req.Site, Detail: map[string]string{"name": v.person.Name}}
	taken, err := v.obtain(ctx, req, event.Detail)
	if refusal, ok := errors.AsType[*federation.Refusal](err); ok {
		event.Refused, event.Detail["reason"] = true, refusal.Reason
		return api.Taken{}, errors.Join(err, audit.Write(ctx, v.db, event))
	} else if err != nil {
		return api.Taken{}, err
	}
	event.Target, event.Detail["role"] = taken.Site, taken.Role
	prefixes(event.Detail, taken.Access)
	return taken, v.db.Tx(ctx, func(tx *database.Tx) error {
		if err := audit.Write(ctx, tx, event); err != nil {
			return err
		}
		return noteTaken(ctx, tx, &v.policy, event, taken)
	})
}

// obtain adds the credential's identifiers to detail.
func (v *visit) obtain(ctx context.Context, req api.TakeRequest, detail map[string]string) (taken api.Taken, err error) {
	if len(req.Access) == 0 {
		if err := v.addRoles(ctx, req.Site); err != nil {
			return taken, err
		}
	}
	t, err := v.policy.Take(v.person, req.Site, req.Role, req.Access)
	if err != nil {
		return taken, err
	}
	taken = api.Taken{Door: api.Door{Site: t.Site.Name, Role: t.Role, Cloud: t.Site.Config}, Access: t.Access}
	id, err := v.identity(ctx, v.grant, v.person, t)
	switch {
	case err != nil:
		return taken, noToken(t.Site, err)
	case t.Access != nil:
		taken.Credential, err = t.Site.Exchange(ctx, v.http, id, t.Access)
	case req.Unexchanged && t.Site.Cloud == federation.GCP:
		taken.Credential, taken.Unexchanged = adapters.Bearer(id.Token), true
		if assertion, err := samltoken.Read(id.Token); err == nil {
			taken.Credential.Expires = assertion.Confirmation.NotOnOrAfter
		}
	default:
		taken.Credential, err = t.Site.ExchangeWhole(ctx, v.http, id)
	}
	identifiers(detail, t.Site, id, taken.Credential)
	if refusal := cloudRefusal(t.Site, v.person, err); refusal != nil || err == nil {
		return taken, refusal
	}
	return taken, problemf(errUnavailable, "cannot reach the cloud of site %s: %s", t.Site.Name, adapters.Words(err.Error()))
}
