// Package network makes Hansa's HTTP clients and holds its rule for plain HTTP.
package network

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"time"

	"hansa/internal/config"
)

// IsLoopback reports whether host, a name or address without a port, is this machine.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

// CheckURL accepts an https URL, or an http URL on loopback.
func CheckURL(raw string) error {
	u, err := url.Parse(raw)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return fmt.Errorf("%q is not a URL like https://host", raw)
	case u.User != nil:
		return fmt.Errorf("%s must not hold a user name or password", u.Redacted())
	case u.Scheme == "http" && !IsLoopback(u.Hostname()):
		return fmt.Errorf("%s: plain http is only for loopback; use https", raw)
	}
	return nil
}

// Client returns a client that trusts the system's authorities and those in
// caFile, which may be empty. It bounds connecting and waiting for a reply.
// A body, which can be large, only has to keep moving.
func Client(caFile string) (*http.Client, error) { return client(caFile, false) }

// Loopback is Client with no proxy and a dialer that refuses other machines.
func Loopback(caFile string) (*http.Client, error) { return client(caFile, true) }

func client(caFile string, loopbackOnly bool) (*http.Client, error) {
	dialer := &net.Dialer{Timeout: 15 * time.Second, KeepAlive: 30 * time.Second}
	transport := &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           dialer.DialContext,
		TLSClientConfig:       &tls.Config{MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:   15 * time.Second,
		ResponseHeaderTimeout: 2 * time.Minute,
		ExpectContinueTimeout: time.Second,
		IdleConnTimeout:       90 * time.Second,
		MaxIdleConnsPerHost:   256,  // small objects are fetched many at a time
		DisableCompression:    true, // a stored object's bytes must arrive as stored
	}
	if loopbackOnly {
		transport.Proxy = nil
		transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			if host, _, _ := net.SplitHostPort(address); !IsLoopback(host) {
				return nil, fmt.Errorf("refusing to dial %s: not loopback", address)
			}
			return dialer.DialContext(ctx, network, address)
		}
	}
	transport.DialContext = Impatient(transport.DialContext, Patience)
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("read the certificate authority: %w", err)
		}
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if text, _ := config.Text(pem); !roots.AppendCertsFromPEM([]byte(text)) {
			return nil, fmt.Errorf("%s holds no PEM certificate; on Windows, export it as Base-64", caFile)
		}
		transport.TLSClientConfig.RootCAs = roots
	}
	return &http.Client{Transport: transport, CheckRedirect: checkRedirect}, nil
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) >= 10 {
		return errors.New("too many redirects")
	}
	return CheckURL(next.URL.Scheme + "://" + next.URL.Host)
}
