//go:build lab

package lab_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hansa/adapters"
	"hansa/adapters/clouds"
	"hansa/adapters/hdfs"
	"hansa/adapters/storetest"
	"hansa/internal/network"
	"hansa/internal/signin"
	"hansa/sts"
	"hansa/sts/ststest"
	"hansa/test/lab"
)

// lake is HDFS with two NameNodes, which trusts the real token service.
type lake struct {
	*lab.Hadoop
	sts    *ststest.Server
	config clouds.Config
	hc     *http.Client
	grants map[string]string // by person
}

const (
	lakeParty, pondParty = "urn:hansa:site:lake", "urn:hansa:site:pond"
	lakeBlock            = 1 << 20
)

func startLake(t testing.TB) *lake {
	l := &lake{sts: ststest.New(t), hc: must(network.Loopback("")), grants: map[string]string{}}
	l.trust(t, time.Minute)
	must(l.sts.Accounts.Add(t.Context(), lab.HadoopAdmin, ststest.Password, nil))
	for _, name := range []string{ststest.User, lab.HadoopAdmin} {
		l.grants[name] = must(l.sts.Broker.JobGrant(t.Context(), must(l.sts.SignInAs(t, name, ststest.Password)).AccessToken, "job"))
	}
	settings := hdfs.Settings(must(sts.PinnedCertificate(t.Context(), l.sts.Config, l.sts.DB, l.sts.Box, lakeParty)), l.sts.URL+"/")
	settings["dfs.blocksize"], settings["dfs.ls.limit"] = "1m", "100"
	var err error
	if l.Hadoop, err = lab.StartHadoop(t.Context(), t.TempDir(), lab.HadoopOptions{Standby: true, Settings: settings}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { want(t, "close", l.Close(), nil) })
	l.config = clouds.Config{Cloud: "hadoop", Hadoop: &hdfs.Config{NameServices: map[string][]string{
		"lab":  {l.NameNodes[1], l.NameNodes[0]}, // the standby first
		"gone": {"http://127.0.0.1:1"},
	}}}
	return l
}

// trust makes two clusters parties of the token service.
func (l *lake) trust(t testing.TB, lifetime time.Duration) {
	parties := slices.DeleteFunc(l.sts.Config.Parties, func(p sts.Party) bool { return p.Pinned })
	for _, party := range []string{lakeParty, pondParty} {
		parties = append(parties, sts.Party{
			Identifier: party, Audience: hdfs.Audience, Clients: []string{signin.BrokerClient}, Lifetime: lifetime,
			Pinned: true, Accounts: map[string]string{l.sts.Account.Subject: "asmith"},
		})
	}
	l.sts.Config.Parties = parties
	l.sts.Reload(t)
}

