//go:build lab && linux

package test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/placement"
)

func slow(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("each job on Hadoop takes many seconds")
	}
}

func logsOf(t *testing.T, id string) string {
	t.Helper()
	return finish(w.hansa(analyst, "jobs", "logs", id)).stdout
}

// wantWordCount runs the example on a cluster, with the small corpus from three clouds.
func wantWordCount(t *testing.T, engine string, more ...string) api.Job {
	t.Helper()
	output := newOutput("openstack")
	j := asAnalyst(t, "run", wordCount(t, &w.small, output, append(more, "--engine", engine)...)...)
	t.Logf("%d bytes in %d objects on %s took %v", j.BytesRead, j.Objects, engine, j.Ended.Sub(j.Created))
	wantOutput(t, output, w.small.counts)
	if j.Plan.Engine != engine || j.BytesRead != w.small.total() || len(j.Warnings) > 0 {
		t.Errorf("the report is %+v", j.Report)
	}
	return j
}

func TestHadoopRunsAJobOnYARNFromS3AndSwift(t *testing.T) {
	l := useLake(t, "run", "cluster")
	wantTokenDemanded(t, w.hadoop.ResourceManagers[0]+"/ws/v1/cluster/apps?")
	wantTokenDemanded(t, w.hadoop.NameNodes[0]+"/webhdfs/v1/?op=LISTSTATUS")

	// At these prices the cluster gets one input in each form.
	s := l.settings("run", "cluster")
	s.compute = map[string]float64{"aws": 50, "openstack": 0.1}
	must(t, w.configure(s))
	j := wantWordCount(t, "yarn", "--reducer", `echo reporter:counter:reducers,run,1 >&2; echo said on a node >&2; awk -F'\t' '
		NR > 1 && $1 "" != key { print key "\t" n; n = 0 } { key = $1 ""; n += $2 } END { print key "\t" n }'`)
	if m := j.Plan.Moves; m[0].Mode != placement.Raw || m[1].Mode != placement.Partial || m[2].Mode != placement.Compressed {
		t.Errorf("the moves are %+v", m)
	}
	if logs := logsOf(t, j.ID); j.Counters["reducers.run"] != 1 || !strings.Contains(logs, "said on a node") || !strings.Contains(logs, " is running") {
		t.Errorf("the counters are %v, and the logs\n%s", j.Counters, logs)
	}
	wantApplications(t, j.ID, "reduce", "SUCCEEDED")
	l.wantCleanScratch(t)
}

func TestHadoopIsAGrantOfItsOwn(t *testing.T) {
	l := useLake(t, "run")
	args := []string{"--input", w.small.url("aws"), "--mapper", "builtin:words", "--site", "lake", "--output", newOutput("aws")}
	if r := finish(w.hansa(analyst, slices.Concat([]string{"run", "--engine", "yarn"}, args)...)); r.code != 4 || !strings.Contains(r.stderr, `allows you "cluster"`) {
		t.Errorf("without the grant: %v", r)
	}
	must(t, w.configure(l.settings("run", "cluster")))
	if r := finish(w.hansa(analyst, append([]string{"plan"}, args...)...)); !strings.Contains(r.stdout, "lake on yarn") {
		t.Errorf("the plan does not show the cluster: %v", r)
	}
	if j := asAnalyst(t, "plan", args...); j.Plan.Engine != placement.Embedded {
		t.Errorf("a small job goes to %s", j.Plan.Engine)
	}
	must(t, w.configure(l.settings("cluster")))
	if j := asAnalyst(t, "plan", args...); j.Plan.Engine != "yarn" {
		t.Errorf("with only that grant it goes to %s", j.Plan.Engine)
	}
}

// A held is a job on a cluster whose reducer waits to be let go.
type held struct{ id, output, release string }

// hold starts one. Its input must lie at the cluster's site, or a sandbox would try the reducer first.
func hold(t *testing.T, engine, input string) held {
	t.Helper()
	dir := t.TempDir()
	h := held{output: newOutput("aws"), release: filepath.Join(dir, "release")}
	h.id = asAnalyst(t, "run", "--detach", "--engine", engine, "--input", input, "--output", h.output, "--mapper", "builtin:words",
		"--reducer", fmt.Sprintf("touch %s/running; (until [ -e %s ]; do sleep 0.1; done); wc -l", dir, h.release)).ID
	var err error
	eventually(func() bool {
		time.Sleep(time.Second)
		_, err = os.Stat(dir + "/running")
		return err == nil || asAnalyst(t, "jobs show", h.id).State != job.Running
	})
	if err != nil || !h.isRunning() {
		t.Fatalf("the reducer never ran: %+v\n%s", asAnalyst(t, "jobs show", h.id), logsOf(t, h.id))
	}
	return h
}

// survive kills the job's agent and the server, and then lets it finish.
func (h held) survive(t *testing.T, site string, agent *daemon) {
	t.Helper()
	waitForWork(t, h.id, site, job.Reduce, func(w api.Work) bool { return underWay(w) && strings.HasSuffix(w.Status, "running") })
	must(t, agent.restart(), w.server.restart())
	waitForWork(t, h.id, site, job.Reduce, func(w api.Work) bool { return w.Attempts > 1 && underWay(w) })
	must(t, os.WriteFile(h.release, nil, 0o644))
	asAnalyst(t, "jobs wait", h.id)
	wantOutput(t, h.output, []byte("3\t\n"))
}

func (h held) isRunning() bool {
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	return slices.ContainsFunc(commands, func(file string) bool {
		text, _ := os.ReadFile(file)
		return strings.Contains(string(text), h.release)
	})
}

