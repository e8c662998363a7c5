// Package directory reads people from Active Directory or any LDAP server, and tries their passwords
// there. It works out from the server which kind it is, so a URL and an account to read with are enough.
//
// An answer is whole or it is an error: a group that was left out could lift a rule that denies by it.
package directory

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-ldap/ldap/v3"

	"hansa/sts/throttle"
)

// With the minute between a broker's checks, these keep a change in the directory within five minutes.
const (
	personFresh = time.Minute
	groupFresh  = 2 * time.Minute
)

const profileFresh = 10 * time.Minute

// Config describes a directory. Only Name and URLs are needed.
type Config struct {
	Name, Title      string
	URLs             []string    // servers that hold the same data, in order of preference
	TLS              *tls.Config // for ldaps://, and StartTLS
	StartTLS         bool        // on loopback too
	BindDN, Password string
	Timeout          time.Duration // for one request to one server

	Base, GroupBase string
	Filter          string // what else a person's entry must match
	NameAttribute   string
	IDAttribute     string

	Domain  string   // as in DOMAIN\user
	Domains []string // as in user@domain
	// Qualify adds "@" and Name to the names of people, and of groups that Groups does not
	// rename, since another directory may hold the same.
	Qualify bool
	// Groups, if set, renames the groups that count, and drops the rest. Its keys are in lower case.
	Groups map[string]string
	// LockoutAfter overrides the number of wrong passwords that lock an account there.
	LockoutAfter *int

	Now func() time.Time
}

// A Directory connects when it is first needed. It is safe for concurrent use.
type Directory struct {
	Config
	servers []*server
	gate    *throttle.Gate
	closed  atomic.Bool

	known      atomic.Pointer[profile]
	refreshing sync.Mutex
	people     cache[*person]
	groups     cache[*group]
}

// New returns a Directory.
func New(cfg Config) *Directory {
	cfg.Timeout, cfg.Title = cmp.Or(cfg.Timeout, 3*time.Second), cmp.Or(cfg.Title, cfg.Name)
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	d := &Directory{Config: cfg, gate: throttle.NewGate(maxConnections)}
	d.people.limit, d.groups.limit = 2000, 50_000
	for _, url := range cfg.URLs {
		d.servers = append(d.servers, &server{url: url, idle: [2]chan *connection{make(chan *connection, maxConnections), make(chan *connection, maxConnections)}})
	}
	return d
}

// A profile is the configuration with what the directory says of itself.
type profile struct {
	active          bool // Active Directory
	root            string
	base, groupBase string
	domain, dns     string
	name, id        string // attributes
	filter          string
	lockoutAfter    int
	lockoutWindow   time.Duration
	read            time.Time
}

const activeDirectoryCapability = "1.2.840.113556.1.4.800"

func (d *Directory) profile(ctx context.Context) (*profile, error) {
	if p := d.known.Load(); p != nil {
		if d.Now().Sub(p.read) < profileFresh || !d.refreshing.TryLock() {
			return p, nil
		}
		defer d.refreshing.Unlock()
	}
	// A server that hides its root entry is not Active Directory.
	entries, err := d.search(ctx, "", ldap.ScopeBaseObject, "(objectClass=*)", "supportedCapabilities", "defaultNamingContext", "configurationNamingContext", "namingContexts")
	if err != nil && !isAbsent(err) {
		return nil, err
	}
	root := append(entries, new(ldap.Entry))[0]
	p := &profile{root: cmp.Or(root.GetEqualFoldAttributeValue("defaultNamingContext"), d.Base), read: d.Now()}
	for _, capability := range root.GetEqualFoldAttributeValues("supportedCapabilities") {
		p.active = p.active || capability == activeDirectoryCapability
	}
	if contexts := root.GetEqualFoldAttributeValues("namingContexts"); len(contexts) == 1 {
		p.root = contexts[0]
	}
	if p.root == "" {
		return nil, d.fault(errors.New("it does not name one tree as its own; set base"))
	}
	p.base, p.groupBase = cmp.Or(d.Base, p.root), cmp.Or(d.GroupBase, p.root)
	if p.active {
		err = d.describeDomain(ctx, p, root.GetEqualFoldAttributeValue("configurationNamingContext"))
	} else {
		p.domain, p.name, p.id, p.filter = cmp.Or(d.Domain, strings.ToUpper(d.Name)), cmp.Or(d.NameAttribute, "uid"), d.IDAttribute, "(objectClass=*)"
		err = d.readPolicies(ctx, p, "(&(objectClass=pwdPolicy)(pwdLockout=TRUE))", "pwdMaxFailure", "pwdFailureCountInterval", time.Second)
		p.lockoutAfter = cmp.Or(p.lockoutAfter, assumedLockout)
	}
	if err != nil {
		return nil, err
	}
	p.filter, p.lockoutAfter = p.filter+d.Filter, *cmp.Or(d.LockoutAfter, &p.lockoutAfter)
	d.known.Store(p)
	return p, nil
}

