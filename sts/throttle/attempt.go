package throttle

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"hansa/sts/secret"
)

// An Outcome is how an attempt went.
type Outcome int

// The outcomes.
const (
	Failed    Outcome = iota
	Void              // it does not count
	Succeeded         // which also clears the limits that have Quiet
)

// Attempt runs try unless a limit is used up, and counts it if it fails.
//
// Most attempts come alone, with nothing against them, and succeed. Those write nothing, at the price of
// one guess more for each node. Any other is counted first, as is all that has a limit with Quiet.
func (t *Throttle) Attempt(ctx context.Context, limits []Limit, try func() Outcome) error {
	settling := context.WithoutCancel(ctx) // hanging up must not hide a guess
	if release, alone := t.claim(limits); alone {
		defer release()
		if clean, err := t.clean(ctx, limits); err != nil {
			return err
		} else if clean {
			if try() != Failed {
				return nil
			} else if err := t.Take(settling, limits...); !errors.Is(err, ErrTooMany) {
				return err
			}
			return nil
		}
	}
	if err := t.Take(ctx, limits...); err != nil {
		return err
	}
	if outcome := try(); outcome != Failed {
		return t.undo(settling, outcome == Succeeded, limits)
	}
	return nil
}

// claim succeeds if no other attempt on this node has claimed one of the limits.
func (t *Throttle) claim(limits []Limit) (release func(), ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.ContainsFunc(limits, func(l Limit) bool { return l.Quiet > 0 || t.claimed[l.Key] }) {
		return nil, false
	}
	for _, limit := range limits {
		t.claimed[limit.Key] = true
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, limit := range limits {
			delete(t.claimed, limit.Key)
		}
	}, true
}

func (t *Throttle) clean(ctx context.Context, limits []Limit) (clean bool, err error) {
	args, marks := []any{t.now().UnixMilli()}, make([]string, len(limits))
	for i, limit := range limits {
		args, marks[i] = append(args, secret.Hash(limit.Key)), "$"+strconv.Itoa(i+2)
	}
	err = t.db.QueryRow(ctx, `SELECT NOT EXISTS (SELECT 1 FROM sts_throttle WHERE expires_at > $1 AND used > 0 AND hash IN (`+strings.Join(marks, ", ")+`))`, args...).Scan(&clean)
	return clean, err
}
