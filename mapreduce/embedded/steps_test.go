package embedded

import (
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"hansa/mapreduce"
)

func builtIn(command string) mapreduce.Program { return mapreduce.ParseProgram("builtin:" + command) }

func TestOperators(t *testing.T) {
	const table = "b\t2\tx\na\t10\ty\nB\t1\n"
	for _, c := range []struct{ mapper, reducer, in, want string }{
		{"identity", "identity", table, "B\t1\na\t10\ty\nb\t2\tx\n"},
		{"grep ^b", "identity", table, "b\t2\tx\n"},
		{"grep -i ^b", "identity", table, "B\t1\nb\t2\tx\n"},
		{`grep -v '1\d'`, "identity", table, "B\t1\nb\t2\tx\n"},
		{"grep 'x$|y$'", "identity", table, "a\t10\ty\nb\t2\tx\n"},
		{"fields 3,2", "sum", table, "\t1\nx\t2\ny\t10\n"},
		{"fields -d , 2-", "identity", "a,b,c,d\ne\n", "\t\nb\tc\td\n"},
		{"identity", "sum", "k\t9223372036854775807\nk\t5\nk\t-6\n", "k\t9223372036854775806\n"},
		{"identity", "aggregate", "LongValueSum:a\t1\nLongValueSum:a\t1\nLongValueMax:a\t7\nUniqValueCount:b:c\tx\nUniqValueCount:b:c\tx\n", "a\t7\na\t2\nb:c\t1\n"},
		{"identity", "aggregate", "DoubleValueSum:a\t0.1\nDoubleValueSum:a\t0.2\nDoubleValueSum:b\t1e7\n", "a\t0.30000000000000004\nb\t1.0E7\n"},
		{"identity", "aggregate", "ValueHistogram:h\tx\nValueHistogram:h\tx\nValueHistogram:h\ty\n", "h\t2\t1\t2\t2\t1.5\t0.5\n"},
	} {
		got, err := reduce(t, mapreduce.Job{Mapper: builtIn(c.mapper), Reducer: builtIn(c.reducer)}, input("in", c.in))
		if err != nil || got.files[0] != c.want {
			t.Errorf("%s, %s: got %q, %v; want %q", c.mapper, c.reducer, got.files[0], err, c.want)
		}
	}
}

func TestSecondarySort(t *testing.T) {
	got, err := reduce(t, mapreduce.Job{Reducers: new(3), Properties: mapreduce.Properties{
		"map.output.key.field.separator": ",",
		"mapred.partitioner.class":       "KeyFieldBasedPartitioner", "mapred.text.key.partitioner.options": "-k1,1",
		"mapred.output.key.comparator.class": "KeyFieldBasedComparator", "mapred.text.key.comparator.options": "-k1,1 -k2,2nr",
	}}, inputs("a,9\nb,1\na,-2\n", "a,10\na,9.5\n")...)
	if want := map[int]string{0: "", 1: "a,10\t\na,9.5\t\na,9\t\na,-2\t\n", 2: "b,1\t\n"}; err != nil || !maps.Equal(got.files, want) {
		t.Errorf("got %#v, %v", got.files, err)
	}
}

func TestStepsFeedEachOther(t *testing.T) {
	job := mapreduce.Job{Steps: []mapreduce.Job{
		{Mapper: words, Reducer: sum, Reducers: new(3)},
		{Mapper: builtIn("fields 2,1"), Reducers: new(0)},
		{Mapper: cat, Reducer: program("rename")},
	}}
	e := newEngine(t, Config{})
	elsewhere := must(t, e.Map, mapreduce.Task{Job: job, Inputs: inputs("to be")})
	got := must(t, e.Reduce, mapreduce.Task{Job: job, Inputs: inputs("or not to be"), Runs: elsewhere.runs()})
	if want := "1!\tnot\n1!\tor\n2!\tbe\n2!\tto\n"; len(got.files) != 1 || got.files[0] != want || got.InputRecords != 1 || got.OutputRecords != 4 {
		t.Errorf("got %+v", got)
	}
}

