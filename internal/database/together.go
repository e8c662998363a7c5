package database

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxTogether = 64
	maxLinger   = 8 * time.Millisecond
)

// A queue holds the writes that wait to share a commit.
type queue struct {
	mu      sync.Mutex
	waiting []*write
	running bool

	expected atomic.Int32
	changed  chan struct{}
}

type write struct {
	fn   func(*Tx) error
	done chan error
	sure bool // it fails only if the database does
}

// Together is Tx for a short write that many callers make at once. On SQLite those that
// wait share one commit, which costs more than the writes themselves; each still stands
// or falls alone, and is on disk when Together returns. fn runs once, on another
// goroutine, and is not interrupted.
func (db *DB) Together(ctx context.Context, fn func(*Tx) error) error {
	return db.enqueue(ctx, fn, false)
}

// Append is Together for a write that only a failing database can refuse, such as a row of a
// log. It saves the means to undo it alone, so its failure is that of all who share the commit.
func (db *DB) Append(ctx context.Context, fn func(*Tx) error) error { return db.enqueue(ctx, fn, true) }

func (db *DB) enqueue(ctx context.Context, fn func(*Tx) error, sure bool) error {
	if db.postgres {
		return db.Tx(ctx, fn)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	w, q := &write{fn, make(chan error, 1), sure}, &db.queue
	q.mu.Lock()
	if q.waiting = append(q.waiting, w); !q.running {
		q.running = true
		go db.drain()
	}
	q.mu.Unlock()
	q.nudge()
	return <-w.done
}

func (db *DB) drain() {
	for batch := db.queue.take(); len(batch) > 0; batch = db.queue.take() {
		errs := make([]error, len(batch))
		err := db.Tx(context.Background(), func(tx *Tx) (err error) {
			tx.shared = true
			for i := 0; i < len(batch) && err == nil; i++ {
				if batch[i].sure {
					err = batch[i].fn(tx)
				} else {
					errs[i], err = tx.alone(batch[i].fn)
				}
			}
			return err
		})
		for i, w := range batch {
			if errs[i] == nil {
				errs[i] = err
			}
			w.done <- errs[i]
		}
	}
}

// Expect says that a call of Together is moments away, so that a commit may wait for it.
// Call done after that call, or in its place.
func (db *DB) Expect() (done func()) {
	q := &db.queue
	q.expected.Add(1)
	return func() {
		q.expected.Add(-1)
		q.nudge()
	}
}

func (q *queue) nudge() {
	select {
	case q.changed <- struct{}{}:
	default:
	}
}

// take waits a little for the writes that are expected. A lone caller never waits.
func (q *queue) take() (batch []*write) {
	patience := time.NewTimer(maxLinger)
	defer patience.Stop()
	q.mu.Lock()
	defer q.mu.Unlock()
	for patient := true; patient && len(q.waiting) > 0 && len(q.waiting) < min(int(q.expected.Load()), maxTogether); {
		q.mu.Unlock()
		select {
		case <-q.changed:
		case <-patience.C:
			patient = false
		}
		q.mu.Lock()
	}
	n := min(len(q.waiting), maxTogether)
	batch, q.waiting, q.running = q.waiting[:n:n], q.waiting[n:], n > 0
	return batch
}

// alone undoes what fn did if it fails. spoilt means that the whole transaction must be given up.
func (t *Tx) alone(fn func(*Tx) error) (failed, spoilt error) {
	ctx := context.Background()
	if _, err := t.Exec(ctx, `SAVEPOINT one`); err != nil {
		return nil, err
	}
	if failed = fn(t); failed != nil {
		_, spoilt = t.Exec(ctx, `ROLLBACK TO one`)
	}
	_, err := t.Exec(ctx, `RELEASE one`)
	return failed, errors.Join(spoilt, err)
}
