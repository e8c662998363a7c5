package broker_test

import (
	"bytes"
	"crypto/rand"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/federation/shipping"
	"hansa/mapreduce"
)

func TestAJobIsRunChargedAndAudited(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		analyst := h.person("analyst", "analysts")
		s := wordCount("")
		s.Spec.Site, s.Files = "a", []shipping.File{h.file("empty", nil)}
		h.must(analyst.Upload(h.Context(), s.Files[0], func(int64) {}))
		j := h.wait(analyst, h.submit(analyst, s), job.Succeeded)
		if part := get(os.ReadFile(h.path("a/out/part-00000")))(h); string(part) != "x\t1\ny\t2\n" {
			h.Errorf("the output is %q", part)
		}
		var usd float64
		var moved int64
		h.must(h.db.QueryRow(h.Context(), `SELECT SUM(usd), SUM(CASE WHEN kind = 'transfer' THEN bytes ELSE 0 END) FROM ledger WHERE job = $1`, j.ID).Scan(&usd, &moved))
		if math.Abs(usd-j.CostUSD) > 1e-12 || math.Abs(usd-0.5) > 1e-3 || moved != j.BytesMoved || moved == 0 || j.BytesRead != 6 {
			h.Errorf("the ledger has $%g and %d bytes for %+v", usd, moved, j.Report)
		}
		h.wantRows([]string{"home default home"}, `SELECT DISTINCT organisation || ' ' || project || ' ' || provider FROM ledger`)
		h.wantRows([]string{"credential.issue", "data.move", "data.read", "data.write", "job.end", "job.submit"}, `SELECT DISTINCT action FROM audit WHERE job = $1 ORDER BY action`, j.ID)
		h.eventually("the grant given up", func() bool {
			return h.db.QueryRow(h.Context(), `SELECT 1 FROM jobs WHERE sealed_grant IS NULL`).Scan(new(int)) == nil
		})
		if listed := get(analyst.List(h.Context(), api.Listing{Limit: 10}))(h); len(listed) != 1 || listed[0].ID != j.ID {
			h.Errorf("the list is %+v", listed)
		}
		if got := status(analyst.Cancel(h.Context(), j.ID)); got != http.StatusConflict {
			h.Errorf("cancelling a finished job gave %d", got)
		}
	})
}

func TestSubmissionsAreIdempotentAndOutputsReserved(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		analyst := h.person("analyst", "analysts")
		h.agent()
		ids, statuses := make([]string, 4), make([]int, 4)
		var racers sync.WaitGroup
		for i := range ids {
			racers.Go(func() {
				j, _ := analyst.Submit(h.Context(), "same", stuck("x/y"))
				ids[i], statuses[i] = j.ID, status(analyst.Submit(h.Context(), rand.Text(), stuck("raced")))
			})
		}
		racers.Wait()
		if slices.Sort(statuses); ids[0] == "" || len(slices.Compact(ids)) != 1 || !slices.Equal(statuses, []int{200, 409, 409, 409}) {
			h.Errorf("one key gave the jobs %q, and one output %v", ids, statuses)
		}
		if got := status(analyst.Submit(h.Context(), "same", stuck("other"))); got != http.StatusConflict {
			h.Errorf("reusing a key gave %d", got)
		}
		for output, want := range map[string]int{"x": 409, "x/y/z": 409, "x/yz": 200, "x/_": 200} {
			if got := status(analyst.Submit(h.Context(), rand.Text(), stuck(output))); got != want {
				h.Errorf("the output %s gave %d", output, got)
			}
		}
	})
}

