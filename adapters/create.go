package adapters

import (
	"context"
	"errors"
	"hash"
	"io"
	"sync"
)

// PartSize is the largest object that an Uploader gets in one request, and the unit of its parts.
const PartSize = 8 << 20

// Create stores the first size bytes of body at key, or fails with ErrExists. The object appears
// whole or not at all, is checked against a checksum on arrival, and is durable on return. If a
// reply is lost, the retry may find the caller's own object and report ErrExists.
//
// A key that ends in a slash, with size 0, makes a folder marker or an empty directory.
func (s *Store) Create(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	return s.put(ctx, Target{Key: key}, body, size)
}

func (s *Store) put(ctx context.Context, t Target, body io.ReaderAt, size int64) error {
	if err := checkCreate(t.Key, size); err != nil {
		return s.wrap("create", t.Key, err)
	}
	m := &move{Mover: &s.mover, Copy: Copy{To: s, Target: t, Object: Object{Size: size}}, direct: body}
	return m.repeat(ctx, m.send)
}

// create makes the object in one request.
func (s *Store) create(ctx context.Context, t Target, body *io.SectionReader) error {
	return s.created(t, s.call(ctx, func(ctx context.Context) error {
		return s.driver.Create(ctx, t, io.NewSectionReader(body.Outer()))
	}))
}

func (s *Store) created(t Target, err error) error {
	if errors.Is(err, ErrChanged) && !errors.Is(err, errBody) {
		err = ErrExists // the only precondition of a create is that the key is free
	}
	return s.wrap("create", t.Key, err)
}

func checkCreate(key string, size int64) error {
	switch {
	case key == "":
		return errWholeStore
	case size < 0:
		return Errorf(ErrInvalid, "the size is negative")
	case size > 0 && namesFolder(key):
		return Errorf(ErrInvalid, "a folder cannot hold bytes of its own")
	}
	return CheckKey(key)
}

// errBody tells a failure of the caller's body from a store's answer.
var errBody = errors.New("the content cannot be read")

// wholeBody turns an early end into an error, so that no driver stores a cut object.
type wholeBody struct {
	io.ReaderAt
	read func(end int64) // may be nil
}

func (b wholeBody) ReadAt(p []byte, offset int64) (int, error) {
	n, err := b.ReaderAt.ReadAt(p, offset)
	if b.read != nil {
		b.read(offset + int64(n))
	}
	switch {
	case n == len(p):
		return n, nil
	case err == nil || errors.Is(err, io.EOF):
		return n, Errorf(ErrInvalid, "the content ends before its stated size")
	}
	return n, Errorf(errBody, "read the content: %w", err)
}

// CreateFrom is Create for a body that can be read only once, to its end. A store that needs more
// than one pass gets it through a temporary file.
func (s *Store) CreateFrom(ctx context.Context, t Target, body io.Reader) error {
	if err := checkCreate(t.Key, 1); err != nil {
		return s.wrap("create", t.Key, err)
	}
	if streamer, ok := s.driver.(Streamer); ok {
		return s.created(t, s.session.attempt(ctx, func(ctx context.Context) error { return streamer.CreateFrom(ctx, t, body) }))
	}
	return Spool(body, func(whole *io.SectionReader) error { return s.put(ctx, t, whole, whole.Size()) })
}

// Uploader returns the driver of a store that needs no credential, for a server that offers it to others.
func (s *Store) Uploader() (Uploader, bool) {
	u, ok := s.driver.(Uploader)
	return u, ok && s.session == nil
}

// Digest returns the sum of body by h, for a driver to send ahead of it. It leaves body's position alone.
func Digest(h hash.Hash, body *io.SectionReader) ([]byte, error) {
	outer, offset, size := body.Outer()
	if whole, ok := outer.(wholeBody); ok {
		outer = wholeBody{ReaderAt: whole.ReaderAt} // this is not progress
	}
	if _, err := Pour(h, io.NewSectionReader(outer, offset, size)); err != nil {
		return nil, err
	}
	return h.Sum(nil), nil
}

var pourBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// Pour is io.Copy with a larger buffer, which it shares with other calls.
func Pour(w io.Writer, r io.Reader) (int64, error) {
	if short, ok := r.(*io.LimitedReader); ok && short.N < 32<<10 {
		return io.Copy(struct{ io.Writer }{w}, short) // hundreds wait for such a body at once, each with a buffer of its size
	}
	buffer := pourBuffers.Get().(*[128 << 10]byte)
	defer pourBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buffer[:])
}
