package sts

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"hansa/internal/network"
	"hansa/sts/directory"
	"hansa/sts/login"
	"hansa/sts/pipeline"
	"hansa/sts/proxy"
	"hansa/sts/trust"
	"hansa/sts/upstream"
)

type (
	// Party is something that accepts tokens.
	Party = trust.Party
	// Client is a program that asks for tokens.
	Client = trust.Client
)

// Config describes a token service.
type Config struct {
	// URL is where people and programs reach the host, without a path. It is
	// https unless the host is loopback.
	URL string
	// Entity is the issuer of SAML tokens; by default, as AD FS would spell it for this host.
	Entity string
	// Domain, if set, is the Windows domain that local accounts pose as members of.
	Domain  string
	Parties []Party
	Clients []Client
	// Directories and Upstreams are where people sign in, beside the local accounts.
	Directories []*directory.Directory
	Upstreams   []*upstream.Provider
	Login       login.Options
	Proxies     proxy.Known
	// Common holds for every party. A directory, or a store in it that is an io.Closer, is closed when it is replaced.
	Common pipeline.Common
	// BehindProxy takes a caller's address from the last entry of
	// X-Forwarded-For. Set it only if nothing but the proxy can reach the server.
	BehindProxy bool

	// HTTP fetches metadata and reaches parties' back channels; by default, http.DefaultClient.
	// Now is the clock; by default, time.Now. Reload changes neither.
	HTTP *http.Client
	Now  func() time.Time
}

// Check reports whether New would accept the configuration.
func (c Config) Check() error {
	_, _, err := c.parse()
	return err
}

func (c Config) parse() (*url.URL, *trust.Set, error) {
	if err := network.CheckURL(c.URL); err != nil {
		return nil, nil, err
	}
	base, err := url.Parse(strings.TrimRight(c.URL, "/"))
	if err != nil || *base != (url.URL{Scheme: base.Scheme, Host: base.Host}) {
		return nil, nil, fmt.Errorf("%s: the server's URL cannot have a path or a query", c.URL)
	}
	var sources []*trust.Source
	for _, p := range c.Upstreams {
		sources = append(sources, p.Source)
	}
	set, err := trust.NewSet(c.Parties, c.Clients, sources...)
	return base, set, err
}

func (c Config) entity(base *url.URL) string {
	return cmp.Or(c.Entity, "http://"+base.Host+"/adfs/services/trust")
}

func (c Config) closers() (all []io.Closer) {
	for _, d := range c.Directories {
		all = append(all, d)
	}
	for _, store := range c.Common.Stores {
		if closer, ok := store.(io.Closer); ok {
			all = append(all, closer)
		}
	}
	return all
}
