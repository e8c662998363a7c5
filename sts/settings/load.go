package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/sts"
	"hansa/sts/accounts"
	"hansa/sts/directory"
	"hansa/sts/login"
	"hansa/sts/proxy"
	"hansa/sts/rules"
	"hansa/sts/secret"
	"hansa/sts/stores"
	"hansa/sts/trust"
	"hansa/sts/xmldoc"
)

// Loaded is all the token service's settings, checked.
type Loaded struct {
	// Config is what Load was given, with all that the files add.
	Config sts.Config
	// Paths are the files and the folder that it depends on.
	Paths []string
	// Secrets are the files that may hold a password or a store's data.
	Secrets  []string
	Warnings []string
	// Listed are the parties as they were written.
	Listed []Party
	// Providers are the names of all providers.
	Providers []string
}

type loader struct {
	*Loaded
	dir  string // of the file at hand
	read func(path string) ([]byte, error)

	domains []string        // of the providers so far
	names   map[string]bool // of the parties so far
}

type source struct {
	*File
	yaml *config.File
}

// Load adds to base what main holds, and then the files in Folder.
func Load(base sts.Config, main *File, yaml *config.File) (*Loaded, error) {
	l := &loader{Loaded: &Loaded{Config: base, Providers: []string{accounts.Provider}}, read: os.ReadFile, names: map[string]bool{}}
	l.Config.Common.Stores, l.Config.Common.Acceptance, l.Config.Proxies = map[string]rules.Store{}, map[string]*rules.Set{}, proxy.Known{}
	sources, err := l.sources(source{main, yaml})
	if err != nil {
		return nil, err
	}
	// Where each party and client stands, in the order of the configuration's lists.
	parties, clients := make([]func(error) error, len(base.Parties)), make([]func(error) error, len(base.Clients))
	each := func(count func(*File) int, path string, add func(*File, int) error) {
		for _, s := range sources {
			for i := 0; i < count(s.File) && err == nil; i++ {
				at := strings.Replace(path, "#", fmt.Sprint(i), 1)
				locate := func(err error) error { return s.yaml.Locate(config.Within(at, err)) }
				l.dir = s.yaml.Dir()
				err = locate(cmp.Or(checkGuards(s.yaml, at), add(s.File, i)))
				parties = append(parties, slices.Repeat([]func(error) error{locate}, len(l.Config.Parties)-len(parties))...)
				clients = append(clients, slices.Repeat([]func(error) error{locate}, len(l.Config.Clients)-len(clients))...)
			}
		}
	}
	each(func(f *File) int { return len(f.Stores) }, "attribute_stores[#]", func(f *File, i int) error { return l.addStore(f.Stores[i]) })
	identified := false
	each(func(*File) int { return 1 }, "identity", func(f *File, _ int) error {
		if f.Identity == nil {
			return nil
		} else if identified {
			return errors.New("another file has these settings too; keep them in one")
		}
		identified = true
		return l.setIdentity(f.Identity)
	})
	each(func(f *File) int { return len(f.Providers) }, "providers[#]", func(f *File, i int) error { return l.addProvider(f.Providers[i]) })
	each(func(f *File) int { return len(f.Proxies) }, "proxies[#]", func(f *File, i int) error { return l.addProxy(f.Proxies[i]) })
	each(func(f *File) int { return len(f.Clients) }, "clients[#]", func(f *File, i int) error { return l.addClient(f.Clients[i]) })
	each(func(f *File) int { return len(f.Parties) }, "parties[#]", func(f *File, i int) error { return l.addParty(f.Parties[i]) })
	if err != nil {
		return nil, err
	}
	err = l.Config.Check()
	if invalid, ok := errors.AsType[*trust.Invalid](err); ok {
		if locate := map[bool][]func(error) error{true: clients, false: parties}[invalid.IsClient][invalid.Index]; locate != nil {
			err = locate(invalid.Err)
		}
	}
	return l.Loaded, err
}

// checkGuards refuses a blank setting whose absence would let more people in.
func checkGuards(yaml *config.File, at string) error {
	for _, name := range []string{"allow", "authorization", "second_factor", "second_factor_for", "providers", "filter", "groups", "enrol", "acceptance", "signer", "closed", "key", "secret_sha256"} {
		if yaml.Blank(at + "." + name) {
			return config.Errorf(name, "is blank; give it a value, or leave it out")
		}
	}
	return nil
}

// Check reports whether a file's parties and clients would load on their own, if the files
// that it names were these.
func Check(f File, files map[string][]byte) error {
	l := &loader{Loaded: new(Loaded), names: map[string]bool{}, read: func(path string) ([]byte, error) {
		if text, ok := files[path]; ok {
			return text, nil
		}
		return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}}
	var errs []error
	if f.Identity != nil {
		errs = append(errs, l.setIdentity(f.Identity))
	}
	for _, client := range f.Clients {
		errs = append(errs, l.addClient(client))
	}
	for _, party := range f.Parties {
		party.Clients, party.Scopes = nil, nil
		errs = append(errs, l.addParty(party))
	}
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	_, err := trust.NewSet(l.Config.Parties, l.Config.Clients)
	return errors.Unwrap(err)
}

