package broker_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"hansa/federation/api"
	"hansa/federation/broker"
	"hansa/federation/feed"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/seal"
	"hansa/mapreduce"
	"hansa/placement/online"
)

// forFeeds lets a and b hold data, at no start fee, and restarts the server.
func (h *hansa) forFeeds(webhooks ...string) {
	for _, name := range []string{"a", "b"} {
		prices := &h.settings.Site(name).Prices
		prices.Storage, prices.Start = new(0.02), 0
	}
	h.settings.Webhooks = webhooks
	h.restart()
}

// secondNode runs another broker on the same database.
func (h *hansa) secondNode() (stop func()) {
	ctx, cancel := context.WithCancel(h.Context())
	node := get(broker.New(ctx, broker.Options{
		URL: h.url, Config: &h.settings.Config, DB: h.db, Box: get(seal.Load(h.settings.MasterKey))(h), HTTP: h.http, Log: slog.New(slog.DiscardHandler),
	}))(h)
	var running sync.WaitGroup
	running.Go(func() { node.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (h *hansa) put(name, text string) {
	h.must(os.MkdirAll(filepath.Dir(h.path(name)), 0o755), os.WriteFile(h.path("new"), []byte(text), 0o644), os.Rename(h.path("new"), h.path(name)))
}

func (h *hansa) part(folder string) string {
	text, _ := os.ReadFile(h.path(folder + "/part-00000"))
	if _, err := os.Stat(h.path(folder + "/_SUCCESS")); err != nil {
		return "no _SUCCESS"
	}
	return strings.NewReplacer("\t", "=", "\n", " ").Replace(string(text))
}

func (h *hansa) awaitFeed(who api.Client, what string, done func(api.Feed) bool) (f api.Feed) {
	h.Helper()
	h.eventually(what, func() bool {
		f = get(who.Feed(h.Context(), "words"))(h)
		return done(f)
	})
	return f
}

func (h *hansa) scratch() []string {
	return get(fs.Glob(os.DirFS(h.path("state/agents")), "*/scratch/*"))(h)
}

// dailyFeed began some days ago, and day gives the date of one of its periods.
func dailyFeed(days int) (_ api.NewFeed, day func(int) string) {
	start := time.Now().UTC().AddDate(0, 0, -days)
	day = func(n int) string { return start.AddDate(0, 0, n).Format(time.DateOnly) }
	return api.NewFeed{Definition: feed.Definition{
		Settings: feed.Settings{Name: "words", Schedule: "daily", Start: day(0), Window: "3"},
		Spec:     wordCount("site://a/data/out/%F/", "site://a/data/logs/%F/", "site://b/data/logs/%F/").Spec,
	}}, day
}

func TestAFeedBackfillsOnceApprovedAndIsRemoved(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		h.forFeeds()
		if h.db.Shared() {
			defer h.secondNode()()
		}
		ana := h.person("ana", "analysts")
		n, day := dailyFeed(5)
		n.Span, n.Spec.AskAbove = "2", 1e-15
		n.Spec.Output = "site://b/data/out/%F/"
		h.put("a/logs/"+day(0)+"/1", "x x")
		h.put("a/logs/"+day(1)+"/1", "x y")
		h.put("b/logs/"+day(1)+"/1", "y")
		h.put("b/logs/"+day(4)+"/1", "z")
		get(ana.AddFeed(h.Context(), n))(h)
		f := h.awaitFeed(ana, "a price", func(f api.Feed) bool { return f.Backfill != nil })
		if f.State != api.FeedPaused || f.Slots != 0 || *f.Backfill != (feed.Backfill{Periods: 5, Objects: 4, Bytes: 8, CostUSD: f.Backfill.CostUSD}) {
			h.Fatalf("before its approval it is %+v, with %+v", f, f.Backfill)
		}
		stranger := h.person("bo", "others")
		if s := status(stranger.PauseFeed(h.Context(), f.ID)); s != http.StatusNotFound {
			h.Errorf("a stranger's pause gave %d", s)
		}
		get(ana.ResumeFeed(h.Context(), "words"))(h)
		h.awaitFeed(ana, "two slots", func(f api.Feed) bool { return f.Slots >= 2 })
		h.restart()
		f = h.awaitFeed(ana, "five slots", func(f api.Feed) bool { return f.Slots == 5 && f.State == api.FeedWaiting })
		for i, want := range []string{"x=2 ", "x=3 y=2 ", "x=1 y=2 ", "", "z=1 "} {
			if got := h.part("b/out/" + day(i)); got != want {
				h.Errorf("day %d has %q, want %q", i, got, want)
			}
		}
		if f.Totals.Objects != 4 || f.Totals.Records != 4 || f.HeldPeriods != 2 {
			h.Errorf("in the end it is %+v", f)
		}
		history := get(ana.FeedHistory(h.Context(), "words"))(h)
		if replayed := get(online.Simulate(&history.Market, online.Defaults("auto")))(h); !slices.Equal(replayed.Plan, history.Chosen) {
			h.Errorf("it ran at %v, and its replay at %v", history.Chosen, replayed.Plan)
		}

		get(ana.RemoveFeed(h.Context(), "words"))(h)
		h.eventually("no feed", func() bool { return len(get(ana.Feeds(h.Context()))(h)) == 0 })
		if left := h.scratch(); len(left) > 0 || h.part("b/out/"+day(0)) != "x=2 " {
			h.Errorf("scratch holds %v, or the output has gone", left)
		}
		get(os.Stat(h.path("a/logs/" + day(0) + "/1")))(h)
	})
}

func TestAFeedCountsLateObjectsOnceAndReportsOverwrittenOnes(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		h.forFeeds()
		ana := h.person("ana", "analysts")
		start := time.Now().UTC().Truncate(time.Second)
		first := start.Format("2006-01-02/150405")
		n, _ := dailyFeed(0)
		n.Schedule, n.Start, n.Window = "1s", start.Format(time.DateTime), "2m"
		n.Spec.Inputs, n.Spec.Output = []string{"site://b/data/logs/%F/%H%M%S/", "site://a/data/inbox/"}, "site://a/data/out/%F/%H%M%S/"
		h.put("b/logs/"+first+"/1", "x")
		h.put("a/inbox/1", "i")
		get(ana.AddFeed(h.Context(), n))(h)
		h.awaitFeed(ana, "a slot", func(f api.Feed) bool { return f.Slots > 0 })
		h.put("b/logs/"+first+"/1", "overwritten")
		h.put("b/logs/"+first+"/0", "x late")
		h.must(os.Chtimes(h.path("b/logs/"+first+"/0"), time.Unix(1, 0), time.Unix(1, 0)))
		seen := h.awaitFeed(ana, "the late object", func(f api.Feed) bool { return f.Totals.Late > 0 }).Slots
		h.awaitFeed(ana, "a later slot", func(f api.Feed) bool { return f.Slots > seen })
		f := get(ana.PauseFeed(h.Context(), "words"))(h)
		if got := h.part("a/out/" + first); got != "i=1 late=1 x=2 " {
			h.Errorf("the first period has %q", got)
		}
		if t := f.Totals; t.Objects != 3 || t.Late != 1 || fmt.Sprint(t.Overwritten.Count, t.Overwritten.First) != "1 [site://b/data/logs/"+first+"/1]" {
			h.Errorf("the totals are %+v", t)
		}
	})
}

