package broker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"hansa/adapters"
	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/audit"
)

const (
	stepPatience = 15 * time.Second
)

// A checkup walks one site as one person. Its credentials stay in the broker, and it reads no object.
type checkup struct {
	*visit
	site     *federation.Site
	hc       *http.Client
	skew     atomic.Int64
	findings []api.Finding
}

// RoundTrip notes the clock of whatever answers.
func (c *checkup) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := c.http.Transport.RoundTrip(req)
	if err == nil {
		if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
			c.skew.Store(int64(time.Until(date)))
		}
	}
	return resp, err
}

func (v *visit) examine(ctx context.Context, name string) ([]api.Finding, error) {
	if !slices.ContainsFunc(v.policy.Agreements, func(a federation.Agreement) bool { return a.Site == name }) {
		return nil, federation.Refuse("no agreement lets %s use a site %q; `hansa whoami` lists your sites", v.person.Name, name)
	}
	if err := audit.Write(ctx, v.db, audit.Event{Action: "site.check", Actor: v.person.Subject, Target: name}); err != nil {
		return nil, err
	}
	c := &checkup{visit: v, site: v.policy.Site(name)}
	c.hc = &http.Client{Transport: c}
	if err := v.addRoles(ctx, name); err != nil {
		c.note("token", "", err, "")
	}
	var roles []string
	for _, a := range v.policy.Agreements {
		if a.Site == name && !slices.Contains(roles, a.Role) {
			roles = append(roles, a.Role)
			c.walk(ctx, a.Role)
		}
	}
	if skew := time.Duration(c.skew.Load()); skew.Abs() > federation.MaxSkew {
		c.note("clock", "", errors.New(federation.SkewInWords(skew)), "")
	}
	return c.findings, c.checkEngines(ctx)
}

func (c *checkup) note(step, subject string, err error, cause string) bool {
	f := api.Finding{Site: c.site.Name, Step: step, Subject: subject, State: api.Passed}
	if err != nil {
		f.State, f.Error, f.Cause = api.Failed, adapters.Words(err.Error()), cause
	}
	c.findings = append(c.findings, f)
	return err == nil
}

func (c *checkup) skip(step, why string) {
	c.findings = append(c.findings, api.Finding{Site: c.site.Name, Step: step, State: api.Skipped, Subject: why})
}

// targets returns what the person's agreements let a role do, once each.
func (c *checkup) targets(role string) (all []adapters.Access) {
	for _, a := range c.policy.Agreements {
		if write := slices.Contains(a.Allow, federation.Write); a.Site == c.site.Name && a.Role == role && (write || slices.Contains(a.Allow, federation.Read)) {
			for _, u := range c.policy.StoresOf(a) {
				if target := (adapters.Access{URL: u.Folder(), Write: write}); !slices.Contains(all, target) {
					all = append(all, target)
				}
			}
		}
	}
	if c.site.HasScratch() && c.policy.Standing(c.person, c.site.Name).Uses(role) {
		all = append(all, adapters.Access{URL: c.site.Scratch.Join("doctor/"), Write: true})
	}
	return all
}

func (c *checkup) walk(ctx context.Context, role string) {
	exchange := func(ctx context.Context, access []adapters.Access) (adapters.Credential, error) {
		id, err := c.identity(ctx, c.grant, c.person, federation.Taking{Site: c.site, Role: role, Access: access})
		if err != nil {
			return adapters.Credential{}, err
		}
		return c.site.Exchange(ctx, c.hc, id, access)
	}
	limited, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	id, err := c.identity(limited, c.grant, c.person, federation.Taking{Site: c.site, Role: role})
	if !c.note("token", role, err, "the token service's settings or rules for the site give you no token") {
		return
	}
	if c.site.Unfederated || c.site.Cloud == federation.Directory && c.site.Address == "" {
		c.skip("list", "only the site's agent can reach its stores; `hansa plan` on one of them tries that")
		return
	}
	if _, err = c.site.ExchangeWhole(limited, c.hc, id); !c.note("exchange", role, err, c.diagnose(role, err)) {
		return
	}
	for _, target := range c.targets(role) {
		c.tryStore(ctx, target, func(ctx context.Context) (adapters.Credential, error) {
			return exchange(ctx, []adapters.Access{target})
		})
	}
}

