package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/test/idp"
)

func init() { benchmarks["federated"] = federated }

// A desk is the command line of someone who has signed in to a server with three sites.
type desk struct {
	spread
	server  *idp.Server
	home    string
	outputs int
	past    int // jobs in the history
}

// federated times what a person waits for beyond the work itself, on inputs that hold almost nothing.
// Each shape runs at two sizes, and may take fifteen times as long for ten times the size.
func federated(ctx context.Context, o options) (results []result, _ error) {
	program, err := buildHansa(ctx, o)
	if err != nil {
		return nil, err
	}
	d := &desk{spread: spread{root: filepath.Join(o.dir, "sites"), bytes: map[string]*[3]int64{}}}
	for site := range 3 {
		err = errors.Join(err, d.write("tiny", site, "a", []byte("salt herring\n")))
	}
	if err == nil {
		d.server, d.home, err = signedIn(ctx, o, program, "\norganisations: [{name: home, admins: {group: staff}}]"+fmt.Sprintf(savingsSites, d.dir(0), d.dir(1), d.dir(2)))
	}
	if err != nil {
		return nil, err
	}
	defer d.server.Stop()
	for _, mapper := range []string{"builtin:words", `awk '{ print $1 "\t1" }'`} {
		name := "a tiny job at three sites, with " + strings.Fields(mapper)[0]
		if !o.wants(name) {
			continue
		}
		seconds := make([]float64, 3*o.rounds)
		for i := range seconds {
			if seconds[i], err = d.count(ctx, 3, "--mapper", mapper, "--input", "site://s0/data/tiny", "--input", "site://s1/data/tiny", "--input", "site://s2/data/tiny"); err != nil {
				return nil, err
			}
		}
		r := within(name, median(seconds), 1, "s")
		r.Detail += fmt.Sprintf("; the slowest of %d took %.3g", len(seconds), slices.Max(seconds))
		results = append(results, r)
	}
	for _, shape := range []struct {
		name string
		size int
		time func(context.Context, int) (float64, error)
	}{
		{"inputs named one by one", 30, d.manyInputs}, {"reducers", 30, d.manyReducers}, {"periods of backfill", 12, d.backfill}, {"feeds in a listing", 10, d.manyFeeds},
		{"jobs in a statement", 1000, d.statement}, {"records in an export", 10_000, d.export},
	} {
		if !o.wants(shape.name) {
			continue
		}
		small, err := shape.time(ctx, shape.size)
		large, failed := shape.time(ctx, 10*shape.size)
		if err := errors.Join(err, failed); err != nil {
			return nil, fmt.Errorf("%s: %w", shape.name, err)
		}
		r := within(fmt.Sprint(10*shape.size, " ", shape.name), large, 15*small, "s")
		r.Detail = fmt.Sprintf("%.3g s, and %.3g s for %d", large, small, shape.size)
		results = append(results, r)
	}
	return results, nil
}

// hansa runs a command with --json, and returns the seconds that it took.
func (d *desk) hansa(ctx context.Context, into any, args ...string) (float64, error) {
	started := time.Now()
	text, err := idp.Output(exec.CommandContext(ctx, d.server.Program, append(args, "--json", "--home", d.home)...))
	if err != nil {
		return 0, err
	}
	return time.Since(started).Seconds(), json.Unmarshal([]byte(text), into)
}

func wantCount[N int | int64](got, want N, err error) error {
	if err == nil && got != want {
		err = fmt.Errorf("got %d, want %d", got, want)
	}
	return err
}

func (d *desk) count(ctx context.Context, records int, args ...string) (float64, error) {
	var j api.Job
	d.outputs++
	seconds, err := d.hansa(ctx, &j, append([]string{"run", "--mapper", "builtin:words", "--reducer", "builtin:sum", "--output", fmt.Sprint("site://s0/data/out/", d.outputs)}, args...)...)
	return seconds, wantCount(j.InputRecords, int64(records), err)
}

func (d *desk) manyInputs(ctx context.Context, n int) (float64, error) {
	var args []string
	for i := range n {
		if err := d.write("named", i%3, fmt.Sprint(i), []byte("salt\n")); err != nil {
			return 0, err
		}
		args = append(args, "--input", fmt.Sprintf("site://s%d/data/named/%d", i%3, i))
	}
	return d.count(ctx, n, args...)
}