func TestNoReducersKeepTheOrderOfInput(t *testing.T) {
	got, err := reduce(t, mapreduce.Job{Mapper: program("flaky"), Reducers: new(0)}, input("in", "b\t1\na\n"))
	if err != nil || !maps.Equal(got.files, map[int]string{0: "b\t1\na\t\n"}) || got.Counters != nil || !strings.Contains(got.log, "attempt 2 of 4") {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestCompressedOutputSurvivesARetry(t *testing.T) {
	text := strings.Repeat("key\tvalue\n", 600_000) // more than an attempt holds back
	for _, codec := range []string{"Default", "Gzip", "BZip2", "ZStandard"} {
		job := mapreduce.Job{Reducer: program("flaky"), Reducers: new(2), Properties: mapreduce.Properties{
			"mapred.output.compress": "true", "mapred.output.compression.codec": "org.apache.hadoop.io.compress." + codec + "Codec",
		}}
		got, err := reduce(t, job, input("in", text))
		if err != nil {
			t.Fatal(err)
		}
		var parts []string
		for p, stored := range got.files {
			plain, err := mapreduce.Input{Name: job.PartName(p)}.Decode(strings.NewReader(stored))
			if err != nil {
				t.Fatal(codec, err)
			}
			part, err := io.ReadAll(plain)
			if err != nil || len(stored) > len(text)/10 {
				t.Errorf("%s: %d bytes, %v", codec, len(stored), err)
			}
			parts = append(parts, string(part))
		}
		if slices.Sort(parts); !slices.Equal(parts, []string{"", text}) {
			t.Errorf("%s: got %.40q", codec, parts)
		}
	}
}

func TestHungProgramsTimeOut(t *testing.T) {
	properties := mapreduce.Properties{"mapreduce.task.timeout": "200", "mapreduce.map.maxattempts": "2"}
	got, err := reduce(t, mapreduce.Job{Mapper: sh(t, "sleep 1000"), Properties: properties}, input("in", "x"))
	if status := programError(t, err).Status; !strings.Contains(status, "no progress for 200ms") || strings.Count(got.log, "warning") != 1 {
		t.Errorf("got %v and log %q", err, got.log)
	}
}

func TestKilledProgramIsNeverASuccess(t *testing.T) {
	lenient := mapreduce.Properties{"stream.non.zero.exit.is.failure": "false"}
	if got, err := reduce(t, mapreduce.Job{Mapper: sh(t, "cat; exit 1"), Properties: lenient}, input("in", "x")); err != nil || got.files[0] != "x\t\n" {
		t.Errorf("got %+v, %v", got, err)
	}
	got, err := reduce(t, mapreduce.Job{Mapper: sh(t, "cat; kill -9 $$"), Properties: lenient}, input("in", "x"))
	if status := programError(t, err).Status; status != "signal: killed" || len(got.files) > 0 {
		t.Errorf("got %v", err)
	}
}

func TestFullDiskStopsThePart(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("needs /dev/full")
	}
	got, err := try(t.Context(), newEngine(t, Config{}).Reduce, mapreduce.Task{
		Inputs: inputs("x"), PartFile: func(int) (*os.File, error) { return os.OpenFile("/dev/full", os.O_RDWR, 0) },
	})
	if !errors.Is(err, syscall.ENOSPC) || len(got.files) > 0 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func scripts(t *testing.T, files map[string]string) mapreduce.Task {
	task := mapreduce.Task{Dir: t.TempDir(), Files: slices.Sorted(maps.Keys(files))}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(task.Dir, name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return task
}

func TestCheckFindsWhatCannotStart(t *testing.T) {
	task := scripts(t, map[string]string{"good": "#!/bin/sh\n", "crlf": "#!/bin/sh\r\n", "alien": "#!/usr/bin/env no-such-language\n"})
	for command, want := range map[string]string{
		"good | ./good | sort -u": "", "sh good": "", "X=$(date) anything": "", "if true; then cat; fi": "",
		"cat | no-such-program": "no-such-program is not found",
		"sh lost.sh":            "lost.sh is not found: if it is your own, ship it",
		"crlf":                  "Windows line ends",
		"./alien":               "needs no-such-language",
		"awk '{":                "could not start",
	} {
		task.Job = mapreduce.Job{Steps: []mapreduce.Job{{Mapper: words}, {Reducer: sh(t, command)}}}
		if err := newEngine(t, Config{}).Check(t.Context(), task); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", command, err, want)
		}
	}
}

// Small files share a process only where that cannot change the output.
func TestMappersThatMayShareAProcess(t *testing.T) {
	spec := scripts(t, map[string]string{
		"words.py":  "import re, sys\nfor line in sys.stdin:\n    print(line.split()[0], 1)\n",
		"header.py": "import sys\nnext(sys.stdin)\n",
		"name.py":   "import os\nprint(os.environ['map_input_file'])\n",
		"hidden.py": "import helper\n",
	})
	for command, want := range map[string]bool{
		"cat": true, "grep -i x | cut -f 2": true, "sed s/a/b/g": true, `awk '{print $1 "\t1"}'`: true, "python3 words.py": true,
		"tail -n +2": false, "sed 1d": false, "awk 'NR > 1'": false, "grep -c x": false, "cat -n": false, "echo $map_input_file": false,
		"python3 header.py": false, "python3 name.py": false, "python3 hidden.py": false, "unknown": false,
	} {
		spec.Job.Mapper = mapreduce.ParseProgram(command)
		steps, err := (&task{Engine: New(Config{}), Task: spec}).prepare()
		if err != nil || steps[0].lineByLine() != want {
			t.Errorf("%s: want %v (%v)", command, want, err)
		}
	}
}
