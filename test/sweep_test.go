//go:build lab && linux

package test

import (
	"slices"
	"strings"
	"testing"

	"hansa/test/lab"
)

// wantSwept runs jobs until what an ended one has left is gone. The folder of a job that the broker does not know must stay.
func wantSwept(t *testing.T, run func() (id string), leave func(folder string), left func() string) {
	t.Helper()
	ended := run()
	if !eventually(func() bool {
		return slices.Contains(w.queryBroker(t, `SELECT id FROM jobs WHERE closed = 1`), ended)
	}) {
		t.Fatal("the job never closed")
	}
	leave("job-unknown")
	leave("job-" + ended)
	if !eventually(func() bool { run(); return !strings.Contains(left(), ended) }) || !strings.Contains(left(), "job-unknown") {
		t.Errorf("scratch holds %s", left())
	}
}

func TestCloudsSwiftsScratchIsSwept(t *testing.T) {
	store, err := w.clouds["openstack"].Admin(t.Context(), "scratch")
	must(t, err)
	defer store.Close()
	put(t, "openstack", "open/swept", []byte("salt\n"))
	wantSwept(t, func() string {
		return asAnalyst(t, "plan", "--mapper", "builtin:words", "--input", "swift://data/open/swept", "--output", newOutput("openstack")).ID
	}, func(folder string) {
		must(t, store.Create(t.Context(), folder+"/map-0-0.1/run-00000", strings.NewReader("x"), 1))
	}, func() string { return strings.Join(names(t, "swift://scratch/"), " ") })
	must(t, store.DeleteAll(t.Context(), "job-unknown/"))
	wantCleanScratch(t)
}

func TestHadoopsScratchIsSwept(t *testing.T) {
	l := useLake(t, "run")
	input := l.write(t, "data/swept", "salt\n")
	wantSwept(t, func() string {
		return asAnalyst(t, "plan", "--mapper", "builtin:words", "--input", input, "--output", l.url("data/never/")).ID
	}, func(folder string) {
		l.write(t, "scratch/"+folder+"/map-0-0.1/run-00000", "x")
	}, func() string { return hadoopAs(t, lab.HadoopAdmin, "", "fs.FsShell", "-ls", "/scratch") })
	hadoopAs(t, hadoopUser, "", "fs.FsShell", "-rm", "-r", "-skipTrash", "/scratch/job-unknown")
	l.wantCleanScratch(t)
}
