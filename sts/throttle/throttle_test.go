package throttle

import (
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hansa/internal/database"
	"hansa/internal/database/dbtest"
)

func TestLimitsHoldUnderARace(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *database.DB) {
		now := time.Now()
		throttle, err := Open(t.Context(), db, func() time.Time { return now })
		if err != nil {
			t.Fatal(err)
		}
		wantTaken := func(want int64, limits ...Limit) {
			t.Helper()
			var taken atomic.Int64
			var wg sync.WaitGroup
			for range 20 {
				wg.Go(func() {
					if err := throttle.Take(t.Context(), limits...); err == nil {
						taken.Add(1)
					} else if !errors.Is(err, ErrTooMany) {
						t.Error(err)
					}
				})
			}
			if wg.Wait(); taken.Load() != want {
				t.Fatalf("%d attempts passed, want %d", taken.Load(), want)
			}
		}
		wide, narrow := Limit{Key: "wide", Max: 8}, Limit{Key: "narrow", Max: 5}
		wantTaken(5, wide, narrow)
		wantTaken(3, wide) // what narrow refused cost wide nothing
		if err := throttle.Refund(t.Context(), wide, narrow); err != nil {
			t.Fatal(err)
		}
		wantTaken(1, wide, narrow)
		now = now.Add(Window)
		wantTaken(5, wide, narrow)
	})
}

func TestSourceIsAWholeIPv6Network(t *testing.T) {
	source := func(addr string) string { return Source(netip.MustParseAddr(addr)) }
	if source("2001:db8::1") != source("2001:db8::ffff:2") || source("2001:db8::1") == source("2001:db8:0:1::1") || source("192.0.2.1") == source("192.0.2.2") {
		t.Error("addresses are grouped wrongly")
	}
}

func TestGuessesAtOnceGainOneAtMost(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *database.DB) {
		throttle, err := Open(t.Context(), db, time.Now)
		if err != nil {
			t.Fatal(err)
		}
		for limit, most := range map[Limit]int64{{Key: "plain", Max: 5}: 6, {Key: "a directory's", Max: 5, Quiet: time.Hour}: 5} {
			var tried atomic.Int64
			var wg sync.WaitGroup
			for range 40 {
				wg.Go(func() {
					_ = throttle.Attempt(t.Context(), []Limit{limit}, func() Outcome {
						tried.Add(1)
						time.Sleep(20 * time.Millisecond)
						return Failed
					})
				})
			}
			if wg.Wait(); tried.Load() < 5 || tried.Load() > most {
				t.Errorf("%s: %d guesses were tried", limit.Key, tried.Load())
			}
		}
	})
}
