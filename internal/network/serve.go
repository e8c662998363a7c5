package network

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// lastRequests is how long those under way have when a server stops.
const lastRequests = 20 * time.Second

type closingKey struct{}

// Closing returns a channel that is closed when the server of a request begins to stop. A
// request that only waits should then answer.
func Closing(ctx context.Context) <-chan struct{} {
	closing, _ := ctx.Value(closingKey{}).(<-chan struct{})
	return closing
}

// Serve serves until ctx ends and the requests under way have been answered.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	requests, abandon := context.WithCancel(context.WithValue(context.WithoutCancel(ctx), closingKey{}, ctx.Done()))
	defer abandon()
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Body != http.NoBody {
				// The server looks at its own request to see what was left unread.
				body := &impatientBody{ReadCloser: r.Body, connection: http.NewResponseController(w)}
				body.extend()
				r = r.WithContext(r.Context())
				r.Body = body
			}
			handler.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    128 << 10,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	patience, stop := context.WithTimeout(requests, lastRequests)
	defer stop()
	if err := server.Shutdown(patience); errors.Is(err, context.DeadlineExceeded) {
		log.Warn("cutting off requests that are still under way")
	}
	return server.Close()
}

// An impatientBody may be as long as it likes, but has to keep moving.
type impatientBody struct {
	io.ReadCloser
	connection *http.ResponseController
	ended      bool
}

func (b *impatientBody) extend() { _ = b.connection.SetReadDeadline(time.Now().Add(Patience)) }

func (b *impatientBody) Read(p []byte) (int, error) {
	// At the end the server takes the deadline away, and another would cancel a slow answer.
	if !b.ended {
		b.extend()
	}
	n, err := b.ReadCloser.Read(p)
	b.ended = err != nil
	return n, err
}