func TestAFeedTakesAllThatItHoldsAlong(t *testing.T) {
	for _, reducers := range []int{0, 3} {
		t.Run(fmt.Sprint(reducers, " reducers"), func(t *testing.T) {
			// A task that is handed out just as the server stops waits for its lease to end.
			each(t, 10*time.Second, func(h *hansa) {
				store := func(a, b float64) {
					h.stop()
					h.settings.Site("a").Prices.Storage, h.settings.Site("b").Prices.Storage, h.settings.Site("a").Prices.Start = &a, &b, 0
					h.restart()
				}
				store(0, 1e9)
				ana := h.person("ana", "analysts")
				n, _ := dailyFeed(0)
				n.Schedule, n.Start, n.Window, n.Span = "1s", "", "1", "2m"
				n.Spec = job.Spec{Inputs: []string{"site://a/data/in", "site://b/data/in"}, Output: "site://b/data/out/%F-%H%M%S"}
				n.Spec.Mapper, n.Spec.Reducers = mapreduce.ParseProgram("builtin:words"), &reducers
				get(ana.AddFeed(h.Context(), n))(h)
				h.awaitFeed(ana, "data at a", func(f api.Feed) bool { return f.Site == "a" && f.HeldPeriods == 1 })
				h.put("a/in/2", "z x")
				store(1e9, 0)
				moved := h.awaitFeed(ana, "a move", func(f api.Feed) bool { return f.Site == "b" && f.Totals.Objects == 3 })
				get(ana.PauseFeed(h.Context(), "words"))(h)
				var records []string
				for _, part := range get(filepath.Glob(get(filepath.Glob(h.path("b/out/*")))(h)[moved.Slots-1] + "/part-*"))(h) {
					records = append(records, strings.Fields(strings.ReplaceAll(string(get(os.ReadFile(part))(h)), "\t1", ""))...)
				}
				if slices.Sort(records); fmt.Sprint(records) != "[x x y y z]" || moved.Totals.Moves != 1 {
					h.Errorf("after %d moves the output has %q", moved.Totals.Moves, records)
				}
				h.eventually("nothing held at a", func() bool {
					return len(get(filepath.Glob(h.path("state/agents/a/scratch/*/held-*")))(h)) == 0
				})
			})
		})
	}
}

