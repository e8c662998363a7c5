//go:build lab && linux

package test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/database"
	"hansa/placement/online"
	"hansa/test/lab"
)

// atListPrices gives the three clouds' sites the prices of real regions, and leaves the fourth out of the running.
var atListPrices = settings{edit: func(sites, _ *[]object) {
	like := map[string]string{"aws": "aws:eu-west-1", "gcp": "gcp:us-central1", "openstack": "gcp:europe-west1"}
	for _, site := range *sites {
		if region := like[site["name"].(string)]; region != "" {
			site["prices"] = object{"like": region}
		}
	}
}}

func onFeed(t *testing.T, stdin string, args ...string) (f api.Feed) {
	t.Helper()
	cmd := w.hansa(analyst, slices.Concat([]string{"feeds"}, args, []string{"--json"})...)
	cmd.Stdin = strings.NewReader(stdin)
	if r := finish(cmd); r.code != 0 || json.Unmarshal([]byte(r.stdout), &f) != nil {
		t.Fatalf("hansa feeds %q: %v", args, r)
	}
	return f
}

// clicks is a feed's input, and the count of each word that each period should have.
type clicks struct {
	start  time.Time
	counts map[int]map[string]int
	files  []string
	lines  int64
}

const clicksPeriod = 4 * time.Second

func (c *clicks) folder(period int) string {
	return c.start.Add(time.Duration(period) * clicksPeriod).Format("2006-01-02/150405/")
}

// add puts some of the corpus's files in a cloud, as a period's.
func (c *clicks) add(t *testing.T, site string, period, files int) {
	t.Helper()
	store, err := w.clouds[site].Admin(t.Context(), "data")
	must(t, err)
	defer store.Close()
	var text []byte
	for _, path := range c.files[:files] {
		more, err := os.ReadFile(path)
		must(t, err)
		text = append(text, more...)
	}
	if c.files = c.files[files:]; c.counts[period] == nil {
		c.counts[period] = map[string]int{}
	}
	for word := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return strings.ContainsRune(" \t\n\r\v\f", r) }) {
		c.counts[period][word]++
	}
	c.lines += int64(bytes.Count(text, []byte("\n")))
	must(t, store.Create(t.Context(), fmt.Sprint("open/clicks/", c.folder(period), len(c.files)), bytes.NewReader(text), int64(len(text))))
}

