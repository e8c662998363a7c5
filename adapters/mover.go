package adapters

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sync/semaphore"
)

const (
	// partRoom bounds the bytes of all the parts on their way, and so the temporary files.
	partRoom = 1 << 30
	// openUploads keeps many large objects from all being half done.
	openUploads = 16
	// sentPerCPU parts, on connections of 10 MB/s, take all that a processor can hash and encrypt. More
	// only crowd the server, which holds each in memory.
	sentPerCPU = 24
	// wholeAttempts is how often an object is begun again after its checksum has failed.
	wholeAttempts = 3
)

// A Mover copies objects between stores, sharing a link among them. The zero value works, and it
// is safe for concurrent use.
type Mover struct {
	TempDir string // the default is the system's
	// Journal is a folder in which to note finished parts, so that a later Mover can carry on
	// after a crash or an outage. Without one, a copy that fails leaves no parts.
	Journal string

	once                   sync.Once
	streams                streams
	room, uploads, sending *semaphore.Weighted
}

// A Copy is one object's way from one store to another.
type Copy struct {
	From, To *Store
	Object   Object // as it was listed
	Target   Target // its Type and Encoding come from the object
	// Checksum, if set, stands in for the source's own.
	Checksum *Checksum
	// Together says that one service has both stores and that To's credential may read From.
	Together bool
	// Progress, if set, gets the bytes done since the last call, which are fewer than none if the
	// object is begun again. Received and Sent get all that crosses to and from this machine.
	// Calls overlap.
	Progress, Received, Sent func(bytes int64)
}

// A move is a Copy under way.
type move struct {
	*Mover
	Copy
	direct io.ReaderAt // the bytes, if they are at hand
	done   atomic.Int64
}

// Copy creates c's Target with the bytes of its Object, which are checked against the source's
// checksum, if it has one, before anything is visible.
//
// An object stored with Content-Encoding: gzip stays so. Where that header cannot go with it, and
// its name does not say as much, it is decoded.
func (m *Mover) Copy(ctx context.Context, c Copy) error {
	if err := checkCreate(c.Target.Key, c.Object.Size); err != nil {
		return c.To.wrap("create", c.Target.Key, err)
	}
	mv := &move{Mover: m, Copy: c}
	return mv.repeat(ctx, mv.copy)
}

// repeat begins again if damage showed only at the end.
func (m *move) repeat(ctx context.Context, attempt func(context.Context) error) (err error) {
	m.once.Do(func() {
		m.room, m.uploads = semaphore.NewWeighted(partRoom), semaphore.NewWeighted(openUploads)
		m.sending = semaphore.NewWeighted(sentPerCPU * int64(runtime.GOMAXPROCS(0)))
	})
	for range wholeAttempts {
		if err = attempt(ctx); err == nil {
			m.advance(m.Object.Size - m.done.Load())
			return nil
		}
		if m.advance(-m.done.Load()); !errors.Is(err, ErrDamaged) {
			break
		}
	}
	return err
}

func (m *move) advance(bytes int64) {
	m.done.Add(bytes)
	tell(m.Progress, bytes)
}

func tell(listener func(int64), bytes int64) {
	if listener != nil {
		listener(bytes)
	}
}

func (m *move) copy(ctx context.Context) (err error) {
	if err := m.byService(ctx); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if m.From.Traits().Local && m.Object.Size > inMemory && m.Checksum == nil {
		body, now, err := m.From.open(ctx, m.Object, Span{})
		if err != nil {
			return m.From.wrap("read", m.Object.Key, err)
		}
		defer body.Close()
		m.direct, _ = body.(io.ReaderAt)
		m.learn(now)
	} else if m.inParts() {
		now, err := m.From.Stat(ctx, m.Object.Key)
		if err == nil {
			err = m.From.wrap("read", m.Object.Key, checkVersion(m.Object, now))
		}
		if err != nil {
			return err
		}
		m.learn(now)
	}
	return m.send(ctx)
}

// learn takes what only the object itself can say.
func (m *move) learn(now Object) {
	m.Object, m.Target.Type, m.Target.Encoding = now, now.Type, now.Encoding
}

func (m *move) byService(ctx context.Context) error {
	copier, ok := m.To.driver.(Copier)
	if !ok || !m.Together {
		return errors.ErrUnsupported
	}
	return m.stream(ctx, func() error {
		return m.To.wrap("copy to", m.Target.Key, m.To.call(ctx, func(ctx context.Context) error {
			return copier.Copy(ctx, m.From.root.Bucket, m.Object, m.Target)
		}))
	})
}

func (m *move) stream(ctx context.Context, work func() error) error {
	defer m.streams.release()
	if err := m.streams.acquire(ctx); err != nil {
		return err
	}
	return work()
}

func (m *move) inParts() bool {
	_, uploader := m.To.driver.(Uploader)
	_, stager := m.To.driver.(Stager)
	// A store may ignore the range of an encoded object.
	return uploader && (m.Object.Size > cmp.Or(m.To.Traits().PartSize, PartSize) || stager && m.direct == nil && m.Object.Size > inMemory) &&
		(m.direct != nil || m.Object.Encoding == "")
}

