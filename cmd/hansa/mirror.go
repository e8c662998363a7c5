package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"hansa/adapters"
	"hansa/adapters/transfer"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/config"
)

// askAbove is the cost, in dollars, from which a copy asks first.
const askAbove = 1

// folderFor makes the destination of several sources a folder, in which each needs a name of its own.
func folderFor(sources []string, destination string) (string, error) {
	if len(sources) == 1 {
		return destination, nil
	}
	names := map[string]bool{}
	for _, source := range sources {
		name := path.Base(filepath.ToSlash(source))
		if names[name] {
			return "", &config.Error{Err: fmt.Errorf("two of the sources are called %s, so one would replace the other", name)}
		}
		names[name] = true
	}
	return strings.TrimSuffix(destination, "/") + "/", nil
}

// mirror copies source to destination, or for rm removes destination.
func (a *app) mirror(ctx context.Context, f *dataFlags, source, destination string) (err error) {
	var from, to adapters.URL
	if to, err = adapters.ParseURL(destination); err == nil && !f.removing {
		from, err = adapters.ParseURL(source)
	}
	if err != nil {
		return &config.Error{Err: err}
	}
	if f.removing && to.Key == "" && f.Recursive && !f.dryRun && !f.yes {
		if err := a.confirm("That deletes everything in " + to.String()); err != nil {
			return err
		}
	}
	stores, err := a.openStores(f.local, f.BytesPerSecond)
	if err != nil {
		return err
	}
	defer stores.close()
	switch onAgents := stores.signedIn && from.Scheme != "file" && to.Scheme != "file"; {
	case onAgents:
		return a.mirrorOnAgents(ctx, f, source, destination)
	case f.detach:
		return &config.Error{Err: errors.New("--detach needs a sign-in, and stores at both ends")}
	}
	return a.mirrorHere(ctx, f, stores, from, to)
}

func (a *app) confirm(what string) error {
	if !a.Interactive() {
		return fmt.Errorf("%s; add --yes to go on", strings.ToLower(what[:1])+what[1:])
	}
	if answer, err := a.Ask(what + ". Go on? [y/N] "); err != nil || !strings.HasPrefix(strings.ToLower(strings.TrimSpace(answer)), "y") {
		return errCancelled
	}
	return nil
}

func costText(m job.Mirrored) string {
	return fmt.Sprintf("Copying %s would cost about %s in egress", size(m.Bytes), dollars(m.EstimateUSD))
}

func (a *app) mirrorOnAgents(ctx context.Context, f *dataFlags, source, destination string) error {
	request := job.Request{Spec: job.Spec{Output: destination, Mirror: &f.Mirroring}, PlanOnly: f.dryRun}
	if !f.removing {
		request.Spec.Inputs = []string{source}
	}
	if !f.yes {
		request.Spec.Budget = askAbove
	}
	j, err := a.start(ctx, request, how{detach: f.detach})
	if err == nil && j.Cause == job.OverBudget && j.Mirrored != nil {
		if err = a.confirm(costText(*j.Mirrored)); err == nil {
			request.Spec.Budget = 0
			j, err = a.start(ctx, request, how{})
		}
	}
	switch {
	case err == nil && f.detach:
		return a.show(j, j.ID)
	case err != nil || j.Mirrored == nil:
		return a.conclude(j, err, "")
	}
	for _, e := range j.Mirrored.Events {
		a.tell(e, f.dryRun)
	}
	return a.mirrored(j, f.dryRun, outcome(j))
}

