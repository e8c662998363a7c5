//go:build lab && linux

package fleet

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/database"
	"hansa/test/idp"
)

var seed = flag.Uint64("seed", 1, "picks the jobs and the faults")

var siteNames = []string{"a", "b", "c"}

// A storm is a fleet with three sites, and what can go wrong with it.
type storm struct {
	*Fleet
	t      *testing.T
	links  []*Link
	disk   string // site c's state, which is small
	counts map[string]map[string]int
}

func newStorm(t *testing.T, r *rand.Rand) *storm {
	s := &storm{Fleet: newFleet(t), t: t, counts: map[string]map[string]int{}}
	s.links = []*Link{s.Front, s.Nodes[0].Database, s.Nodes[1].Database}
	sites, agreements, listens := "sites:", "\nagreements:", map[string]string{}
	for _, name := range siteNames {
		listens[name] = get(FreeAddress())(t)
		link := get(s.Link("tcp", listens[name]))(t)
		site, agreement := Site(name, link.Addr().String())
		sites, agreements, s.links = sites+site, agreements+agreement, append(s.links, link)
		for file := range 4 {
			counts, text := map[string]int{}, new(strings.Builder)
			for range 1 + r.IntN(400_000) {
				word := fmt.Sprint("w", r.IntN(5000))
				counts[word]++
				text.WriteString(word + "\n")
			}
			s.counts[fmt.Sprintf("site://%s/data/in/%d", name, file)] = counts
			must(t, s.Write(fmt.Sprintf("%s/in/%d", name, file), text.String()))
		}
	}
	must(t, s.Configure("lease: 4s\n"+sites+agreements), s.Start(t.Context(), s.Nodes[:]...))
	for _, name := range siteNames {
		var wrapper []string
		if name == "c" {
			wrapper = s.smallDisk(s.Path("c-state"))
		}
		get(s.Agent(t.Context(), name, listens[name], wrapper...))(t)
	}
	return s
}

// smallDisk mounts one in a namespace, which needs no root and goes with the test. It returns the way in.
func (s *storm) smallDisk(dir string) (wrapper []string) {
	must(s.t, os.Mkdir(dir, 0o700))
	log := &idp.Process{LogFile: s.Path("disk.log")}
	holder := get(idp.Start(s.t.Context(), exec.CommandContext(context.Background(), "unshare", "-Urm", "sh", "-c",
		`mount -t tmpfs -o size=64m none "$0" && echo mounted && exec sleep infinity`, dir), log.LogFile, func() bool { return log.Log() == "mounted\n" }))(s.t)
	s.t.Cleanup(holder.Stop)
	s.disk = fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, dir)
	return []string{"nsenter", "-t", fmt.Sprint(holder.Process.Pid), "-U", "-m", "--preserve-credentials", "--wd=" + s.Dir}
}

// faults returns the kinds of fault. Each begins when it is called, and returns its end.
func (s *storm) faults(r *rand.Rand) map[string]func() (end func()) {
	kill := func(among []*Daemon) func() func() {
		return func() func() {
			d := among[r.IntN(len(among))]
			d.Kill()
			return func() { must(s.t, d.Start(s.t.Context())) }
		}
	}
	freeze := func(among []*Daemon) func() func() {
		return func() func() {
			p := among[r.IntN(len(among))].Process.Process
			must(s.t, p.Signal(syscall.SIGSTOP))
			return func() { must(s.t, p.Signal(syscall.SIGCONT)) }
		}
	}
	nodes, agents := s.Daemons[:2], s.Daemons[2:]
	return map[string]func() func(){
		"kill a node": kill(nodes), "freeze a node": freeze(nodes), "kill an agent": kill(agents), "freeze an agent": freeze(agents),
		"cut a link": func() func() { return s.links[r.IntN(len(s.links))].Cut() },
		"crash the database": func() func() {
			s.Postgres.Crash()
			return func() { must(s.t, s.Postgres.Start(s.t.Context())) }
		},
		"fill a disk": func() func() {
			filler := filepath.Join(s.disk, "filler")
			if err := os.WriteFile(filler, make([]byte, 65<<20), 0o600); err == nil {
				s.t.Fatal("the disk did not fill")
			}
			return func() { must(s.t, os.Remove(filler)) }
		},
	}
}

// twice sends each exchange of a code to both nodes at once, and counts those that both honour.
type twice struct {
	*Fleet
	once, both atomic.Int64
}

func (w *twice) RoundTrip(req *http.Request) (*http.Response, error) {
	if !strings.HasSuffix(req.URL.Path, "/oauth2/token") {
		return w.HTTP.Transport.RoundTrip(req)
	}
	form, _ := io.ReadAll(req.Body)
	var honoured atomic.Int64
	var both sync.WaitGroup
	for _, n := range w.Nodes {
		both.Go(func() {
			direct := req.Clone(req.Context())
			direct.URL.Scheme, direct.URL.Host, direct.Body = "http", n.Address, io.NopCloser(bytes.NewReader(form))
			if resp, err := w.HTTP.Transport.RoundTrip(direct); err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK {
				honoured.Add(1)
			}
		})
	}
	both.Wait()
	switch honoured.Load() {
	case 1:
		w.once.Add(1)
	case 2:
		w.both.Add(1)
	}
	return nil, io.EOF // the token is not wanted
}

type order struct {
	asked api.Submission
	dir   string // of its output
	api.Job
}

