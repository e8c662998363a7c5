package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"hansa/internal/signin"
	"hansa/internal/wait"
)

// Persist repeats call through an outage, until it succeeds, is refused, or ctx
// ends. It tells waiting about each failure that it will outlast.
func Persist[T any](ctx context.Context, waiting func(error), call func() (T, error)) (T, error) {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		reply, err := call()
		if err == nil || ctx.Err() != nil || IsRefusal(err) {
			return reply, err
		}
		if waiting(err); !wait.Sleep(ctx, pause) {
			return reply, err
		}
	}
}

// IsRefusal reports whether the same call would fail again.
func IsRefusal(err error) bool {
	status := Status(err)
	return status != 0 && status < http.StatusInternalServerError && status != http.StatusRequestTimeout ||
		errors.Is(err, signin.ErrExpired) || errors.Is(err, signin.ErrNotSignedIn) ||
		errors.Is(err, signin.ErrRefused) || errors.Is(err, signin.ErrUnknownClient)
}
