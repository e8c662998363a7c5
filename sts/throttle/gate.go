package throttle

import (
	"context"
	"errors"

	"hansa/sts/identity"
)

// MaxWaiting bounds the callers that queue at a Gate, to a few seconds' worth.
const MaxWaiting = 128

// ErrBusy means that too many callers are waiting at a Gate.
var ErrBusy = errors.New("too many sign-ins at once")

// A Gate lets a few callers of this node work at once, and turns a crowd away. Callers from
// outside have a queue of their own, so a flood there delays the intranet by one turn at most.
type Gate struct{ all, outside lane }

type lane struct{ waiting, working chan struct{} }

// NewGate returns a Gate for so many at once.
func NewGate(workers int) *Gate {
	newLane := func() lane { return lane{make(chan struct{}, MaxWaiting), make(chan struct{}, workers)} }
	return &Gate{newLane(), newLane()}
}

// Do runs work in its turn.
func (g *Gate) Do(ctx context.Context, from identity.Place, work func() error) error {
	if from.Inside {
		return g.all.do(ctx, work)
	}
	return g.outside.do(ctx, func() error { return g.all.do(ctx, work) })
}

func (l lane) do(ctx context.Context, work func() error) error {
	select {
	case l.waiting <- struct{}{}:
	default:
		return ErrBusy
	}
	select {
	case l.working <- struct{}{}:
		<-l.waiting
		defer func() { <-l.working }()
		return work()
	case <-ctx.Done():
		<-l.waiting
		return errors.Join(ErrBusy, ctx.Err())
	}
}