func (d *desk) manyReducers(ctx context.Context, n int) (float64, error) {
	var text []byte
	for i := range 10 * n {
		text = fmt.Appendln(text, i)
	}
	if err := errors.Join(d.write("numbers", 1, "a", text), d.write("numbers", 2, "a", text)); err != nil {
		return 0, err
	}
	return d.count(ctx, 20*n, "--reducers", fmt.Sprint(n), "--input", "site://s1/data/numbers", "--input", "site://s2/data/numbers")
}

// addFeed adds a daily one that began some days ago.
func (d *desk) addFeed(ctx context.Context, name string, days int) error {
	file := filepath.Join(d.root, "feed.yaml")
	err := os.WriteFile(file, fmt.Appendf(nil, "{name: %s, schedule: daily, start: %s, inputs: ['site://s1/data/days/%%F', 'site://s2/data/days/%%F'], "+
		"output: 'site://s0/data/%[1]s/%%F', mapper: 'builtin:words', reducer: 'builtin:sum'}", name, daysAgo(days)), 0o644)
	if err == nil {
		_, err = d.hansa(ctx, new(api.Feed), "feeds", "add", file)
	}
	return err
}

func daysAgo(n int) string { return time.Now().UTC().AddDate(0, 0, -n).Format(time.DateOnly) }

func (d *desk) backfill(ctx context.Context, n int) (_ float64, err error) {
	for i := range 2 * n {
		err = errors.Join(err, d.write("days", 1+i%2, daysAgo(1+i/2), []byte("salt\n")))
	}
	name, started := fmt.Sprint("backfill-", n), time.Now()
	if err == nil {
		err = d.addFeed(ctx, name, n)
	}
	var f api.Feed
	for err == nil && f.Slots < n && f.State != api.FeedFailing {
		time.Sleep(time.Since(started) / 20)
		_, err = d.hansa(ctx, &f, "feeds", "show", name)
	}
	seconds := time.Since(started).Seconds()
	if err == nil {
		_, err = d.hansa(ctx, new(api.Feed), "feeds", "remove", name)
	}
	return seconds, wantCount(f.Totals.Records, int64(2*n), err)
}

func (d *desk) manyFeeds(ctx context.Context, n int) (seconds float64, err error) {
	var feeds []api.Feed
	_, err = d.hansa(ctx, &feeds, "feeds", "list")
	for i := len(feeds); i < n && err == nil; i++ {
		err = d.addFeed(ctx, fmt.Sprint("idle-", i), 0)
	}
	if err == nil {
		seconds, err = d.hansa(ctx, &feeds, "feeds", "list")
	}
	return seconds, wantCount(len(feeds), n, err)
}

// remember makes the history so many jobs long. Each has ten charges and ten audit records.
func (d *desk) remember(ctx context.Context, jobs int) error {
	db, err := database.Open(ctx, filepath.Join(d.server.Dir, "state", "broker.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	for ; d.past < jobs && err == nil; d.past += 100 {
		err = db.Together(ctx, func(tx *database.Tx) (err error) {
			for i := range 1000 {
				a := ledger.Account{Job: fmt.Sprint("past", d.past+i/10), Person: "someone", Organisation: "home", Project: "past"}
				err = errors.Join(err, ledger.Write(ctx, tx, a, []job.Charge{{Key: fmt.Sprint(i), Kind: job.TransferCharge, Site: "s0", Provider: "home", Bytes: 1, USD: 1}}),
					audit.Write(ctx, tx, audit.Event{Action: "data.move", Actor: a.Person, Target: "past", Job: a.Job}))
			}
			return err
		})
	}
	return err
}

func (d *desk) statement(ctx context.Context, n int) (float64, error) {
	var s struct{ Lines []struct{ Name string } }
	if err := d.remember(ctx, n); err != nil {
		return 0, err
	}
	seconds, err := d.hansa(ctx, &s, "usage", "--by", "job", "--project", "past")
	return seconds, wantCount(len(s.Lines), n, err)
}

func (d *desk) export(ctx context.Context, n int) (float64, error) {
	var records []api.Record
	if err := d.remember(ctx, n/10); err != nil {
		return 0, err
	}
	seconds, err := d.hansa(ctx, &records, "audit", "--text", "past", "--limit", fmt.Sprint(n))
	return seconds, wantCount(len(records), n, err)
}
