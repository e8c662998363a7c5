//go:build lab && linux

package partners

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hansa/federation/api"
	"hansa/federation/ledger"
	"hansa/test/idp"
)

func TestFeedsAreEditedAndCountEveryRecordOnce(t *testing.T) {
	o := house(t, 1)
	who := o.member("fisher", "analysts,fishers")
	o.operate("users", "add", "etl", "--group", "analysts,fishers")
	start := time.Now().UTC().Add(-2 * time.Second).Format(time.DateTime)
	// define gives a command the feed's file, and the password of its account.
	define := func(says, settings string, args ...string) {
		t.Helper()
		who.write("feed.yaml", fmt.Sprintf("{name: nets, start: %s, project: herring, output: 'site://loft/data/out/%%F-%%H%%M%%S', reducer: 'builtin:sum', %s}", start, settings))
		cmd := who.command(slices.Concat([]string{"feeds"}, args, []string{"feed.yaml"})...)
		cmd.Stdin = strings.NewReader(idp.Password + "\n")
		if said, _ := cmd.CombinedOutput(); !strings.Contains(string(said), says) {
			t.Fatalf("with %s, %q said:\n%s", settings, args, said)
		}
	}
	objects := int64(1)
	arrive := func(folder, word string) (f api.Feed) {
		t.Helper()
		eventually(t, "the edit take effect", func() bool { return !decode[api.Feed](t, who.run(0, "", "feeds", "show", "nets", "--json")).Editing })
		o.write("new", word+"\n")
		must(t, os.MkdirAll(o.path(folder), 0o755), os.Rename(o.path("new"), o.path(folder+"/"+word)))
		objects++
		eventually(t, word+" counted", func() bool {
			f = decode[api.Feed](t, who.run(0, "", "feeds", "show", "nets", "--json"))
			return f.Totals.Objects >= objects || f.State == api.FeedFailing
		})
		return f
	}
	const inbox, words = "inputs: 'site://loft/data/in/', ", "mapper: 'builtin:words', "
	define("Nothing matches site://loft/data/inn/", words+"inputs: 'site://loft/data/inn/', schedule: 1s", "add")
	define("Runs as", inbox+words+"schedule: 1s, window: 400", "add", "--as", "etl")
	arrive("loft/in", "salt")

	define("Runs as", inbox+words+"schedule: 1s, window: 500, policy: stay", "edit")
	if f := arrive("loft/in", "wax"); f.Policy != "stay" {
		t.Errorf("after an edit it is %+v", f)
	}
	const shouting = `mapper: "awk '{ print toupper($1) \"\\t1\" }'", `
	define("is not mapped again", inbox+shouting+"schedule: 1s, window: 500", "edit")
	define("Runs as", inbox+shouting+"schedule: 1s, window: 500", "edit", "--yes")
	arrive("loft/in", "fur")
	const wider = "inputs: ['site://loft/data/other/', 'site://loft/data/in/*'], schedule: 3s, reducers: 2, "
	define("closes its periods so far", wider+words, "edit")
	define("Runs as", wider+words, "edit", "--yes")
	arrive("loft/other", "rye")
	f := arrive("loft/in", "tar")
	owner := who
	who = o.member("captain", "captains")
	define("only fisher", wider+words, "edit", "--yes")
	who = owner

	who.run(0, "Removed", "feeds", "remove", "nets")
	counted := map[string]int{}
	parts, _ := filepath.Glob(o.path("loft/out/*/part-*"))
	for _, part := range parts {
		text, err := os.ReadFile(part)
		must(t, err)
		for line := range strings.Lines(string(text)) {
			counted[line]++
		}
	}
	if want := map[string]int{"x\t250\n": 1, "y\t250\n": 1, "salt\t1\n": 1, "wax\t1\n": 1, "FUR\t1\n": 1, "rye\t1\n": 1, "tar\t1\n": 1}; !maps.Equal(counted, want) || f.Totals.Objects != objects || f.Schedule != "3s" {
		t.Errorf("the outputs hold %v, and the feed was %+v", counted, f)
	}
	if left, _ := filepath.Glob(o.path("state/agents/*/scratch/*")); len(left) > 0 {
		t.Errorf("scratch holds %v", left)
	}
	if s := who.statement("--by", "job"); !slices.ContainsFunc(s.Lines, func(l ledger.Line) bool { return l.Name == f.ID && l.StorageUSD > 0 && l.USD == l.StorageUSD }) {
		t.Errorf("what feed %s held is not in %+v", f.ID, s)
	}
}

func TestFeedsAJobPausesAtItsBudgetAndKeepsItsWork(t *testing.T) {
	o := house(t, 1)
	o.quay(4)
	o.misleading()
	who := o.member("fisher", "analysts")
	id := who.job(1, "passed its budget", counting("loft", "", "--site", "quay", "--budget", "0.1", "--output", "site://quay/data/out")...).ID
	who.run(2, "its budget must be more", "jobs", "resume", id, "--budget", "0.2")
	who.run(0, "goes on", "jobs", "resume", id)
	j := who.job(0, "", "jobs", "wait", id, "--json")
	if who.run(0, "ESTIMATE", "jobs", "show", id); j.OutputRecords != 125_001 || slices.ContainsFunc(j.Work, func(w api.Work) bool { return w.Attempts != w.Done }) {
		t.Errorf("it is %+v", j)
	}
}

func TestFeedsCallTheirWebhookAndCatchUpAfterARestart(t *testing.T) {
	calls := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		text, _ := io.ReadAll(r.Body) // or it lacks the words
		calls <- string(text)
	}))
	defer hook.Close()
	o := house(t, 1)
	o.change(fmt.Sprintf(houseSettings+"webhooks: %s\n", 1.0, hook.URL))
	day := func(ago int) string { return time.Now().UTC().AddDate(0, 0, -ago).Format(time.DateOnly) }
	first, second := day(3), day(2)
	o.write("loft/days/"+first+"/a", "salt\n")
	o.write("loft/out/"+second+"/theirs", "")
	who := o.member("fisher", "analysts")
	who.write("feed.yaml", fmt.Sprintf("{name: nets, schedule: daily, start: %s, inputs: 'site://loft/data/days/%%F/', output: 'site://loft/data/out/%%F', mapper: cat, webhook: %q}", first, hook.URL))
	who.run(0, "", "feeds", "add", "feed.yaml")
	eventually(t, "the webhook called", func() bool { return len(calls) > 0 })
	if call := <-calls; !strings.Contains(call, `"cause":"output-exists"`) || !strings.Contains(call, second) {
		t.Errorf("the webhook got %s", call)
	}

	o.Stop()
	o.write("loft/days/"+first+"/a", "overwritten\n")
	o.write("loft/days/"+first+"/late", "wax\n")
	must(t, os.RemoveAll(o.path("loft/out/"+second)), o.Start(t.Context()))
	t.Cleanup(o.Stop)
	who.run(0, "", "feeds", "resume", "nets")
	eventually(t, "the feed catch up", func() bool {
		f := decode[api.Feed](t, who.run(0, "", "feeds", "show", "nets", "--json"))
		return f.Slots >= 3 && f.State == api.FeedWaiting
	})
	who.run(0, "site://loft/data/days/"+first+"/a", "feeds", "show", "nets")
	if part, err := os.ReadFile(o.path("loft/out/" + first + "/part-00000")); strings.Join(strings.Fields(string(part)), " ") != "salt wax" {
		t.Errorf("the first day has %q, %v", part, err)
	}
}
