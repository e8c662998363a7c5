package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/acme/autocert"

	"hansa/cmd/hansa/server"
	"hansa/internal/config"
	"hansa/internal/monitor"
	"hansa/internal/network"
	"hansa/internal/private"
	"hansa/sts/proxy"
	"hansa/sts/secret"
	"hansa/sts/settings"
)

// proxySettings are the content of a proxy's file.
type proxySettings struct {
	URL               string `yaml:"url"`
	Server            string `yaml:"server"`
	Secret            string `yaml:"secret"`
	network.Listening `yaml:",inline"`
	CA                string          `yaml:"ca"`
	Publish           config.List     `yaml:"publish"`
	Log               monitor.Logging `yaml:"log"`

	dir string
}

func newProxy(a *app) *cobra.Command {
	var inner string
	add := onServer("add NAME", "On the server: register a proxy, and write its settings", cobra.ExactArgs(1), func(_ context.Context, s *server.Settings, args []string) error {
		return a.addProxy(s, args[0], inner)
	})
	add.Flags().StringVar(&inner, "server", "", "the `URL` at which the proxy reaches this server, such as https://10.0.0.5")
	_ = add.MarkFlagRequired("server")
	cmd := command("proxy FILE", "Publish the sign-in endpoints from a DMZ", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		return runProxy(ctx, args[0])
	})
	cmd.Long = "Forward the public endpoints to the server, marked as coming from outside.\n`hansa proxy add` on the server writes FILE."
	cmd.AddCommand(add)
	return cmd
}

const proxyFile = `# The settings of a proxy. They hold its secret, so keep them private.
url: %q
server: %q
secret: %s
listen: ":443"
tls: {cert: cert.pem, key: key.pem}
`

func (a *app) addProxy(s *server.Settings, name, inner string) error {
	if err := cmp.Or(config.Within("NAME", config.CheckName(name)), config.Within("--server", network.CheckURL(inner))); err != nil {
		return err
	}
	if len(s.Tokens.Config.Common.Intranet) == 0 {
		return config.Errorf("identity.intranet", "is missing; list your own networks there first, so that Hansa can tell inside from outside")
	}
	own, key := "proxy-"+name+".yaml", secret.New()
	registered := filepath.Join(filepath.Dir(s.Path), settings.Folder, own)
	for _, path := range []string{own, registered} {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s exists; delete it to give the proxy a new secret", path)
		}
	}
	if err := cmp.Or(os.MkdirAll(filepath.Dir(registered), 0o755), private.WriteFile(own, fmt.Appendf(nil, proxyFile, s.URL, inner, key))); err != nil {
		return err
	}
	if err := os.WriteFile(registered, fmt.Appendf(nil, "proxies:\n  - {name: %q, secret_sha256: %q}\n", name, secret.Hash(key)), 0o644); err != nil {
		return err
	}
	a.Notef("Wrote %s; deleting it shuts the proxy out.\nMove %s to the DMZ, with the TLS certificate, and there run: hansa proxy %[2]s", registered, own)
	return nil
}

func loadProxy(path string) (*proxy.Proxy, *proxySettings, error) {
	s := new(proxySettings)
	file, err := config.Load(path, s)
	if err != nil {
		return nil, nil, err
	}
	s.dir = file.Dir()
	file.Resolve(&s.CA)
	err = cmp.Or(config.Within("url", network.CheckURL(s.URL)), config.Within("server", network.CheckURL(s.Server)), s.Prepare(file))
	if s.Secret == "" {
		err = config.Errorf("secret", "is missing; `hansa proxy add` on the server makes one")
	}
	for _, prefix := range s.Publish {
		if !strings.HasPrefix(prefix, "/") {
			err = config.Errorf("publish", "%q is not a path such as /api", prefix)
		}
	}
	if err != nil {
		return nil, nil, file.Locate(err)
	}
	p := &proxy.Proxy{Secret: s.Secret, Publish: s.Publish, BehindProxy: s.BehindProxy, Log: s.Log.To(os.Stderr)}
	p.URL, _ = url.Parse(s.URL)
	p.Server, _ = url.Parse(strings.TrimRight(s.Server, "/"))
	p.HTTP, err = httpClient(s.CA)
	return p, s, err
}

func runProxy(ctx context.Context, path string) error {
	p, s, err := loadProxy(path)
	if err != nil {
		return err
	}
	ctx, stop := untilInterrupt(ctx)
	defer stop()
	brief, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := p.Check(brief); errors.Is(err, proxy.ErrUnknown) {
		return err
	} else if err != nil {
		p.Log.Warn("cannot reach the server yet", "error", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.Listen)
	if err == nil {
		listener, err = s.Secure(listener, network.Applicant{Host: p.URL.Hostname(), Cache: autocert.DirCache(filepath.Join(s.dir, "acme")), HTTP: p.HTTP}, p.Log)
	}
	if err != nil {
		return err
	}
	p.Log.Info("ready", "url", s.URL, "listen", s.Listen)
	return network.Serve(ctx, listener, (&monitor.Gate{Service: "proxy", Most: 4096, Log: p.Log}).Guard(p.Handler()), p.Log)
}
