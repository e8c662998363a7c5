package sts

import (
	"context"

	"hansa/internal/audit"
	"hansa/internal/database"
)

// Void ends every session, refresh token, known browser and one-time code in a restored database, since any of
// them may have been used or ended after the backup. Job grants stay: they run the pipeline each
// time, and the broker holds their jobs.
func Void(ctx context.Context, tx *database.Tx) error {
	for _, rows := range []string{"sts_sessions", "sts_provider_sessions", "sts_sign_ins", "sts_codes", "sts_device_codes", "sts_devices", "sts_once WHERE value <> 'null'"} {
		if _, err := tx.Exec(ctx, `DELETE FROM `+rows); err != nil {
			return err
		}
	}
	return audit.Write(ctx, tx, audit.Event{Action: "restore.release", Target: "sign-ins"})
}
