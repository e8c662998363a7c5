package server

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"hansa/federation/api"
	"hansa/federation/portal"
	"hansa/internal/database"
	"hansa/internal/monitor"
	"hansa/internal/network"
)

// withHealth adds the answers for load balancers and service managers, which no overload holds up.
func (s *Server) withHealth() http.Handler {
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	// An outage of the broker's database must not take sign-ins with it.
	s.mux.Handle("GET /readyz", s.readiness(cmp.Or(s.stsDB, s.brokerDB)))
	s.mux.Handle("GET /readyz/tokens", s.readiness(s.stsDB))
	s.mux.Handle("GET /readyz/broker", s.readiness(s.brokerDB))
	// A load balancer may lead here for a moment, and callers try again after this answer.
	if s.sts == nil {
		s.mux.Handle("/", s.readiness(nil))
	} else if s.broker == nil {
		s.mux.Handle(api.Prefix+"/", s.readiness(nil))
		s.mux.Handle(portal.Path, s.readiness(nil))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		s.mux.ServeHTTP(w, r)
	})
}

func (s *Server) readiness(db *database.DB) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case db == nil:
			http.Error(w, "this node does not serve that", http.StatusServiceUnavailable)
		case s.draining.Load():
			http.Error(w, "this node is stopping", http.StatusServiceUnavailable)
		case ping(r.Context(), db) != nil:
			http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ready")
		}
	}
}

func ping(ctx context.Context, db *database.DB) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return db.QueryRow(ctx, `SELECT 1`).Scan(new(int))
}

// drain keeps answering for as long as a load balancer needs to see that the node is not ready.
func (s *Server) drain() {
	s.draining.Store(true)
	var wait time.Duration
	if d := s.Settings.Drain; d != nil {
		wait = time.Duration(*d)
	} else if s.databases()[0].Shared() {
		wait = 5 * time.Second
	}
	s.Log.Info("stopping", "in", wait)
	time.Sleep(wait)
}

// serveMetrics has an address of its own, as the figures are not for the public.
func (s *Server) serveMetrics(ctx context.Context) error {
	if s.Settings.Metrics == "" {
		return nil
	}
	listener, err := (&network.Listening{Listen: s.Settings.Metrics}).Open(ctx, s.Log)
	if err != nil {
		return fmt.Errorf("metrics: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", monitor.Metrics(func(ctx context.Context, w io.Writer) (err error) {
		if s.broker != nil {
			err = s.broker.WriteMetrics(ctx, w)
		}
		if s.stsDB != nil {
			err = cmp.Or(err, ping(ctx, s.stsDB))
		}
		return err
	}))
	return network.Serve(ctx, listener, mux, s.Log)
}
