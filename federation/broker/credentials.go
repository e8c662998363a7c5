package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"hansa/adapters"
	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/audit"
	"hansa/internal/signin"
)

// owner returns a job's owner as the token service describes them now.
func (b *Broker) owner(ctx context.Context, r *record) (federation.Person, error) {
	token, err := b.tokens.Redeem(ctx, r.grant, signin.BrokerResource, nil)
	if err != nil {
		return federation.Person{}, b.unredeemed(ctx, r, err)
	}
	claims, err := b.verifier.Verify(ctx, token.AccessToken)
	if err != nil {
		return federation.Person{}, b.pause(ctx, r, "cannot check the job's owner", err)
	}
	return personOf(claims), nil
}

func personOf(c signin.Claims) federation.Person {
	return federation.Person{Subject: c.Subject, Name: c.Name, Provider: c.Provider, Groups: c.Groups}
}

// unredeemed deals with a grant that gave no token. A definite refusal cancels the job.
func (b *Broker) unredeemed(ctx context.Context, r *record, err error) error {
	if errors.Is(err, signin.ErrRefused) {
		return b.revoked(ctx, r, federation.Refuse("the token service no longer vouches for the job's owner: %v", err))
	}
	return b.pause(ctx, r, "cannot reach the token service", err)
}

// revoked cancels a job that is no longer allowed, and returns the refusal.
func (b *Broker) revoked(ctx context.Context, r *record, refusal error) error {
	if _, err := b.decide(ctx, r.order.ID, job.Verdict{State: job.Cancelled, Reason: refusal.Error()}); err != nil {
		return err
	}
	return refusal
}

// pause shows the owner what their job is waiting for. Agents keep asking.
func (b *Broker) pause(ctx context.Context, r *record, what string, cause error) error {
	reason := what + ": " + adapters.Words(cause.Error())
	_, err := b.db.Exec(ctx, `UPDATE jobs SET paused = $1 WHERE id = $2`, strings.ToValidUTF8(reason, "?"), r.order.ID)
	return errors.Join(problemf(errUnavailable, "%s", reason), err)
}

func (b *Broker) resume(ctx context.Context, r *record) error {
	_, err := b.db.Exec(ctx, `UPDATE jobs SET paused = '' WHERE id = $1 AND paused <> ''`, r.order.ID)
	return err
}

// credential gets an attempt its access to one site, and no more.
func (b *Broker) credential(ctx context.Context, agent Agent, req api.CredentialRequest) (adapters.Credential, error) {
	task, err := b.leased(ctx, b.db, agent.ID, req.Lease)
	if err != nil {
		return adapters.Credential{}, err
	}
	r, err := b.load(ctx, b.db, task.Job)
	if err != nil {
		return adapters.Credential{}, err
	}
	access := task.AccessTo(job.Place{Site: req.Site, Role: req.Role, Group: req.Group}, req.Lease.Attempt)
	if req.Cluster {
		access = nil
	}
	event := audit.Event{
		Action: "credential.issue", Actor: r.account.Person, Target: req.Site, Job: task.Job,
		Detail: map[string]string{"agent": agent.ID, "task": task.Name, "role": req.Role},
	}
	prefixes(event.Detail, access)
	credential, err := b.exchange(ctx, r, task, req, access, event.Detail)
	if req.Cluster && task.Cluster != nil {
		event.Detail["cluster_work"] = task.Cluster.Name
	}
	if refusal, ok := errors.AsType[*federation.Refusal](err); ok {
		event.Refused, event.Detail["reason"] = true, refusal.Reason
		return adapters.Credential{}, errors.Join(err, audit.Write(ctx, b.db, event))
	} else if err != nil {
		return adapters.Credential{}, err
	}
	return credential, errors.Join(b.resume(ctx, r), audit.Write(ctx, b.db, event))
}

// exchange adds the credential's identifiers to detail.
func (b *Broker) exchange(ctx context.Context, r *record, task *job.Task, req api.CredentialRequest, access []adapters.Access, detail map[string]string) (adapters.Credential, error) {
	var none adapters.Credential
	config := b.config.Load()
	own, target := config.Site(task.Site), config.Site(req.Site)
	if work := task.Cluster; req.Cluster {
		if work == nil || own == nil || own != target || own.Engine == nil || own.Engine.Type != work.Engine || req.Role != work.Role {
			return none, federation.Refuse("task %s at site %s may not use a cluster at site %q", task.Name, task.Site, req.Site)
		}
	} else if len(access) == 0 || own == nil || target == nil || !own.Reaches(target) {
		return none, federation.Refuse("task %s at site %s has no access to site %q", task.Name, task.Site, req.Site)
	}
	person, err := b.owner(ctx, r)
	if err != nil {
		return none, err
	}
	// A job that has lost a right may still take back what it wrote.
	if err := cmp.Or(r.stillAllowed(config, person), r.mayUse(config, person, task.Site)); err != nil && !task.Kind.Closing() {
		return none, b.revoked(ctx, r, err)
	}
	id, err := b.identity(ctx, r.grant, person, federation.Taking{Site: target, Role: req.Role, Access: access})
	if err != nil {
		return none, b.unredeemed(ctx, r, err)
	}
	var credential adapters.Credential
	if req.Cluster {
		credential, err = target.Engine.Exchange(ctx, b.http, target.Config, id, task.Cluster.Name)
	} else {
		credential, err = target.Exchange(ctx, b.http, id, access)
	}
	if refusal := cloudRefusal(target, person, err); refusal != nil {
		return none, refusal
	} else if err != nil {
		return none, b.pause(ctx, r, fmt.Sprintf("cannot reach the cloud of site %s", target.Name), err)
	}
	identifiers(detail, target, id, credential)
	return credential, nil
}
