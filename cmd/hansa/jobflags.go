package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hansa/federation/job"
	"hansa/internal/config"
	"hansa/mapreduce"
	"hansa/placement"
)

// placeFlags say where a job runs and who pays.
type placeFlags struct {
	local, yes                  bool
	memory                      config.Bytes
	budget                      float64
	site, engine, project, goal string
}

func (f *placeFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.site, "site", "", "reduce at this `site`, whatever it costs")
	flags.StringVar(&f.engine, "engine", "", "reduce on this `engine`: embedded, yarn, emr or dataproc")
	flags.StringVar(&f.goal, "goal", "", "what to minimise: cost (the default) or time")
	flags.StringVar(&f.project, "project", "", "the `project` to charge")
	flags.Func("budget", "the most `dollars` that it may cost", func(text string) (err error) {
		if f.budget, err = strconv.ParseFloat(text, 64); err != nil || !(f.budget > 0) { // 0 would mean no budget
			return errors.New("give a number above 0, such as 0.01")
		}
		return nil
	})
	flags.BoolVar(&f.local, "local", false, "run on this machine, even if signed in")
	flags.BoolVar(&f.yes, "yes", false, "do not ask if it would cost over $10, or on this machine over $1 in egress")
	flags.Func("memory", "the `size` of memory that a run on this machine may use (default a quarter)", func(text string) error {
		if err := f.memory.UnmarshalText([]byte(text)); err != nil || f.memory >= leastMemory {
			return err
		}
		return fmt.Errorf("give at least %dMiB", leastMemory>>20)
	})
}

func (f *placeFlags) override(j *jobFile) {
	j.Site, j.Engine = cmp.Or(f.site, j.Site), cmp.Or(f.engine, j.Engine)
	j.Budget = cmp.Or(f.budget, j.Budget)
	j.Project, j.Goal = cmp.Or(f.project, j.Project), cmp.Or(placement.Goal(f.goal), j.Goal)
}

// jobFlags describe a job on the command line, and override its file.
type jobFlags struct {
	placeFlags
	given                            func(name string) bool
	inputs, files, archives          []string
	env, properties                  []string
	output                           string
	mapper, combiner, reducer, mrjob string
	reducers                         int
}

func addJobFlags(cmd *cobra.Command) *jobFlags {
	flags := cmd.Flags()
	f := &jobFlags{given: flags.Changed}
	flags.SortFlags = false
	flags.StringArrayVar(&f.inputs, "input", nil, "a file, folder, prefix or pattern to read, as a `URL` or path; may be repeated")
	flags.StringVar(&f.output, "output", "", "the folder or prefix to create, as a `URL` or path")
	flags.StringVar(&f.mapper, "mapper", "", "a shell `command`, or builtin:words, grep, fields or identity")
	flags.StringVar(&f.combiner, "combiner", "", "a shell `command`, or builtin:sum or aggregate")
	flags.StringVar(&f.reducer, "reducer", "", "a shell `command`, or builtin:sum or aggregate (default: sort and copy)")
	flags.IntVar(&f.reducers, "reducers", 1, "the number of part files; 0 only maps")
	flags.StringVar(&f.mrjob, "mrjob", "", "take the steps from this mrjob `script`, with any options of its own")
	flags.StringArrayVar(&f.files, "file", nil, "put this `file` or folder in the programs' working directory; may be repeated")
	flags.StringArrayVar(&f.archives, "archive", nil, "unpack this `file` there, as in env.tar.gz#env; may be repeated")
	flags.StringArrayVar(&f.env, "env", nil, "give the programs this `NAME=VALUE`; may be repeated")
	flags.StringArrayVarP(&f.properties, "property", "D", nil, "set a Hadoop property, as `NAME=VALUE`; may be repeated")
	f.add(flags)
	return f
}

// request returns the job, and the folder where its programs run if it ships no files.
func (f *jobFlags) request(ctx context.Context, args []string) (job.Request, string, error) {
	if len(args) == 0 && !f.given("input") {
		return job.Request{}, "", &config.Error{Err: errors.New("name a job file, or give --input, --mapper and --output; `hansa run --help` has examples")}
	}
	var j jobFile
	file := new(config.File)
	if len(args) > 0 {
		var err error
		if file, err = config.Load(args[0], &j); err != nil {
			return job.Request{}, "", err
		}
	}
	j.resolve(file)
	scriptHome := file
	if f.given("mrjob") {
		j.MRJob, scriptHome = mapreduce.ParseProgram(f.mrjob), new(config.File)
	}
	err := f.override(&j)
	if err == nil && !j.MRJob.IsZero() {
		err = config.Within("mrjob", j.addScript(ctx, scriptHome))
	}
	var request job.Request
	if err == nil {
		request, err = j.request()
	}
	return request, file.Dir(), file.Locate(err)
}

func (f *jobFlags) override(j *jobFile) error {
	if f.given("input") {
		j.Inputs = f.inputs
	}
	if f.given("reducers") {
		j.Reducers = &f.reducers
	}
	if f.given("mapper") {
		j.Mapper = mapreduce.ParseProgram(f.mapper)
	}
	if f.given("combiner") {
		j.Combiner = mapreduce.ParseProgram(f.combiner)
	}
	if f.given("reducer") {
		j.Reducer = mapreduce.ParseProgram(f.reducer)
	}
	j.Files, j.Archives, j.Output = append(j.Files, f.files...), append(j.Archives, f.archives...), cmp.Or(f.output, j.Output)
	f.placeFlags.override(j)
	return cmp.Or(setAll(&j.Env, "--env", f.env), setAll(&j.Properties, "--property", f.properties))
}

func setAll[M ~map[string]string](values *M, flag string, settings []string) error {
	for _, setting := range settings {
		name, value, ok := strings.Cut(setting, "=")
		if !ok {
			return fmt.Errorf("%s %s should look like NAME=VALUE", flag, setting)
		}
		if *values == nil {
			*values = M{}
		}
		(*values)[name] = value
	}
	return nil
}
