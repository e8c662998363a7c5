//go:build lab && linux

package signin

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hansa/internal/network"
	"hansa/sts/secret"
	"hansa/test/idp"
)

func (w *world) processorTime() time.Duration {
	used, err := idp.ProcessorTime(w.Process.Process.Pid)
	w.check(err)
	return used
}

func (w *world) peakMegabytes() (megabytes float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", w.Process.Process.Pid))
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	_, scanErr := fmt.Sscan(line, &megabytes)
	w.check(err, scanErr)
	return megabytes / 1024
}

// BenchmarkSignIn gives the server's own processor time from the sign-in form to a signed SAML token with all the groups.
func BenchmarkSignIn(b *testing.B) {
	const wiki = `parties: [{name: wiki, type: saml, identifier: wiki, reply: "https://wiki.example/", allow: team-0, attributes: [email, groups]}]` + "\n"
	measure := func(w *world, name, user, password string) {
		b.Run(name, func(b *testing.B) {
			signIn := func() {
				w.open(w.URL+"/adfs/ls/idpinitiatedsignon?loginToRp=wiki").submit("UserName", user, "Password", password).says("SAMLResponse")
			}
			cold := w.processorTime()
			signIn()
			warm := w.processorTime()
			for b.Loop() {
				signIn()
			}
			b.ReportMetric((w.processorTime()-warm).Seconds()*1000/float64(b.N), "cpu-ms/op")
			// What the server would have used in that time anyway, which counts while it waits for a slow directory.
			const rest = 3 * time.Second
			before := w.processorTime()
			time.Sleep(rest)
			b.ReportMetric((w.processorTime()-before).Seconds()/rest.Seconds()*b.Elapsed().Seconds()*1000/float64(b.N), "of-which-idle-ms/op")
			b.ReportMetric((warm-cold).Seconds()*1000, "first-cpu-ms")
		})
	}
	w := prepare(b)
	d := w.samba()
	d.crowded("busy")
	d.user("few")
	w.replace(d.Conn, member("team-0"), "member", member("busy"), member("few"))
	w.start(intranet + wiki + d.provider(""))
	measure(w, "Samba/3-groups", "few", password)
	measure(w, "Samba/502-groups", "busy", password)

	w = prepare(b)
	s := w.slapd()
	s.crowded("busy", manyGroups)
	s.user("few")
	w.replace(s.Conn, cn("team-0"), "member", uid("busy"), uid("few"))
	w.operate("users", "groups", idp.User, "team-0")
	w.start(intranet + wiki + "providers: [" + ldapProvider("lab", s.at) + "]")
	measure(w, "OpenLDAP/1-group", "few", password)
	measure(w, "OpenLDAP/500-groups", "busy", password)
	measure(w, "local/with-its-hash", idp.User, idp.Password)
}

type forwarded struct {
	http.RoundTripper
	next *atomic.Int64
}

// RoundTrip gives each request an address of its own, so that no limit spares the server its work.
func (f forwarded) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	n := f.next.Add(1)
	req.Header.Set("X-Forwarded-For", fmt.Sprintf("198.%d.%d.%d", 18+n>>16&1, n>>8&255, n&255))
	return f.RoundTripper.RoundTrip(req)
}

// timings are of tokens for a client, and of sign-ins on the intranet.
type timings struct{ tokens, signIns []time.Duration }

// take adds one sign-in, and some tokens.
func (all *timings) take(w *world) {
	timed := func(times *[]time.Duration, request func() answer) {
		start := time.Now()
		w.want("the refusal", request().Reason, "")
		*times = append(*times, time.Since(start))
	}
	for range 5 {
		timed(&all.tokens, func() answer {
			return w.token(url.Values{"client_id": {"robot"}, "client_secret": {password}, "grant_type": {"client_credentials"}, "resource": {"urn:api"}})
		})
	}
	timed(&all.signIns, func() answer { return w.try(idp.User, idp.Password) })
}

// flood guesses from 400 connections.
func flood(t testing.TB, guesses int64) (w *world, before, during timings) {
	w = prepare(t)
	settings, err := os.ReadFile(w.path("hansa.yaml"))
	w.check(err, w.Write("hansa.yaml", string(settings)+"behind_proxy: true\n"))
	w.start(intranet + `clients: [{id: app, redirect: "https://app.example/", passwords: true}, {id: robot, secret_sha256: ` + secret.Hash(password) + `}]
parties: [{name: api, type: oauth, identifier: "urn:api", clients: robot}]`)
	for range 20 {
		before.take(w)
	}
	server, sent, connections := *w.Server, new(atomic.Int64), network.Base(w.HTTP).Clone()
	connections.MaxIdleConns, connections.MaxIdleConnsPerHost = 400, 400
	server.HTTP = &http.Client{Transport: forwarded{connections, sent}}
	strangers := &world{&server, t, w.host}
	var crowd sync.WaitGroup
	for i := range 400 {
		crowd.Go(func() {
			for sent.Load() < guesses && t.Context().Err() == nil {
				if strangers.try([]string{idp.User, secret.New()}[i%2], "a guess").Error != "invalid_grant" {
					time.Sleep(time.Second) // as far as a real network's delay would slow it
				}
			}
		})
	}
	defer crowd.Wait()
	for sent.Load() < guesses && !t.Failed() {
		during.take(w)
	}
	return w, before, during
}

func TestSignInDuringAFlood(t *testing.T) {
	// Without a bound, 400 hashes at once would take 7,600 MB.
	if w, _, _ := flood(t, 3000); w.peakMegabytes() > 300 {
		t.Errorf("the server grew to %.0f MB", w.peakMegabytes())
	}
}

func BenchmarkFlood(b *testing.B) {
	for b.Loop() {
		w, before, during := flood(b, 10_000)
		b.ReportMetric(w.peakMegabytes(), "peak-MB")
		report := func(name string, times []time.Duration, percentile int) {
			slices.Sort(times)
			b.ReportMetric(times[len(times)*percentile/100].Seconds()*1000, fmt.Sprintf("%s-p%d-ms", name, percentile))
		}
		for name, all := range map[string]timings{"calm": before, "flood": during} {
			report(name+"-token", all.tokens, 50)
			report(name+"-token", all.tokens, 99)
			report(name+"-sign-in", all.signIns, 50)
		}
	}
}