func (h held) wantCancelled(t *testing.T, says string) {
	t.Helper()
	if r := finish(w.hansa(analyst, "jobs", "wait", h.id)); r.code != 5 || !strings.Contains(r.stderr, says) {
		t.Errorf("want a job that is cancelled with %q, got %v", says, r)
	}
	wantNothingIn(t, h.output)
	if !eventually(func() bool { return !h.isRunning() }) {
		t.Error("the reducer outlives its job")
		must(t, os.WriteFile(h.release, nil, 0o644))
	}
}

func (l *lake) hold(t *testing.T) held {
	t.Helper()
	return hold(t, "yarn", l.write(t, "data/"+rand.Text(), "a b c\n"))
}

func TestHadoopJobIsTakenOverAfterACrash(t *testing.T) {
	slow(t)
	l := useLake(t, "cluster")
	h := l.hold(t)
	h.survive(t, "lake", l.agent)
	wantApplications(t, h.id, "reduce", "SUCCEEDED")
	l.wantCleanScratch(t)
}

func TestHadoopJobIsStopped(t *testing.T) {
	slow(t)
	for name, stop := range map[string]func(*testing.T, *lake, held) (says string){
		"by its owner": func(t *testing.T, _ *lake, h held) string {
			asAnalyst(t, "jobs cancel", h.id)
			return "cancelled"
		},
		"while its agent is dead": func(t *testing.T, l *lake, h held) string {
			l.agent.kill()
			go finish(w.hansa(analyst, "jobs", "cancel", h.id))
			waitForWork(t, h.id, "lake", job.Stop, func(api.Work) bool { return true })
			must(t, l.agent.start())
			return "cancelled"
		},
		// With no agreement at all, the job may still stop its work and clean up.
		"when its owner loses the site": func(t *testing.T, l *lake, _ held) string {
			s := l.settings()
			add := s.edit
			s.edit = func(sites, agreements *[]object) { add(sites, new([]object)) }
			must(t, w.configure(s))
			return "may no longer use the cluster at site lake"
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := useLake(t, "cluster")
			h := l.hold(t)
			h.wantCancelled(t, stop(t, l, h))
			eventually(func() bool { return !strings.Contains(strings.Join(applications(t, h.id, "reduce"), " "), "UNDEFINED") })
			wantApplications(t, h.id, "reduce", "KILLED")
			l.wantCleanScratch(t)
		})
	}
}

func TestHadoopFindsAMissingProgramBeforeDataMoves(t *testing.T) {
	slow(t)
	l := useLake(t, "cluster")
	s := l.settings("cluster")
	add := s.edit
	s.edit = func(sites, agreements *[]object) {
		for _, a := range *agreements {
			a["allow"] = []string{"read", "write"} // so that only the cluster can find out
		}
		add(sites, agreements)
	}
	must(t, w.configure(s))
	id := asAnalyst(t, "run", "--detach", "--input", w.small.url("aws"), "--mapper", "cat", "--reducer", "no-such-program", "--output", newOutput("aws")).ID
	r := finish(w.hansa(analyst, "jobs", "wait", id))
	if j := asAnalyst(t, "jobs show", id); r.code != 1 || !strings.Contains(r.stderr, "at site lake") || !strings.Contains(r.stderr, "no-such-program") || j.BytesMoved > 0 {
		t.Errorf("moved %d bytes, and gave %v", j.BytesMoved, r)
	}
	wantApplications(t, id, "probe-0", "SUCCEEDED")
	l.wantCleanScratch(t)
}

func TestHadoopRunsAJarOnDataFromTwoSites(t *testing.T) {
	slow(t)
	l, dir, output := useLake(t, "run", "cluster"), t.TempDir(), newOutput("aws")
	file := filepath.Join(dir, "job.yaml")
	must(t, w.hadoop.BuildJar(t.Context(), dir), os.WriteFile(file, []byte("jar: {file: lengths.jar, class: Lengths}\nproperties: {lengths.prefix: of-}\n"), 0o644))
	j := asAnalyst(t, "run", file, "--input", "s3://data/resident/", "--input", l.write(t, "data/jar/a", "a\nb\n"), "--output", output)
	if wantOutput(t, output, []byte("of-1\t2\nof-13\t1\n")); j.Counters["lengths.bytes"] != 15 || j.InputRecords != 3 {
		t.Errorf("the report is %+v", j.Report)
	}
	l.wantCleanScratch(t)
}

func TestHadoopMapsInPlaceForAnotherSite(t *testing.T) {
	slow(t)
	l, output := useLake(t), newOutput("aws")
	s := l.settings("run", "cluster")
	add := s.edit
	s.edit = func(sites, agreements *[]object) {
		add(sites, agreements)
		(*sites)[len(*sites)-1]["prices"] = object{"egress": 1, "compute": 1} // only the cluster is cheap
	}
	must(t, w.configure(s))
	const lines = 2 << 20
	input := l.write(t, "data/large/a", strings.Repeat("x y\n", lines))
	j := asAnalyst(t, "run", "--input", input, "--mapper", "builtin:words", "--reducer", "builtin:sum", "--site", "aws", "--output", output)
	wantOutput(t, output, fmt.Appendf(nil, "x\t%d\ny\t%[1]d\n", lines))
	if m := j.Plan.Moves[0]; m.Mode != placement.Partial || m.Engine != "yarn" || j.BytesMoved > 10_000 {
		t.Errorf("moved %d bytes by %+v", j.BytesMoved, m)
	}
	log, err := os.ReadFile(filepath.Join(w.hadoop.Dir, "namenode-r0.log"))
	if must(t, err); !strings.Contains(string(log), j.ID+"/map-0-0.cluster/") || strings.Contains(grep(string(log), j.ID), "/input/") {
		t.Error("the input was copied to scratch")
	}
	l.wantCleanScratch(t)
}

func grep(text, word string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return !strings.Contains(line, word) }), "\n")
}
