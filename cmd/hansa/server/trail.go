package server

import (
	"context"
	"time"

	"hansa/internal/audit"
	"hansa/internal/database"
)

// pruneTrails removes what is older than audit_days from the two databases' trails, each hour. It is
// not the broker's job, so that the broker cannot erase the token service's record of it.
func (s *Server) pruneTrails(ctx context.Context) {
	for {
		for _, db := range []*database.DB{s.stsDB, s.brokerDB} {
			if days := s.broker.Policy().AuditDays; days > 0 {
				if err := audit.Prune(ctx, db, time.Now().AddDate(0, 0, -days)); err != nil && ctx.Err() == nil {
					s.Log.Error("cannot prune the audit trail; will try again", "error", err)
				}
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Hour):
		}
	}
}
