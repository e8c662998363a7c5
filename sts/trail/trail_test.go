package trail

import (
	"errors"
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/internal/database/dbtest"
	"hansa/sts/identity"
	"hansa/sts/throttle"
)

func TestOneSenderCannotFillTheTrailOrSilenceAnother(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *database.DB) {
		limits, err := throttle.Open(t.Context(), db, time.Now)
		if err != nil {
			t.Fatal(err)
		}
		trail, err := Open(t.Context(), db, limits, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		refuse := func(from string) {
			trail.Refused(WithOrigin(t.Context(), Origin{Place: identity.Place{Address: netip.MustParseAddr(from)}}), audit.Event{Action: "token.issue"}, errors.New("no"))
		}
		for range refusalsKept + 10 {
			refuse("192.0.2.1")
		}
		refuse("192.0.2.2")
		var rows int
		if err := db.QueryRow(t.Context(), `SELECT COUNT(*) FROM audit WHERE refused = 1`).Scan(&rows); err != nil || rows != refusalsKept+1 {
			t.Errorf("%d rows, %v", rows, err)
		}
	})
}
