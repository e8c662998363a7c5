// Package adapters gives every kind of store one shape. Callers hold a [Store], which they get from
// package clouds or package local; a new kind of store implements [Driver] and passes the suite in
// package storetest.
//
// Objects are created whole, only a [Mover] that is told to replaces one, and a read never mixes
// two versions.
package adapters

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// Object describes one version of a stored object, or a folder marker.
type Object struct {
	Key     string // any bytes, so not always UTF-8
	Size    int64  // as stored
	Version string // opaque, and never a checksum
	// Encoding is "gzip" if the object is stored with that Content-Encoding. S3 and Swift leave it
	// out of listings; Opened always knows.
	Encoding string
	Type     string // its Content-Type, likewise
	// Modified is when it was written. Origin is the Target's; a store with folders keeps that as
	// Modified too, and S3 and Swift leave it out of listings.
	Modified, Origin time.Time
	// These are in hex, if the store has them. A listing of S3 cannot tell an MD5 from the tag of an
	// encrypted object.
	MD5, CRC32C string
	// Class is its storage class in lower case, if reading from that may carry a fee.
	Class string
	// Archived says that it cannot be read until it is restored.
	Archived bool
}

// IsFolder reports whether o is a folder marker or an empty directory.
func (o Object) IsFolder() bool { return strings.HasSuffix(o.Key, "/") }

// NeedsDecoding reports whether o's stored bytes would pass for plain ones in a file of this name.
func (o Object) NeedsDecoding(name string) bool {
	return o.Encoding != "" && !strings.HasSuffix(strings.ToLower(name), ".gz")
}

// Store is one bucket, container, site or directory. It is safe for concurrent use.
type Store struct {
	root    URL
	driver  Driver
	session *Session // nil if the driver needs none
	mover   Mover    // for Create
}

// NewStore wraps a driver. Errors name keys below root. The source may be nil.
func NewStore(root URL, driver Driver, source CredentialSource) *Store {
	s := &Store{root: root, driver: driver}
	if source != nil {
		s.session = NewSession(source)
	}
	return s
}

// Traits describes the kind of store.
func (s *Store) Traits() Traits { return s.driver.Traits() }

// CheckKey refuses a key that cannot be created in the store.
func (s *Store) CheckKey(key string) error { return cmp.Or(CheckKey(key), s.driver.CheckKey(key)) }

// Close releases the store.
func (s *Store) Close() error { return s.driver.Close() }

func (s *Store) wrap(op, key string, err error) error {
	if err == nil {
		return nil
	}
	if s.root != (URL{}) {
		key = s.root.Join(key).String()
	}
	return &Error{op, key, err}
}

// List calls fn, one call at a time and in any order, for everything below prefix, which is empty or
// ends in a slash. Folder markers and empty directories come as "dir/". A missing prefix yields
// nothing. An error from fn ends the listing and is returned as it is.
func (s *Store) List(ctx context.Context, prefix string, fn func(Object) error) error {
	return s.Walk(ctx, Listing{Prefix: prefix}, fn)
}

// Walk is List with a choice of what comes.
func (s *Store) Walk(ctx context.Context, l Listing, fn func(Object) error) error {
	pattern, err := CompilePattern(cmp.Or(l.Pattern, "*"))
	if err = cmp.Or(err, checkPrefix(l.Prefix)); err != nil {
		return s.wrap("list", l.Prefix+l.Pattern, err)
	}
	if l.Pattern == "" && !l.Shallow {
		return s.list(ctx, l, fn)
	}
	top, folders, asked := l.Prefix, map[string]bool{}, l
	if l.Pattern != "" {
		asked.Shallow = l.Shallow && !strings.Contains(strings.TrimSuffix(l.Pattern, "/"), "/")
		asked.Wanted = func(key string) bool { return pattern.leadsTo(strings.TrimPrefix(key, top)) }
		if slices.Contains(flatSchemes, s.root.Scheme) {
			asked.Prefix += l.Pattern[:max(strings.IndexAny(l.Pattern, wildcards), 0)]
		}
	}
	return s.list(ctx, asked, func(o Object) error {
		name := strings.TrimPrefix(o.Key, top)
		matched, ok := pattern.match(name)
		switch {
		case !ok:
			return nil
		case !l.Shallow || !strings.HasSuffix(matched, "/"):
			return fn(o)
		case folders[matched]:
			return nil
		}
		folders[matched] = true
		return fn(Object{Key: top + matched})
	})
}

