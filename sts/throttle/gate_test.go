package throttle

import (
	"context"
	"errors"
	"testing"

	"hansa/sts/identity"
)

func TestAFloodFromOutsideLeavesRoomInside(t *testing.T) {
	gate, outside, inside := NewGate(1), identity.Place{}, identity.Place{Inside: true}
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	started, finish, results := make(chan struct{}), make(chan struct{}), make(chan error, MaxWaiting+3)
	go func() {
		results <- gate.Do(ctx, inside, func() error {
			close(started)
			<-finish
			return nil
		})
	}()
	<-started
	for range MaxWaiting + 2 {
		go func() { results <- gate.Do(ctx, outside, func() error { <-ctx.Done(); return nil }) }()
	}
	if err := <-results; !errors.Is(err, ErrBusy) {
		t.Fatalf("beyond the queue: %v", err)
	}
	if queued := len(gate.all.waiting); queued > 1 {
		t.Errorf("%d callers from outside stand before the intranet's next", queued)
	}
	hangUp()
	close(finish)
	if err := gate.Do(t.Context(), inside, func() error { return nil }); err != nil {
		t.Errorf("after the flood: %v", err)
	}
}
