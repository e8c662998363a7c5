package main

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	mapWords    = `awk '{for (i = 1; i <= NF; i++) print $i "\t1"}'`
	countWords  = `awk '{for (i = 1; i <= NF; i++) n[$i]++} END {for (w in n) print w "\t" n[w]}'`
	mapPages    = `awk '{print $4 "\t" $6}'`
	mapRequests = `awk '{print $1 "\t" $6}'`
	// Joining "" makes awk compare keys such as 1e3 and 1000 as text.
	sumValues = `awk '$1 "" != k {if (NR > 1) printf "%s\t%.0f\n", k, s; k = $1 ""; s = 0} {s += $2} END {if (NR) printf "%s\t%.0f\n", k, s}'`

	wordsQuery = `SELECT w, count(*) FROM (SELECT unnest(string_split(line, ' ')) w FROM read_csv(%s, columns = {line: 'TEXT'})) GROUP BY w ORDER BY w`
	sortQuery  = `FROM read_csv(%s, columns = {k: 'TEXT', v: 'TEXT'}) ORDER BY k`
)

// programs is a mapper and a reducer, of which either may be empty.
type programs struct{ mapper, reducer string }

// An engineCase is one job, as Hansa runs it and as its peers do.
type engineCase struct {
	name   string
	data   generator
	zipped bool

	own, peer programs
	target    float64 // against the pipelines
	query     string  // for DuckDB, if it can do the job
}

var (
	builtinCount = programs{"builtin:words", "builtin:sum"}
	builtinSort  = programs{mapper: "builtin:identity"}
	// Against built-ins, the peers may count in awk's own hash table.
	awkCount = programs{countWords, sumValues}
)

var engineCases = []engineCase{
	{"word count", prose, false, builtinCount, awkCount, 2, wordsQuery},
	{"word count, gzip", prose, true, builtinCount, awkCount, 2, wordsQuery},
	{"sort", records(""), false, builtinSort, programs{}, 5, sortQuery},
	{"sort, long shared prefix", records("https://example.org/catalogue/2027/items/by-id/"), false, builtinSort, programs{}, 5, sortQuery},
	{"awk, keys repeat", prose, false, programs{mapWords, sumValues}, programs{mapWords, sumValues}, 3, ""},
	{"awk, skewed keys, values vary", requests, false, programs{mapPages, sumValues}, programs{mapPages, sumValues}, 3, ""},
	{"awk, distinct keys", requests, false, programs{mapRequests, sumValues}, programs{mapRequests, sumValues}, 1.3, ""},
}

// engine times hansa run --local against DuckDB, pipelines with GNU sort, and Hadoop.
func engine(ctx context.Context, o options) ([]result, error) {
	hansa, err := buildHansa(ctx, o)
	if err != nil {
		return nil, err
	}
	var results []result
	for _, c := range engineCases {
		if !o.wants(c.name) {
			continue
		}
		// A file for each CPU lets the peers map in parallel too.
		input := filepath.Join(o.dir, "input")
		files, err := generate(input, c.data, runtime.GOMAXPROCS(0), int64(o.megabytes)*1e6, c.zipped)
		if err != nil {
			return nil, err
		}
		peers, err := c.peers(ctx, o, files)
		if err != nil {
			return nil, err
		}
		if c.own == builtinSort {
			peers = append(peers, peer{name: "the limit", ways: []contender{unsorted(files, o)}})
		}
		ratios, err := race(ctx, o, c.name, c.own.inHansa(hansa, input), peers)
		if err != nil {
			return nil, err
		}
		results = append(results, ratios...)
		if err := os.RemoveAll(input); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// wants reports whether a case's name has the text of --only, in which $ is its end.
func (o options) wants(name string) bool { return strings.Contains(name+"$", o.only) }

func (p programs) inHansa(binary, input string, more ...string) contender {
	args := append([]string{binary, "run", "--local", "--input", input, "--output", "out", "--mapper", p.mapper}, more...)
	if p.reducer != "" {
		args = append(args, "--reducer", p.reducer)
	}
	return contender{name: "hansa", args: args, output: "out/part-00000"}
}