func (l *loader) sources(main source) ([]source, error) {
	folder := filepath.Join(main.yaml.Dir(), Folder)
	sources := []source{main}
	l.Paths = append(l.Paths, folder)
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, &config.Error{Err: err}
	}
	for _, entry := range entries {
		if name := strings.ToLower(entry.Name()); name[0] == '.' || filepath.Ext(name) != ".yaml" && filepath.Ext(name) != ".yml" {
			continue
		}
		s, path := source{File: new(File)}, filepath.Join(folder, entry.Name())
		if s.yaml, err = config.Load(path, s.File); err != nil {
			return nil, err
		}
		if len(s.Stores) > 0 {
			l.Secrets = append(l.Secrets, path)
		}
		sources, l.Paths = append(sources, s), append(l.Paths, path)
	}
	return sources, nil
}

func (l *loader) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(l.dir, name)
}

func (l *loader) file(name string) ([]byte, error) {
	l.Paths = append(l.Paths, l.path(name))
	return l.read(l.path(name))
}

func (l *loader) text(name string) (string, error) {
	raw, err := l.file(name)
	if err != nil {
		return "", err
	}
	return config.Text(raw)
}

func (l *loader) setIdentity(given *Identity) (err error) {
	if u, err := url.Parse(given.EntityID); given.EntityID != "" && (err != nil || u.Scheme == "" || !xmldoc.CanHold(given.EntityID)) {
		return config.Errorf("entity_id", "%q is not a URI", given.EntityID)
	}
	l.Config.Entity, l.Config.Domain = given.EntityID, given.Domain
	common := &l.Config.Common
	for _, network := range given.Intranet {
		prefix, err := netip.ParsePrefix(network)
		if err != nil {
			return config.Errorf("intranet", "%q is not a network such as 10.0.0.0/8", network)
		}
		common.Intranet = append(common.Intranet, prefix)
	}
	acceptance, err := l.ruleFile("acceptance", given.Acceptance)
	if err != nil {
		return err
	}
	common.Acceptance = map[string]*rules.Set{accounts.Provider: acceptance}
	if common.SecondFactor, err = l.demand(given.Demand); err != nil {
		return err
	}
	return l.setPages(given)
}

func (l *loader) setPages(given *Identity) error {
	options := &l.Config.Login
	options.Brand.Title, options.Brand.Help, options.Enrol = given.Title, given.Help, login.Enrolment(given.Enrol)
	if given.Enrol == "" && len(given.Intranet) > 0 {
		options.Enrol = login.Intranet
	}
	if u, err := url.Parse(given.Help); given.Help != "" && (err != nil || !slices.Contains([]string{"https", "http", "mailto"}, u.Scheme)) {
		return config.Errorf("help", "is an https: or mailto: address")
	}
	if given.Logo != "" {
		file, err := l.file(given.Logo)
		if err := cmp.Or(err, options.Brand.SetLogo(file)); err != nil {
			return config.Within("logo", err)
		}
	}
	return oneOf("enrol", given.Enrol, string(login.Anywhere), string(login.Intranet), string(login.Nowhere))
}

func (l *loader) addStore(given Store) (err error) {
	name := strings.ToLower(given.Name)
	if name == "" || l.Config.Common.Stores[name] != nil {
		return config.Errorf("name", "each store needs a name of its own")
	}
	switch {
	case given.Type == "sql" && (len(given.URL) != 1 || given.Connection != Connection{}):
		return config.Errorf("url", "is one database, and all that an sql store has")
	case given.Type == "sql" && database.IsPostgres(given.URL[0]):
		l.Config.Common.Stores[name] = &stores.SQL{Name: given.Name, Source: given.URL[0]}
	case given.Type == "sql":
		l.Config.Common.Stores[name] = &stores.SQL{Name: given.Name, Source: l.path(given.URL[0])}
		l.Secrets = append(l.Secrets, l.path(given.URL[0]))
	case given.Type == ldapType:
		var cfg directory.Config
		cfg, err = l.connection(given.Name, given.URL, given.Connection)
		l.Config.Common.Stores[name] = stores.LDAP{Directory: directory.New(cfg)}
	default:
		return config.Errorf("type", "is sql or ldap")
	}
	return err
}

func (l *loader) addProxy(given Proxy) error {
	hash := strings.ToLower(given.SecretSHA256)
	switch {
	case !hashForm.MatchString(hash) || hash == secret.Hash(""):
		return config.Errorf("secret_sha256", "must be the secret's SHA-256, as 64 hexadecimal digits")
	case len(l.Config.Common.Intranet) == 0:
		return errors.New("a proxy needs identity.intranet, to tell inside from outside")
	}
	l.Config.Proxies[hash] = given.Name
	return config.Within("name", config.CheckName(given.Name))
}
