//go:build lab && linux

package test

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/signin"
)

// waitForWork waits until a job's work of one kind at a site passes a test.
func waitForWork(t *testing.T, id, site string, kind job.Kind, test func(api.Work) bool) {
	t.Helper()
	keeper := signin.Keeper{Dir: w.path("home", analyst), NoKeyring: true}
	broker := api.Client{Server: w.url, HTTP: keeper.Client(w.http, signin.Session{Server: w.url, CAFile: w.ca})}
	var j api.Job
	found := false
	eventually(func() bool {
		var err error
		j, err = broker.Job(t.Context(), id, 0)
		must(t, err)
		found = slices.ContainsFunc(j.Work, func(w api.Work) bool { return w.Site == site && w.Kind == kind && test(w) })
		return found || j.State != job.Running
	})
	if !found {
		t.Fatalf("never saw that of %s at %s in %+v", kind, site, j)
	}
}

func underWay(w api.Work) bool { return w.Running > 0 && w.BytesDone > 0 }
func repeated(w api.Work) bool { return w.Attempts > w.Done+w.Running }

// startBig starts the main job, and returns once its map at aws is under way.
func startBig(t *testing.T) (id, output string) {
	t.Helper()
	output = newOutput("aws")
	id = asAnalyst(t, "run", wordCount(t, &w.big, output, "--detach")...).ID
	waitForWork(t, id, "aws", job.Map, underWay)
	return id, output
}

func wantBig(t *testing.T, id, output string) {
	t.Helper()
	if j := asAnalyst(t, "jobs wait", id); j.BytesRead != w.big.total() {
		t.Errorf("the job counts %d bytes of %d", j.BytesRead, w.big.total())
	}
	wantOutput(t, output, w.big.counts)
}

func TestMainJobSurvivesKillingTheServer(t *testing.T) {
	id, output := startBig(t)
	watcher := make(chan reply)
	go func() { watcher <- finish(w.hansa(analyst, "jobs", "wait", id)) }()
	waitForWork(t, id, "aws", job.Map, func(w api.Work) bool { return w.BytesDone > w.Bytes/3 })
	must(t, w.server.restart())
	waitForWork(t, id, asAnalyst(t, "jobs show", id).Site, job.Reduce, func(w api.Work) bool { return w.Attempts > 0 })
	must(t, w.server.restart())
	wantBig(t, id, output)
	if r := <-watcher; r.code != 0 {
		t.Errorf("the command that was watching gave %v", r)
	}
	wantCleanScratch(t)
}

func TestMainJobSurvivesKillingAnAgent(t *testing.T) {
	id, output := startBig(t)
	must(t, w.agents["aws"].restart())
	wantBig(t, id, output)
	waitForWork(t, id, "aws", job.Map, repeated)
	wantCleanScratch(t)
}

func TestMainJobSurvivesAFrozenAgent(t *testing.T) {
	frozen := w.agents["aws"]
	wake := func() error { return frozen.signal(syscall.SIGCONT) }
	t.Run("that wakes during the job", func(t *testing.T) {
		id, output := startBig(t)
		must(t, frozen.signal(syscall.SIGSTOP))
		defer func() { _ = wake() }()
		waitForWork(t, id, "aws", job.Map, func(w api.Work) bool { return w.Queued > 0 })
		must(t, frozen.logs("lost a task", wake))
		wantBig(t, id, output)
		wantCleanScratch(t)
	})
	t.Run("that wakes after another has finished the job", func(t *testing.T) {
		id, output := startBig(t)
		must(t, frozen.signal(syscall.SIGSTOP))
		defer func() { _ = wake() }()
		spare, err := w.startAgent("aws", "spare")
		must(t, err)
		defer spare.kill()
		wantBig(t, id, output)
		waitForWork(t, id, "aws", job.Map, repeated)
		must(t, frozen.logs("lost a task", wake))
		wantOutput(t, output, w.big.counts)
		wantCleanScratch(t)
	})
}

