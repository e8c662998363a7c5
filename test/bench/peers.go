package main

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"hansa/mapreduce/embedded"
	"hansa/test/lab"
)

const duckDBVersion = "2.0.1"

// peers gives each peer every CPU, and as much memory as Hansa has.
func (c engineCase) peers(ctx context.Context, o options, files []string) ([]peer, error) {
	hadoop, err := c.hadoop(ctx, o, files)
	if err != nil {
		return nil, err
	}
	peers := []peer{{name: "GNU sort", target: c.target, ways: c.pipelines(files)}, {name: "Hadoop", target: 5, ways: []contender{hadoop}}}
	if c.query == "" {
		return peers, nil
	}
	duck, err := c.duckDB(ctx, files)
	return append(peers, peer{name: "DuckDB", target: 2, ways: []contender{duck}}), err
}

// pipelines gives the two ways to use every CPU: one sort with threads, or a mapper
// and a sort for each file and then a merge.
func (c engineCase) pipelines(files []string) []contender {
	// sorted gives a pipeline in which the first stage opens the files itself.
	sorted := func(operands string, shares, threads int) string {
		var stages []string
		if c.zipped {
			stages = append(stages, "gzip -dc")
		}
		if c.peer.mapper != "" {
			stages = append(stages, c.peer.mapper)
		}
		stages = append(stages, fmt.Sprintf("sort -S %dM --parallel=%d", embedded.DefaultMemory()>>20/int64(shares), threads))
		stages[0] += " " + operands
		return strings.Join(stages, " | ")
	}
	finish := " >out"
	if c.peer.reducer != "" {
		finish = " | " + c.peer.reducer + finish
	}
	script := func(name, text string) contender {
		return contender{name: name, args: append([]string{"sh", "-c", text, "sh"}, files...), output: "out"}
	}
	return []contender{
		script("pipeline", sorted(`"$@"`, 1, len(files))+finish),
		script("sharded pipeline", `for f; do p=pipe-${f##*/}; mkfifo "$p"; `+sorted(`"$f"`, len(files), 1)+` >"$p" & done; sort -m pipe-*`+finish),
	}
}

// unsorted is the least that an engine does which holds its mappers' output: read it into memory, on
// huge pages, then write and sync it.
func unsorted(files []string, o options) contender {
	script := fmt.Sprintf(`for f; do %s dd if="$f" of="${f##*/}" bs=%dM iflag=fullblock conv=fsync & done; wait`, hugePages, o.megabytes/len(files))
	return contender{name: "dd", args: append([]string{"sh", "-c", script, "sh"}, files...), output: "0", noAnswer: true}
}

// hadoop runs one map task for each file, all at once, each with the largest sort buffer that fits.
func (c engineCase) hadoop(ctx context.Context, o options, files []string) (contender, error) {
	megabytes := embedded.DefaultMemory() >> 20
	const text = "=org.apache.hadoop.io.Text"
	args := []string{"-D", "mapreduce.job.output.key.class" + text, "-D", "mapreduce.job.output.value.class" + text}
	for name, value := range map[string]int64{
		"mapreduce.local.map.tasks.maximum":             int64(len(files)),
		"mapreduce.input.fileinputformat.split.minsize": 1 << 50,
		"mapreduce.task.io.sort.mb":                     min(2047, megabytes/2/int64(len(files)), int64(o.megabytes)*3),
		"mapreduce.task.io.sort.factor":                 100,
		"io.file.buffer.size":                           1 << 17,
	} {
		args = append(args, "-D", fmt.Sprint(name, "=", value))
	}
	args = append(args, "-input", filepath.Dir(files[0]), "-output", "out")
	if c.peer.mapper == "" { // Hadoop's own classes are quicker than cat
		args = append(args, "-inputformat", "KeyValueTextInputFormat")
	} else {
		args = append(args, "-mapper", c.peer.mapper)
	}
	args = append(args, "-reducer", cmp.Or(c.peer.reducer, "org.apache.hadoop.mapred.lib.IdentityReducer"))
	cmd, err := lab.LocalStreaming(ctx, o.dir, args...)
	if err != nil {
		return contender{}, err
	}
	// The lab turns off the optimising compiler, which only small jobs gain by.
	java := slices.DeleteFunc(cmd.Args, func(arg string) bool { return strings.HasPrefix(arg, "-XX:TieredStopAtLevel") })
	return contender{name: "Hadoop", args: slices.Insert(java, 1, fmt.Sprintf("-Xmx%dm", megabytes)), output: "out/part-00000"}, nil
}

func (c engineCase) duckDB(ctx context.Context, files []string) (contender, error) {
	home := lab.Cached("duckdb-" + duckDBVersion)
	binary := filepath.Join(home, "duckdb_cli", "duckdb")
	if _, err := exec.LookPath(binary); err != nil {
		install := exec.CommandContext(ctx, filepath.Join(lab.Cached("python"), "bin", "pip"), "install", "--target", home, "duckdb-cli=="+duckDBVersion)
		if said, err := install.CombinedOutput(); err != nil {
			return contender{}, fmt.Errorf("installing DuckDB: %w\n%s", err, said)
		}
	}
	source := fmt.Sprintf(`['%s'], auto_detect = false, header = false, delim = '\t', quote = '', escape = ''`, strings.Join(files, "', '"))
	script := fmt.Sprintf(`SET autoinstall_known_extensions = false; SET memory_limit = '%dB'; SET preserve_insertion_order = false;
		COPY (%s) TO 'out' (FORMAT csv, DELIMITER '\t', HEADER false, QUOTE '')`, embedded.DefaultMemory(), fmt.Sprintf(c.query, source))
	return contender{name: "DuckDB", args: []string{binary, "-c", script}, output: "out"}, nil
}
