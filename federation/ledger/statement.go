package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"strconv"
	"time"

	"hansa/federation"
	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/internal/sheet"
)

// What a statement's lines can stand for.
const (
	ByProject = "project"
	ByPerson  = "person"
	BySite    = "site"
	ByJob     = "job"
)

// chargesPerPage bounds the work of one page of jobs.
const chargesPerPage = 5000

// A View is the part of the ledger that someone may see: their own jobs and those in their scopes.
// Of what others have used at a whole organisation's sites, they see only the sums.
type View struct {
	All    bool
	Person string
	Scopes []federation.Scope
}

func (v View) sees(organisation, project string) bool {
	return v.All || slices.ContainsFunc(v.Scopes, func(s federation.Scope) bool {
		return s.Organisation == organisation && (s.Project == "" || s.Project == project)
	})
}

// A Request asks for a statement.
type Request struct {
	Month        string `query:"month" doc:"Such as 2027-01; by default, this month"`
	By           string `query:"by" enum:"project,person,site,job" doc:"By default, project"`
	Organisation string `query:"organisation" pattern:"^[a-z0-9-]*$" doc:"Only what it owes or is owed"`
	Project      string `query:"project" pattern:"^[a-z0-9-]*$"`
	After        string `query:"after" pattern:"^[a-z0-9]*$" doc:"An earlier answer's next"`
}

// A Statement is one month's use.
type Statement struct {
	Month    string  `json:"month"`
	By       string  `json:"by"`
	Lines    []Line  `json:"lines"`
	Next     string  `json:"next,omitempty" doc:"Set if there are more lines of jobs"`
	USD      float64 `json:"usd"`
	SavedUSD float64 `json:"saved_usd" doc:"Over sending everything raw to the biggest site"`
	Debts    []Debt  `json:"debts"`
	Days     []Day   `json:"days" doc:"What the caller's projects spent, on the days when they did"`
}

// A Line is what one project, person, site or job used of one organisation's sites.
type Line struct {
	Organisation string  `json:"organisation" doc:"Which owes"`
	Provider     string  `json:"provider" doc:"The organisation that is owed"`
	Name         string  `json:"name" doc:"Empty for the sum of what you may not see apart"`
	Subject      string  `json:"subject,omitempty" doc:"A person's"`
	Moved        int64   `json:"bytes_moved"`
	Computed     int64   `json:"bytes_computed"`
	USD          float64 `json:"usd"`
	FailedUSD    float64 `json:"failed_usd" doc:"The part of usd for attempts that failed or were stopped"`
	StorageUSD   float64 `json:"storage_usd" doc:"The part of usd for what feeds hold"`
}

// A Debt is what one organisation owes another for the month.
type Debt struct {
	From string  `json:"from"`
	To   string  `json:"to"`
	USD  float64 `json:"usd"`
}

// A Day is one day's spending.
type Day struct {
	Day      string  `json:"day"`
	USD      float64 `json:"usd"`
	SavedUSD float64 `json:"saved_usd"`
}

// An entry is a row of sums, with all that it can be grouped by.
type entry struct {
	Line
	person, project, site string
}

func scanEntry(row database.Row) (e entry, err error) {
	err = row.Scan(&e.person, &e.Organisation, &e.project, &e.Provider, &e.site, &e.Moved, &e.Computed, &e.USD, &e.FailedUSD, &e.StorageUSD, &e.Name)
	return e, err
}

type drafter struct {
	Statement
	Request Request
	view    View
	places  map[[3]string]int
}

// Draw draws up a statement.
func Draw(ctx context.Context, db *database.DB, v View, r Request) (Statement, error) {
	r.Month, r.By = cmp.Or(r.Month, time.Now().UTC().Format(MonthFormat)), cmp.Or(r.By, ByProject)
	if _, err := time.Parse(MonthFormat, r.Month); err != nil {
		return Statement{}, config.Errorf("month", "%q is not a month such as 2027-01", r.Month)
	} else if !slices.Contains([]string{ByProject, ByPerson, BySite, ByJob}, r.By) {
		return Statement{}, config.Errorf("by", "should be project, person, site or job")
	}
	d := &drafter{Statement{Month: r.Month, By: r.By, Lines: []Line{}, Debts: []Debt{}, Days: []Day{}}, r, v, map[[3]string]int{}}
	err := errors.Join(d.addSums(ctx, db), d.addDays(ctx, db))
	switch r.By {
	case ByPerson:
		err = errors.Join(err, d.addApart(ctx, db, `SELECT person, organisation, project, provider, '',
			CAST(SUM(moved) AS BIGINT), CAST(SUM(computed) AS BIGINT), SUM(usd), SUM(failed_usd), SUM(storage_usd), person
			FROM ledger_months WHERE month = $1 AND person > '' GROUP BY person, organisation, project, provider`, r.Month))
	case ByJob:
		err = errors.Join(err, d.addJobs(ctx, db))
	}
	slices.SortFunc(d.Lines, func(a, b Line) int {
		return cmp.Or(cmp.Compare(a.Organisation, b.Organisation), cmp.Compare(b.USD, a.USD), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Provider, b.Provider))
	})
	slices.SortFunc(d.Debts, func(a, b Debt) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
	return d.Statement, err
}

// asked applies the request's filters. Filtering by a project that is hidden would give its name away.
func (d *drafter) asked(e entry, hidden bool) bool {
	r := d.Request
	return (r.Organisation == "" || r.Organisation == e.Organisation || r.Organisation == e.Provider) && (r.Project == "" || r.Project == e.project && !hidden)
}

