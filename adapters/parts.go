package adapters

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const abortTimeout = 30 * time.Second

// A partsMove is a move in parts. They are fetched and sent side by side, and take turns only
// for the source's checksum, and for a destination that needs them in order.
type partsMove struct {
	*move
	Upload   Upload
	uploader Uploader
	journal  *journal
	checker  *Checker // nil if the source has no checksum
	inPlace  *os.File // the upload itself, if it is a file
	parts    []finishedPart
}

func (m *move) sendParts(ctx context.Context) (err error) {
	if err := m.uploads.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.uploads.Release(1)
	p := &partsMove{move: m, uploader: m.To.driver.(Uploader)}
	if sum, err := m.sourceChecksum(ctx); err != nil {
		return err
	} else if sum != nil {
		p.checker = sum.Checker()
	}
	resumed, err := p.start(ctx)
	defer p.journal.close()
	if err != nil {
		return err
	}
	if err = p.sendAll(ctx); err == nil {
		err = p.onUpload(ctx, func(ctx context.Context) error {
			receipts := make([]string, len(p.parts))
			for i, part := range p.parts {
				receipts[i] = part.Receipt
			}
			return p.uploader.FinishUpload(ctx, p.Upload, receipts)
		})
	}
	if err != nil && p.journal != nil && Temporary(err) && ctx.Err() == nil {
		return err // the parts wait for the outage to end
	}
	if err == nil || m.To.abort(ctx, p.Upload) == nil {
		p.journal.remove()
	}
	if resumed && (errors.Is(err, ErrNotFound) || errors.Is(err, ErrInvalid)) {
		p.journal.remove()
		return Errorf(ErrDamaged, "%s", err) // the store has dropped the upload, so it must be begun again
	}
	return err
}

// abort removes an upload's parts, which are billed, even if ctx has ended.
func (s *Store) abort(ctx context.Context, u Upload) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	err := s.call(ctx, func(ctx context.Context) error { return s.driver.(Uploader).AbortUpload(ctx, u) })
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

func (p *partsMove) onUpload(ctx context.Context, op func(context.Context) error) error {
	return p.To.created(p.Target, p.To.call(ctx, op))
}

// start carries on the upload that the journal has for these bytes, or begins one.
func (p *partsMove) start(ctx context.Context) (resumed bool, err error) {
	traits := p.To.Traits()
	unit := cmp.Or(traits.PartSize, PartSize)
	p.Upload = Upload{Target: p.Target, Size: p.Object.Size}
	p.Upload.PartSize = ceilDiv(ceilDiv(p.Object.Size, unit), int64(cmp.Or(traits.MaxParts, math.MaxInt32))) * unit
	p.parts = make([]finishedPart, p.Upload.Parts())
	var earlier *journalHead
	if p.Journal != "" && len(p.parts) > 1 {
		p.journal, earlier = openJournal(p.Journal, p.To, p.Target.Key)
	}
	head := p.head()
	if earlier != nil {
		if earlier.continues(head) {
			p.Upload.ID = earlier.Upload.ID
			p.journal.readParts(p.parts)
			return true, nil
		}
		_ = p.To.abort(ctx, earlier.Upload) // the new upload matters more
	}
	err = p.onUpload(ctx, func(ctx context.Context) (err error) {
		p.Upload.ID, err = p.uploader.StartUpload(ctx, p.Upload)
		return err
	})
	if err != nil {
		p.journal.remove()
		return false, err
	}
	p.journal.begin(p.head())
	return false, nil
}

func (p *partsMove) sendAll(ctx context.Context) (err error) {
	if stager, ok := p.uploader.(Stager); ok && p.direct == nil {
		if p.inPlace, err = stager.Stage(p.Upload); err != nil {
			return p.To.created(p.Target, err)
		}
		defer func() { err = cmp.Or(err, p.inPlace.Close()) }()
	}
	group, inner := errgroup.WithContext(ctx)
	// An outage ends the queue, but a part that can still finish is one less to send later.
	flying, ground := context.WithCancel(ctx)
	defer ground()
	defer context.AfterFunc(inner, func() {
		if p.journal == nil || !Temporary(context.Cause(inner)) {
			ground()
		}
	})()
	turn, unbroken := make(chan struct{}), true
	close(turn)
	for i := range p.parts {
		part, span := &p.parts[i], p.Upload.Span(i)
		// The checksum can pass over finished parts only up to the first gap.
		if unbroken = unbroken && part.done && part.Checkpoint != nil && i+1 < len(p.parts); part.done && (p.checker == nil || unbroken) {
			if p.advance(span.Length); p.checker != nil {
				err = p.checker.restore(part.Checkpoint)
			}
			if err != nil {
				break
			}
			continue
		}
		room := min(span.Length, partRoom/2)
		if err = p.room.Acquire(inner, room); err != nil {
			break
		}
		err = p.streams.acquire(inner)
		idle, mine, next := sync.OnceFunc(p.streams.release), turn, make(chan struct{})
		group.Go(func() error {
			defer p.room.Release(room)
			defer idle()
			return p.sendPart(flying, i, idle, func() error {
				select {
				case <-mine:
					return nil
				case <-inner.Done():
					return inner.Err()
				}
			}, next)
		})
		if turn = next; err != nil {
			break
		}
	}
	return cmp.Or(group.Wait(), err)
}

