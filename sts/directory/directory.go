// Package directory reads people from Active Directory or any LDAP server, and tries their passwords
// there. It works out from the server which kind it is, so a URL and an account to read with are enough.
//
// An answer is whole or it is an error: a group that was left out could lift a rule that denies by it.
package directory

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"strconv"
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

func equals(attribute, value string) string {
	return fmt.Sprintf("(%s=%s)", attribute, ldap.EscapeFilter(value))
}

func number(e *ldap.Entry, attribute string) int64 {
	n, _ := strconv.ParseInt(e.GetEqualFoldAttributeValue(attribute), 10, 64)
	return n
}