func TestFeedsMigrateAndCountEveryRecordOnce(t *testing.T) {
	configure(t, atListPrices)
	_, err := w.operate(password+"\n", "users", "add", "etl", "--group", lab.Writers)
	must(t, err)
	const past, periods = 3, 7
	c := &clicks{start: time.Now().UTC().Truncate(clicksPeriod).Add(-past * clicksPeriod), counts: map[int]map[string]int{}}
	for _, path := range slices.Sorted(maps.Values(w.big.files["aws"])) {
		if strings.Contains(path, "/src/net/") || strings.Contains(path, "/src/go/ast/") || strings.Contains(path, "/src/os/") || strings.Contains(path, "/src/runtime/") {
			c.files = append(c.files, path)
		}
	}
	for period := range past {
		c.add(t, "aws", period, 8)
		c.add(t, "gcp", period, 1)
	}
	output := newOutput("openstack")
	must(t, os.WriteFile(w.path("map.py"), []byte("import sys\nfor line in sys.stdin.buffer:\n    for word in line.split():\n        sys.stdout.buffer.write(word + b'\\t1\\n')\n"), 0o644))
	// The last step keeps each output small, so that the feed follows its inputs and not its output.
	must(t, os.WriteFile(w.path("feed.yaml"), fmt.Appendf(nil, `
name: clicks
schedule: %v
start: %s
window: 30
inputs: ["s3://data/open/clicks/%%F/%%H%%M%%S/", "gs://data/open/clicks/%%F/%%H%%M%%S/"]
output: %s%%F/%%H%%M%%S/
files: map.py
steps:
  - {mapper: python3 map.py, reducer: "builtin:sum"}
  - {reducer: "awk -F'\\t' '{ n += $2 } END { print NR, n + 0 }'"}
policy: auto
`, clicksPeriod, c.start.Format(time.DateTime), output), 0o644))
	if b := onFeed(t, "", "add", w.path("feed.yaml"), "--dry-run").Backfill; b.Objects != 2*past || b.CostUSD <= 0 {
		t.Errorf("the backfill is %+v", b)
	}
	onFeed(t, password+"\n", "add", w.path("feed.yaml"), "--as", "etl")
	t.Cleanup(func() { finish(w.hansa(analyst, "feeds", "remove", "clicks")) }) // or a failure here would spoil other tests' scratch
	await := func(what string, done func(api.Feed) bool) (f api.Feed) {
		t.Helper()
		if !eventually(func() bool {
			time.Sleep(200 * time.Millisecond)
			f = onFeed(t, "", "show", "clicks")
			return done(f) || f.State == api.FeedFailing
		}) || !done(f) {
			t.Fatalf("never saw %s: %+v", what, f)
		}
		return f
	}
	await("the backfill", func(f api.Feed) bool { return f.Slots >= past })
	onFeed(t, "", "pause", "clicks")
	await("a pause", func(api.Feed) bool { return len(w.runningFeedTasks(t)) == 0 })
	before := onFeed(t, "", "show", "clicks")
	if before.Site != "aws" || before.Account != "etl" {
		t.Fatalf("with its load at aws it is %+v", before)
	}

	// While it is paused the load shifts, and an object comes late.
	for period := before.Slots; period < before.Slots+periods-past; period++ {
		c.add(t, "aws", period, 1)
		c.add(t, "gcp", period, 50)
	}
	c.add(t, "gcp", 1, 2)
	killDuringMove(t, func() { onFeed(t, "", "resume", "clicks") })

	last := before.Slots + periods - past
	after := await("the rest", func(f api.Feed) bool { return f.Slots >= last && len(f.Stale) == 0 })
	onFeed(t, "", "pause", "clicks")
	t.Logf("%+v", after)
	if after.Site != "gcp" || after.Totals.Moves < 1 || after.Totals.Records != c.lines || after.Totals.Late != 1 {
		t.Errorf("want %d records at gcp, got %+v", c.lines, after)
	}
	for period := range last {
		total := 0
		for _, n := range c.counts[period] {
			total += n
		}
		var want []byte
		if total > 0 {
			want = fmt.Appendf(nil, "%d %d\t\n", len(c.counts[period]), total)
		}
		wantOutput(t, output+c.folder(period), want)
	}
	if !eventually(func() bool {
		return !slices.ContainsFunc(names(t, "s3://scratch/"), func(name string) bool { return strings.Contains(name, "/held-") })
	}) {
		t.Errorf("aws still holds %v", names(t, "s3://scratch/"))
	}

	var history api.FeedHistory
	var replayed online.Result
	must(t, json.Unmarshal([]byte(finish(w.hansa(analyst, "feeds", "history", "clicks")).stdout), &history),
		json.Unmarshal([]byte(finish(w.hansa(analyst, "simulate", "--feed", "clicks")).stdout), &replayed))
	if !slices.Equal(replayed.Plan[:last], history.Chosen[:last]) {
		t.Errorf("it ran at %v, and its replay at %v", history.Chosen, replayed.Plan)
	}
	onFeed(t, "", "remove", "clicks")
	wantCleanScratch(t)
	if sources := names(t, "s3://data/open/clicks/", "gs://data/open/clicks/"); len(sources) != 2*periods+1 {
		t.Errorf("the sources are now %v", sources)
	}
}

// killDuringMove kills the server, and the agents at both ends, once some of what the feed holds has been copied and before it has switched.
func killDuringMove(t *testing.T, start func()) {
	t.Helper()
	start()
	var moving string
	if !eventually(func() bool {
		for _, task := range w.runningFeedTasks(t) {
			if strings.Contains(task, " copy-held-") {
				moving, _, _ = strings.Cut(task, " ")
			}
		}
		return moving != ""
	}) {
		t.Fatalf("the feed never moved: %+v", onFeed(t, "", "show", "clicks"))
	}
	must(t, w.server.signal(syscall.SIGKILL), w.agents["aws"].signal(syscall.SIGKILL), w.agents["gcp"].signal(syscall.SIGKILL))
	if open := w.queryBroker(t, `SELECT id FROM jobs WHERE id = $1 AND verdict = ''`, moving); len(open) == 0 {
		t.Fatal("the move had ended before it was killed")
	}
	t.Logf("killed with %v", w.queryBroker(t, `SELECT name || ' ' || state FROM tasks WHERE job = $1 AND kind = $2`, moving, string(job.Copy)))
	must(t, w.server.restart(), w.agents["aws"].restart(), w.agents["gcp"].restart())
}

func (w *world) runningFeedTasks(t *testing.T) []string {
	t.Helper()
	return w.queryBroker(t, `SELECT j.id || ' ' || COALESCE(t.name, '') FROM jobs j LEFT JOIN tasks t ON t.job = j.id AND t.state = 'running'
		WHERE j.closed = 0 AND j.owner_name = 'etl'`)
}