func TestFaultsLoseNothing(t *testing.T) {
	r, jobs := rand.New(rand.NewPCG(*seed, 1)), 200
	if testing.Short() {
		jobs = 40
	}
	s := newStorm(t, r)
	client := get(s.Client(t.Context(), idp.User))(t)
	orders, inputs := make([]order, jobs), slices.Sorted(maps.Keys(s.counts))
	for i := range orders {
		r.Shuffle(len(inputs), func(a, b int) { inputs[a], inputs[b] = inputs[b], inputs[a] })
		site := siteNames[r.IntN(3)]
		orders[i] = order{asked: wordCount(fmt.Sprintf("site://%s/data/out/%d/", site, i), slices.Clone(inputs[:1+r.IntN(5)])...), dir: s.Path(site, "out", fmt.Sprint(i))}
	}

	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	var signIns sync.WaitGroup
	defer signIns.Wait()
	defer cancel()
	codes := &twice{Fleet: s.Fleet}
	signIns.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(300 * time.Millisecond) {
			attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
			_, _ = s.SignIn(attempt, &http.Client{Transport: codes}, idp.User)
			cancel()
		}
	})

	// Jobs are submitted just before each fault and during it, so that every fault finds some under way.
	var running errgroup.Group
	faults, next := s.faults(r), 0
	start := func(n int) {
		for ; n > 0 && next < jobs; n, next = n-1, next+1 {
			o := &orders[next]
			running.Go(func() (err error) {
				if o.Job, err = submit(ctx, client, o.asked); err == nil {
					o.Job, err = await(ctx, client, o.ID)
				}
				return err
			})
		}
	}
	for next < jobs {
		kinds := slices.Sorted(maps.Keys(faults))
		for _, k := range r.Perm(len(kinds)) {
			start(4)
			time.Sleep(time.Duration(r.IntN(600)) * time.Millisecond)
			end, length := faults[kinds[k]](), time.Duration(500+r.IntN(7000))*time.Millisecond
			t.Logf("%s for %v", kinds[k], length)
			start(2)
			time.Sleep(length)
			end()
		}
	}
	must(t, running.Wait())
	db := open(t, s.Postgres.Source("broker"))
	eventually(t, "every job close", func() bool { return len(column(t, db, `SELECT id FROM jobs WHERE closed = 0`)) == 0 })
	cancel()

	succeeded := 0
	for _, o := range orders {
		if s.check(db, o) {
			succeeded++
		}
	}
	t.Logf("%d of %d jobs succeeded; %s attempts were repeated; %d codes were redeemed", succeeded, jobs,
		column(t, db, `SELECT SUM(attempt - 1) FROM tasks WHERE attempt > 0`)[0], codes.once.Load())
	// Only a full disk is a reason to fail, and it is one fault of seven.
	if stored := len(column(t, db, `SELECT id FROM jobs`)); stored != jobs || succeeded < jobs*3/4 {
		t.Errorf("%d submissions made %d jobs, of which %d succeeded", jobs, stored, succeeded)
	}
	if codes.both.Load() > 0 || codes.once.Load() < 10 {
		t.Errorf("%d codes were redeemed twice, and %d once", codes.both.Load(), codes.once.Load())
	}
	if off := column(t, db, `SELECT 'totals' WHERE ABS((SELECT SUM(usd) FROM ledger) - (SELECT SUM(usd) FROM ledger_months WHERE person = '')) > 1e-12
		UNION ALL SELECT job FROM ledger_holds`); len(off) > 0 {
		t.Errorf("the ledger does not add up: %v", off)
	}
	s.wantCleanScratch()
}

// check reports whether a job succeeded, and fails the test unless it ended properly either way.
func (s *storm) check(db *database.DB, o order) (succeeded bool) {
	t := s.t
	if ends := column(t, db, `SELECT id FROM audit WHERE action = 'job.end' AND job = $1`, o.ID); len(ends) != 1 {
		t.Errorf("job %s ended %d times", o.ID, len(ends))
	}
	found, _ := filepath.Glob(filepath.Join(o.dir, "*"))
	if o.State != job.Succeeded {
		if t.Logf("job %s %s: %s", o.ID, o.State, o.Error); o.Error == "" || len(found) > 0 {
			t.Errorf("job %s left %v", o.ID, found)
		}
		return false
	}
	counts, want := map[string]int{}, new(strings.Builder)
	for _, input := range o.asked.Spec.Inputs {
		for word, n := range s.counts[input] {
			counts[word] += n
		}
	}
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(want, "%s\t%d\n", word, counts[word])
	}
	got, _ := os.ReadFile(filepath.Join(o.dir, "part-00000"))
	if string(got) != want.String() || len(found) != 2 || filepath.Base(found[0]) != "_SUCCESS" {
		t.Errorf("job %s wrote %v, with %d bytes in place of %d", o.ID, found, len(got), want.Len())
	}
	var charged float64
	must(t, db.QueryRow(t.Context(), `SELECT COALESCE(SUM(usd), 0) FROM ledger WHERE job = $1`, o.ID).Scan(&charged))
	if charged == 0 || math.Abs(charged-o.CostUSD-o.WastedUSD) > 1e-12 {
		t.Errorf("job %s says that it cost %g, and the ledger %g", o.ID, o.CostUSD, charged)
	}
	return true
}

// wantCleanScratch allows a moment for an attempt that has lost its lease to remove what it wrote.
func (s *storm) wantCleanScratch() {
	var left []string
	for range 100 {
		left = nil
		for _, dir := range []string{s.Path("a-state"), s.Path("b-state"), s.disk} {
			must(s.t, fs.WalkDir(os.DirFS(dir), "scratch", func(path string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					left = append(left, filepath.Join(filepath.Base(dir), path))
				}
				return nil
			}))
		}
		if len(left) == 0 {
			return
		}
		time.Sleep(200 * time.Millisecond)
	}
	s.t.Errorf("scratch still holds %v", left)
}
