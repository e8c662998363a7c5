package broker_test

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"

	"hansa/cmd/hansa/server"
	"hansa/federation/api"
	"hansa/federation/broker"
	"hansa/federation/job"
	"hansa/internal/database"
	"hansa/internal/database/dbtest"
	"hansa/internal/network"
	"hansa/internal/signin"
	"hansa/mapreduce"
	"hansa/sts/accounts"
)

// Sites a and b have built-in agents. At site c the test itself is the agent.
const settingsText = `
url: %q
database: {broker: %q}
jurisdiction: eu
lease: %s
drain: 0s
sites:
  - {name: a, cloud: directory, jurisdiction: eu, stores: [{url: "site://a/data/"}, {url: "site://a/closed/"}], prices: {egress: 0.1, compute: 0.01, start: 0.5}}
  - {name: b, cloud: directory, jurisdiction: eu, stores: [{url: "site://b/data/"}], prices: {egress: 0.2, compute: 0.01}}
  - {name: c, cloud: directory, jurisdiction: eu, stores: [{url: "site://c/data/"}], prices: {egress: 9, compute: 9}}
agreements:
  - {site: a, who: {group: analysts}, allow: [read, write, run]}
  - {site: b, who: {group: analysts}, allow: [read, write, run, credentials]}
  - {site: c, who: {group: analysts}, allow: [read, write, run]}
agents:
  - {site: a, programs: builtin, directories: {data: a, closed: closed}, stores: ["site://a/data/"]}
  - {site: b, programs: builtin, directories: {data: b}}
`

// A hansa is a whole server in this process.
type hansa struct {
	*testing.T
	dir, url   string
	settings   *server.Settings
	http       *http.Client
	db, people *database.DB // the broker's and the token service's
	accounts   *accounts.Store
	stop       func()
}

// each runs a test on every database engine.
func each(t *testing.T, lease time.Duration, test func(h *hansa)) {
	t.Parallel()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	dbtest.EachSource(t, func(t *testing.T, source string) {
		h := &hansa{T: t, dir: t.TempDir()}
		listener := h.listen("127.0.0.1:0")
		h.url = "http://" + listener.Addr().String()
		for name, text := range map[string]string{
			"hansa.yaml": fmt.Sprintf(settingsText, h.url, source, lease), "a/in/1": "x y\n", "b/in/2": "y\n", "closed/3": "z\n",
		} {
			h.must(os.MkdirAll(filepath.Dir(h.path(name)), 0o755), os.WriteFile(h.path(name), []byte(text), 0o644))
		}
		h.settings = get(server.Load(h.path("hansa.yaml")))(h)
		h.must(h.settings.CreateState())
		h.http = get(network.Loopback(""))(h)
		h.db = get(database.Open(t.Context(), source))(h)
		defer h.db.Close()
		h.people = get(database.Open(t.Context(), h.settings.Database.STS))(h)
		defer h.people.Close()
		h.accounts = get(accounts.Open(t.Context(), h.people))(h)
		h.start(listener)
		defer func() { h.stop() }()
		test(h)
	})
}

func (h *hansa) must(errs ...error) {
	h.Helper()
	if err := errors.Join(errs...); err != nil {
		h.Fatal(err)
	}
}

func get[T any](v T, err error) func(*hansa) T {
	return func(h *hansa) T {
		h.Helper()
		h.must(err)
		return v
	}
}

func status[T any](_ T, err error) int {
	if err == nil {
		return http.StatusOK
	}
	return api.Status(err)
}

func (h *hansa) path(name string) string { return filepath.Join(h.dir, name) }

func (h *hansa) listen(address string) net.Listener {
	return get(new(net.ListenConfig).Listen(h.Context(), "tcp", address))(h)
}

