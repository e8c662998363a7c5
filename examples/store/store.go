// Package store is the smallest kind of store that passes the conformance suite. It keeps its
// objects in memory; docs/new-store.md says what a real one adds.
package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"hansa/adapters"
)

// New returns an empty store. The Store around the driver adds checks, retries and resuming.
func New(root adapters.URL) *adapters.Store {
	return adapters.NewStore(root, &driver{objects: map[string]object{}}, nil)
}

type driver struct {
	mu      sync.Mutex
	objects map[string]object
}

type object struct {
	adapters.Object
	content []byte
}

func (*driver) Traits() adapters.Traits   { return adapters.Traits{} }
func (*driver) CheckKey(key string) error { return adapters.CheckCloudKey(key) }
func (*driver) Close() error              { return nil }

// List gives one page, and leaves patterns and shallow listings to the Store.
func (d *driver) List(_ context.Context, l adapters.Listing, _ string, fn func(adapters.Object) error) (string, error) {
	d.mu.Lock()
	objects := maps.Clone(d.objects) // fn may call the store
	d.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		if strings.HasPrefix(key, l.Prefix) {
			if err := fn(objects[key].Object); err != nil {
				return "", err
			}
		}
	}
	return "", nil
}

func (d *driver) get(key string) (object, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	o, ok := d.objects[key]
	if !ok {
		return o, adapters.ErrNotFound
	}
	return o, nil
}

func (d *driver) Stat(_ context.Context, key string) (adapters.Object, error) {
	o, err := d.get(key)
	return o.Object, err
}

// Open serves whatever has the key now. The Store refuses it if that is another version.
func (d *driver) Open(_ context.Context, want adapters.Object, span adapters.Span) (io.ReadCloser, adapters.Object, error) {
	o, err := d.get(want.Key)
	content := o.content[min(span.Offset, o.Size):]
	if span.Length > 0 {
		content = content[:min(span.Length, int64(len(content)))]
	}
	return io.NopCloser(bytes.NewReader(content)), o.Object, err
}

func (d *driver) Create(_ context.Context, t adapters.Target, body *io.SectionReader) error {
	content, err := io.ReadAll(body)
	if err := cmp.Or(d.CheckKey(t.Key), err); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, taken := d.objects[t.Key]; taken && !t.Replace {
		return adapters.ErrExists
	}
	d.objects[t.Key] = object{adapters.Object{Key: t.Key, Size: int64(len(content)), Version: rand.Text(), Modified: time.Now(), Origin: t.Origin}, content}
	return nil
}

func (d *driver) Delete(_ context.Context, key string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.objects, key)
	return nil
}