// queryBroker reads the server's database, which shows single tasks as the API does not.
func (w *world) queryBroker(t *testing.T, query string, args ...any) []string {
	t.Helper()
	db, err := database.Open(t.Context(), w.path("server", "state", "broker.db"))
	must(t, err)
	defer db.Close()
	rows, err := database.All(t.Context(), db, database.Column[string], query, args...)
	must(t, err)
	return rows
}

// The clouds' own bytes, at list prices.
func TestFeedsOneJobSavesAndEstimates(t *testing.T) {
	configure(t, atListPrices)
	output := newOutput("aws")
	j := asAnalyst(t, "run", slices.Concat(w.big.inputs(), []string{"--mapper", "builtin:words", "--reducer", "builtin:sum", "--output", output})...)
	wantOutput(t, output, w.big.counts)
	raw := 0.12 * float64(w.big.bytes["gcp"]+w.big.bytes["openstack"]) / 1e9
	t.Logf("moved %d bytes against an estimate of %.0f, for $%.6f against $%.6f raw", j.BytesMoved, j.Plan.GBMoved*1e9, j.Costs.Transfer, raw)
	if estimate := j.Plan.GBMoved * 1e9 / float64(j.BytesMoved); raw < 10*j.Costs.Transfer || estimate < 0.75 || estimate > 1.25 {
		t.Errorf("the report is %+v, and the plan %+v", j.Report, j.Plan)
	}
	shown := finish(w.hansa(analyst, "jobs", "show", j.ID))
	if t.Log(shown.stdout); !strings.Contains(shown.stdout, "ESTIMATE") || j.Costs.Requests <= 0 {
		t.Errorf("requests cost %v", j.Costs.Requests)
	}
}

func TestFeedsDearPlansAskFirst(t *testing.T) {
	configure(t, settings{compute: map[string]float64{"aws": 1e5, "gcp": 1e5, "openstack": 1e5, "onprem": 1e5}})
	output := newOutput("aws")
	args := slices.Concat([]string{"run", "--mapper", "builtin:words", "--reducer", "builtin:sum", "--output", output}, w.small.inputs())
	if r := finish(w.hansa(analyst, args...)); r.code != 5 || !strings.Contains(r.stderr, "add --yes") {
		t.Errorf("unasked, it gave %v", r)
	}
	wantNothingIn(t, output)
	asAnalyst(t, "", append(args, "--yes")...)
	wantOutput(t, output, w.small.counts)
	wantCleanScratch(t)
}

func TestFeedsJobPlansAgainWithoutASiteThatIsLost(t *testing.T) {
	configure(t, settings{compute: map[string]float64{"aws": 5, "gcp": 5, "openstack": 5}})
	output := newOutput("aws")
	id := asAnalyst(t, "run", wordCount(t, &w.small, output, "--detach")...).ID
	waitForWork(t, id, "onprem", job.Prepare, func(w api.Work) bool { return w.Done > 0 })
	w.agents["onprem"].kill()
	j := asAnalyst(t, "jobs wait", id)
	must(t, w.agents["onprem"].start())
	if j.Plan.Site != "onprem" || j.Site == "onprem" || len(j.Revisions) == 0 || j.BytesRead != w.small.total() {
		t.Errorf("the report is %+v", j.Report)
	}
	wantOutput(t, output, w.small.counts)
	wantCleanScratch(t)
}

func TestFeedsNameWhatCannotWorkBeforeAnythingStarts(t *testing.T) {
	refused := func(input, want string) api.Job {
		t.Helper()
		output := newOutput("aws")
		var j api.Job
		r := finish(w.hansa(analyst, "run", "--json", "--yes", "--mapper", "builtin:identity", "--input", input, "--input", w.small.url("gcp"), "--output", output))
		if json.Unmarshal([]byte(r.stdout), &j) != nil || r.code != 1 || !strings.Contains(r.stderr, want) || j.BytesMoved+j.BytesRead > 0 {
			t.Errorf("%s gave %v", input, r)
		}
		wantNothingIn(t, output)
		return j
	}
	put(t, "aws", "open/cold/new", []byte("salt\n"))
	must(t, w.clouds["aws"].Archive(t.Context(), "data", "open/cold/old", "herring\n"))
	if j := refused("s3://data/open/cold/", "1 of the objects: s3://data/open/cold/old"); j.Cause != job.Archived || j.Plan != nil {
		t.Errorf("the report is %+v", j.Report)
	}
	// Only its start is on disk, which is all that a sample reads.
	vast := w.path("onprem", "vast")
	must(t, os.WriteFile(vast, bytes.Repeat([]byte("salt herring\n"), 2<<20), 0o644), os.Truncate(vast, 8e12))
	defer func() { must(t, os.Remove(vast)) }()
	refused("site://onprem/data/vast", "its store takes 5.5 TB at most; set `reducers`")
	wantCleanScratch(t)
}
