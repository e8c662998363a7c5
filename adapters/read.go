package adapters

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
)

// Open reads obj's stored bytes from offset on. If the object is not at obj.Version, Open or a later
// Read fails with ErrChanged; an empty Version means the one there now. A broken read is resumed,
// and io.EOF means that every byte has arrived.
func (s *Store) Open(ctx context.Context, obj Object, offset int64) (io.ReadCloser, error) {
	r := &reader{ctx: ctx, store: s, obj: obj, offset: offset}
	if err := r.start(); err != nil {
		return nil, s.wrap("read", obj.Key, err)
	}
	return r, nil
}

// Opened describes the object that r, a result of Store.Open, is reading.
func Opened(r io.Reader) Object {
	if r, ok := r.(*reader); ok {
		return r.obj
	}
	return Object{}
}

// A Checked reads a whole object, and ends in ErrDamaged if that lacks the checksum that it has.
type Checked struct {
	io.ReadCloser
	Object Object
}

// OpenChecked is Open for all of an object.
func (s *Store) OpenChecked(ctx context.Context, obj Object) (*Checked, error) {
	body, err := s.Open(ctx, obj, 0)
	if err != nil {
		return nil, err
	}
	obj = Opened(body)
	return &Checked{obj.Checksum().verified(body, s.wrap("read", obj.Key, ErrDamaged)), obj}, nil
}

// Verified makes a body end in ErrDamaged if it lacks the checksum, which may be nil.
func (c *Checksum) Verified(body io.ReadCloser) io.ReadCloser { return c.verified(body, ErrDamaged) }

func (c *Checksum) verified(body io.ReadCloser, damaged error) io.ReadCloser {
	if c == nil {
		return body
	}
	return &verifiedBody{body, c.Checker(), damaged}
}

type verifiedBody struct {
	io.ReadCloser
	checker *Checker
	damaged error
}

func (b *verifiedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if _, _ = b.checker.Write(p[:n]); errors.Is(err, io.EOF) && !b.checker.Matches() {
		err = b.damaged
	}
	return n, err
}

type reader struct {
	ctx      context.Context
	store    *Store
	obj      Object
	offset   int64
	body     io.ReadCloser
	failures int // since the last byte arrived
	err      error
}

func (r *reader) start() error {
	if namesFolder(r.obj.Key) {
		return ErrNotFound
	}
	// Stores refuse a range that starts at the end, so that case is answered from the size.
	if r.offset != 0 && (r.obj.Version == "" || r.offset < 0 || r.offset >= r.obj.Size) {
		now, err := r.store.stat(r.ctx, r.obj.Key)
		if err == nil {
			err = checkVersion(r.obj, now)
		}
		if err == nil {
			r.obj = now
		}
		switch {
		case err != nil:
			return err
		case r.offset < 0 || r.offset > now.Size:
			return Errorf(ErrInvalid, "offset %d is outside its %d bytes", r.offset, now.Size)
		case r.offset == now.Size:
			r.body = http.NoBody
			return nil
		}
	}
	return r.connect()
}

func checkVersion(want, now Object) error {
	if want.Version != "" && want.Version != now.Version {
		return ErrChanged
	}
	if now.Version == "" || now.Size < 0 {
		return errors.New("the store gives no version or size, so a read cannot be checked")
	}
	return nil
}

func (r *reader) connect() error {
	body, now, err := r.store.open(r.ctx, r.obj, Span{Offset: r.offset})
	if err == nil {
		r.body, r.obj = body, now
	}
	return err
}

func (s *Store) open(ctx context.Context, obj Object, span Span) (body io.ReadCloser, now Object, err error) {
	err = s.call(ctx, func(ctx context.Context) (err error) {
		body, now, err = s.openOnce(ctx, obj, span)
		return err
	})
	return body, now, err
}

func (s *Store) openOnce(ctx context.Context, obj Object, span Span) (io.ReadCloser, Object, error) {
	body, now, err := s.driver.Open(ctx, obj, span)
	if errors.Is(err, ErrChanged) {
		return nil, obj, ErrChanged // clearer than any store's words for a failed precondition
	}
	if err != nil {
		return nil, obj, err
	}
	if err := checkVersion(obj, now); err != nil {
		_ = body.Close()
		return nil, obj, err
	}
	return body, now, nil
}

func (r *reader) Read(p []byte) (int, error) {
	for r.err == nil && len(p) > 0 {
		n, err := r.read(p)
		switch {
		case errors.Is(err, io.EOF) && r.offset == r.obj.Size:
			r.err = io.EOF
		case err != nil:
			r.err = r.store.wrap("read", r.obj.Key, err)
		}
		if n > 0 {
			return n, nil
		}
	}
	return 0, r.err
}

// read makes one attempt. It returns neither bytes nor an error if the caller should make another.
func (r *reader) read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	if r.body == nil {
		return 0, r.connect()
	}
	n, err := r.body.Read(p)
	end := r.offset + int64(n)
	if end == r.obj.Size && err == nil {
		// The end of the body may bring a checksum's verdict, which must come before the last bytes do.
		var extra int64
		extra, err = io.CopyN(io.Discard, r.body, 1)
		end += extra
	}
	ended := errors.Is(err, io.EOF)
	switch {
	case end > r.obj.Size:
		return 0, Errorf(ErrChanged, "it is longer than its %d bytes", r.obj.Size)
	case err != nil && !ended && !Temporary(err):
		return 0, err
	}
	if r.offset = end; n > 0 {
		r.failures = 0
	}
	switch {
	case end == r.obj.Size:
		return n, io.EOF
	case err == nil:
		return n, nil
	case ended:
		err = io.ErrUnexpectedEOF
	}
	_ = r.body.Close()
	r.body = nil
	if r.failures++; n > 0 || pause(r.ctx, r.failures, err) {
		return n, nil
	}
	return 0, err
}

func (r *reader) Close() error {
	body := r.body
	r.body, r.err = nil, fs.ErrClosed
	if body == nil {
		return nil
	}
	return body.Close()
}

// Lively returns r with each read as a sign of life, which shows that a long upload is still moving.
func Lively(r io.ReaderAt, progress func(bytes int64)) io.ReaderAt { return lively{r, progress} }

type lively struct {
	io.ReaderAt
	progress func(int64)
}

func (l lively) ReadAt(p []byte, offset int64) (int, error) {
	l.progress(0)
	return l.ReaderAt.ReadAt(p, offset)
}
