package broker

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/federation/shipping"
	"hansa/internal/audit"
	"hansa/internal/config"
	"hansa/internal/database"
)

// editFeed notes an edit, which the feed's runner applies between two jobs. An edit can make the feed's
// account do anything, so it needs that account's token, as adding the feed did.
func (b *Broker) editFeed(ctx context.Context, who caller, name string, e api.FeedEdit) (none api.Feed, _ error) {
	f, err := b.findFeed(ctx, who, name)
	if err != nil {
		return none, err
	}
	account, err := b.feedAccount(ctx, who, e.AccountToken)
	switch e.Spec.Project = cmp.Or(e.Spec.Project, f.project); {
	case err != nil:
		return none, err
	case f.owner != who.Subject:
		return none, federation.Refuse("only %s, who added feed %s, may edit it", f.ownerName, f.Name)
	case f.account != account.Subject:
		return none, federation.Refuse("feed %s runs as %s, so editing it takes that account's sign-in", f.Name, f.accountName)
	case f.removing:
		return none, problemf(errConflict, "feed %s is being removed", f.Name)
	case e.Spec.Project != f.project:
		return none, config.Errorf("project", "cannot be changed from %s", f.project)
	}
	next, err := f.Redefine(&f.progress.State, e.Definition, time.Now())
	if err != nil {
		return none, err
	}
	order, _, err := b.authoriseFeed(ctx, who, account, next)
	if err != nil {
		return none, err
	}
	next.Webhook = ""
	edit, warning, err := f.Compare(&f.progress.State, next, slices.ContainsFunc(order.Sources, func(s job.Source) bool { return len(s.Derived) > len(s.Raw) }))
	if err != nil {
		return none, err
	} else if warning != "" && !e.Accept {
		return none, problemf(errUnasked, "%s", warning)
	}
	if err := b.db.Tx(ctx, func(tx *database.Tx) error {
		if err := tx.Lock(ctx, submissions); err != nil {
			return err
		}
		return holdUploads(ctx, tx, f.owner, `INSERT INTO feed_uploads`, f.id, order.Files)
	}); err != nil {
		return none, err
	}
	f.progress.Edit, f.progress.Retry = &edit, time.Time{}
	defer b.bell.ring(anyFeed)
	return f.view(b.config.Load(), who), b.saveFeed(ctx, f, time.Time{}, func(tx *database.Tx) error {
		if _, err := tx.Exec(ctx, `UPDATE feeds SET sealed_webhook = $1 WHERE id = $2`, b.box.Seal(webhookLabel(f.id), []byte(e.Webhook)), f.id); err != nil {
			return err
		}
		return audit.Write(ctx, tx, audit.Event{
			Action: "feed.edit", Actor: who.Subject, Target: next.Spec.Output, Job: f.id, Detail: map[string]string{"name": f.Name, "programs": order.Digest},
		})
	})
}

// applyEdit drops any step that was decided on, unless another node has just submitted its job.
func (b *Broker) applyEdit(ctx context.Context, f *feedRow) error {
	p, before := &f.progress, *f
	next, err := f.Edited(&p.State, *p.Edit)
	if err != nil {
		return err
	}
	p.Edit, p.Step = nil, nil
	return b.saveFeed(ctx, f, time.Time{}, func(tx *database.Tx) error {
		if _, err := before.stepJob(ctx, tx); !errors.Is(err, sql.ErrNoRows) {
			return cmp.Or(err, errOvertaken)
		}
		for _, old := range f.Files {
			if !slices.ContainsFunc(next.Files, func(kept shipping.File) bool { return kept.SHA256 == old.SHA256 }) {
				if _, err := tx.Exec(ctx, `DELETE FROM feed_uploads WHERE feed = $1 AND sha256 = $2`, f.id, old.SHA256); err != nil {
					return err
				}
			}
		}
		_, err := tx.Exec(ctx, `UPDATE feeds SET sealed_definition = $1 WHERE id = $2`, b.seal(definitionLabel(f.id), next.Definition), f.id)
		return err
	})
}