func (h *hansa) start(listener net.Listener) {
	ctx, cancel := context.WithCancel(h.Context())
	ready, done := make(chan struct{}), make(chan error, 1)
	s := &server.Server{Settings: h.settings, Listener: listener, HTTP: h.http, Log: slog.New(slog.DiscardHandler), Ready: func() { close(ready) }}
	go func() { done <- s.Run(ctx) }()
	select {
	case err := <-done:
		h.Fatal(err)
	case <-ready:
	}
	h.stop = sync.OnceFunc(func() {
		cancel()
		h.must(<-done)
		h.http.CloseIdleConnections()
	})
}

func (h *hansa) restart() {
	h.stop()
	h.start(h.listen(h.settings.Listen))
}

func (h *hansa) client(token string) api.Client {
	return api.Client{Server: h.url, HTTP: &http.Client{
		Transport: &oauth2.Transport{Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}), Base: h.http.Transport},
	}}
}

func (h *hansa) person(name string, groups ...string) api.Client {
	return h.client(h.signIn(name, groups...))
}

// signIn adds an account, and returns its access token.
func (h *hansa) signIn(name string, groups ...string) string {
	const password = "a long password"
	get(h.accounts.Add(h.Context(), name, password, groups))(h)
	return get(signin.Browser(h.Context(), h.http, h.url, func(page string) error {
		return signin.FillForm(h.Context(), h.http, page, name, password)
	}))(h).AccessToken
}

func (h *hansa) enrol(token string) (api.Client, error) {
	key := get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(h)
	public := get(jose.JSONWebKey{Key: key.Public()}.MarshalJSON())(h)
	agent, err := api.Client{Server: h.url, HTTP: h.http}.Enrol(h.Context(), api.Enrolment{Token: token, Key: public})
	return api.Client{Server: h.url, HTTP: signin.NewService(h.http, h.url, agent.ID, key).Client(signin.BrokerResource)}, err
}

// agent enrols an agent at site c.
func (h *hansa) agent() api.Client {
	return get(h.enrol(get(broker.Invite(h.Context(), h.db, "c"))(h)))(h)
}

func (h *hansa) fetch(client *http.Client, path string) (status int, body []byte) {
	resp, err := client.Do(get(http.NewRequestWithContext(h.Context(), http.MethodGet, h.url+path, nil))(h))
	h.must(err)
	defer resp.Body.Close()
	return resp.StatusCode, get(io.ReadAll(resp.Body))(h)
}

func (h *hansa) take(agent api.Client) api.Assignment {
	h.Helper()
	offer := get(agent.Poll(h.Context(), api.Poll{}))(h)
	if offer.Assignment == nil {
		h.Fatal("no task came")
	}
	return *offer.Assignment
}

func wordCount(output string, inputs ...string) api.Submission {
	sum := mapreduce.ParseProgram("builtin:sum")
	if inputs == nil {
		inputs = []string{"site://a/data/in", "site://b/data/in"}
	}
	return api.Submission{Spec: job.Spec{
		Inputs: inputs, Output: cmp.Or(output, "site://a/data/out"),
		Job: mapreduce.Job{Mapper: mapreduce.ParseProgram("builtin:words"), Combiner: sum, Reducer: sum},
	}}
}

// stuck is a job whose first task waits for the agent at site c.
func stuck(output string) api.Submission { return wordCount("site://c/data/" + output) }

func (h *hansa) submit(who api.Client, s api.Submission) string {
	h.Helper()
	return get(who.Submit(h.Context(), rand.Text(), s))(h).ID
}

func (h *hansa) wait(who api.Client, id string, want job.State) api.Job {
	h.Helper()
	j := get(who.Job(h.Context(), id, 25*time.Second))(h)
	if j.State != want {
		h.Fatalf("want %s, got %+v", want, j)
	}
	return j
}

func (h *hansa) wantRows(want []string, query string, args ...any) {
	h.Helper()
	if got := get(database.All(h.Context(), h.db, database.Column[string], query, args...))(h); !slices.Equal(got, want) {
		h.Errorf("%s gave %q, want %q", query, got, want)
	}
}

func (h *hansa) eventually(what string, done func() bool) {
	h.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.Fatal("never saw " + what)
		}
	}
}
