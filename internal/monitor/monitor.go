// Package monitor is what an operator sees of a running service: its log, its metrics,
// and an identifier on each request. It also sheds the load that a service cannot take.
package monitor

import (
	"context"
	"io"
	"log/slog"
	"net/http"

	"github.com/VictoriaMetrics/metrics"
)

// Logging is a service's "log" settings. The zero value gives lines of key=value, from info up.
type Logging struct {
	JSON  bool       `yaml:"json"`
	Level slog.Level `yaml:"level"`
}

// To returns a log whose entries name their request. Libraries that log on their own are
// silenced, as what they would say is in Hansa's log and audit trail already.
func (l Logging) To(w io.Writer) *slog.Logger {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	options := &slog.HandlerOptions{Level: l.Level}
	if l.JSON {
		return slog.New(withRequest{slog.NewJSONHandler(w, options)})
	}
	return slog.New(withRequest{slog.NewTextHandler(w, options)})
}

type requestKey struct{}

type withRequest struct{ slog.Handler }

func (h withRequest) Handle(ctx context.Context, r slog.Record) error {
	if id, ok := ctx.Value(requestKey{}).(string); ok {
		r.AddAttrs(slog.String("request", id))
	}
	return h.Handler.Handle(ctx, r)
}

func (h withRequest) WithAttrs(attrs []slog.Attr) slog.Handler {
	return withRequest{h.Handler.WithAttrs(attrs)}
}

func (h withRequest) WithGroup(name string) slog.Handler {
	return withRequest{h.Handler.WithGroup(name)}
}

// Metrics answers Prometheus with this process's figures and those that more writes.
func Metrics(more func(context.Context, io.Writer) error) http.Handler {
	metrics.ExposeMetadata(true)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		var up uint64
		if more(r.Context(), w) == nil {
			up = 1
		}
		metrics.WriteGaugeUint64(w, "hansa_database_up", up)
		metrics.WritePrometheus(w, true)
	})
}
