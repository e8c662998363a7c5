package lab_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"hansa/adapters"
	"hansa/adapters/storetest"
	"hansa/internal/network"
	"hansa/test/lab"
)

// cloud is a running cloud with the buckets "data" and "other", and the checks that all clouds share.
type cloud struct {
	*lab.Cloud
	iss *issuer
	hc  *http.Client
}

type startFunc func(context.Context, string, lab.Issuer, ...string) (*lab.Cloud, error)

func startCloud(t testing.TB, start startFunc) *cloud {
	iss := startIssuer(t)
	running, err := start(t.Context(), t.TempDir(), iss.Issuer, "data", "other")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { want(t, "close", running.Close(), nil) })
	return &cloud{running, iss, must(network.Loopback(""))}
}

func want(t testing.TB, what string, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("%s: got error %v, want %v", what, err, kind)
	}
}

func (c *cloud) access(bucket, key string, write bool) adapters.Access {
	return adapters.Access{URL: adapters.URL{Scheme: c.Config.Scheme(), Bucket: bucket, Key: key}, Write: write}
}

func (c *cloud) identity(changes claims) adapters.Identity {
	return adapters.Identity{Token: c.iss.token(c.Config.Audience(), changes), Role: c.Role, Session: "job 7/é"}
}

func (c *cloud) open(t testing.TB, hc *http.Client, bucket string, id adapters.Identity, access ...adapters.Access) *adapters.Store {
	store := must(c.Config.Open(t.Context(), hc, bucket, func(ctx context.Context) (adapters.Credential, error) {
		return c.Config.Exchange(ctx, c.hc, id, access)
	}))
	t.Cleanup(func() { want(t, "close", store.Close(), nil) })
	return store
}

func (c *cloud) seed(t testing.TB, bucket string, keys ...string) {
	admin := must(c.Admin(t.Context(), bucket))
	defer admin.Close()
	for _, key := range keys {
		want(t, "seed", write(t, admin, key), nil)
	}
}

func write(t testing.TB, store *adapters.Store, key string) error {
	return store.Create(t.Context(), key, strings.NewReader(key), int64(len(key)))
}

func read(t testing.TB, store *adapters.Store, obj adapters.Object) (string, error) {
	r, err := store.Open(t.Context(), obj, 0)
	if err != nil {
		return "", err
	}
	defer r.Close()
	content, err := io.ReadAll(r)
	return string(content), err
}

func list(t testing.TB, store *adapters.Store, prefix string) (objects []adapters.Object, err error) {
	err = store.List(t.Context(), prefix, func(o adapters.Object) error {
		objects = append(objects, o)
		return nil
	})
	return objects, err
}

// conformance runs the suite with a credential as narrow as a task's.
func (c *cloud) conformance(t *testing.T) {
	faults := &storetest.Faults{Next: c.hc.Transport}
	storetest.Run(t, storetest.Subject{
		Store:  c.open(t, &http.Client{Transport: faults}, "data", c.identity(nil), c.access("data", "suite/", true)),
		Prefix: "suite/", Faults: faults, RacyCreate: c.Config.Cloud == "openstack",
		WholeCopy: map[string]int{"aws": 256 << 20}[c.Config.Cloud],
	})
}

func (c *cloud) refusesTokens(t *testing.T) {
	access := []adapters.Access{c.access("data", "", false)}
	_, err := c.Config.Exchange(t.Context(), c.hc, c.identity(nil), access)
	want(t, "a good token", err, nil)
	forger := *c
	forger.iss = &issuer{c.iss.Issuer, newKey()}
	now := time.Now().Unix()
	for name, id := range map[string]adapters.Identity{
		"another group":       c.identity(claims{"groups": []string{"staff"}}),
		"a similar group":     c.identity(claims{"groups": []string{lab.Writers + "2", "x" + lab.Writers}}),
		"an empty group list": c.identity(claims{"groups": []string{}}),
		"no groups":           c.identity(claims{"groups": nil}),
		"another audience":    c.identity(claims{"aud": "wiki"}),
		"another issuer":      c.identity(claims{"iss": c.iss.URL + "2"}),
		"an expired token":    c.identity(claims{"iat": now - 600, "exp": now - 120}),
		"another key":         forger.identity(nil),
	} {
		for _, id.Role = range []string{c.Role, c.ReaderRole} {
			_, err := c.Config.Exchange(t.Context(), c.hc, id, access)
			if want(t, name, err, adapters.ErrDenied); err != nil && strings.Contains(err.Error(), id.Token) {
				t.Errorf("%s: the error shows the token", name)
			}
		}
	}
}

