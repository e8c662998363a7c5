package server

import (
	"context"
	"errors"
	"time"

	"hansa/federation/broker"
	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/internal/wait"
	"hansa/sts"
	"hansa/sts/accounts"
)

// pruneTrails removes what is older than audit_days from the two databases' trails, each hour. It is
// not the broker's job, so that the broker cannot erase the token service's record of it.
func (s *Server) pruneTrails(ctx context.Context) {
	for ; ctx.Err() == nil; wait.Sleep(ctx, time.Hour) {
		for _, db := range s.databases() {
			if days := s.applied.Load().AuditDays; days > 0 {
				if err := audit.Prune(ctx, db, time.Now().AddDate(0, 0, -days)); err != nil && ctx.Err() == nil {
					s.Log.Error("cannot prune the audit trail; will try again", "error", err)
				}
			}
		}
	}
}

// WithAuditor gives use both trails, whether or not the server is running.
func (s *Settings) WithAuditor(ctx context.Context, brokerDB *database.DB, use func(broker.Auditor) error) error {
	return s.WithDatabase(ctx, s.Database.STS, func(db *database.DB) error {
		if err := audit.Migrate(ctx, db); err != nil {
			return err
		}
		return use(broker.Auditor{DB: brokerDB, Config: &s.Config,
			Tokens: func(ctx context.Context, q audit.Query) (audit.Page, error) { return audit.Search(ctx, db, q) },
			Subject: func(ctx context.Context, name string) (subject string, err error) {
				err = s.WithTokenService(ctx, func(service *sts.Server) error {
					who, err := service.Principal(ctx, name)
					subject = who.ID()
					return err
				})
				if errors.Is(err, accounts.ErrNotFound) {
					return "", nil
				}
				return subject, err
			},
		})
	})
}
