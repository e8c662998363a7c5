package federation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"hansa/internal/config"
)

// DefaultProject takes the jobs that name no project. Each organisation has its own.
const DefaultProject = "default"

// A Person is someone who has signed in.
type Person struct {
	Subject  string // stable, and unique across providers
	Name     string // for display only
	Provider string // which decides their organisation
	Groups   []string
}

func (p Person) groupsInWords() string { return cmp.Or(strings.Join(p.Groups, ", "), "you have none") }

// Who picks people of one organisation: those in a group, one of them, or all.
// So a partner cannot pass for anyone else by the way it names its groups.
type Who struct {
	Organisation string `yaml:"organisation,omitempty" json:"organisation,omitempty"`
	Group        string `yaml:"group,omitempty" json:"group,omitempty"`
	Subject      string `yaml:"subject,omitempty" json:"subject,omitempty"`
}

// covers reports whether w picks p. usual is the organisation that w need not name.
func (c *Config) covers(w Who, usual string, p Person) bool {
	return cmp.Or(w.Organisation, usual) == c.OrganisationOf(p) &&
		(w.Subject == "" || w.Subject == p.Subject) && (w.Group == "" || slices.Contains(p.Groups, w.Group))
}

func (w Who) check() error {
	if w.Group != "" && w.Subject != "" || w == (Who{}) {
		return errors.New("needs a group, a subject or an organisation, such as {group: analysts}")
	}
	if w.Organisation != "" {
		return config.CheckName(w.Organisation)
	}
	return nil
}

func (w Who) String() string {
	switch some := cmp.Or(w.Group, w.Subject); {
	case some == "":
		return "everyone at " + w.Organisation
	case w.Organisation != "":
		return some + " at " + w.Organisation
	default:
		return some
	}
}

// People is a list of Who, which YAML may also give as a single one.
type People []Who

// UnmarshalYAML accepts either form.
func (l *People) UnmarshalYAML(unmarshal func(any) error) error {
	if unmarshal(new([]any)) == nil {
		return unmarshal((*[]Who)(l))
	}
	*l = make(People, 1)
	return unmarshal(&(*l)[0])
}

// A Role is what someone may do with a project's jobs. Each includes those before it.
type Role int

// The roles.
const (
	NoRole    Role = iota
	Viewer         // sees the jobs, their logs and their costs
	Submitter      // also starts jobs
	Admin          // also cancels other people's
)

func (r Role) String() string { return []string{"none", "viewer", "submitter", "admin"}[r] }

// Roles says who has each role in a project, or in all of an organisation's projects.
type Roles struct {
	Viewers    People `yaml:"viewers"`
	Submitters People `yaml:"submitters"`
	Admins     People `yaml:"admins"`
}

func (r *Roles) of(c *Config, usual string, p Person) Role {
	for i, people := range []People{r.Admins, r.Submitters, r.Viewers} {
		if slices.ContainsFunc(people, func(w Who) bool { return c.covers(w, usual, p) }) {
			return Admin - Role(i)
		}
	}
	return NoRole
}

func (r *Roles) all() People { return slices.Concat(r.Viewers, r.Submitters, r.Admins) }

func (r *Roles) check() error {
	for i, people := range []People{r.Viewers, r.Submitters, r.Admins} {
		for _, w := range people {
			if err := w.check(); err != nil {
				return config.Within((Viewer+Role(i)).String()+"s", err)
			}
		}
	}
	return nil
}

// An Organisation holds projects and sites. Any but the server's own is a partner, unless it is Internal.
type Organisation struct {
	Name string `yaml:"name"`
	// Providers are where its people sign in, besides the provider that has its name.
	Providers config.List `yaml:"providers"`
	// Internal is for one that the server's operator runs too, which has nothing to prove.
	Internal bool `yaml:"internal"`
	Roles    `yaml:",inline"`
	Budget   *float64 `yaml:"budget"` // dollars in a month
}

// A Project holds jobs.
type Project struct {
	Name         string `yaml:"name"`
	Organisation string `yaml:"organisation"`
	Roles        `yaml:",inline"`
	Budget       *float64 `yaml:"budget"` // dollars in a month
}

// Declared returns what the settings say of an organisation, which may be nothing.
func (c *Config) Declared(name string) Organisation {
	if i := slices.IndexFunc(c.Organisations, func(o Organisation) bool { return o.Name == name }); i >= 0 {
		return c.Organisations[i]
	}
	return Organisation{Name: name}
}

// OrganisationOf returns the organisation whose provider p signed in with.
func (c *Config) OrganisationOf(p Person) string {
	if name, ok := c.providers[p.Provider]; ok {
		return name
	}
	if _, ever := c.Partners[p.Provider]; ever {
		return p.Provider
	}
	return c.Organisation
}

// Supposing returns the settings under which a person with no provider belongs to an organisation.
func (c *Config) Supposing(organisation string) *Config {
	supposed := *c
	supposed.providers = map[string]string{"": organisation}
	return &supposed
}

