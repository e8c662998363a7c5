// Package sts is Hansa's token service: it finds out who someone is, and
// tells relying parties in signed tokens.
//
// This package only wires the parts together. Start with pipeline, through which
// every token passes; oauth, saml, wsfed and wstrust are the protocols in front of it,
// and login finds out who a person is, from accounts, directory and upstream. All state is in the database, so
// any number of servers may share one.
package sts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"hansa/internal/database"
	"hansa/internal/seal"
	"hansa/sts/accounts"
	"hansa/sts/admin"
	"hansa/sts/factors"
	"hansa/sts/identity"
	"hansa/sts/keys"
	"hansa/sts/login"
	"hansa/sts/oauth"
	"hansa/sts/once"
	"hansa/sts/passwords"
	"hansa/sts/people"
	"hansa/sts/pipeline"
	"hansa/sts/rules"
	"hansa/sts/saml"
	"hansa/sts/stores"
	"hansa/sts/throttle"
	"hansa/sts/trail"
	"hansa/sts/trust"
	"hansa/sts/upstream"
	"hansa/sts/wsfed"
	"hansa/sts/wstrust"
)

// Server is the token service's HTTP handler. An operator's commands use its parts
// without serving.
type Server struct {
	Trust    *trust.Registry
	Pipeline *pipeline.Pipeline
	Accounts *accounts.Store
	People   *people.Register

	base     url.URL
	config   atomic.Pointer[Config]
	login    *login.Login
	upstream *upstream.Server
	pairwise *stores.Pairwise
	mux      *http.ServeMux
	chores   []func(context.Context) error
	hc       *http.Client
	log      *slog.Logger
}

// New migrates the service's tables and loads or makes its signing key.
func New(ctx context.Context, cfg Config, db *database.DB, box *seal.Box, log *slog.Logger) (*Server, error) {
	base, set, err := cfg.parse()
	if err != nil {
		return nil, err
	}
	s := &Server{base: *base, mux: http.NewServeMux(), hc: cmp.Or(cfg.HTTP, http.DefaultClient), log: log}
	p := &pipeline.Pipeline{Issuer: base.String() + "/adfs", Entity: cfg.entity(base), Now: cfg.Now}
	if s.Pipeline = p; p.Now == nil {
		p.Now = time.Now
	}
	limits, err := throttle.Open(ctx, db, p.Now)
	if err != nil {
		return nil, err
	}
	var errs [7]error
	s.Trust, errs[0] = trust.Open(ctx, db, set)
	s.Accounts, errs[1] = accounts.Open(ctx, db)
	s.pairwise, errs[2] = stores.OpenPairwise(ctx, db, box)
	p.Trail, errs[3] = trail.Open(ctx, db, limits, log)
	p.Keys, errs[4] = keys.Open(ctx, db, box, base.Hostname(), p.Now)
	errs[5] = once.Migrate(ctx, db)
	s.People, errs[6] = people.Open(ctx, db)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	err = s.mount(ctx, db, box, limits)
	s.use(cfg)
	return s, err
}

func (s *Server) mount(ctx context.Context, db *database.DB, box *seal.Box, limits *throttle.Throttle) error {
	p, host := s.Pipeline, s.base.String()
	browser := &login.Login{
		DB: db, Box: box, People: s.People, Pipeline: p, Trail: p.Trail, Now: p.Now, HTTPS: s.base.Scheme == "https",
		Passwords: &passwords.Checker{Local: s.Accounts, People: s.People, Throttle: limits},
		Factors:   &factors.Store{DB: db, Box: box, Throttle: limits, Trail: p.Trail, URL: host, Now: p.Now},
	}
	s.upstream = &upstream.Server{URL: host, DB: db, Box: box, Trust: s.Trust, Pipeline: p, Login: browser, Throttle: limits, HTTP: s.hc, Now: p.Now}
	s.login, browser.Upstream = browser, s.upstream
	oauthServer := &oauth.Server{DB: db, Trust: s.Trust, Pipeline: p, Login: browser, Throttle: limits, Trail: p.Trail, HTTP: s.hc, Now: p.Now}
	samlServer := &saml.Server{URL: host, DB: db, Trust: s.Trust, Pipeline: p, Login: browser, Now: p.Now, Provider: s.upstream.AsParty}
	wsfedServer := &wsfed.Server{URL: host, Upstream: s.upstream, Trust: s.Trust, Pipeline: p, Login: browser, Now: p.Now}
	browser.Tellers = map[string]login.Teller{oauth.Protocol: oauthServer.Tell, wsfed.Protocol: wsfedServer.Tell}
	browser.Tour, browser.SignIns, s.upstream.SAML = samlServer, oauthServer, samlServer
	api := &admin.API{Trust: s.Trust, Pipeline: p, Trail: p.Trail}

	for _, part := range []interface{ Mount(*http.ServeMux) }{
		browser, s.upstream, oauthServer, samlServer, wsfedServer,
		&wstrust.Server{URL: host, Trust: s.Trust, Pipeline: p, Login: browser, Now: p.Now},
		api, &admin.Desk{API: api, DB: db, Find: s.find, Bearer: oauthServer.Bearer, Upstream: s.upstream},
	} {
		part.Mount(s.mux)
	}
	for _, method := range []string{"GET ", "POST "} {
		s.mux.Handle(method+canonicalPath(saml.Path), passive(browser, s.upstream, samlServer, wsfedServer))
	}
	s.chores = []func(context.Context) error{
		p.Keys.Maintain, limits.Collect, browser.Collect, browser.Factors.Collect, s.upstream.Collect, oauthServer.Collect,
		func(ctx context.Context) error { return once.Collect(ctx, db, p.Now()) },
	}
	return errors.Join(browser.Migrate(ctx), browser.Factors.Migrate(ctx), s.upstream.Migrate(ctx), oauthServer.Migrate(ctx))
}