func (a *app) mirrorHere(ctx context.Context, f *dataFlags, stores *stores, from, to adapters.URL) (err error) {
	ctx, stop := untilInterrupt(ctx)
	defer stop()
	// Each request leaves garbage and little is kept, so collecting early would only cost time.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(200 << 20)
	j := api.Job{Created: time.Now().UTC(), PlanOnly: f.dryRun}
	j.Output, j.Mirrored = to.String(), new(job.Mirrored)
	t := &transfer.Transfer{Options: f.Options, Mover: new(adapters.Mover), Report: func(e transfer.Event) {
		if a.tell(e, f.dryRun); a.json {
			j.Mirrored.Events = append(j.Mirrored.Events, e)
		}
	}}
	if dir := a.cacheDir(); dir != "" {
		t.Mover.Journal = filepath.Join(dir, "uploads")
	}
	var moved atomic.Int64
	if count := func(bytes int64) { moved.Add(bytes) }; to.Scheme == "file" {
		t.Received = count
	} else {
		t.Sent = count
	}
	defer t.Close()
	var perGB float64
	if f.removing {
		t.To, err = stores.locate(ctx, to, true)
	} else {
		perGB, err = stores.join(ctx, t, from, to)
	}
	if err == nil {
		err = a.showing(func() error { return t.Plan(ctx) }, func() string { return "Listing: " + plural(t.Totals().Listed, "object") })
	}
	if err != nil {
		return a.conclude(api.Job{}, interruption(ctx, err), "")
	}
	j.Mirrored.Totals = t.Totals()
	j.Mirrored.EstimateUSD = perGB * float64(j.Mirrored.Bytes) / 1e9
	if f.dryRun {
		err = t.Preview()
	} else if j.Mirrored.EstimateUSD > askAbove && !f.yes {
		if err := a.confirm(costText(*j.Mirrored)); err != nil {
			return a.conclude(api.Job{}, err, "")
		}
	}
	if began := time.Now(); !f.dryRun {
		err = a.showing(func() error { return t.Run(ctx) }, func() string { return copyProgress(t.Totals(), time.Since(began)) })
	}
	j.Mirrored.Totals, j.BytesMoved, j.State, j.Ended = t.Totals(), moved.Load(), job.Succeeded, time.Now().UTC()
	if err = interruption(ctx, err); err != nil {
		j.State, j.Error = job.Failed, err.Error()
	}
	return a.mirrored(j, f.dryRun, err)
}

func interruption(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w; the same command sends the rest", errInterrupted)
	}
	return err
}

// showing draws status while work runs.
func (a *app) showing(work func() error, status func() string) error {
	done := make(chan error)
	go func() { done <- work() }()
	for tick := time.Tick(refresh); ; {
		select {
		case err := <-done:
			return err
		case <-tick:
			a.Status(status())
		}
	}
}

func copyProgress(t transfer.Totals, took time.Duration) string {
	if t.Copied+t.Failed >= t.ToCopy && t.ToDelete > 0 {
		return fmt.Sprintf("Deleting: %s of %s", humanize.Comma(t.Deleted), plural(t.ToDelete, "object"))
	}
	return fmt.Sprintf("%s, %s of %s%s", bar(t.BytesCopied, t.Bytes), humanize.Comma(t.Copied), plural(t.ToCopy, "object"), pace(t.BytesCopied, t.Bytes, took))
}

// pace gives the rate and the time left, once there is one.
func pace(done, total int64, took time.Duration) string {
	if done <= 0 || done >= total {
		return ""
	}
	rate := float64(done) / took.Seconds()
	return fmt.Sprintf(", %s/s, %s left", size(int64(rate)), duration(time.Duration(float64(total-done)/rate*float64(time.Second))))
}

func (a *app) tell(e transfer.Event, dryRun bool) {
	switch {
	case e.Action == transfer.Fail:
		a.Notef("%s: %s", shown(e.URL.String()), e.Reason)
	case dryRun && !a.json:
		a.Printf("%-6s %9s  %s", e.Action, size(e.Size), shown(e.URL.String()))
	}
}

// mirrored prints how a copy ended, and returns err.
func (a *app) mirrored(j api.Job, dryRun bool, err error) error {
	return errors.Join(err, a.show(j, mirrorSummary(*j.Mirrored, dryRun)))
}

func mirrorSummary(m job.Mirrored, dryRun bool) string {
	var parts []string
	verbs, copied, bytes, deleted := [2]string{"copied", "deleted"}, m.Copied, m.BytesCopied, m.Deleted
	if dryRun {
		verbs, copied, bytes, deleted = [2]string{"would copy", "would delete"}, m.ToCopy, m.Bytes, m.ToDelete
	}
	if m.ToCopy > 0 || m.ToDelete == 0 {
		parts = append(parts, fmt.Sprintf("%s %s (%s)", verbs[0], plural(copied, "object"), size(bytes)))
	}
	if m.ToDelete > 0 {
		parts = append(parts, verbs[1]+" "+plural(deleted, "object"))
	}
	if m.Unchanged > 0 {
		parts = append(parts, humanize.Comma(m.Unchanged)+" already there")
	}
	text := strings.Join(parts, "; ") + "."
	if dryRun && m.ToCopy > 0 {
		text += " Egress would cost about " + dollars(m.EstimateUSD) + "."
	}
	return strings.ToUpper(text[:1]) + text[1:]
}