func (s *Store) list(ctx context.Context, l Listing, fn func(Object) error) error {
	prefix := l.Prefix
	for page := ""; ; {
		var next string
		var fnErr, cutErr error
		err := s.call(ctx, func(ctx context.Context) (err error) {
			started := false
			next, err = s.driver.List(ctx, l, page, func(o Object) error {
				started = true
				fnErr = fn(o)
				return fnErr
			})
			if started { // a retry would repeat objects
				cutErr, err = err, nil
			}
			return err
		})
		if fnErr != nil {
			return fnErr
		}
		if err = errors.Join(err, cutErr); err != nil || next == "" {
			return s.wrap("list", prefix, err)
		}
		if next == page {
			return s.wrap("list", prefix, errors.New("the store repeats a page"))
		}
		page = next
	}
}

func checkPrefix(prefix string) error {
	if prefix != "" && !strings.HasSuffix(prefix, "/") {
		return Errorf(ErrInvalid, "a prefix must end in a slash")
	}
	return CheckKey(prefix)
}

// Stat describes the object at key. A folder is ErrNotFound.
//
// Stat, Open and Delete take any key that List can yield, "a/../b" included. A store that would
// read such a key as a path refuses it with ErrInvalid.
func (s *Store) Stat(ctx context.Context, key string) (Object, error) {
	obj, err := s.stat(ctx, key)
	return obj, s.wrap("stat", key, err)
}

func (s *Store) stat(ctx context.Context, key string) (obj Object, err error) {
	if namesFolder(key) {
		return Object{}, ErrNotFound
	}
	err = s.call(ctx, func(ctx context.Context) (err error) {
		obj, err = s.driver.Stat(ctx, key)
		return err
	})
	return obj, err
}

func namesFolder(key string) bool { return key == "" || strings.HasSuffix(key, "/") }

var errWholeStore = Errorf(ErrInvalid, "the key is empty and would mean the whole store")

// Delete removes an object, or with "dir/" a marker or an empty directory. It is no error if there is
// none, and it never removes parents.
func (s *Store) Delete(ctx context.Context, key string) error {
	if key == "" {
		return s.wrap("delete", key, errWholeStore)
	}
	err := s.call(ctx, func(ctx context.Context) error {
		if err := s.driver.Delete(ctx, key); !errors.Is(err, ErrNotFound) {
			return err
		}
		return nil
	})
	return s.wrap("delete", key, err)
}

const parallelDeletes = 16

// DeleteAll removes everything below prefix, which ends in a slash: objects, folders, the prefix's
// own folder, and what unfinished uploads left.
func (s *Store) DeleteAll(ctx context.Context, prefix string) error {
	if prefix == "" {
		return s.wrap("delete", prefix, errWholeStore)
	}
	if err := checkPrefix(prefix); err != nil {
		return s.wrap("delete", prefix, err)
	}
	if tree, ok := s.driver.(TreeDeleter); ok {
		return s.wrap("delete", prefix, s.call(ctx, func(ctx context.Context) error { return tree.DeleteAll(ctx, prefix) }))
	}
	if err := s.deleteListed(ctx, prefix); err != nil {
		return err
	}
	if sweeper, ok := s.driver.(Sweeper); ok {
		return s.wrap("delete", prefix, s.call(ctx, func(ctx context.Context) error { return sweeper.DropUploads(ctx, prefix) }))
	}
	return nil
}

func (s *Store) deleteListed(ctx context.Context, prefix string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDeletes)
	err := s.List(ctx, prefix, func(o Object) error {
		group.Go(func() error { return s.Delete(ctx, o.Key) })
		return ctx.Err()
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return err
}
