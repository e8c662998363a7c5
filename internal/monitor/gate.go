package monitor

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

// RequestHeader carries a request's identifier, from a load balancer and back to the caller.
const RequestHeader = "X-Request-Id"

// small is a body that always finds room, so that uploads cannot keep agents from renewing their leases.
const small = 16 << 10

var plainID = regexp.MustCompile(`^[\w.:=-]+$`)

// A Gate stands before one service, so that a flood of its requests harms no other.
type Gate struct {
	Service string
	Most    int64 // requests under way
	Bytes   int64 // in their bodies, if the service holds those in memory
	Body    int64 // the most that the service takes in one, which one of unknown length counts as
	Log     *slog.Logger

	active, bytes atomic.Int64
}

// Guard names, counts and times each request to next, and refuses those beyond the limit.
func (g *Gate) Guard(next http.Handler) http.Handler {
	label := fmt.Sprintf(`{service=%q`, g.Service)
	seconds := metrics.GetOrCreatePrometheusHistogram("hansa_request_seconds" + label + "}")
	active := metrics.GetOrCreateGauge("hansa_requests_active"+label+"}", nil)
	shed := metrics.GetOrCreateCounter("hansa_requests_shed_total" + label + "}")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.Header.Get(RequestHeader)
		if len(id) > 64 || !plainID.MatchString(id) {
			id = rand.Text()[:16]
		}
		w.Header().Set(RequestHeader, id)
		size := r.ContentLength
		if size < 0 || size > g.Body {
			size = g.Body // the service refuses more
		}
		defer g.active.Add(-1)
		defer g.bytes.Add(-size)
		if active, bytes := g.active.Add(1), g.bytes.Add(size); active > g.Most || bytes > g.Bytes && size > small {
			shed.Inc()
			w.Header().Set("Retry-After", "1")
			w.Header().Set("Connection", "close") // its body is not worth reading
			http.Error(w, "The server has more requests than it can take. Try again in a moment.", http.StatusServiceUnavailable)
			return
		}
		active.Inc()
		defer active.Dec()
		ctx, answer, started := context.WithValue(r.Context(), requestKey{}, id), &statusWriter{w, http.StatusOK}, time.Now()
		next.ServeHTTP(answer, r.WithContext(ctx))
		seconds.UpdateDuration(started)
		metrics.GetOrCreateCounter("hansa_requests_total" + label + `,code="` + strconv.Itoa(answer.status) + `"}`).Inc()
		// A query can hold a token, so only the path is logged.
		g.Log.LogAttrs(ctx, slog.LevelDebug, "answered", slog.String("method", r.Method), slog.String("path", r.URL.Path),
			slog.Int("status", answer.status), slog.Duration("took", time.Since(started)))
	})
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets an http.ResponseController flush, and set deadlines.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
