// Package wait lets time pass, for as long as a context lasts.
package wait

import (
	"context"
	"time"
)

// Sleep returns after d, or as soon as ctx ends. It reports whether ctx still lasts.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Every calls do after each period, until ctx ends. Calls never overlap.
func Every(ctx context.Context, period time.Duration, do func()) {
	for tick := time.Tick(period); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			do()
		}
	}
}