const unreachable = "network: the Hansa server gets no answer, or does not trust the certificate; check the site's addresses, and the server's `ca` and proxy"

func (c *checkup) diagnose(role string, err error) string {
	if err == nil || !errors.Is(err, adapters.ErrDenied) && !errors.Is(err, adapters.ErrInvalid) && !strings.Contains(err.Error(), "IDPCommunication") {
		return unreachable
	}
	return c.site.Diagnose(federation.Evidence{Server: c.url, Person: c.person, Role: role, Refusal: err.Error(), Skew: time.Duration(c.skew.Load())})
}

func (c *checkup) tryStore(ctx context.Context, target adapters.Access, source adapters.CredentialSource) {
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	cause := func(err error) string {
		switch {
		case errors.Is(err, adapters.ErrDenied) && c.site.Cloud == federation.Hadoop:
			return fmt.Sprintf("rights: HDFS's permissions keep your user out, or the cluster lacks what `hansa sites trust %s` writes", c.site.Name)
		case errors.Is(err, adapters.ErrDenied):
			return fmt.Sprintf("rights: the cloud knows you, but allows less than the agreement; `hansa sites trust %s` writes what it should allow", c.site.Name)
		case errors.Is(err, adapters.ErrNotFound), errors.Is(err, adapters.ErrInvalid):
			return "store: the bucket does not exist, or is not where the site's settings say"
		}
		return unreachable
	}
	enough := errors.New("one object is enough")
	store, err := c.site.Open(ctx, c.hc, target.URL.Bucket, source)
	if err == nil {
		defer store.Close()
		if err = store.List(ctx, target.URL.Key, func(adapters.Object) error { return enough }); errors.Is(err, enough) {
			err = nil
		}
	}
	if !c.note("list", target.URL.String(), err, cause(err)) || !target.Write {
		return
	}
	probe := target.URL.Join(".hansa-doctor-" + job.NewID()).Key // jobs pass over a name with a dot
	if err = store.Create(ctx, probe, strings.NewReader("x"), 1); err == nil {
		err = store.Delete(ctx, probe)
	}
	c.note("write", target.URL.String(), err, cause(err))
}

func (c *checkup) checkEngines(ctx context.Context) error {
	if !c.site.HasScratch() {
		c.skip("engine", "the site is only a store")
		return nil
	}
	agents, err := Agents(ctx, c.db)
	if err != nil {
		return err
	}
	agents = slices.DeleteFunc(agents, func(a Agent) bool { return a.Site != c.site.Name })
	switch {
	case len(agents) == 0:
		c.note("engine", "", errors.New("no agent is enrolled"), fmt.Sprintf("agent: run `hansa sites enrol %s` on the server, and `hansa agent` at the site", c.site.Name))
	case !slices.ContainsFunc(agents, func(a Agent) bool { return a.Seen.UnixMilli() > liveSince(&c.policy) }):
		c.note("engine", "", errors.New("no agent has asked for work lately"), "agent: start `hansa agent` at the site, and read its log")
	case slices.ContainsFunc(agents, func(a Agent) bool { return !a.Programs }):
		c.note("engine", "embedded, for built-in operators only", nil, "")
	default:
		c.note("engine", "embedded", nil, "")
	}
	if standing := c.policy.Standing(c.person, c.site.Name); c.site.Engine != nil && standing.Cluster {
		ctx, cancel := context.WithTimeout(ctx, stepPatience)
		defer cancel()
		id, err := c.identity(ctx, c.grant, c.person, federation.Taking{Site: c.site, Role: standing.ClusterRole})
		if err == nil {
			_, err = c.site.Engine.Exchange(ctx, c.hc, c.site.Config, id, "hansa-doctor")
		}
		c.note("engine", c.site.Engine.Type+", as far as its credential", err, c.diagnose(standing.ClusterRole, err))
	}
	return nil
}
