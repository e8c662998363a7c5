//go:build lab && linux

package fleet

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"hansa/test/idp"
)

// loopbackDNS answers that every name is this machine.
func loopbackDNS(t *testing.T) string {
	conn := get(net.ListenPacket("udp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			var m dnsmessage.Message
			if err != nil || m.Unpack(packet[:n]) != nil {
				return
			}
			if m.Response = true; m.Questions[0].Type == dnsmessage.TypeA {
				m.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET}, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
				}}
			}
			answer, _ := m.Pack()
			_, _ = conn.WriteTo(answer, from)
		}
	}()
	return conn.LocalAddr().String()
}

// TestFaultsACME has Pebble, Let's Encrypt's test authority, check one node. The other then needs no authority.
func TestFaultsACME(t *testing.T) {
	f := newFleet(t)
	directory, management := get(FreeAddress())(t), get(FreeAddress())(t)
	port := func(address string) string { return strings.TrimPrefix(address, "127.0.0.1:") }
	must(t, f.Write("pebble.json", fmt.Sprintf(`{"pebble": {"listenAddress": %q, "managementListenAddress": %q, "certificate": "cert.pem", "privateKey": "key.pem", "tlsPort": %s}}`,
		directory, management, port(f.Nodes[0].Address))))
	cmd := exec.CommandContext(context.Background(), "pebble", "-config", "pebble.json", "-dnsserver", loopbackDNS(t))
	cmd.Dir, cmd.Env = f.Dir, []string{"PEBBLE_VA_NOSLEEP=1"}
	pebble := get(idp.Start(t.Context(), cmd, f.Path("pebble.log"), func() bool { return idp.Listening(port(directory))() && idp.Listening(port(management))() }))(t)
	defer pebble.Stop()
	_, root := fetch(t, f.HTTP, "https://"+management+"/roots/0")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(root))

	for _, n := range f.Nodes {
		must(t, f.Write(n.Name+".yaml", fmt.Sprintf("{url: 'https://sso.example', serve: tokens, listen: %q, ca: cert.pem, jurisdiction: eu, tls: {acme: 'https://%s/dir'}, database: {sts: %q}}",
			n.Address, directory, f.Postgres.Source("sts"))), n.Start(t.Context()))
		hc := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "sso.example"}}}
		if status, _ := fetch(t, hc, "https://"+n.Address+"/readyz"); status != http.StatusOK {
			t.Errorf("node %s answers %d", n.Name, status)
		}
		pebble.Stop()
	}
}
