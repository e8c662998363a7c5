// Package transfer copies, mirrors and removes trees of objects.
//
// A [Transfer] first plans, from whole listings of both sides, and only then acts. So it can say
// what it would do and cost, and a listing that fails has changed nothing.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"hansa/adapters"
)

// maxFailures is how many objects may fail before the rest are not tried.
const maxFailures = 100

// Options say which objects a Transfer takes.
type Options struct {
	Recursive bool     `json:"recursive,omitempty"`
	Delete    bool     `json:"delete,omitempty"` // what the source does not have
	Include   []string `json:"include,omitempty"`
	Exclude   []string `json:"exclude,omitempty"`
}

// A Location is an object, a folder or a pattern, with the store that holds it.
type Location struct {
	Store *adapters.Store
	URL   adapters.URL
	// FolderFirst takes a name that is both an object's and a folder's for the folder.
	FolderFirst bool
}

// An Action is what happens to an object.
type Action string

// The actions.
const (
	Copy   Action = "copy"
	Delete Action = "delete"
	Fail   Action = "fail" // nothing, for the Reason
)

// An Event is an action on one object.
type Event struct {
	Action Action       `json:"action"`
	URL    adapters.URL `json:"url"` // in the destination, or for a failure wherever it lay
	Size   int64        `json:"size,omitempty"`
	Reason string       `json:"reason,omitempty"`
}

// Totals count a Transfer's objects and bytes.
type Totals struct {
	Listed    int64 `json:"listed"`
	Unchanged int64 `json:"unchanged"`
	Failed    int64 `json:"failed"`

	ToCopy   int64 `json:"to_copy"`
	ToDelete int64 `json:"to_delete"`
	Bytes    int64 `json:"bytes"` // of those to copy

	Copied      int64 `json:"copied"`
	Deleted     int64 `json:"deleted"`
	BytesCopied int64 `json:"bytes_copied"`
}

// A Transfer copies From to To, or with no From removes To. Call Plan, then Run or Preview, then Close.
type Transfer struct {
	From, To Location
	Options
	Mover *adapters.Mover
	// Together says that To's service can fetch the objects itself.
	Together bool
	// Report gets each failure, and from Preview each action, one at a time.
	Report func(Event)
	// Received and Sent, if set, get the bytes that cross to and from this machine.
	Received, Sent func(bytes int64)
	// Progress, if set, gets the bytes copied since the last call, or 0 for any other sign of life.
	Progress func(bytes int64)

	filter            filter
	copies, deletions *list
	sourcePrefix      string // of names
	folders           nameSet

	bytesCopied atomic.Int64
	mu          sync.Mutex
	totals      Totals
}

// Totals may be called at any time.
func (t *Transfer) Totals() Totals {
	t.mu.Lock()
	defer t.mu.Unlock()
	totals := t.totals
	totals.BytesCopied = t.bytesCopied.Load()
	return totals
}

func (t *Transfer) count(change func(*Totals)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.totals)
	t.advance(0)
}

func (t *Transfer) advance(bytes int64) {
	if t.bytesCopied.Add(bytes); t.Progress != nil {
		t.Progress(bytes)
	}
}

// Close frees the plan.
func (t *Transfer) Close() {
	t.copies.close()
	t.deletions.close()
}

func (l Location) at(key string) adapters.URL {
	l.URL.Key = key
	return l.URL
}

func (t *Transfer) fail(u adapters.URL, err error) (failed int64) {
	if cause, ok := errors.AsType[*adapters.Error](err); ok && cause.Name == u.String() {
		err = cause.Err
	}
	t.count(func(totals *Totals) {
		totals.Failed++
		failed = totals.Failed
		t.Report(Event{Action: Fail, URL: u, Reason: err.Error()})
	})
	return failed
}

// Preview reports what Run would do.
func (t *Transfer) Preview() error {
	report := func(action Action) func(entry) error {
		return func(e entry) error {
			t.Report(Event{Action: action, URL: t.To.at(e.Target), Size: e.Size})
			return nil
		}
	}
	if err := t.copies.each(report(Copy)); err != nil || t.Totals().Failed > 0 {
		return cmp.Or(err, t.verdict())
	}
	return t.deletions.each(report(Delete))
}

// Run carries out the plan. An object that fails by itself is reported and the others go on, but
// then nothing is deleted.
func (t *Transfer) Run(ctx context.Context) error {
	t.Mover.Sweep(ctx, t.To.Store, t.To.URL.Key)
	if err := t.forEach(ctx, t.copies, t.copy); err != nil || t.Totals().Failed > 0 {
		return cmp.Or(err, t.verdict())
	}
	err := t.forEach(ctx, t.deletions, func(ctx context.Context, e entry) (adapters.URL, error) {
		return t.To.at(e.Target), t.delete(ctx, e)
	})
	if err == nil && t.To.Store.Traits().Folders {
		err = t.prune(ctx)
	}
	return cmp.Or(err, t.verdict())
}

// parent returns the folder above a key or folder, with its slash, or "".
func parent(key string) string {
	folder, _ := path.Split(strings.TrimSuffix(key, "/"))
	return folder
}