func TestMainJobPublishesAllOrNothing(t *testing.T) {
	const parts = 60
	// interrupted returns a job whose agent is frozen with only some parts published.
	interrupted := func(t *testing.T) (id, output string) {
		output = newOutput("openstack")
		id = asAnalyst(t, "run", "--detach", "--input", w.small.url("openstack"), "--input", w.small.url("aws"), "--input", w.small.url("gcp"),
			"--mapper", "builtin:words", "--reducer", "builtin:sum", "--reducers", strconv.Itoa(parts), "--site", "aws", "--output", output).ID
		waitForWork(t, id, "aws", job.Publish, underWay)
		must(t, w.agents["aws"].signal(syscall.SIGSTOP))
		t.Cleanup(func() { _ = w.agents["aws"].signal(syscall.SIGCONT) })
		if found := names(t, output); len(found) < 2 || len(found) > parts || slices.Contains(found, "_SUCCESS") {
			t.Fatalf("in mid-commit the output holds %v", found)
		}
		return id, output
	}
	t.Run("killed", func(t *testing.T) {
		id, output := interrupted(t)
		must(t, w.agents["aws"].restart())
		asAnalyst(t, "jobs wait", id)
		found := contents(t, output)
		var lines []string
		for _, part := range found {
			lines = slices.AppendSeq(lines, strings.Lines(string(part)))
		}
		want := slices.Sorted(strings.Lines(string(w.small.counts)))
		if slices.Sort(lines); found["_SUCCESS"] == nil || len(found) != parts+1 || !slices.Equal(lines, want) {
			t.Errorf("the output is %d objects with %d lines; want %d lines", len(found), len(lines), len(want))
		}
		wantCleanScratch(t)
	})
	t.Run("cancelled", func(t *testing.T) {
		id, output := interrupted(t)
		cancelled := make(chan reply)
		go func() { cancelled <- finish(w.hansa(analyst, "jobs", "cancel", id)) }()
		waitForWork(t, id, "aws", job.Retract, func(api.Work) bool { return true })
		must(t, w.agents["aws"].signal(syscall.SIGCONT))
		if r := <-cancelled; r.code != 0 {
			t.Fatal(r)
		}
		wantNothingIn(t, output)
		wantCleanScratch(t)
	})
}

func TestMainJobRaceForOneOutput(t *testing.T) {
	output := newOutput("gcp")
	replies := make([]reply, 2)
	var racers sync.WaitGroup
	for i, word := range []string{"first", "second"} {
		racers.Go(func() {
			replies[i] = finish(w.hansa(analyst, "run", "--input", w.small.url("gcp"), "--mapper", "cat", "--reducer", "echo "+word, "--output", output))
		})
	}
	racers.Wait()
	winner, loser := "first", replies[1]
	if replies[0].code != 0 {
		winner, loser = "second", replies[0]
	}
	if loser.code != 1 || !strings.Contains(loser.stderr, "choose another") {
		t.Errorf("the loser gave %v", loser)
	}
	wantOutput(t, output, []byte(winner+"\t\n"))
	wantCleanScratch(t)
}

func TestMainJobAsksAtCtrlC(t *testing.T) {
	for answer, code := range map[string]int{"d": 130, "c": 5} {
		t.Run(answer, func(t *testing.T) {
			cmd := w.hansa(analyst, "run", "--input", w.small.url("gcp"), "--mapper", "sleep 120", "--output", newOutput("gcp"))
			screen, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 100})
			must(t, err)
			defer screen.Close()
			var shown []byte
			typeAfter := func(prompt, keys string) {
				for chunk := make([]byte, 4096); !bytes.Contains(shown, []byte(prompt)); {
					n, err := screen.Read(chunk)
					if shown = append(shown, chunk[:n]...); err != nil {
						t.Fatalf("never saw %q in %q", prompt, shown)
					}
				}
				_, err := screen.WriteString(keys)
				must(t, err)
			}
			typeAfter("gcp  survey", "\x03")
			typeAfter("[D/c/w]", answer+"\n")
			_, _ = io.Copy(io.Discard, screen)
			if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != code {
				t.Errorf("exit %d", cmd.ProcessState.ExitCode())
			}
			id := string(regexp.MustCompile(`Job (\w+) is running`).FindSubmatch(shown)[1])
			if state := asAnalyst(t, "jobs show", id).State; state != map[string]job.State{"d": job.Running, "c": job.Cancelled}[answer] {
				t.Errorf("the job is %s", state)
			}
			asAnalyst(t, "jobs cancel", id)
			wantCleanScratch(t)
		})
	}
}
