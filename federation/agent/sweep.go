package agent

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"hansa/adapters"
	"hansa/federation"
	"hansa/federation/api"
	"hansa/internal/wait"
)

// keepScratchClean removes what jobs could not: the site was down when they cleaned up, or an
// attempt that had lost its lease wrote more and then died. In a cloud, the bucket's own rule does this.
func (a *Agent) keepScratchClean(ctx context.Context) {
	for ; ctx.Err() == nil; wait.Sleep(ctx, time.Hour) {
		if err := a.sweep(ctx); err != nil && ctx.Err() == nil {
			a.Log.Warn("cannot remove old scratch data; will try again", "error", err)
		}
	}
}

func (a *Agent) sweep(ctx context.Context) error {
	const scratch = federation.ScratchDirectory + "/"
	var jobs []string
	err := a.own.Walk(ctx, adapters.Listing{Prefix: scratch, Shallow: true}, func(o adapters.Object) error {
		if id, ok := strings.CutPrefix(path.Base(o.Key), federation.JobFolder); ok && o.IsFolder() {
			jobs = append(jobs, id)
		}
		return nil
	})
	for some := range slices.Chunk(jobs, api.MaxFolders) {
		closed, failed := api.Persist(ctx, func(error) {}, func() (api.Folders, error) { return a.broker.Closed(ctx, api.Folders{Jobs: some}) })
		err = errors.Join(err, failed)
		for _, id := range closed.Jobs {
			if slices.Contains(some, id) {
				err = errors.Join(err, a.own.DeleteAll(ctx, scratch+federation.JobFolder+id+"/"))
			}
		}
	}
	return err
}