// readersOnlyRead asks for write access, as a broker with a wrong agreement would.
func (c *cloud) readersOnlyRead(t *testing.T) {
	c.seed(t, "data", "readers/a")
	reader := c.identity(claims{"sub": "u-91c2", "groups": []string{lab.Readers}})
	for _, reader.Role = range []string{c.Role, c.ReaderRole} {
		store := c.open(t, c.hc, "data", reader, c.access("data", "readers/", true))
		want(t, "create", write(t, store, "readers/b"), adapters.ErrDenied)
		want(t, "delete", store.Delete(t.Context(), "readers/a"), adapters.ErrDenied)
	}
	store := c.open(t, c.hc, "data", reader, c.access("data", "readers/", false))
	objects, err := list(t, store, "readers/")
	if err != nil || len(objects) != 1 {
		t.Fatalf("a reader lists %v, %v", objects, err)
	}
	if content, err := read(t, store, objects[0]); content != "readers/a" {
		t.Errorf("a reader reads %q, %v", content, err)
	}
}

func (c *cloud) staysInPrefix(t *testing.T) {
	outside := []string{"p/in2/a", "p/in.txt", "p/one.txt2", "p/out2/a", "p/secret", "p/there/a"}
	prefixes := []string{"", "p/", "p/in2/", "p/there/"}
	if c.Config.Cloud != "aws" { // SeaweedFS ignores case in a policy
		outside, prefixes = append(outside, "p/IN/a"), append(prefixes, "p/IN/")
	}
	c.seed(t, "data", append(outside, "p/in/a", "p/one.txt")...)
	c.seed(t, "other", "p/in/a", "p/there/a")
	access := []adapters.Access{
		c.access("data", "p/in", false), c.access("data", "p/one.txt", false),
		c.access("data", "p/out/", true), c.access("other", "p/there/", false),
	}
	store, other := c.open(t, c.hc, "data", c.identity(nil), access...), c.open(t, c.hc, "other", c.identity(nil), access...)

	want(t, "create inside", write(t, store, "p/out/a"), nil)
	for _, key := range []string{"p/in/a", "p/one.txt", "p/out/a"} {
		if content, err := read(t, store, adapters.Object{Key: key}); content != key {
			t.Errorf("read %s: %q, %v", key, content, err)
		}
	}
	for prefix, store := range map[string]*adapters.Store{"p/in/": store, "p/out/": store, "p/there/": other} {
		if objects, err := list(t, store, prefix); len(objects) != 1 || err != nil {
			t.Errorf("list %s: %v, %v", prefix, objects, err)
		}
	}
	for _, key := range []string{"p/in", "p/in/none"} {
		_, err := store.Stat(t.Context(), key)
		want(t, "stat "+key, err, adapters.ErrNotFound)
	}

	denied := func(store *adapters.Store, key string) {
		_, err := read(t, store, adapters.Object{Key: key})
		want(t, "read "+key, err, adapters.ErrDenied)
		_, err = store.Stat(t.Context(), key)
		want(t, "stat "+key, err, adapters.ErrDenied)
		want(t, "create "+key, write(t, store, key+"-new"), adapters.ErrDenied)
		want(t, "delete "+key, store.Delete(t.Context(), key), adapters.ErrDenied)
	}
	for _, key := range outside {
		denied(store, key)
	}
	denied(other, "p/in/a")
	for _, prefix := range prefixes {
		_, err := list(t, store, prefix)
		want(t, "list "+prefix, err, adapters.ErrDenied)
	}
	want(t, "create where it may read", write(t, store, "p/in/b"), adapters.ErrDenied)
	want(t, "delete where it may read", store.Delete(t.Context(), "p/in/a"), adapters.ErrDenied)
	want(t, "create in parts outside", writeLarge(t, store, "p/large"), adapters.ErrDenied)
	if content, err := read(t, store, adapters.Object{Key: "p/in/../secret"}); err == nil {
		t.Errorf("a path through .. reads %q", content)
	}
}

// oddPrefixes checks that a prefix means itself, whatever a policy's language makes of its characters.
func (c *cloud) oddPrefixes(t *testing.T, names ...string) {
	c.seed(t, "data", "odd/x/a")
	for _, name := range names {
		prefix := "odd/" + name + "/"
		store := c.open(t, c.hc, "data", c.identity(nil), c.access("data", prefix, true))
		want(t, "create below "+name, write(t, store, prefix+"a"), nil)
		if objects, err := list(t, store, prefix); len(objects) != 1 {
			t.Errorf("list %s: %v, %v", prefix, objects, err)
		}
		_, err := read(t, store, adapters.Object{Key: "odd/x/a"})
		want(t, "read beside "+name, err, adapters.ErrDenied)
	}
}

