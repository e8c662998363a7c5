package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hansa/federation"
	"hansa/federation/agent"
	"hansa/federation/partner"
	"hansa/federation/prices"
	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/internal/monitor"
	"hansa/internal/network"
	"hansa/internal/private"
	"hansa/internal/seal"
	"hansa/sts"
	"hansa/sts/settings"
)

// Settings are the content of hansa.yaml.
type Settings struct {
	Node              `yaml:",inline"`
	federation.Config `yaml:",inline"`
	settings.File     `yaml:",inline"`

	Path string `yaml:"-"`
	// Tokens is the token service's settings from all files, less the broker's key.
	Tokens *settings.Loaded `yaml:"-"`

	siteFiles   []siteFile
	digest      map[string]string // of what all nodes should have alike, once a server has applied them
	loadedStamp string            // or empty, if a file changed while they were read
}

// Node holds the settings that take a restart to change.
type Node struct {
	URL               string `yaml:"url"`
	network.Listening `yaml:",inline"`
	CA                string `yaml:"ca"` // more authorities to trust
	State             string `yaml:"state"`
	MasterKey         string `yaml:"master_key"`
	Database          struct {
		STS    string `yaml:"sts"`
		Broker string `yaml:"broker"`
	} `yaml:"database"`
	Agents []BuiltIn `yaml:"agents"`

	Serve   string           `yaml:"serve"`   // only one of the two services
	Metrics string           `yaml:"metrics"` // an address for Prometheus
	Drain   *config.Duration `yaml:"drain"`
	Log     monitor.Logging  `yaml:"log"`
}

const (
	onlyTokens = "tokens"
	onlyBroker = "broker"
)

// A BuiltIn is an agent that runs inside the server.
type BuiltIn struct {
	Site           string `yaml:"site"`
	agent.Settings `yaml:",inline"`
}

// Load reads and checks the settings in a file.
func Load(path string) (*Settings, error) {
	table, err := LoadPrices(path)
	if err != nil {
		return nil, err
	}
	return load(path, table)
}

func load(path string, table prices.Table) (*Settings, error) {
	s, started := &Settings{Path: path}, time.Now()
	file, err := config.Load(path, s)
	if errors.Is(err, os.ErrNotExist) {
		return nil, &config.Error{Err: fmt.Errorf("there is no %s; run `hansa init`, or name the file with --config", path)}
	} else if err != nil {
		return nil, err
	}
	if err := file.RefuseBlanks("agreements[", "organisations[", "projects[", "agents["); err != nil {
		return nil, err
	}
	s.Table = table
	sitePaths, err := s.loadSites(file.Dir())
	if err != nil {
		return nil, err
	}
	if err := s.locate(file, s.prepare(file)); err != nil {
		return nil, err
	}
	if s.Tokens, err = settings.Load(s.builtIn(), &s.File, file); err != nil {
		return nil, err
	}
	s.Tokens.Paths = slices.Concat(s.Tokens.Paths, sitePaths, []string{pricesPath(path)})
	if err := s.locate(file, s.addSAMLParties()); err != nil {
		return nil, err
	}
	if stamp := s.stamp(); !s.changedSince(started) {
		s.loadedStamp = stamp
	}
	return s, nil
}

func (s *Settings) prepare(file *config.File) error {
	if err := s.Node.prepare(file); err != nil {
		return err
	}
	for i := range s.Agents {
		if err := s.prepareAgent(i, file); err != nil {
			return config.Within(fmt.Sprintf("agents[%d]", i), err)
		}
	}
	if err := s.Prepare(); err != nil {
		return err
	}
	if file.Resolve(&s.PartnerCA); s.PartnerCA != "" {
		if _, err := partner.Authorities(s.PartnerCA); err != nil {
			return config.Within("partner_ca", err)
		}
	}
	for i, site := range s.Sites {
		party := siteParty(site)
		party.Clients = nil // they are not known until the server runs
		if err := (sts.Config{URL: s.URL, Parties: []sts.Party{party}}).Check(); err != nil {
			return config.Within(fmt.Sprintf("sites[%d]", i), errors.Unwrap(err))
		}
	}
	return nil
}

