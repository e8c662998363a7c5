package network

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/crypto/acme"
	"golang.org/x/crypto/acme/autocert"
	"golang.org/x/net/netutil"

	"hansa/internal/config"
)

// maxConnections is far above real use. Further callers wait in the kernel's queue.
const maxConnections = 16_384

// Listening says where and how a server takes connections.
type Listening struct {
	Listen string `yaml:"listen"`
	TLS    TLS    `yaml:"tls"`
	// BehindProxy declares that a proxy ends TLS, and that nothing else can reach Listen.
	BehindProxy bool `yaml:"behind_proxy"`
}

// TLS says where a server's certificate comes from: two files, or an ACME authority.
type TLS struct {
	Cert  string `yaml:"cert"`
	Key   string `yaml:"key"`
	ACME  string `yaml:"acme"`  // the URL of the authority's directory
	Email string `yaml:"email"` // for its notices
}

// On reports whether the server ends TLS itself.
func (t TLS) On() bool { return t.Cert != "" || t.ACME != "" }

// Prepare takes paths from the file's folder, and refuses plain HTTP on a network.
func (l *Listening) Prepare(file *config.File) error {
	file.Resolve(&l.TLS.Cert, &l.TLS.Key)
	host, _, err := net.SplitHostPort(l.Listen)
	switch {
	case err != nil:
		return config.Errorf("listen", "should look like 127.0.0.1:8400 or :443")
	case (l.TLS.Cert == "") != (l.TLS.Key == ""):
		return config.Errorf("tls", "needs both cert and key")
	case l.TLS.Cert != "" && l.TLS.ACME != "":
		return config.Errorf("tls", "takes cert and key, or acme, but not both")
	case l.TLS.ACME != "":
		return config.Within("tls.acme", CheckURL(l.TLS.ACME))
	case !l.TLS.On() && !l.BehindProxy && !IsLoopback(host):
		return config.Errorf("tls", "is missing, and plain HTTP is only for loopback; give tls.cert and tls.key, or set behind_proxy")
	}
	return nil
}

// An Applicant is what a server needs to get its certificate by ACME.
type Applicant struct {
	Host  string
	Cache autocert.Cache
	HTTP  *http.Client
}

// Open starts to listen, with a certificate from files if it has one.
func (l *Listening) Open(ctx context.Context, log *slog.Logger) (net.Listener, error) {
	if l.TLS.ACME != "" {
		return nil, config.Errorf("tls.acme", "is only for `hansa serve`; give tls.cert and tls.key")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", l.Listen)
	if err != nil {
		return nil, err
	}
	return l.Secure(listener, Applicant{}, log)
}

// Secure bounds a listener's connections and, if the settings say so, puts TLS on them.
func (l *Listening) Secure(listener net.Listener, a Applicant, log *slog.Logger) (net.Listener, error) {
	listener = impatientListener{netutil.LimitListener(listener, maxConnections)}
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case l.TLS.ACME != "":
		manager := &autocert.Manager{
			Prompt: autocert.AcceptTOS, HostPolicy: autocert.HostWhitelist(a.Host), Cache: a.Cache, Email: l.TLS.Email,
			Client: &acme.Client{DirectoryURL: l.TLS.ACME, HTTPClient: a.HTTP},
		}
		settings.NextProtos = []string{"http/1.1", acme.ALPNProto}
		settings.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName == "" { // as a load balancer's check comes
				hello.ServerName = a.Host
			}
			certificate, err := manager.GetCertificate(hello)
			if err != nil && hello.ServerName == a.Host {
				log.Error("there is no certificate from ACME", "error", err)
			}
			return certificate, err
		}
	case l.TLS.Cert != "":
		files := &certificateFiles{TLS: l.TLS, log: log}
		if err := files.load(); err != nil {
			return nil, errors.Join(config.Within("tls", err), listener.Close())
		}
		settings.GetCertificate = files.current
	default:
		return listener, nil
	}
	return tls.NewListener(listener, settings), nil
}

// An impatientListener drops callers that stop reading their answer.
type impatientListener struct{ net.Listener }

func (l impatientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return impatientWriter{conn}, nil
}

type impatientWriter struct{ net.Conn }

func (c impatientWriter) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(Patience)) // on a closed connection the write fails anyway
	return c.Conn.Write(p)
}