func TestAFailingFeedCallsItsWebhookAndLosesNothing(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		calls := make(chan map[string]any, 10)
		hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			var notice map[string]any
			_ = json.NewDecoder(r.Body).Decode(&notice)
			calls <- notice
		}))
		defer hook.Close()
		h.forFeeds(hook.URL + "/hooks")
		ana, robot := h.person("ana", "analysts"), h.signIn("robot", "analysts")
		n, day := dailyFeed(2)
		h.put("b/logs/"+day(1)+"/1", "x")
		h.put("a/out/"+day(1)+"/theirs", "kept")
		for _, n.Webhook = range []string{hook.URL + "/admin", hook.URL + "/hooks/../admin", hook.URL + "/hooks2"} {
			if s := status(ana.AddFeed(h.Context(), n)); s != http.StatusForbidden {
				h.Errorf("%s gave %d", n.Webhook, s)
			}
		}
		n.Webhook, n.AccountToken = hook.URL+"/hooks/secret", robot
		if f := get(ana.AddFeed(h.Context(), n))(h); f.Account != "robot" || f.Webhook != "" {
			h.Errorf("it is %+v", f)
		}
		if notice := <-calls; notice["period"] != day(1) || notice["cause"] != string(job.OutputExists) {
			h.Errorf("the webhook got %v", notice)
		}
		f := h.awaitFeed(ana, "a failure", func(f api.Feed) bool { return f.State == api.FeedFailing })
		h.wantRows([]string{"robot"}, `SELECT owner_name FROM jobs WHERE id = $1`, f.Job)
		h.must(os.Remove(h.path("a/out/"+day(1)+"/theirs")), os.Remove(h.path("a/out/"+day(1))))
		get(ana.ResumeFeed(h.Context(), "words"))(h)
		h.awaitFeed(ana, "the second slot", func(f api.Feed) bool { return f.Slots == 2 })
		if got := h.part("a/out/" + day(1)); got != "x=1 " {
			h.Errorf("it wrote %q", got)
		}
	})
}