// Incomplete is the end of a Transfer in which some objects have failed by themselves.
type Incomplete struct {
	Failed int64
	Kept   bool // what was to be deleted
}

func (e *Incomplete) Error() string {
	if e.Kept {
		return fmt.Sprintf("%d of the objects failed, so nothing is deleted", e.Failed)
	}
	return fmt.Sprintf("%d of the objects failed", e.Failed)
}

func (t *Transfer) verdict() error {
	if totals := t.Totals(); totals.Failed > 0 {
		return &Incomplete{totals.Failed, totals.ToDelete > 0 && totals.Deleted == 0 && t.From.Store != nil}
	}
	return nil
}

func (t *Transfer) forEach(ctx context.Context, entries *list, do func(context.Context, entry) (adapters.URL, error)) error {
	before := t.Totals().Failed
	return inParallel(ctx, entries, adapters.MaxStreams, func(ctx context.Context, e entry) error {
		u, err := do(ctx, e)
		switch {
		case err == nil || ctx.Err() != nil || !concernsOneObject(err):
			return err
		case t.fail(u, err)-before >= maxFailures:
			return fmt.Errorf("too many to go on: %w", t.verdict())
		}
		return nil
	})
}

// inParallel keeps its goroutines, whose stacks have grown to what a request needs.
func inParallel(ctx context.Context, entries *list, workers int, do func(context.Context, entry) error) error {
	group, ctx := errgroup.WithContext(ctx)
	queue := make(chan entry)
	for range min(workers, entries.length()) {
		group.Go(func() error {
			for e := range queue {
				if err := do(ctx, e); err != nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(queue)
		return entries.each(func(e entry) error {
			select {
			case queue <- e:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	return group.Wait()
}

// concernsOneObject is false for a full disk, an outage, or a refusal to write at all.
func concernsOneObject(err error) bool {
	cause, _ := errors.AsType[*adapters.Error](err)
	if errors.Is(err, adapters.ErrDenied) {
		return cause != nil && (cause.Op == "read" || cause.Op == "delete") && !errors.Is(err, adapters.ErrNoCredential)
	}
	return slices.ContainsFunc([]error{adapters.ErrInvalid, adapters.ErrChanged, adapters.ErrNotFound, adapters.ErrExists, adapters.ErrDamaged},
		func(kind error) bool { return errors.Is(err, kind) })
}

func (t *Transfer) copy(ctx context.Context, e entry) (_ adapters.URL, err error) {
	if e.IsFolder() {
		if err = t.To.Store.Create(ctx, e.Target, strings.NewReader(""), 0); errors.Is(err, adapters.ErrExists) {
			err = nil
		}
	} else {
		err = t.Mover.Copy(ctx, adapters.Copy{
			From: t.From.Store, To: t.To.Store, Object: e.Object, Together: t.Together,
			Target:   adapters.Target{Key: e.Target, Replace: e.Replace, Origin: e.Modified, Compress: true},
			Progress: t.advance, Received: t.Received, Sent: t.Sent,
		})
	}
	// After a lost reply it is the copy itself that has the name. A disk loses no replies.
	if errors.Is(err, adapters.ErrExists) {
		if same, _ := t.askIfSame(ctx, e); same && !t.To.Store.Traits().Local {
			t.advance(e.Size)
			err = nil
		} else {
			err = adapters.Errorf(adapters.ErrExists, "%s has been taken, perhaps by a name that the store cannot tell from it", t.To.at(e.Target))
		}
	}
	if err == nil {
		t.count(func(totals *Totals) { totals.Copied++ })
	}
	return t.From.at(e.Key), err
}

func (t *Transfer) delete(ctx context.Context, e entry) error {
	// A listing can lag or be cut without a sign, so the source is asked about each.
	if t.From.Store != nil && !e.IsFolder() {
		key := t.sourcePrefix + strings.TrimPrefix(e.Target, t.To.URL.Folder().Key)
		if _, err := t.From.Store.Stat(ctx, key); err == nil {
			return adapters.Errorf(adapters.ErrChanged, "it is kept: the source has it, though its listing did not")
		} else if !errors.Is(err, adapters.ErrNotFound) && t.From.Store.CheckKey(key) == nil {
			return err
		}
	}
	err := t.To.Store.Delete(ctx, e.Target)
	if err == nil {
		t.count(func(totals *Totals) { totals.Deleted++ })
	}
	return err
}

// prune removes the folders that deleting has emptied, the deepest first. Others are left as they are.
func (t *Transfer) prune(ctx context.Context) error {
	folders, top := map[string]bool{}, t.To.URL.Folder().Key
	err := t.deletions.each(func(e entry) error {
		for folder := parent(e.Target); folder != "" && strings.HasPrefix(folder, top); folder = parent(folder) {
			if t.From.Store == nil || folder != top && !t.folders.has(folder[len(top):]) {
				folders[folder] = true
			}
		}
		return nil
	})
	for _, folder := range slices.Backward(slices.Sorted(maps.Keys(folders))) {
		if err == nil {
			err = t.To.Store.Delete(ctx, folder)
		}
	}
	return err
}