// find returns who has a name, or a refusal.
func (s *Server) find(ctx context.Context, name string) (identity.Principal, error) {
	who, err := s.Principal(ctx, name)
	if errors.Is(err, accounts.ErrNotFound) {
		err = identity.Refuse("nobody is called %.100q", name)
	}
	return who, err
}

// PinnedCertificate returns, as DER, the certificate of the key that signs for a
// pinned party. It needs no running server, and makes the key if there is none yet.
func PinnedCertificate(ctx context.Context, cfg Config, db *database.DB, box *seal.Box, identifier string) ([]byte, error) {
	s, err := New(ctx, cfg, db, box, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	key, err := s.Pipeline.Keys.Signer(ctx, keys.Own(identifier))
	if err != nil {
		return nil, err
	}
	return key.Certificate.Raw, nil
}

// Reload swaps the configuration while serving. After an error the old one stays.
func (s *Server) Reload(cfg Config) error {
	base, set, err := cfg.parse()
	if err != nil {
		return err
	}
	if *base != s.base || cfg.entity(base) != s.Pipeline.Entity {
		return fmt.Errorf("changing the URL from %s, or the entity ID from %s, needs a restart", &s.base, s.Pipeline.Entity)
	}
	s.use(cfg)
	s.Trust.Use(set)
	return nil
}

func (s *Server) use(cfg Config) {
	common := cfg.Common
	common.Providers = map[string]identity.Provider{accounts.Provider: s.Accounts}
	var domains []string
	for _, d := range cfg.Directories {
		common.Providers[d.Name], domains = s.People.Guard(d), append(domains, d.Domains...)
	}
	for _, p := range cfg.Upstreams {
		common.Providers[p.Name] = s.People.Guard(s.upstream)
	}
	common.Stores = map[string]rules.Store{
		strings.ToLower(accounts.Directory):  &stores.Domains{Directories: cfg.Directories, Local: s.Accounts},
		strings.ToLower(stores.PairwiseName): s.pairwise, strings.ToLower(stores.PersonName): stores.Person{},
	}
	maps.Copy(common.Stores, cfg.Common.Stores)
	if len(cfg.Directories) > 0 { // rules must not take a local account for the directory's of the same name
		cfg.Domain = ""
	}
	s.Accounts.PoseAs(cfg.Domain)
	s.upstream.Use(cfg.Upstreams, domains)
	s.login.Options.Store(&cfg.Login)
	s.login.Passwords.Directories.Store(&cfg.Directories)
	s.Pipeline.Common.Store(&common)
	if old := s.config.Swap(&cfg); old != nil {
		kept := cfg.closers()
		for _, closer := range old.closers() {
			if !slices.Contains(kept, closer) {
				time.AfterFunc(time.Minute, func() { _ = closer.Close() }) // requests under way may still need it
			}
		}
	}
}

// Run keeps parties' metadata fresh, rolls the keys over and deletes expired rows, until ctx ends.
func (s *Server) Run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { s.Trust.Watch(ctx, s.hc, s.Pipeline.Now, s.log) })
	for {
		for _, chore := range s.chores {
			if err := chore(ctx); err != nil && ctx.Err() == nil {
				s.log.ErrorContext(ctx, "the token service's upkeep failed; will try again", "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Minute):
		}
	}
}