func TestAJobWaitsForApprovalAndForABudget(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		ana := h.person("ana", "analysts")
		s := wordCount("")
		s.Spec.Site, s.Spec.AskAbove = "a", 0.4 // its start fee is 0.5
		id := h.submit(ana, s)
		holds := func(why string) (j api.Job) {
			h.eventually("a hold for "+why, func() bool {
				j = get(ana.Job(h.Context(), id, 0))(h)
				return j.Hold == why
			})
			return j
		}
		holds(api.ForApproval)
		h.restart()
		if j := holds(api.ForApproval); j.CostUSD > 0.1 || !strings.Contains(j.Paused, "$0.500") {
			h.Errorf("unasked, it is %+v", j)
		}
		get(ana.Resume(h.Context(), id, api.Resumption{Budget: 0.25}))(h)
		holds(api.ForBudget)
		if s := status(ana.Resume(h.Context(), id, api.Resumption{Budget: 0.3})); s != http.StatusUnprocessableEntity {
			h.Errorf("a budget that is spent gave %d", s)
		}
		get(ana.Resume(h.Context(), id, api.Resumption{}))(h)
		for _, w := range h.wait(ana, id, job.Succeeded).Work {
			if w.Attempts != w.Done {
				h.Errorf("work was repeated: %+v", w)
			}
		}
		h.wantRows([]string{"1"}, `SELECT CAST(COUNT(*) AS TEXT) FROM experience`)
	})
}

func TestFailedAttemptsAreChargedAndCountAgainstLimits(t *testing.T) {
	// The reduce costs $9, and each of its attempts fails at its end.
	for name, c := range map[string]struct {
		quota    string
		attempts float64
	}{"the job's budget": {"1TB", 3}, "a quota": {"2.5GB", 2}} {
		t.Run(name, func(t *testing.T) {
			each(t, time.Minute, func(h *hansa) {
				h.edit("{site: c, who", "{site: c, lease: {quota: {compute: "+c.quota+"}}, who")
				ana, agent := h.person("ana", "analysts"), h.agent()
				s := wordCount("site://c/data/out", "site://c/data/in")
				s.Spec.Site, s.Spec.Budget = "c", 20
				id := h.submit(ana, s)
				for failed := 0.0; failed < c.attempts; {
					a := h.take(agent)
					o := api.Outcome{Lease: a.Lease, Result: new(job.Result)}
					switch a.Task.Kind {
					case job.Reduce: // it claims more than the task has, and a site that the task does not touch
						o = api.Outcome{Lease: a.Lease, Failure: &job.Failure{Message: "cut off", Retry: true}, Bytes: 1e12, Traffic: &job.Traffic{Sent: map[string]int64{"a": 1e9}}}
						failed++
					case job.Survey:
						o.Result.Products = []job.Product{{Form: "manifest", Covers: 1e9}}
					}
					get(agent.Finish(h.Context(), o))(h)
				}
				j, line := get(ana.Job(h.Context(), id, 0))(h), get(ana.Usage(h.Context(), ledger.Request{}))(h).Lines[0]
				if want := 9 * c.attempts; j.WastedUSD != want || line.USD != want || line.FailedUSD != want || (j.Hold == api.ForBudget) != (want > 20) {
					h.Errorf("it is %+v, and its statement %+v", j, line)
				}
				if j.Hold != "" {
					get(ana.Cancel(h.Context(), id))(h)
				}
				a := h.take(agent)
				if a.Task.Kind != job.Clean {
					h.Fatalf("a job with no room started %s", a.Task.Name)
				}
				get(agent.Finish(h.Context(), api.Outcome{Lease: a.Lease, Result: new(job.Result)}))(h)
				if ended := get(ana.Job(h.Context(), id, 25*time.Second))(h); (ended.Cause == job.OverQuota) != (j.Hold == "") {
					h.Errorf("it ended %+v", ended)
				}
				h.wantRows(nil, `SELECT meter FROM ledger_holds`)
			})
		})
	}
}
