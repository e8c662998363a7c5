package broker

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/audit"
	"hansa/internal/database"
)

// maxRunning is how many unfinished jobs one person may have.
const maxRunning = 200

// submissions names the lock on admitting jobs, and on removing the uploads that they hold.
const submissions = "submissions"

// A caller is a person, and the token that they came with.
type caller struct {
	federation.Person
	token, tokenID string
	// A feed's account comes with the feed's grant in place of a token, and uses the files that its owner uploaded.
	grant string
	feed  *feedRow
}

func encode(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // only Hansa's own plain types come here
	}
	return string(text)
}

// submit returns the id of a new job, or of the one that had the same key.
func (b *Broker) submit(ctx context.Context, who caller, key string, s api.Submission) (string, error) {
	if b.restored.Load() {
		return "", errRestored
	}
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(encode(s))))
	if id, err := findSubmitted(ctx, b.db, who, key, hash); id != "" || err != nil {
		return id, err
	}
	order, account, err := b.authorise(ctx, who.Person, s)
	if refusal, ok := errors.AsType[*federation.Refusal](err); ok {
		return "", errors.Join(err, audit.Write(ctx, b.db, audit.Event{
			Action: "job.submit", Refused: true, Actor: who.Subject, Detail: map[string]string{"reason": refusal.Reason},
		}))
	} else if err != nil {
		return "", err
	}
	if err := b.recall(ctx, who.Subject, order); err != nil {
		return "", err
	}
	grant := who.grant
	if grant == "" {
		if grant, err = b.tokens.JobGrant(ctx, who.token, order.ID); err != nil {
			return "", err
		}
	}
	var id string
	err = b.db.Tx(ctx, func(tx *database.Tx) (err error) {
		if err := tx.Lock(ctx, submissions); err != nil {
			return err
		}
		if id, err = findSubmitted(ctx, tx, who, key, hash); id != "" || err != nil {
			return err
		}
		uploader := who.Subject
		if who.feed != nil {
			if uploader, err = who.feed.owner, who.feed.pin(ctx, tx); err != nil {
				return err
			}
		}
		if err := admit(ctx, tx, who, order); err != nil {
			return err
		}
		id = order.ID
		if _, err := tx.Exec(ctx, `INSERT INTO jobs (id, owner, owner_name, organisation, project, request_key, request_hash,
			plan_only, output, sealed_order, report, sealed_grant, created, leases) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)`,
			id, who.Subject, who.Name, account.Organisation, account.Project, key, hash, flag(s.PlanOnly),
			[]byte(order.Output.URL.Folder().String()), b.seal(orderLabel(id), order), encode(order.Report()),
			b.box.Seal(grantLabel(id), []byte(grant)), now(), encode(account.Leases)); err != nil {
			return err
		}
		if err := holdUploads(ctx, tx, uploader, `INSERT INTO job_uploads`, id, order.Files); err != nil {
			return err
		}
		return audit.Write(ctx, tx, audit.Event{
			Action: "job.submit", Actor: who.Subject, Target: order.Output.URL.String(), Job: id,
			Detail: map[string]string{"project": account.Project, "programs": order.Digest, "jti": who.tokenID},
		})
	})
	if id != order.ID && who.grant == "" {
		_ = b.tokens.Revoke(ctx, grant) // nobody holds it, and it expires
	}
	b.bell.ring(anyJob)
	return id, err
}

func (b *Broker) authorise(ctx context.Context, p federation.Person, s api.Submission) (*job.Order, ledger.Account, error) {
	config := b.config.Load()
	project, err := config.Project(p, s.Spec.Project)
	account := ledger.Account{Person: p.Subject, Organisation: project.Organisation, Project: project.Name, Leases: map[string]string{}}
	if err != nil {
		return nil, account, err
	}
	if err := b.checkBudgets(ctx, config, account); err != nil {
		return nil, account, err
	}
	for _, site := range config.Sites {
		if lease := config.LeaseOf(p, site.Name); lease != nil {
			account.Leases[site.Name] = lease.Name
		}
	}
	agents, err := b.conditions(ctx, config, account)
	if err != nil {
		return nil, account, err
	}
	order, err := job.Authorise(config.Priced(p), agents, p, job.Request(s))
	return order, account, err
}

func findSubmitted(ctx context.Context, q database.Querier, who caller, key, hash string) (string, error) {
	var id, earlier string
	err := q.QueryRow(ctx, `SELECT id, request_hash FROM jobs WHERE owner = $1 AND request_key = $2`, who.Subject, key).Scan(&id, &earlier)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return "", nil
	case err == nil && earlier != hash:
		return "", problemf(errConflict, "the idempotency key was used for a different job, %s; use a new key", id)
	}
	return id, err
}

// admit checks that there is room for a job, and that no other has its output.
func admit(ctx context.Context, tx *database.Tx, who caller, order *job.Order) error {
	const writing = ` FROM jobs WHERE ended = 0 AND plan_only = 0 AND output `
	// All that is below a folder sorts from its slash to the byte after that, which is "0".
	folder := order.Output.URL.Folder().String()
	var running, overlapping int
	err := tx.QueryRow(ctx, `SELECT (SELECT COUNT(*) FROM jobs WHERE ended = 0 AND owner = $1), (SELECT COUNT(*)`+writing+`>= $2 AND output < $3)`,
		who.Subject, []byte(folder), []byte(folder[:len(folder)-1]+"0")).Scan(&running, &overlapping)
	for end := len(order.Output.URL.Scheme + "://"); end < len(folder)-1 && err == nil && overlapping == 0; end++ {
		if folder[end] == '/' {
			err = tx.QueryRow(ctx, `SELECT COUNT(*)`+writing+`= $1`, []byte(folder[:end+1])).Scan(&overlapping)
		}
	}
	switch {
	case err != nil:
		return err
	case running >= maxRunning:
		return problemf(errTooMany, "you have %d unfinished jobs, which is the limit; wait for some, or cancel them", running)
	case overlapping > 0:
		return problemf(errConflict, "a running job is writing to %s, or just above or below it; choose another output, or wait for that job", order.Output.URL)
	}
	return nil
}