// FindProject returns an organisation's project, and whether the settings declare it.
func (c *Config) FindProject(organisation, name string) (Project, bool) {
	if i := slices.IndexFunc(c.Projects, func(q Project) bool { return q.Name == name && q.Organisation == organisation }); i >= 0 {
		return c.Projects[i], true
	}
	return Project{Name: name, Organisation: organisation}, false
}

// Role returns p's role in an organisation's project, or with no project, in all of them.
func (c *Config) Role(p Person, organisation, project string) Role {
	if c.Admit(p) != nil {
		return NoRole
	}
	whole := c.Declared(organisation)
	part, _ := c.FindProject(organisation, project)
	return max(whole.of(c, organisation, p), part.of(c, organisation, p))
}

// Operates reports whether p is an admin of the organisation that runs the server.
func (c *Config) Operates(p Person) bool { return c.Role(p, c.Organisation, "") == Admin }

// Project returns the project that p's job goes to. An organisation's default project is open to its
// people unless it is declared, and gives them no role, so they do not see each other's jobs.
func (c *Config) Project(p Person, name string) (Project, error) {
	if err := c.Admit(p); err != nil {
		return Project{}, err
	}
	project, declared := c.FindProject(c.OrganisationOf(p), cmp.Or(name, DefaultProject))
	if project.Name == DefaultProject && !declared {
		return project, nil
	} else if i := slices.IndexFunc(c.Projects, func(q Project) bool { return q.Name == name }); !declared && i >= 0 {
		project, declared = c.Projects[i], true
	}
	switch role := c.Role(p, project.Organisation, project.Name); {
	case !declared || role == NoRole:
		return Project{}, Refuse("%s is not a member of a project %q; name another with `project`, or ask its admin to list one of your groups (%s) under `submitters`",
			p.Name, project.Name, p.groupsInWords())
	case role < Submitter:
		return Project{}, Refuse("%s is a viewer in project %s, and a job needs the role submitter; ask its admin to list one of your groups (%s) under `submitters`",
			p.Name, project.Name, p.groupsInWords())
	case c.ProofOf(project.Organisation) < Verified:
		return Project{}, Refuse("project %s belongs to %s, which is not a partner now", project.Name, project.Organisation)
	}
	return project, nil
}

// A Scope is one project or, with no Project, all of an organisation's.
type Scope struct {
	Organisation, Project string
	Role                  Role
}

// ScopesOf returns where p has a role: first whole organisations, then the projects in the others.
func (c *Config) ScopesOf(p Person) (scopes []Scope) {
	for _, o := range c.Organisations {
		if role := c.Role(p, o.Name, ""); role > NoRole {
			scopes = append(scopes, Scope{o.Name, "", role})
		}
	}
	for _, q := range c.Projects {
		if role := c.Role(p, q.Organisation, q.Name); role > NoRole && c.Role(p, q.Organisation, "") == NoRole {
			scopes = append(scopes, Scope{q.Organisation, q.Name, role})
		}
	}
	return scopes
}

func (c *Config) prepareOrganisations() error {
	c.providers = map[string]string{}
	for i, o := range c.Organisations {
		err := cmp.Or(config.Within("name", config.CheckName(o.Name)), o.check(), checkBudget(o.Budget))
		if slices.ContainsFunc(c.Organisations[:i], func(other Organisation) bool { return other.Name == o.Name }) {
			err = config.Errorf("name", "there is already an organisation %s", o.Name)
		}
		for _, provider := range o.Providers {
			if other, taken := c.providers[provider]; taken && other != o.Name {
				err = config.Errorf("providers", "%s is already a provider of %s", provider, other)
			}
			c.providers[provider] = o.Name
		}
		if err != nil {
			return config.Within(fmt.Sprintf("organisations[%d]", i), err)
		}
	}
	for i := range c.Projects {
		p := &c.Projects[i]
		p.Organisation = cmp.Or(p.Organisation, c.Organisation)
		err := cmp.Or(config.Within("name", config.CheckName(p.Name)), config.Within("organisation", config.CheckName(p.Organisation)), p.check(), checkBudget(p.Budget))
		if slices.ContainsFunc(c.Projects[:i], func(q Project) bool {
			return q.Name == p.Name && (p.Name != DefaultProject || q.Organisation == p.Organisation)
		}) {
			err = config.Errorf("name", "there is already a project %s", p.Name)
		}
		if err != nil {
			return config.Within(fmt.Sprintf("projects[%d]", i), err)
		}
	}
	for _, name := range c.named() {
		if _, taken := c.providers[name]; !taken && name != "" {
			c.providers[name] = name
		}
	}
	return nil
}

// named returns each organisation that the settings mention, with repeats and blanks.
func (c *Config) named() (names []string) {
	var people People
	for _, o := range c.Organisations {
		names, people = append(names, o.Name), append(people, o.all()...)
	}
	for _, p := range c.Projects {
		names, people = append(names, p.Organisation), append(people, p.all()...)
	}
	for _, s := range c.Sites {
		names = append(names, s.Organisation)
	}
	for _, a := range c.Agreements {
		people = append(people, a.Who)
	}
	for _, w := range people {
		names = append(names, w.Organisation)
	}
	return names
}

func checkBudget(usd *float64) error {
	if usd == nil {
		return nil
	}
	return CheckAmount("budget", *usd)
}