func (n *Node) prepare(file *config.File) error {
	n.URL = strings.TrimRight(n.URL, "/")
	if err := (sts.Config{URL: n.URL}).Check(); err != nil {
		return config.Within("url", err)
	}
	u, err := url.Parse(n.URL)
	if err != nil {
		return config.Within("url", err)
	}
	if n.Listen == "" {
		host := ""
		if network.IsLoopback(u.Hostname()) {
			host = u.Hostname()
		}
		n.Listen = net.JoinHostPort(host, cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	}
	if !n.BehindProxy && (u.Scheme == "https") != n.TLS.On() {
		return config.Errorf("tls", "an https url needs tls.cert and tls.key, tls.acme or behind_proxy, and an http url has no tls")
	}
	switch {
	case !slices.Contains([]string{"", onlyTokens, onlyBroker}, n.Serve):
		return config.Errorf("serve", "is %s or %s; leave it out for both", onlyTokens, onlyBroker)
	case n.Database.STS != "" && n.Database.STS == n.Database.Broker:
		return config.Errorf("database", "needs one for sts and another for broker, so that a huge job cannot stall sign-ins")
	}
	n.State = cmp.Or(n.State, "state")
	n.MasterKey = cmp.Or(n.MasterKey, filepath.Join(n.State, "master.key"))
	file.Resolve(&n.CA, &n.MasterKey)
	for name, source := range map[string]*string{stsFile: &n.Database.STS, brokerFile: &n.Database.Broker} {
		if *source = cmp.Or(*source, filepath.Join(n.State, name)); !database.IsPostgres(*source) {
			file.Resolve(source)
		}
	}
	file.Resolve(&n.State)
	return n.Prepare(file)
}

func (s *Settings) prepareAgent(i int, file *config.File) error {
	a := &s.Agents[i]
	site := s.Site(a.Site)
	switch {
	case site == nil:
		return config.Errorf("site", "there is no site %q", a.Site)
	case slices.ContainsFunc(s.Agents[:i], func(b BuiltIn) bool { return b.Site == a.Site }):
		return config.Errorf("site", "%s already has a built-in agent", a.Site)
	case site.Cloud == federation.Directory:
		site.Address = cmp.Or(site.Address, s.URL+sitePath(a.Site))
		for _, store := range site.Stores {
			if name, _, _ := strings.Cut(store.URL.Key, "/"); store.URL.Bucket == a.Site && name != "" && a.Directories[name] == "" {
				return config.Errorf("directories", "has no %q for the store %s", name, store.URL)
			}
		}
	}
	return a.Prepare(file)
}

func sitePath(site string) string { return "/sites/" + site }

// secrets lists the paths that no job may see.
func (s *Settings) secrets() []string {
	main, _ := filepath.Abs(s.Path)
	return slices.DeleteFunc(append([]string{s.State, s.MasterKey, s.TLS.Key, s.Database.STS, s.Database.Broker, main}, s.Tokens.Secrets...),
		func(path string) bool { return !filepath.IsAbs(path) })
}

// CreateState makes the state folder and the master key, unless they exist.
func (s *Settings) CreateState() error {
	if err := os.MkdirAll(s.State, 0o700); err != nil {
		return err
	}
	if _, err := os.Stat(s.MasterKey); !errors.Is(err, os.ErrNotExist) {
		return err
	} else if s.hasFiles() {
		return s.keyIsMissing()
	}
	return private.WriteFile(s.MasterKey, []byte(seal.NewKey()))
}

// hasFiles reports whether either database is a SQLite file that exists.
func (s *Settings) hasFiles() bool {
	return slices.ContainsFunc([]string{s.Database.STS, s.Database.Broker}, func(source string) bool {
		_, err := os.Stat(source)
		return err == nil
	})
}

func (s *Settings) keyIsMissing() error {
	return fmt.Errorf("there is no master key at %s; put the one that this server had there, as no other opens its data", s.MasterKey)
}

// Box returns what seals with the master key.
func (s *Settings) Box() (*seal.Box, error) {
	box, err := seal.Load(s.MasterKey)
	switch {
	case !errors.Is(err, os.ErrNotExist):
		return box, err
	case s.hasFiles():
		return nil, s.keyIsMissing()
	}
	return nil, fmt.Errorf("there is no master key at %s; for a new server, run `hansa init`, and for a further node, copy the first one's", s.MasterKey)
}

// WithDatabase gives use one of the server's databases, whether or not it is running.
func (s *Settings) WithDatabase(ctx context.Context, source string, use func(*database.DB) error) error {
	if _, err := s.Box(); err != nil {
		return err
	}
	db, err := open(ctx, source)
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}