// renews uses a credential that the cloud has let lapse, without the store knowing when it would.
func (c *cloud) renews(t *testing.T) {
	c.seed(t, "data", "renew/a")
	end := time.Now().Add(2 * time.Second).Truncate(time.Second)
	access := []adapters.Access{c.access("data", "renew/", false)}
	lapsed := must(c.Config.Exchange(t.Context(), c.hc, c.identity(claims{"exp": end.Unix()}), access))
	if lapsed.Expires.After(end.Add(time.Second)) {
		t.Fatalf("the credential lasts until %v and the token until %v", lapsed.Expires, end)
	}
	lapsed.Expires = time.Time{}
	time.Sleep(time.Until(end) + 1100*time.Millisecond)
	calls := 0
	store := must(c.Config.Open(t.Context(), c.hc, "data", func(ctx context.Context) (adapters.Credential, error) {
		if calls++; calls == 1 {
			return lapsed, nil
		}
		return c.Config.Exchange(ctx, c.hc, c.identity(nil), access)
	}))
	defer store.Close()
	if _, err := store.Stat(t.Context(), "renew/a"); err != nil || calls != 2 {
		t.Errorf("after %d credentials: %v", calls, err)
	}
}

// raw sends the administrator's request with header's pairs of name and value, and returns the body.
func (c *cloud) raw(t *testing.T, method, url, body string, header ...string) string {
	t.Helper()
	req := must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	switch admin := must(c.AdminCredential(t.Context())); c.Config.Cloud {
	case "aws":
		const unsigned = "UNSIGNED-PAYLOAD"
		req.Header.Set("X-Amz-Content-Sha256", unsigned)
		want(t, "sign", v4.NewSigner().SignHTTP(t.Context(), sdk.Credentials{AccessKeyID: admin.KeyID, SecretAccessKey: admin.Secret},
			req, unsigned, "s3", c.Config.Region, time.Now()), nil)
	case "gcp":
		req.Header.Set("Authorization", "Bearer "+admin.Token)
	default:
		req.Header.Set("X-Auth-Token", admin.Token)
	}
	resp, err := c.hc.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	answer := string(must(io.ReadAll(resp.Body)))
	if resp.StatusCode/100 != 2 {
		t.Fatalf("%s %s: %s %s", method, url, resp.Status, answer)
	}
	return answer
}

// keepsEncoding has upload store gzip/a.txt with Content-Encoding: gzip.
func (c *cloud) keepsEncoding(t *testing.T, upload func(stored string)) {
	var stored strings.Builder
	zipper := gzip.NewWriter(&stored)
	must(zipper.Write([]byte("hello\n")))
	want(t, "compress", zipper.Close(), nil)
	upload(stored.String())
	// Unlike Hansa's client, this one would unpack an answer.
	store := c.open(t, &http.Client{Transport: &http.Transport{}}, "data", c.identity(nil), c.access("data", "gzip/", false))
	if obj, err := store.Stat(t.Context(), "gzip/a.txt"); obj.Encoding != "gzip" || obj.Size != int64(stored.Len()) {
		t.Errorf("stat: %+v, %v", obj, err)
	}
	for _, offset := range []int64{0, 5} {
		r := must(store.Open(t.Context(), must(list(t, store, "gzip/"))[0], offset))
		if got, err := io.ReadAll(r); string(got) != stored.String()[offset:] || err != nil || adapters.Opened(r).Encoding != "gzip" {
			t.Errorf("from %d: read %q as %+v, %v", offset, got, adapters.Opened(r), err)
		}
		want(t, "close", r.Close(), nil)
	}
}

func writeLarge(t testing.TB, store *adapters.Store, key string) error {
	const size = adapters.PartSize + 1
	return store.Create(t.Context(), key, bytes.NewReader(make([]byte, size)), size)
}

func (c *cloud) missingBucket(t *testing.T) {
	_, err := list(t, must(c.Admin(t.Context(), "absent")), "a/")
	want(t, "list", err, adapters.ErrNotFound)
}

// shared runs the checks that hold for every cloud.
func (c *cloud) shared(t *testing.T) {
	t.Run("Conformance", c.conformance)
	t.Run("RefusesTokens", c.refusesTokens)
	t.Run("ReadersOnlyRead", c.readersOnlyRead)
	t.Run("MissingBucket", c.missingBucket)
	t.Run("ListsAWholeBucket", func(t *testing.T) {
		c.seed(t, "other", "whole/a")
		if objects, err := list(t, c.open(t, c.hc, "other", c.identity(nil), c.access("other", "", false)), ""); len(objects) == 0 || err != nil {
			t.Errorf("got %v, %v", objects, err)
		}
	})
}

func (c *cloud) benchmark(b *testing.B) {
	storetest.Benchmark(b, c.open(b, c.hc, "data", c.identity(nil), c.access("data", "bench/", true)), "bench/")
}
