package audit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"hansa/internal/database"
	"hansa/internal/database/dbtest"
)

func TestSearchesFindWhatAPlainFilterDoes(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *database.DB) {
		ctx, random, start := t.Context(), rand.New(rand.NewPCG(1, 2)), time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		some := func() Event {
			return Event{Action: pick("token.issue", "data.read"), Refused: random.IntN(4) == 0, Actor: pick("ana", "bo"), Target: pick("a", "b"), Job: pick("", "j1", "j2"),
				Detail: map[string]string{"key_id": pick("", "K1"), "path": pick("50%", "500", "a_b", "axb", "<Ñ&>")}}
		}
		var all []Record
		if err := Migrate(ctx, db); err != nil {
			t.Fatal(err)
		}
		if err := db.Tx(ctx, func(tx *database.Tx) (err error) {
			for i := 0; i < 300 && err == nil; i++ {
				all = slices.Insert(all, 0, Record{At: start.Add(time.Duration(i) * time.Hour), Event: some()})
				err = WriteAt(ctx, tx, all[0].At, all[0].Event)
			}
			return err
		}); err != nil {
			t.Fatal(err)
		}
		// Two searches of one trail stop at different places, as those of two trails do.
		find := func(q Query) (found []time.Time) {
			for {
				a, errA := search(ctx, db, q, 7)
				b, errB := search(ctx, db, q, 40)
				if errA != nil || errB != nil {
					t.Fatal(errA, errB)
				}
				page := Merge(q, a, b)
				for _, r := range page.Records {
					found = append(found, r.At)
				}
				if q.Before = page.Next; page.Next == "" {
					return found
				}
			}
		}
		for range 60 {
			e, maybe := some(), func(s string) string { return pick(s, "", "") }
			q := Query{Actor: maybe(e.Actor), Action: maybe(e.Action), Target: maybe(e.Target), Job: maybe(e.Job), Reference: maybe("K1"),
				Text: maybe(pick("0%", "A_B", "<Ñ&")), Refused: e.Refused, Limit: 1 + random.IntN(30)}
			if random.IntN(2) == 0 {
				q.Since, q.Until = all[200].At, all[50].At
			}
			var want []time.Time
			for _, r := range all {
				is := func(asked, value string) bool { return asked == "" || asked == value }
				if is(q.Actor, r.Actor) && is(q.Action, r.Action) && is(q.Target, r.Target) && is(q.Job, r.Job) && is(q.Reference, r.Detail["key_id"]) && (r.Refused || !q.Refused) &&
					strings.Contains(strings.ToLower(r.Detail["path"]), strings.ToLower(q.Text)) && (q.Since.IsZero() || !r.At.Before(q.Since) && r.At.Before(q.Until)) {
					want = append(want, r.At)
				}
			}
			if got := find(q); !slices.Equal(got, want) {
				t.Fatalf("%+v found %d records, want %d", q, len(got), len(want))
			}
		}
		if err := Prune(ctx, db, all[9].At); err != nil || len(find(Query{})) != 10 {
			t.Errorf("pruning left %d records: %v", len(find(Query{})), err)
		}
		var long strings.Builder
		for range 2000 {
			fmt.Fprintf(&long, "%x\x00", random.Uint64())
		}
		if err := Write(ctx, db, Event{Action: "token.issue", Target: long.String()}); err != nil || len(find(Query{Target: long.String()})) != 1 {
			t.Errorf("a stranger's long text is not on record: %v", err)
		}
	})
}
