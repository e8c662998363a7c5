package agent

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"hansa/adapters"
	"hansa/federation"
	"hansa/federation/job"
	"hansa/federation/shipping"
	"hansa/internal/config"
	"hansa/mapreduce/embedded"
)

// The values of Settings.Programs.
const (
	sandboxed    = "sandbox"
	builtinsOnly = "builtin"
)

// Settings are a site's own limits on what the broker can ask of its agent.
type Settings struct {
	// Directories are a directory site's stores: site://SITE/NAME/ is Directories[NAME].
	// One called "scratch" holds jobs' data, in place of a folder in the agent's state.
	Directories map[string]string `yaml:"directories"`
	// Stores, if given, are the only prefixes of its own site that tasks may use.
	Stores []adapters.URL `yaml:"stores"`
	// Unfederated lets tasks use this machine's own cloud credential, within Stores.
	Unfederated bool `yaml:"unfederated"`

	Tasks  int          `yaml:"tasks"`  // at once
	CPUs   int          `yaml:"cpus"`   // for each task; by default, all
	Memory config.Bytes `yaml:"memory"` // for each task, and for each of its programs
	Cache  config.Bytes `yaml:"cache"`  // for jobs' files between tasks

	Programs string      `yaml:"programs"`
	Expose   config.List `yaml:"expose"` // more directories that programs may read
	// ClusterProgram is Hansa's binary for the nodes of the site's cluster; by default, the agent's own.
	ClusterProgram string `yaml:"cluster_program"`
}

// Prepare fills in defaults, takes paths from the file's folder, and reports the
// first mistake.
func (s *Settings) Prepare(file *config.File) error {
	s.Tasks, s.Memory, s.Programs = cmp.Or(s.Tasks, 4), cmp.Or(s.Memory, 1<<30), cmp.Or(s.Programs, sandboxed)
	s.Cache = cmp.Or(s.Cache, shipping.DefaultCacheSize)
	switch {
	case s.Tasks < 0 || s.Tasks > 1024:
		return config.Errorf("tasks", "should be from 1 to 1024")
	case s.Unfederated && len(s.Stores) == 0:
		return config.Errorf("stores", "is missing; list what tasks may use this machine's credential for, scratch included")
	case s.Stores != nil && len(s.Stores) == 0:
		return config.Errorf("stores", "is empty; list some, or leave it out for all of the site's")
	case s.CPUs < 0:
		return config.Errorf("cpus", "should be at least 1")
	case s.Memory < embedded.LeastMemory:
		return config.Errorf("memory", "should be at least %dMiB", embedded.LeastMemory>>20)
	case s.Programs != sandboxed && s.Programs != builtinsOnly:
		return config.Errorf("programs", "should be %s or %s", sandboxed, builtinsOnly)
	}
	for name, dir := range s.Directories {
		if err := config.CheckName(name); err != nil || dir == "" {
			return config.Within("directories", cmp.Or(err, fmt.Errorf("%s has no path", name)))
		}
		file.Resolve(&dir)
		s.Directories[name] = dir
	}
	file.Resolve(&s.ClusterProgram)
	for i := range s.Expose {
		file.Resolve(&s.Expose[i])
	}
	return nil
}

// allow refuses a task that reaches, at the agent's own site, beyond its Stores.
func (s *Settings) allow(t *job.Task, attempt int) error {
	for _, a := range t.Accesses(attempt) {
		listed := slices.ContainsFunc(s.Stores, func(u adapters.URL) bool { return u.Contains(a.URL.Folder()) })
		if a.Site == t.Site && len(s.Stores) > 0 && !listed && !isOwnScratch(t.Site, a.URL) {
			return fmt.Errorf("the site's agent is not set up to use %s; its operator can add that to `stores`", a.URL)
		}
	}
	return nil
}

func isOwnScratch(site string, u adapters.URL) bool {
	return u.Scheme == "site" && u.Bucket == site && strings.HasPrefix(u.Key, federation.ScratchDirectory+"/")
}

// checkApart refuses a declared directory through which jobs could read secrets,
// or one another's scratch data.
func checkApart(directories map[string]string, secrets []string) error {
	for name, dir := range directories {
		if name == federation.ScratchDirectory {
			continue
		}
		for _, secret := range append(secrets, directories[federation.ScratchDirectory]) {
			if within(secret, dir) || within(dir, secret) {
				return fmt.Errorf("the directory %s (%s) overlaps %s, which jobs must not see; move one of them", name, dir, secret)
			}
		}
	}
	return nil
}

func within(path, dir string) bool {
	resolve := func(p string) string {
		if resolved, err := filepath.EvalSymlinks(p); err == nil {
			return resolved
		}
		return p
	}
	rel, err := filepath.Rel(resolve(dir), resolve(path))
	return err == nil && filepath.IsLocal(rel)
}
