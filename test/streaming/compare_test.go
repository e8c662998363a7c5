//go:build lab && linux

package streaming

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hansa/mapreduce"
	"hansa/test/idp"
	"hansa/test/lab"
)

var hansaPath string

func TestMain(m *testing.M) { idp.Main(m, &hansaPath) }

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

type files = map[string]string

// A job is one command line and the folder that it runs in.
type job struct {
	files files
	// before is a job for Hadoop alone, which makes an input.
	before []string
	// args get "-input in" unless they have an input, and "-output out".
	args []string

	// ties is how many leading fields of an output line Hadoop puts in a fixed order,
	// if not all: it leaves the order of a key's values open.
	ties int
	// mapOnly jobs give the same records, in other parts.
	mapOnly bool
	empty   bool // no records are expected
	exit    int
	counter string // as GROUP.NAME; both must report the same amount
}

func write(t *testing.T, dir string, all files) {
	t.Helper()
	for name, text := range all {
		path := filepath.Join(dir, name)
		if strings.HasSuffix(name, "/") {
			must(t, os.MkdirAll(path, 0o755))
		} else {
			must(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
		}
	}
}

// An outcome is how one side ended.
type outcome struct {
	exit  int
	said  string
	parts files // decoded
}

func finish(t *testing.T, cmd *exec.Cmd, dir string) outcome {
	t.Helper()
	cmd.Dir = dir
	cmd.Env = []string{"PATH=/usr/bin:/bin", "LC_ALL=C.UTF-8", "HANSA_LOOPBACK_ONLY=1", "HANSA_HOME=" + t.TempDir()}
	said, err := cmd.CombinedOutput()
	if !errors.As(err, new(*exec.ExitError)) {
		must(t, err)
	}
	o := outcome{exit: cmd.ProcessState.ExitCode(), said: string(said), parts: files{}}
	entries, _ := os.ReadDir(filepath.Join(dir, "out"))
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".crc") || entry.IsDir() {
			continue
		}
		stored, err := os.ReadFile(filepath.Join(dir, "out", entry.Name()))
		must(t, err)
		plain, err := mapreduce.Input{Name: entry.Name()}.Decode(bytes.NewReader(stored))
		must(t, err)
		text, err := io.ReadAll(plain)
		must(t, err)
		o.parts[entry.Name()] = string(text)
	}
	return o
}

func runHadoop(t *testing.T, dir string, args []string) outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cmd, err := lab.LocalStreaming(ctx, t.TempDir(), args...)
	must(t, err)
	return finish(t, cmd, dir)
}

func runHansa(t *testing.T, dir string, args ...string) outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	return finish(t, exec.CommandContext(ctx, hansaPath, args...), dir)
}

func (j job) compare(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, dir, j.files)
	if j.before != nil {
		if o := runHadoop(t, dir, j.before); o.exit != 0 {
			t.Fatalf("making the input: %s", o.said)
		}
	}
	args := append(slices.Clone(j.args), "-output", "out")
	if !slices.Contains(args, "-input") {
		args = append(args, "-input", "in")
	}
	// Hansa goes first, as Hadoop's local runner makes the programs executable where they lie.
	got := runHansa(t, dir, append([]string{"streaming"}, args...)...)
	if _, existed := j.files["out/"]; !existed {
		if _, err := os.Stat(filepath.Join(dir, "out")); got.exit != 0 && err == nil {
			t.Errorf("a failed job left its output")
		}
		must(t, os.RemoveAll(filepath.Join(dir, "out")))
	}
	want := runHadoop(t, dir, args)
	if want.exit != j.exit || got.exit != j.exit {
		t.Fatalf("%q should exit %d.\nHansa exits %d: %s\nHadoop exits %d: %s", args, j.exit, got.exit, got.said, want.exit, want.said[max(len(want.said)-3000, 0):])
	}
	if j.exit != 0 {
		return
	}
	if j.counter != "" {
		_, name, _ := strings.Cut(j.counter, ".")
		if a, b := after(got.said, j.counter+" = "), after(want.said, "\t"+name+"="); a != b || a == "" {
			t.Errorf("the counter is %q, and Hadoop's %q", a, b)
		}
	}
	gotParts, wantParts := j.ordered(got.parts), j.ordered(want.parts)
	if a, b := slices.Sorted(maps.Keys(gotParts)), slices.Sorted(maps.Keys(wantParts)); !slices.Equal(a, b) || !slices.Contains(a, "_SUCCESS") {
		t.Fatalf("%q wrote %v, and Hadoop %v", args, a, b)
	}
	size := 0
	for name, text := range wantParts {
		if size += len(text); gotParts[name] != text {
			a, b := firstDifference(gotParts[name], text)
			t.Errorf("%q: %s has\n%q where Hadoop's has\n%q", args, name, a, b)
		}
	}
	if (size == 0) != j.empty {
		t.Errorf("the output has %d bytes", size)
	}
}

// after returns the rest of the last line with a label. Hadoop reports each task, and then the job.
func after(text, label string) string {
	pieces := strings.Split(text, label)
	if len(pieces) == 1 {
		return ""
	}
	value, _, _ := strings.Cut(pieces[len(pieces)-1], "\n")
	return value
}

func firstDifference(a, b string) (string, string) {
	i := 0
	for i < min(len(a), len(b)) && a[i] == b[i] {
		i++
	}
	i = max(i-40, 0)
	return a[i:min(i+120, len(a))], b[i:min(i+120, len(b))]
}

// ordered fixes what Hadoop leaves open, and nothing else.
func (j job) ordered(parts files) files {
	if j.mapOnly {
		var all []string
		for name, text := range parts {
			if strings.HasPrefix(name, "part-") {
				all = slices.AppendSeq(all, strings.Lines(text))
				delete(parts, name)
			}
		}
		slices.Sort(all)
		parts["all parts"] = strings.Join(all, "")
	} else if j.ties > 0 {
		key := func(line string) string {
			fields := strings.SplitAfter(line, "\t")
			return strings.Join(fields[:min(j.ties, len(fields))], "")
		}
		for name, text := range parts {
			lines := slices.Collect(strings.Lines(text))
			for start, end := 0, 1; start < len(lines); end++ {
				if end == len(lines) || key(lines[end]) != key(lines[start]) {
					slices.Sort(lines[start:end])
					start = end
				}
			}
			parts[name] = strings.Join(lines, "")
		}
	}
	return parts
}