func (m *move) send(ctx context.Context) error {
	if m.inParts() {
		if err := m.sendParts(ctx); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	if m.Object.Size > inMemory {
		room := min(m.Object.Size, partRoom)
		if err := m.room.Acquire(ctx, room); err != nil {
			return err
		}
		defer m.room.Release(room)
	}
	return m.stream(ctx, func() error { return m.sendWhole(ctx) })
}

func (m *move) sendWhole(ctx context.Context) error {
	size := m.Object.Size
	if m.direct != nil {
		return m.To.create(ctx, m.Target, m.outgoing(m.direct, 0, size))
	}
	held, release, err := newStage(m.TempDir, size)
	if err != nil {
		return err
	}
	defer release()
	now, err := m.fetch(ctx, Span{}, held, 0, nil)
	if err != nil {
		return err
	}
	m.learn(now)
	if err := m.checkWhole(ctx, io.NewSectionReader(held, 0, size)); err != nil {
		return err
	}
	if m.To.Traits().Headers || !now.NeedsDecoding(m.Target.Key) {
		return m.To.create(ctx, m.Target, m.outgoing(held, 0, size))
	}
	text, err := gzip.NewReader(m.outgoing(held, 0, size))
	if err != nil {
		return m.From.wrap("decode", now.Key, err)
	}
	return m.To.CreateFrom(ctx, m.Target, text)
}

// fetch reads a span into a stage. It begins again after a break, since a span's own checksum
// covers only the whole of it.
func (m *move) fetch(ctx context.Context, span Span, into io.WriterAt, at int64, read func(end int64)) (now Object, err error) {
	span.Compress = m.Target.Compress
	want := cmp.Or(span.Length, m.Object.Size)
	err = m.From.call(ctx, func(ctx context.Context) error {
		var body io.ReadCloser
		if body, now, err = m.From.openOnce(ctx, m.Object, span); err != nil {
			return err
		}
		defer body.Close()
		end := at
		// One byte more reaches the end of the body, which may bring a verdict.
		_, err := Pour(writerFunc(func(p []byte) (int, error) {
			if end += int64(len(p)); end-at > want {
				return 0, Errorf(ErrChanged, "it is longer than it was listed as")
			}
			m.streams.note(int64(len(p)))
			if tell(m.Received, int64(len(p))); read != nil {
				read(end)
			}
			return into.WriteAt(p, end-int64(len(p)))
		}), io.LimitReader(body, want+1))
		switch {
		case errors.Is(err, ErrDamaged):
			return Errorf(ErrUnavailable, "%s", err)
		case err == nil && now.Size != m.Object.Size:
			return ErrChanged
		case err == nil && end-at < want:
			return io.ErrUnexpectedEOF
		}
		return err
	})
	return now, m.From.wrap("read", m.Object.Key, err)
}

// outgoing returns some bytes for a driver to send, and counts them as it does.
func (m *move) outgoing(from io.ReaderAt, offset, length int64) *io.SectionReader {
	return io.NewSectionReader(wholeBody{from, m.furthest(offset, func(bytes int64) {
		m.streams.note(bytes)
		tell(m.Sent, bytes)
	})}, offset, length)
}

// furthest returns a function that counts as progress the bytes that no attempt has reached before.
func (m *move) furthest(start int64, also func(bytes int64)) func(end int64) {
	var reached atomic.Int64
	reached.Store(start)
	return func(end int64) {
		if before := reached.Load(); end > before && reached.CompareAndSwap(before, end) {
			m.advance(end - before)
			tell(also, end-before)
		}
	}
}

// sourceChecksum returns nil if there is nothing to check against.
func (m *move) sourceChecksum(ctx context.Context) (sum *Checksum, err error) {
	if sum = cmp.Or(m.Checksum, m.Object.Checksum()); sum != nil || m.direct != nil || m.Object.Size == 0 {
		return sum, nil
	}
	if verifier, ok := m.From.driver.(Verifier); ok {
		err = m.From.call(ctx, func(ctx context.Context) (err error) {
			sum, err = verifier.Checksum(ctx, m.Object)
			return err
		})
	}
	return sum, m.From.wrap("check", m.Object.Key, err)
}

func (m *move) checkWhole(ctx context.Context, held *io.SectionReader) error {
	sum, err := m.sourceChecksum(ctx)
	if sum == nil {
		return err
	}
	checker := sum.Checker()
	if _, err := Pour(checker, held); err != nil {
		return err
	}
	return m.judge(checker, func() error {
		crc, err := Digest(NewCRC32C(), held)
		return cmp.Or(err, m.readsAs(ctx, Span{}, crc))
	})
}

func (m *move) judge(checker *Checker, readAgain func() error) error {
	switch {
	case checker.Matches():
		return nil
	case checker.sum.Doubtful:
		return readAgain()
	}
	return m.From.wrap("read", m.Object.Key, ErrDamaged)
}

// readsAs reads a span once more, and compares it with the CRC-32C of the first reading.
func (m *move) readsAs(ctx context.Context, span Span, want []byte) error {
	size := cmp.Or(span.Length, m.Object.Size)
	held, release, err := newStage(m.TempDir, size)
	if err != nil {
		return err
	}
	defer release()
	if _, err := m.fetch(ctx, span, held, 0, nil); err != nil {
		return err
	}
	got, err := Digest(NewCRC32C(), io.NewSectionReader(held, 0, size))
	if err == nil && !bytes.Equal(got, want) {
		err = m.From.wrap("read", m.Object.Key, ErrDamaged)
	}
	return err
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