func (l *lake) source(person, party string) adapters.CredentialSource {
	return func(ctx context.Context) (adapters.Credential, error) {
		token, err := l.sts.Broker.Redeem(ctx, l.grants[person], party, nil)
		if err != nil {
			return adapters.Credential{}, err
		}
		access := []adapters.Access{{URL: adapters.URL{Scheme: "hdfs", Bucket: "lab"}}}
		return l.config.Exchange(ctx, l.hc, adapters.Identity{Token: token.AccessToken}, access)
	}
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// open returns ana's store, whose requests go through rt.
func (l *lake) open(t testing.TB, rt http.RoundTripper) *adapters.Store {
	return must(l.config.Open(t.Context(), &http.Client{Transport: rt}, "lab", l.source(ststest.User, lakeParty)))
}

// ask sends ana's own request to whichever NameNode takes it.
func (l *lake) ask(t testing.TB, method, pathAndQuery string, reply any) {
	t.Helper()
	for _, node := range l.NameNodes {
		req := must(http.NewRequestWithContext(t.Context(), method, node+"/webhdfs/v1/"+pathAndQuery+"&user.name=asmith", nil))
		hdfs.Authorize(req, must(l.source(ststest.User, lakeParty)(t.Context())))
		resp, err := l.hc.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		body := must(io.ReadAll(resp.Body))
		if _ = resp.Body.Close(); resp.StatusCode == http.StatusOK && json.Unmarshal(body, &reply) == nil {
			return
		}
		t.Logf("%s: %s", resp.Status, body)
	}
	t.Fatalf("no NameNode takes %s", pathAndQuery)
}

func TestHadoopStore(t *testing.T) {
	t.Parallel()
	l := startLake(t)
	t.Run("Conformance", func(t *testing.T) {
		if testing.Short() {
			t.Skip("it takes 20 seconds")
		}
		faults := &storetest.Faults{Next: l.hc.Transport}
		storetest.Run(t, storetest.Subject{Store: l.open(t, faults), Prefix: "suite/", Faults: faults, NoColons: true})
	})
	t.Run("ActsAsThePerson", l.actsAsThePerson)
	t.Run("RefusesTokens", l.refusesTokens)
	t.Run("TokenStaysAtTheNameNodes", l.tokenStaysAtTheNameNodes)
	t.Run("Names", l.names)
	t.Run("ChecksumSparesARead", l.checksumSparesARead)
	t.Run("DamageThatCancelsOut", l.damageThatCancelsOut)
	t.Run("ChangedWhileRead", l.changedWhileRead)
	t.Run("FailoverDuringRename", l.failoverDuringRename)
}

func (l *lake) actsAsThePerson(t *testing.T) {
	l.config.Hadoop.Replication = 2
	defer func() { l.config.Hadoop.Replication = 0 }()
	want(t, "create", write(t, l.open(t, l.hc.Transport), "own/deep/a"), nil)
	type status struct {
		Owner, Permission string
		Replication       int
	}
	for path, expected := range map[string]status{"own": {"asmith", "750", 0}, "own/deep/a": {"asmith", "640", 2}} {
		var reply struct{ FileStatus status }
		if l.ask(t, http.MethodGet, path+"?op=GETFILESTATUS", &reply); reply.FileStatus != expected {
			t.Errorf("%s is %+v, want %+v", path, reply.FileStatus, expected)
		}
	}
	// This person's name in Hansa is that of the cluster's superuser.
	other := must(l.config.Open(t.Context(), l.hc, "lab", l.source(lab.HadoopAdmin, lakeParty)))
	want(t, "create elsewhere", write(t, other, "others/a"), nil)
	want(t, "create", write(t, other, "own/b"), adapters.ErrDenied)
	want(t, "delete", other.DeleteAll(t.Context(), "own/"), adapters.ErrDenied)
	_, err := read(t, other, adapters.Object{Key: "own/deep/a"})
	want(t, "read", err, adapters.ErrDenied)
	_, err = list(t, other, "own/")
	want(t, "list", err, adapters.ErrDenied)
}

func (l *lake) refusesTokens(t *testing.T) {
	l.trust(t, time.Second)
	expired := must(l.source(ststest.User, lakeParty)(t.Context()))
	l.trust(t, time.Minute)
	time.Sleep(time.Until(expired.Expires))
	for name, credential := range map[string]adapters.Credential{
		"expired":           expired,
		"another cluster's": must(l.source(ststest.User, pondParty)(t.Context())),
		"a cloud's":         must(l.source(ststest.User, ststest.Site)(t.Context())),
		"none":              {Subject: lab.HadoopAdmin},
	} {
		before := l.sts.Requests.Load()
		store := must(l.config.Open(t.Context(), l.sts.HTTP, "lab", func(context.Context) (adapters.Credential, error) { return credential, nil }))
		err := write(t, store, "refused")
		if want(t, name, err, adapters.ErrDenied); err == nil || !strings.Contains(err.Error(), "hansa sites hadoop") {
			t.Errorf("%s: %v", name, err)
		}
		if l.sts.Requests.Load() != before {
			t.Errorf("%s: the redirect to the sign-in page was followed", name)
		}
	}
}

func (l *lake) tokenStaysAtTheNameNodes(t *testing.T) {
	var elsewhere atomic.Int64
	store := l.open(t, transport(func(req *http.Request) (*http.Response, error) {
		if !slices.Contains(l.NameNodes, "http://"+req.URL.Host) {
			if elsewhere.Add(1); req.Header.Get("Cookie") != "" || strings.Contains(req.URL.String(), "eyJ") {
				t.Errorf("%s gets a token", req.URL.Host)
			}
		}
		return l.hc.Transport.RoundTrip(req)
	}))
	want(t, "create", write(t, store, "hops/a"), nil)
	if content, err := read(t, store, adapters.Object{Key: "hops/a"}); content != "hops/a" || elsewhere.Load() != 3 {
		t.Errorf("read %q, %v, after %d requests to the DataNode", content, err, elsewhere.Load())
	}
}

// The same bit flips on the way to the DataNode, and again as the file is read back.
func (l *lake) damageThatCancelsOut(t *testing.T) {
	flipped := map[string]bool{}
	flip := func(op string, body *io.ReadCloser) {
		if !flipped[op] && *body != nil {
			content := must(io.ReadAll(*body))
			content[0] ^= 4
			flipped[op], *body = true, io.NopCloser(bytes.NewReader(content))
		}
	}
	store := l.open(t, transport(func(req *http.Request) (*http.Response, error) {
		op, toDataNode := req.URL.Query().Get("op"), !slices.Contains(l.NameNodes, "http://"+req.URL.Host)
		if toDataNode && op == "CREATE" {
			flip(op, &req.Body)
		}
		resp, err := l.hc.Transport.RoundTrip(req)
		if toDataNode && op == "OPEN" && err == nil {
			flip(op, &resp.Body)
		}
		return resp, err
	}))
	want(t, "create", write(t, store, "flips/a"), nil)
	if content, err := read(t, store, adapters.Object{Key: "flips/a"}); content != "flips/a" || len(flipped) != 2 {
		t.Errorf("read %q, %v, after flips in %v", content, err, flipped)
	}
}

func (l *lake) names(t *testing.T) {
	store := l.open(t, l.hc.Transport)
	want(t, "create", errors.Join(write(t, store, "names/file"), write(t, store, "names/dir/a")), nil)
	for _, key := range []string{"a:b/c", strings.Repeat("é", 128), ".reserved/raw/a", "names/.snapshot/a", "names/.hansa-tmp-A", "names/file/below"} {
		want(t, key, write(t, store, key), adapters.ErrInvalid)
	}
	want(t, "a directory's name", write(t, store, "names/dir"), adapters.ErrExists)
	if objects, err := list(t, store, "names/"); len(objects) != 2 {
		t.Errorf("listed %v, %v", objects, err)
	}
	_, err := l.config.Open(t.Context(), l.hc, "other", nil)
	if want(t, "an unknown name service", err, adapters.ErrInvalid); err == nil || !strings.Contains(err.Error(), "gone, lab") {
		t.Errorf("an unknown name service gives %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := must(l.config.Open(ctx, l.hc, "gone", l.source(ststest.User, lakeParty))).Stat(ctx, "names/file"); err == nil {
		t.Error("one name service answers for another")
	}
}

func (l *lake) checksumSparesARead(t *testing.T) {
	store := l.open(t, transport(func(req *http.Request) (*http.Response, error) {
		if req.URL.Query().Get("op") == "OPEN" {
			t.Errorf("%s was read back", req.URL.Path)
		}
		return l.hc.Transport.RoundTrip(req)
	}))
	for _, size := range []int{1, 512, 513, lakeBlock, 2 * lakeBlock, 2*lakeBlock + 1, 5*lakeBlock - 7} {
		content := bytes.Repeat([]byte("seven b"), size)[:size]
		want(t, "create", store.Create(t.Context(), "sums/a", bytes.NewReader(content), int64(size)), nil)
		want(t, "delete", store.Delete(t.Context(), "sums/a"), nil)
	}
}

// changedWhileRead has more blocks than a DataNode looks up at once, and more bytes than sockets buffer.
func (l *lake) changedWhileRead(t *testing.T) {
	const size = 32 * lakeBlock
	store := l.open(t, l.hc.Transport)
	fill := func(key string, b byte) {
		want(t, "create", store.Create(t.Context(), key, bytes.NewReader(bytes.Repeat([]byte{b}, size)), size), nil)
	}
	move := func(from, to string) {
		l.ask(t, http.MethodPut, from+"?op=RENAME&destination="+url.QueryEscape("/"+to), nil)
	}
	fill("swap/a", 'A')
	fill("swap/b", 'B')
	during := func(key string, change func()) ([]byte, error) {
		r := must(store.Open(t.Context(), adapters.Object{Key: key}, 0))
		defer r.Close()
		change()
		return io.ReadAll(r)
	}
	got, err := during("swap/a", func() { move("swap/a", "swap/old"); move("swap/b", "swap/a") })
	if err != nil || bytes.Count(got, []byte("A")) != size {
		t.Errorf("a file whose name was taken gave %d of its own bytes and %d of the other's, %v",
			bytes.Count(got, []byte("A")), bytes.Count(got, []byte("B")), err)
	}
	_, err = during("swap/old", func() { l.ask(t, http.MethodPost, "swap/old?op=TRUNCATE&newlength=1048576", nil) })
	want(t, "truncated", err, adapters.ErrChanged)
}

func (l *lake) failoverDuringRename(t *testing.T) {
	var failed atomic.Bool
	store := l.open(t, transport(func(req *http.Request) (*http.Response, error) {
		resp, err := l.hc.Transport.RoundTrip(req)
		if err != nil || resp.StatusCode != http.StatusOK || req.URL.Query().Get("op") != "RENAME" || failed.Swap(true) {
			return resp, err
		}
		return nil, errors.Join(io.ErrUnexpectedEOF, resp.Body.Close(), l.Failover(req.Context()))
	}))
	want(t, "create", write(t, store, "failover/a"), nil)
	want(t, "create afterwards", write(t, store, "failover/b"), nil)
	if content, err := read(t, store, adapters.Object{Key: "failover/a"}); content != "failover/a" || !failed.Load() {
		t.Errorf("read %q, %v", content, err)
	}
}

func BenchmarkHDFS(b *testing.B) {
	l := startLake(b)
	storetest.Benchmark(b, l.open(b, l.hc.Transport), "bench/")
}
