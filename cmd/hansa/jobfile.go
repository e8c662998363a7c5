package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hansa/adapters"
	"hansa/federation/job"
	"hansa/federation/shipping"
	"hansa/internal/config"
	"hansa/mapreduce"
	"hansa/mapreduce/mrjob"
)

// A jobFile is the content of job.yaml.
type jobFile struct {
	job.Spec `yaml:",inline"`
	Files    config.List `yaml:"files"`
	Archives config.List `yaml:"archives"`
	// MRJob is a script and its options, which supply the steps and more files.
	MRJob mapreduce.Program `yaml:"mrjob"`
}

// resolve takes a job file's paths from its folder.
func (j *jobFile) resolve(file *config.File) {
	resolveData(file, &j.Spec)
	resolvePaths(file, j.Files, j.Archives)
	if j.Jar != nil && j.Jar.File != "" { // it is shipped like any file, and runs under its name there
		jar := []string{j.Jar.File}
		resolvePaths(file, jar)
		j.Files, j.Jar.File = append(j.Files, jar[0]), shipping.NameOf(jar[0])
	}
}

func resolveData(file *config.File, spec *job.Spec) {
	output := []string{spec.Output}
	resolvePaths(file, output, spec.Inputs)
	spec.Output = output[0]
}

func resolvePaths(file *config.File, lists ...[]string) {
	for _, list := range lists {
		for i := range list {
			// A mistyped URL is left for the job's check to name. As a path, it would be an output on this machine.
			if _, err := adapters.ParseURL(list[i]); err == nil && !strings.Contains(list[i], "://") {
				file.Resolve(&list[i])
			}
		}
	}
}

func (j *jobFile) addScript(ctx context.Context, home *config.File) error {
	if len(j.Steps) > 0 || !j.Mapper.IsZero() || !j.Combiner.IsZero() || !j.Reducer.IsZero() {
		return errors.New("the script supplies the programs, so give no mapper, combiner, reducer or steps")
	}
	args := j.MRJob.Args
	if len(args) == 0 {
		args = strings.Fields(j.MRJob.Command)
	}
	script, err := mrjob.Describe(ctx, home.Dir(), args)
	if err != nil {
		return err
	}
	resolvePaths(home, script.Files, script.Archives)
	j.Files, j.Archives, j.Steps = append(j.Files, script.Files...), append(j.Archives, script.Archives...), script.Job.Steps
	maps.Copy(script.Job.Env, j.Env)
	j.Env = script.Job.Env
	return nil
}

// request checks the job, and reads the files that it ships from this machine.
func (j *jobFile) request() (job.Request, error) {
	r := job.Request{Spec: j.Spec}
	if err := j.Validate(); err != nil {
		return r, err
	}
	for i, entry := range slices.Concat(j.Files, j.Archives) {
		key, archive := fmt.Sprintf("files[%d]", i), i >= len(j.Files)
		if archive {
			key = fmt.Sprintf("archives[%d]", i-len(j.Files))
		}
		f, err := shipping.Describe(entry, archive)
		if err != nil {
			return r, config.Within(key, err)
		}
		if !slices.Contains(r.Files, f) {
			r.Files = append(r.Files, f)
		}
	}
	return r, config.Within("files", shipping.Check(r.Files))
}
