package ledger

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hansa/federation"
	"hansa/federation/job"
	"hansa/internal/database"
	"hansa/internal/database/dbtest"
)

func TestStatementsShowEachChargeOnceToThoseWhoMaySeeIt(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *database.DB) {
		ctx, january := t.Context(), time.Date(2027, 1, 31, 23, 59, 59, 0, time.UTC)
		if err := Migrate(ctx, db); err != nil {
			t.Fatal(err)
		}
		for range 2 { // as if every task were reported twice
			for i, c := range []struct {
				person, organisation, project, provider string
				at                                      time.Time
			}{
				{"ana", "league", "salt", "league", january}, {"bo", "league", "salt", "guild", january}, {"ana", "league", "default", "league", january},
				{"=cy", "guild", "wax", "league", january}, {"=cy", "guild", "wax", "guild", january}, {"ana", "league", "salt", "league", january.Add(time.Second)},
			} {
				if err := db.Tx(ctx, func(tx *database.Tx) error {
					return WriteAt(ctx, tx, c.at.In(time.FixedZone("east", 7200)), Account{Job: fmt.Sprint("j", i), Person: c.person, Organisation: c.organisation, Project: c.project},
						[]job.Charge{{Key: "k", Kind: job.ComputeCharge, Site: c.provider + "-site", Provider: c.provider, Bytes: 10, USD: float64(int(1) << i)}})
				}); err != nil {
					t.Fatal(err)
				}
			}
		}
		scope := func(person, organisation, project string) View {
			return View{Person: person, Scopes: []federation.Scope{{Organisation: organisation, Project: project}}}
		}
		for _, c := range []struct {
			view    View
			request Request
			want    string
		}{
			{View{Person: "ana"}, Request{}, "default:4 salt:1 = 5, spent 5"},
			{View{Person: "nobody"}, Request{By: ByJob}, "= 0, spent 0"},
			{scope("ana", "league", "salt"), Request{By: ByPerson}, "ana:5 bo:2 = 7, spent 7, league owes guild 2"},
			{scope("ana", "league", ""), Request{}, ":8 default:4 salt:2 salt:1 = 15, spent 7, guild owes league 8, league owes guild 2"},
			{scope("ana", "league", ""), Request{By: ByJob}, ":8 j2:4 j1:2 j0:1 = 15, spent 7, guild owes league 8, league owes guild 2"},
			{scope("ana", "league", ""), Request{Project: "wax"}, "= 0, spent 0"},
			{scope("=cy", "guild", ""), Request{By: BySite}, "guild-site:16 league-site:8 guild-site:2 = 26, spent 24, guild owes league 8, league owes guild 2"},
			{View{All: true}, Request{By: ByPerson, Organisation: "guild"}, "'=cy:16 '=cy:8 bo:2 = 26, spent 24, guild owes league 8, league owes guild 2"},
			{View{All: true}, Request{Month: "2027-02"}, "salt:32 = 32, spent 32"},
		} {
			if c.request.Month == "" {
				c.request.Month = "2027-01"
			}
			s, err := Draw(ctx, db, c.view, c.request)
			var got strings.Builder
			for _, row := range s.Cells()[1:] {
				fmt.Fprintf(&got, "%s:%s ", row[2], row[6])
			}
			var spent float64
			for _, day := range s.Days {
				spent += day.USD
			}
			fmt.Fprintf(&got, "= %g, spent %g", s.USD, spent)
			for _, d := range s.Debts {
				fmt.Fprintf(&got, ", %s owes %s %g", d.From, d.To, d.USD)
			}
			if err != nil || got.String() != c.want {
				t.Errorf("%+v for %+v gave %q, %v; want %q", c.request, c.view, got.String(), err, c.want)
			}
		}
	})
}