func (d *drafter) add(l Line) {
	key := [3]string{l.Organisation, l.Provider, l.Name}
	i, seen := d.places[key]
	if !seen {
		d.places[key], d.Lines = len(d.Lines), append(d.Lines, l)
		return
	}
	sum := &d.Lines[i]
	sum.Moved, sum.Computed, sum.USD = sum.Moved+l.Moved, sum.Computed+l.Computed, sum.USD+l.USD
	sum.FailedUSD, sum.StorageUSD = sum.FailedUSD+l.FailedUSD, sum.StorageUSD+l.StorageUSD
}

// addSums counts each charge that the view covers once: in its project's sum if that is seen or owed, or else as the person's own.
func (d *drafter) addSums(ctx context.Context, db *database.DB) error {
	entries, err := database.All(ctx, db, scanEntry, `SELECT person, organisation, project, provider, site, moved, computed, usd, failed_usd, storage_usd, ''
		FROM ledger_months WHERE month = $1 AND person IN ('', $2)`, d.Month, d.view.Person)
	for _, e := range entries {
		seen, owed := d.view.sees(e.Organisation, e.project), d.view.sees(e.Provider, "")
		hidden := owed && !seen
		if (e.person == "") != (seen || owed) || !d.asked(e, hidden) {
			continue
		}
		d.USD += e.USD
		if i := slices.IndexFunc(d.Debts, func(debt Debt) bool { return debt.From == e.Organisation && debt.To == e.Provider }); i >= 0 {
			d.Debts[i].USD += e.USD
		} else if e.Organisation != e.Provider {
			d.Debts = append(d.Debts, Debt{e.Organisation, e.Provider, e.USD})
		}
		switch {
		case d.By == BySite:
			e.Name = e.site
		case hidden && d.Request.After == "":
		case d.By == ByProject:
			e.Name = e.project
		default:
			continue
		}
		d.add(e.Line)
	}
	return err
}

// addApart adds the lines of people or of jobs, less those that addSums has added as hidden.
func (d *drafter) addApart(ctx context.Context, db *database.DB, query string, args ...any) error {
	entries, err := database.All(ctx, db, scanEntry, query, args...)
	for _, e := range entries {
		if (d.view.sees(e.Organisation, e.project) || e.person == d.view.Person && !d.view.sees(e.Provider, "")) && d.asked(e, false) {
			if d.By == ByPerson {
				e.Subject = e.person
			}
			d.add(e.Line)
		}
	}
	return err
}

func (d *drafter) addJobs(ctx context.Context, db *database.DB) error {
	err := db.QueryRow(ctx, `SELECT job FROM ledger WHERE month = $1 AND job > $2 ORDER BY job LIMIT 1 OFFSET $3`, d.Month, d.Request.After, chargesPerPage).Scan(&d.Next)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	return d.addApart(ctx, db, `SELECT person, organisation, project, provider, '',
		CASE WHEN kind = 'transfer' THEN bytes ELSE 0 END, CASE WHEN kind = 'compute' THEN bytes ELSE 0 END,
		usd, failed_usd, CASE WHEN kind = 'storage' THEN usd ELSE 0 END, job
		FROM ledger WHERE month = $1 AND job > $2 AND job <= $3`, d.Month, d.Request.After, cmp.Or(d.Next, "zzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzz"))
}

func (d *drafter) addDays(ctx context.Context, db *database.DB) error {
	type row struct {
		entry
		day Day
	}
	rows, err := database.All(ctx, db, func(from database.Row) (r row, err error) {
		err = from.Scan(&r.person, &r.Organisation, &r.project, &r.day.Day, &r.day.USD, &r.day.SavedUSD)
		return r, err
	}, `SELECT person, organisation, project, day, usd, saved FROM ledger_days WHERE person IN ('', $1) AND day BETWEEN $2 AND $3 ORDER BY day`,
		d.view.Person, d.Month+"-01", d.Month+"-31")
	for _, r := range rows {
		if (r.person == "") != d.view.sees(r.Organisation, r.project) || !d.asked(r.entry, false) {
			continue
		}
		if len(d.Days) == 0 || d.Days[len(d.Days)-1].Day != r.day.Day {
			d.Days = append(d.Days, Day{Day: r.day.Day})
		}
		day := &d.Days[len(d.Days)-1]
		day.USD, day.SavedUSD, d.SavedUSD = day.USD+r.day.USD, day.SavedUSD+r.day.SavedUSD, d.SavedUSD+r.day.SavedUSD
	}
	return err
}

// Whole returns a statement with the lines of all its pages.
func Whole(r Request, draw func(Request) (Statement, error)) (Statement, error) {
	whole, err := draw(r)
	for r.Month = whole.Month; err == nil && whole.Next != ""; {
		var more Statement
		r.After = whole.Next
		more, err = draw(r)
		whole.Lines, whole.Next = append(whole.Lines, more.Lines...), more.Next
	}
	return whole, err
}

// Cells returns the lines for a spreadsheet, under a heading.
func (s Statement) Cells() [][]string {
	rows := [][]string{{"month", "organisation", s.By, "provider", "bytes_moved", "bytes_computed", "usd", "failed_usd", "storage_usd"}}
	for _, l := range s.Lines {
		rows = append(rows, []string{s.Month, sheet.Text(l.Organisation), sheet.Text(l.Name), sheet.Text(l.Provider),
			strconv.FormatInt(l.Moved, 10), strconv.FormatInt(l.Computed, 10), sheet.Number(l.USD), sheet.Number(l.FailedUSD), sheet.Number(l.StorageUSD)})
	}
	return rows
}
