// Package storetest is the conformance suite that every kind of store must pass.
package storetest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"testing"

	"hansa/adapters"
)

// Subject is a store under test.
type Subject struct {
	Store  *adapters.Store
	Prefix string // where the suite may write: empty, or ending in a slash
	// Faults, if the store is reached over HTTP, is the transport of its client.
	Faults *Faults
	// AnyBytes says that names need not be UTF-8.
	AnyBytes bool
	// NoColons says that names cannot hold ":".
	NoColons bool
	// RacyCreate says that of creates that overlap in time, more than one may succeed.
	RacyCreate bool
	// WholeCopy is the size above which the service copies an object in parts, if it ever does.
	WholeCopy int
}

// Run checks s against the contract of adapters.Store.
func Run(t *testing.T, s Subject) {
	run := func(cases map[string]func(*folder)) {
		for name, check := range cases {
			t.Run(name, func(t *testing.T) {
				f := &folder{T: t, Subject: s, dir: s.Prefix + strings.ToLower(rand.Text()[:8]) + "/"}
				check(f)
				f.must(s.Store.DeleteAll(t.Context(), f.dir))
				f.wantListing("")
			})
		}
	}
	run(contract)
	run(copyCases)
	if s.Faults != nil {
		run(faultCases)
	}
}

// folder is one case's own part of the store. Its methods take names relative to it.
type folder struct {
	*testing.T
	Subject
	dir string
}

func (f *folder) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *folder) want(kind, err error) {
	f.Helper()
	if !errors.Is(err, kind) {
		f.Fatalf("got error %v, want %q", err, kind)
	}
}

func (f *folder) create(name string, content []byte) error {
	return f.Store.Create(f.Context(), f.dir+name, bytes.NewReader(content), int64(len(content)))
}

func (f *folder) put(name string, content []byte) adapters.Object {
	f.Helper()
	f.must(f.create(name, content))
	obj, err := f.Store.Stat(f.Context(), f.dir+name)
	f.must(err)
	return obj
}

func (f *folder) read(obj adapters.Object, offset int64) ([]byte, error) {
	r, err := f.Store.Open(f.Context(), obj, offset)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func (f *folder) wantContent(obj adapters.Object, offset int64, want []byte) {
	f.Helper()
	got, err := f.read(obj, offset)
	f.must(err)
	if !bytes.Equal(got, want) {
		f.Fatalf("%q from %d holds %d bytes %.20q, want %d bytes %.20q", obj.Key, offset, len(got), got, len(want), want)
	}
}

func (f *folder) named(name string) adapters.Object { return adapters.Object{Key: f.dir + name} }

func (f *folder) list(prefix string) (objects []adapters.Object) {
	f.Helper()
	f.must(f.Store.List(f.Context(), f.dir+prefix, func(o adapters.Object) error {
		objects = append(objects, o)
		return nil
	}))
	return objects
}

func (f *folder) wantListing(prefix string, want ...string) {
	f.Helper()
	var got []string
	for _, o := range f.list(prefix) {
		got = append(got, strings.TrimPrefix(o.Key, f.dir))
	}
	slices.Sort(got)
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		f.Fatalf("listing %q gives %d names %.60q, want %d names %.60q", prefix, len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

func (f *folder) wantAbsent(name string) {
	f.Helper()
	_, err := f.Store.Stat(f.Context(), f.dir+name)
	f.want(adapters.ErrNotFound, err)
}

// noise returns the same size bytes for the same seed.
func noise(seed byte, size int) []byte {
	content := make([]byte, size)
	_, _ = mathrand.NewChaCha8([32]byte{seed}).Read(content) // it never fails
	return content
}

// large needs two parts, the second a short one.
const large = adapters.PartSize + 1<<20 + 7
