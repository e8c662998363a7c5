package federation

import (
	"cmp"
	"fmt"

	"hansa/adapters"
	"hansa/adapters/clouds"
	"hansa/internal/config"
)

// The kinds of site that policy tells apart.
const (
	Directory = "directory"
	OpenStack = "openstack"
	Hadoop    = "hadoop"
	AWS       = "aws"
	GCP       = "gcp"
)

// ScratchDirectory is the folder of a directory site that its agent keeps for jobs.
const ScratchDirectory = "scratch"

// A Site is one place that stores data and, given an agent, computes.
type Site struct {
	Name          string `yaml:"name"`
	Organisation  string `yaml:"organisation"`
	Jurisdiction  string `yaml:"jurisdiction"`
	clouds.Config `yaml:",inline"`
	Stores        []Store      `yaml:"stores"`
	Scratch       adapters.URL `yaml:"scratch"` // none makes the site a store only
	Prices        Prices       `yaml:"prices"`
	Engine        *Engine      `yaml:"engine"`
	// CopiedKeys says that the cloud cannot fetch Hansa's keys and holds a copy, so they must not roll over.
	CopiedKeys bool `yaml:"copied_keys"`
	// Bandwidth is what the site sends or receives in a second.
	Bandwidth config.Bytes `yaml:"bandwidth"`
	// Room is the scratch space that one job may use. Zero means no limit.
	Room config.Bytes `yaml:"room"`
}

// A Store is a prefix that jobs may be granted, and the rule for its data.
type Store struct {
	URL    adapters.URL `yaml:"url"`
	Export Export       `yaml:"export"`
}

// HasScratch reports whether an agent could work at the site.
func (s *Site) HasScratch() bool { return s.Scratch.Scheme != "" }

// Narrows reports whether the site's credentials can be cut down to a prefix.
func (s *Site) Narrows() bool { return s.Cloud == AWS || s.Cloud == GCP || s.Cloud == Directory }

// Reaches reports whether an agent of s can be given access to other's stores.
func (s *Site) Reaches(other *Site) bool {
	switch {
	case s.Name == other.Name:
		return true
	case other.Unfederated:
		return false
	case other.Cloud == Directory:
		return other.Address != ""
	case !other.Narrows():
		return s.Organisation == other.Organisation
	}
	return true
}

func (s *Site) prepare(c *Config) error {
	s.Organisation = cmp.Or(s.Organisation, c.Organisation)
	s.Bandwidth = cmp.Or(s.Bandwidth, 100e6)
	if err := cmp.Or(
		config.Within("name", config.CheckName(s.Name)),
		config.Within("organisation", config.CheckName(s.Organisation)),
		s.Validate(),
	); err != nil {
		return err
	}
	if c.Site(s.Name) != s {
		return config.Errorf("name", "there is already a site %s", s.Name)
	}
	if s.Jurisdiction == "" {
		return config.Errorf("jurisdiction", "is missing; say whose law the site is under, such as eu")
	}
	if s.Cloud == Directory {
		if s.HasScratch() {
			return config.Errorf("scratch", "a directory site's agent chooses its own scratch folder; remove this")
		}
		s.Scratch = adapters.URL{Scheme: s.Scheme(), Bucket: s.Name, Key: ScratchDirectory}
	}
	if s.HasScratch() {
		if err := s.own(&s.Scratch); err != nil {
			return config.Within("scratch", err)
		}
	}
	for i := range s.Stores {
		path := fmt.Sprintf("stores[%d]", i)
		if err := cmp.Or(config.Within("url", s.own(&s.Stores[i].URL)), s.Stores[i].Export.check()); err != nil {
			return config.Within(path, err)
		}
	}
	if s.Unfederated && (!s.HasScratch() || s.Engine != nil) {
		return config.Errorf("unfederated", "needs a scratch for the agent that holds its credential, and cannot have an engine")
	}
	if s.Engine != nil {
		if !s.HasScratch() {
			return config.Errorf("scratch", "is missing; the engine needs it for jobs' programs and data")
		}
		if err := s.Engine.prepare(c, s); err != nil {
			return config.Within("engine", err)
		}
	}
	return config.Within("prices", s.preparePrices(c))
}

// own checks that u can be at the site, and makes it a folder.
func (s *Site) own(u *adapters.URL) error {
	switch {
	case s.Cloud == Directory && (u.Scheme != s.Scheme() || u.Bucket != s.Name || u.Key == ""):
		return fmt.Errorf("should look like site://%s/DIRECTORY/", s.Name)
	case u.Scheme != s.Scheme():
		return fmt.Errorf("should start with %s://, as the site's cloud is %s", s.Scheme(), s.Cloud)
	}
	*u = u.Folder()
	return nil
}

// JobFolder starts the name of each job's folder in scratch. Only these may expire, as a
// feed's folder holds data for as long as the feed lives.
const JobFolder = "job-"