// assumedLockout is for a plain directory whose policy cannot be read.
const assumedLockout = 6

func (d *Directory) describeDomain(ctx context.Context, p *profile, configuration string) error {
	p.name, p.id, p.filter = cmp.Or(d.NameAttribute, "sAMAccountName"), cmp.Or(d.IDAttribute, "objectGUID"), "(sAMAccountType=805306368)"
	references, err := d.search(ctx, "CN=Partitions,"+configuration, ldap.ScopeSingleLevel, equals("nCName", p.root), "nETBIOSName", "dnsRoot")
	if err != nil {
		return err
	} else if len(references) == 0 {
		return d.fault(errors.New("the domain's name cannot be read; check bind_dn"))
	}
	p.domain, p.dns = cmp.Or(d.Domain, references[0].GetEqualFoldAttributeValue("nETBIOSName")), references[0].GetEqualFoldAttributeValue("dnsRoot")
	return cmp.Or(
		d.readPolicies(ctx, p, "(objectClass=domainDNS)", "lockoutThreshold", "lockOutObservationWindow", -fileTimeUnit),
		d.readPolicies(ctx, p, "(objectClass=msDS-PasswordSettings)", "msDS-LockoutThreshold", "msDS-LockoutObservationWindow", -fileTimeUnit))
}

// readPolicies keeps the strictest of the password policies that it may read.
func (d *Directory) readPolicies(ctx context.Context, p *profile, filter, count, window string, unit time.Duration) error {
	policies, err := d.search(ctx, p.root, ldap.ScopeWholeSubtree, filter, count, window)
	for _, policy := range policies {
		if after := int(number(policy, count)); after > 0 {
			remembered := time.Duration(number(policy, window)) * unit
			if remembered <= 0 || remembered > 24*time.Hour { // for ever
				remembered = 24 * time.Hour
			}
			p.lockoutAfter, p.lockoutWindow = min(cmp.Or(p.lockoutAfter, after), after), max(p.lockoutWindow, remembered)
		}
	}
	if isAbsent(err) {
		return nil
	}
	return err
}

// IsDomain reports whether the part of a name before its backslash means this directory.
func (d *Directory) IsDomain(ctx context.Context, name string) (bool, error) {
	if strings.EqualFold(name, d.Domain) || strings.EqualFold(name, d.Name) {
		return true, nil
	}
	p := d.known.Load()
	if p == nil && d.Domain == "" {
		var err error
		if p, err = d.profile(ctx); err != nil {
			return false, err
		}
	}
	return p != nil && name != "" && (strings.EqualFold(name, p.domain) || strings.EqualFold(name, p.dns)), nil
}

func equals(attribute, value string) string {
	return fmt.Sprintf("(%s=%s)", attribute, ldap.EscapeFilter(value))
}

func number(e *ldap.Entry, attribute string) int64 {
	n, _ := strconv.ParseInt(e.GetEqualFoldAttributeValue(attribute), 10, 64)
	return n
}

// A cache holds recent answers. A full one drops some at random.
type cache[T any] struct {
	limit   int
	mu      sync.Mutex
	entries map[string]cached[T]
}

type cached[T any] struct {
	value T
	until time.Time
}

func (c *cache[T]) get(key string, now time.Time) (T, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	return e.value, now.Before(e.until)
}

func (c *cache[T]) put(key string, value T, until time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[string]cached[T]{}
	}
	for other := range c.entries {
		if len(c.entries) < c.limit {
			break
		}
		delete(c.entries, other)
	}
	c.entries[key] = cached[T]{value, until}
}