func TestBadSubmissions(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		analyst := h.person("analyst", "analysts")
		for _, c := range []struct {
			change func(*api.Submission)
			status int
			says   string
		}{
			{func(s *api.Submission) { s.Spec.Inputs = []string{"/etc/passwd"} }, 422, "path on your machine"},
			{func(s *api.Submission) { s.Spec.Inputs = []string{"site://a/data/../closed"} }, 422, `".."`},
			{func(s *api.Submission) { s.Spec.Inputs = []string{"site://a/scratch/"} }, 403, "no site's store"},
			{func(s *api.Submission) { s.Spec.Inputs = []string{"site://c/data/"} }, 403, "has no agent"},
			{func(s *api.Submission) { s.Spec.Reducers = new(-1) }, 422, "reducers"},
			{func(s *api.Submission) { s.Spec.Project = "theirs" }, 403, "not a member"},
			{func(s *api.Submission) { s.Spec.Site = "mars" }, 403, "mars"},
			{func(s *api.Submission) { s.Spec.Mapper = mapreduce.Program{Args: []string{"cat"}} }, 403, "sandbox"},
			{func(s *api.Submission) { s.Files = []shipping.File{{Name: "../x"}} }, 422, "plain file name"},
			{func(s *api.Submission) {
				s.Files = []shipping.File{{Name: "x", SHA256: strings.Repeat("0", 64), Size: 3 << 30}}
			}, 422, "2 GiB"},
		} {
			s := wordCount("")
			c.change(&s)
			if _, err := analyst.Submit(h.Context(), rand.Text(), s); api.Status(err) != c.status || !strings.Contains(err.Error(), c.says) {
				h.Errorf("want %d with %q, got %d: %v", c.status, c.says, api.Status(err), err)
			}
		}
		h.wantRows(nil, `SELECT id FROM jobs`)
		h.wantRows([]string{"job.submit"}, `SELECT DISTINCT action FROM audit WHERE refused = 1`)
	})
}

func TestASiteKeepsTheLastWord(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		analyst := h.person("analyst", "analysts")
		j := h.wait(analyst, h.submit(analyst, wordCount("", "site://a/closed/")), job.Failed)
		if !strings.Contains(j.Error, "not set up to use site://a/closed/") {
			h.Error(j.Error)
		}
		for token, want := range map[api.Client]int{analyst: 401, h.client("nonsense"): 401} {
			if got, _ := h.fetch(token.HTTP, "/sites/a/objects?key=data/"); got != want {
				h.Errorf("the site answered %d to a token that is not for it", got)
			}
		}
	})
}

func TestSettingsReloadAndKeepTheLastGood(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		visitor := h.person("visitor", "visitors")
		rights := func() int { return len(get(visitor.Me(h.Context()))(h).Rights) }
		text := bytes.Replace(get(os.ReadFile(h.path("hansa.yaml")))(h), []byte("analysts"), []byte("visitors"), 1)
		if rights() != 0 {
			h.Fatal("the visitor has rights already")
		}
		h.must(os.WriteFile(h.path("hansa.yaml"), text, 0o644))
		h.eventually("the new agreement", func() bool { return rights() == 1 })
		h.must(os.WriteFile(h.path("hansa.yaml"), bytes.ReplaceAll(text, []byte("allow"), []byte("alow")), 0o644))
		time.Sleep(1500 * time.Millisecond) // time for the mistake to be seen
		if rights() != 1 {
			h.Error("a wrong file replaced the settings")
		}
	})
}

func TestLogsComeInPages(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		analyst, agent := h.person("analyst", "analysts"), h.agent()
		id := h.submit(analyst, stuck("out"))
		for range api.LogsPerPage + 1 {
			get(agent.Finish(h.Context(), api.Outcome{Lease: h.take(agent).Lease, Log: []byte("handed back")}))(h)
		}
		first, all := get(analyst.LogPage(h.Context(), id, 0))(h), get(analyst.Logs(h.Context(), id))(h)
		if len(first) != api.LogsPerPage || len(all) != len(first)+1 || all[len(first)].Attempt != len(all) {
			h.Errorf("a page has %d logs, and all pages %d", len(first), len(all))
		}
	})
}

func TestTheDatabaseHoldsNoJobsSettings(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		h.forFeeds()
		ana, s := h.person("ana", "analysts"), wordCount("")
		n, _ := dailyFeed(1)
		s.Spec.Env = mapreduce.Env{"KEY": "herringbone"}
		n.Spec.Env = s.Spec.Env
		id := h.wait(ana, h.submit(ana, s), job.Succeeded).ID
		get(ana.AddFeed(h.Context(), n))(h)
		h.awaitFeed(ana, "a slot", func(f api.Feed) bool { return f.Slots > 0 })
		get(h.settings.Backup(h.Context(), h.path("saved"), func(int) {}))(h)
		if stored := string(get(os.ReadFile(h.path("saved/broker.db")))(h)); strings.Contains(stored, "herringbone") || !strings.Contains(stored, id) {
			h.Error("a backup shows a job's env, or lacks the job")
		}
		if env := get(ana.Submission(h.Context(), id))(h).Spec.Env; env["KEY"] != "herringbone" {
			h.Errorf("its owner gets back %v", env)
		}
	})
}