// sendPart calls idle once it needs its stream no more, waits for its turn, and then gives the next its own.
func (p *partsMove) sendPart(ctx context.Context, i int, idle func(), awaitTurn func() error, next chan<- struct{}) error {
	part, ordered := &p.parts[i], p.To.Traits().OrderedParts
	held, release, err := p.hold(ctx, i)
	if err != nil {
		return err
	}
	defer release()
	if !ordered {
		if err := p.put(ctx, i, held); err != nil {
			return err
		}
		idle()
	}
	// Noted at once, so that a crash in the queue for the checksum does not cost the part.
	if p.checker != nil {
		crc, err := Digest(NewCRC32C(), held)
		if err == nil && part.done && !bytes.Equal(crc, part.CRC32C) {
			err = p.From.wrap("read", p.Object.Key, ErrDamaged)
		}
		if part.Index, part.CRC32C = i, crc; err != nil {
			return err
		}
		if !ordered {
			p.journal.add(*part)
		}
	}
	if p.checker != nil || ordered {
		if err := awaitTurn(); err != nil {
			return err
		}
	}
	if err := p.check(ctx, i, held); err != nil {
		return err
	}
	if ordered {
		if err := p.put(ctx, i, held); err != nil {
			return err
		}
	}
	part.Index = i
	p.journal.add(*part)
	close(next)
	return nil
}

// hold returns a part's bytes, from where they are or from a stage that it fills.
func (p *partsMove) hold(ctx context.Context, i int) (_ *io.SectionReader, release func(), err error) {
	span := p.Upload.Span(i)
	var into stage = p.inPlace
	var read func(int64)
	at, release := span.Offset, func() {}
	switch {
	case p.direct != nil:
		return io.NewSectionReader(p.direct, at, span.Length), release, ctx.Err()
	case p.inPlace != nil && p.parts[i].done:
		return io.NewSectionReader(into, at, span.Length), release, nil
	case p.inPlace != nil:
		read = p.furthest(at, nil)
	default:
		if into, release, err = newStage(p.TempDir, span.Length); err != nil {
			return nil, nil, err
		}
		at = 0
	}
	for done := int64(0); done < span.Length; done += PartSize {
		if _, err := p.fetch(ctx, Span{Offset: span.Offset + done, Length: min(PartSize, span.Length-done)}, into, at+done, read); err != nil {
			release()
			return nil, nil, err
		}
	}
	return io.NewSectionReader(into, at, span.Length), release, nil
}

func (p *partsMove) put(ctx context.Context, i int, held *io.SectionReader) error {
	switch {
	case p.parts[i].done:
		p.advance(held.Size())
		return nil
	case p.inPlace != nil && p.journal == nil:
		return nil
	case p.inPlace != nil:
		return p.To.created(p.Target, p.inPlace.Sync()) // the journal must not run ahead of the disk
	}
	if err := p.sending.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.sending.Release(1)
	part, body := Part{Index: i}, p.outgoing(held.Outer())
	if p.To.Traits().OrderedParts && i > 0 {
		part.Before = p.parts[i-1].Receipt
	}
	return p.onUpload(ctx, func(ctx context.Context) (err error) {
		part.Body = io.NewSectionReader(body.Outer())
		p.parts[i].Receipt, err = p.uploader.PutPart(ctx, p.Upload, part)
		return err
	})
}

// check adds a part to the source's checksum, and after the last gives the verdict.
func (p *partsMove) check(ctx context.Context, i int, held *io.SectionReader) (err error) {
	if p.checker == nil {
		return nil
	}
	before := len(p.checker.digests)
	if _, err := Pour(p.checker, io.NewSectionReader(held.Outer())); err != nil {
		return err
	}
	if i+1 < len(p.parts) {
		p.parts[i].Checkpoint, err = p.checker.save(before)
		return err
	}
	return p.judge(p.checker, func() error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(firstStreams)
		for i, part := range p.parts {
			group.Go(func() error { return p.readsAs(ctx, p.Upload.Span(i), part.CRC32C) })
		}
		return group.Wait()
	})
}
