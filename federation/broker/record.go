package broker

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	"hansa/federation"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/database"
)

// A record is the part of a job's row that the broker acts on. It is shared, so a change makes a new one.
type record struct {
	order   *job.Order
	report  job.Report
	account ledger.Account
	grant   string // empty once the job is closed

	allowed atomic.Pointer[footing] // on which it last passed stillAllowed
}

// A footing is all that a job's rights depend on.
type footing struct {
	config *federation.Config
	person federation.Person
}

func grantLabel(id string) string { return "the grant of job " + id }
func orderLabel(id string) string { return "the order of job " + id }
func taskLabel(id string) string  { return "a task of job " + id }

// seal encodes what holds a job's commands and settings, since people put secrets there.
func (b *Broker) seal(label string, v any) []byte { return b.box.Seal(label, []byte(encode(v))) }

func (b *Broker) unseal(label string, sealed []byte, v any) error {
	text, err := b.box.Open(label, sealed)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, v)
}

// load returns a job's record. Each task needs it several times, and it grows with the number of
// tasks, so the node that runs the job keeps it at hand.
func (b *Broker) load(ctx context.Context, q database.Querier, id string) (*record, error) {
	if r, ok := b.records.Load(id); ok {
		return r.(*record), nil
	}
	return b.read(ctx, q, id)
}

func (b *Broker) read(ctx context.Context, q database.Querier, id string) (*record, error) {
	r := &record{order: new(job.Order), account: ledger.Account{Job: id}}
	var order, report, sealed, leases []byte
	err := q.QueryRow(ctx, `SELECT sealed_order, report, sealed_grant, owner, organisation, project, leases FROM jobs WHERE id = $1`, id).
		Scan(&order, &report, &sealed, &r.account.Person, &r.account.Organisation, &r.account.Project, &leases)
	if err != nil {
		return nil, err
	}
	if sealed != nil {
		grant, err := b.box.Open(grantLabel(id), sealed)
		if err != nil {
			return nil, err
		}
		r.grant = string(grant)
	}
	return r, errors.Join(b.unseal(orderLabel(id), order, r.order), json.Unmarshal(leases, &r.account.Leases), json.Unmarshal(report, &r.report))
}
