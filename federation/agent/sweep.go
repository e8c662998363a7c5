package agent

import (
	"context"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"hansa/adapters"
	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/wait"
)

// This file removes the scratch data that jobs could not: the site was down when they cleaned up, their owner
// was shut out, or an attempt that had lost its lease wrote more and then died. On S3 and Cloud Storage the
// bucket's own rule does that.

const (
	sweepPatience = 5 * time.Minute
	// sweepRest is how many times as long as a sweep has taken the next one waits.
	sweepRest = 20
)

var folderForm = regexp.MustCompile(`^(` + federation.JobFolder + `)?([a-z0-9]{1,32})$`)

// keepScratchClean looks after the agent's own scratch directory.
func (a *Agent) keepScratchClean(ctx context.Context) {
	for ; ctx.Err() == nil; wait.Sleep(ctx, time.Hour) {
		if err := a.sweep(ctx, a.own, federation.ScratchDirectory+"/"); err != nil && ctx.Err() == nil {
			a.Log.Warn("cannot remove old scratch data; will try again", "error", err)
		}
	}
}

// sweepBeside follows a job's cleaning up with that of the folders beside its own. The agent has no credential of
// its own for Swift or HDFS, but there a job's covers more than its folder.
func (t *attempt) sweepBeside(ctx context.Context) {
	own, cloud := t.Task.Output, t.Sites[t.Task.Output.Site]
	around := job.Task{Site: t.Task.Site, Output: own}
	around.Output.URL.Key = strings.TrimPrefix(path.Dir(strings.TrimSuffix(own.URL.Key, "/"))+"/", "./")
	cutDown := !cloud.Unfederated && (cloud.Cloud == federation.AWS || cloud.Cloud == federation.GCP)
	if cutDown || own.Site != t.identity.Site || t.allow(&around, 0) != nil || !t.sweeping.TryLock() {
		return
	}
	began := time.Now()
	defer func() { time.AfterFunc(sweepRest*time.Since(began), t.sweeping.Unlock) }()
	ctx, cancel := context.WithTimeout(ctx, sweepPatience)
	defer cancel()
	store, err := t.store(ctx, own)
	if err == nil {
		err = t.sweep(ctx, store, around.Output.URL.Key)
	}
	if err != nil && ctx.Err() == nil {
		t.Log.Warn("cannot remove old scratch data; will try again after a later job", "error", err)
	}
}

// sweep removes the folders in one whose job or feed has ended.
func (a *Agent) sweep(ctx context.Context, store *adapters.Store, folder string) error {
	var names []string
	err := store.Walk(ctx, adapters.Listing{Prefix: folder, Shallow: true}, func(o adapters.Object) error {
		if name := path.Base(o.Key); o.IsFolder() && o.Key != folder && folderForm.MatchString(name) {
			names = append(names, name)
		}
		return nil
	})
	for some := range slices.Chunk(names, api.MaxFolders) {
		var found api.Folders
		for _, name := range some {
			if id, ok := strings.CutPrefix(name, federation.JobFolder); ok {
				found.Jobs = append(found.Jobs, id)
			} else {
				found.Feeds = append(found.Feeds, id)
			}
		}
		closed, failed := api.Persist(ctx, func(error) {}, func() (api.Folders, error) { return a.broker.Closed(ctx, found) })
		err = errors.Join(err, failed)
		for _, name := range some {
			if id, ok := strings.CutPrefix(name, federation.JobFolder); ok && slices.Contains(closed.Jobs, id) || slices.Contains(closed.Feeds, name) {
				err = errors.Join(err, store.DeleteAll(ctx, folder+name+"/"))
			}
		}
	}
	return err
}
