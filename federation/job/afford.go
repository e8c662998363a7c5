package job

import (
	"context"
	"errors"
	"sync"
)

// A Need is all that an attempt will have moved, once what it is about to move has crossed.
type Need struct {
	Traffic
	Objects int64 `json:"objects,omitempty" doc:"That a copy will make"`
}

// room is what an attempt has needed so far, and what has been set aside for it.
type room struct {
	mu              sync.Mutex
	needed, granted Need
	unlimited       bool
}

// afford returns once more bytes may go from one site to another, by way of the attempt's own.
func (a *attempt) afford(ctx context.Context, from, to string, bytes, objects int64) error {
	if a.Afford == nil || a.Kind.Closing() || from == a.Site && to == a.Site && objects == 0 { // nothing may stop a job from cleaning up
		return nil
	}
	r := &a.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.needed.Sent == nil {
		r.needed.Traffic = Traffic{map[string]int64{}, map[string]int64{}}
	}
	if from != a.Site {
		r.needed.Received[from] += bytes
	}
	if to != a.Site {
		r.needed.Sent[to] += bytes
	}
	r.needed.Objects += objects
	if r.unlimited || r.needed.Received[from] <= r.granted.Received[from] && r.needed.Sent[to] <= r.granted.Sent[to] && objects == 0 {
		return nil
	}
	// An eighth to spare saves asking for each of many small objects.
	asked := r.needed.times(9, 8)
	limited, err := a.Afford(ctx, asked)
	if errors.As(err, new(*Failure)) {
		asked = r.needed.times(1, 1)
		limited, err = a.Afford(ctx, asked)
	}
	if err == nil {
		r.granted, r.unlimited = asked, !limited
	}
	return err
}

func (n Need) times(above, below int64) Need {
	scale := func(bytes map[string]int64) map[string]int64 {
		scaled := map[string]int64{}
		for site, size := range bytes {
			scaled[site] = size * above / below
		}
		return scaled
	}
	return Need{Traffic{scale(n.Sent), scale(n.Received)}, n.Objects}
}
