package embedded

import (
	"bytes"
	"context"
	"io"
	"iter"
	"slices"

	"hansa/mapreduce/internal/hugepage"
	"hansa/mapreduce/internal/record"
)

// narrowed calls use with the sections, or if they are too many to read at once,
// with fewer that it has merged them into.
func (s *step) narrowed(ctx context.Context, sections []section, use func([]section) error) error {
	var previous *shelf
	for s.fanIn(sections) < len(sections) {
		pass := s.newShelf()
		defer pass.spool.discard()
		for len(sections) > 0 {
			n := s.fanIn(sections)
			if err := pass.add(0, newMerger(s, sections[:n]).merge(ctx, record.Range{})); err != nil {
				return err
			}
			sections = sections[n:]
		}
		if previous != nil {
			previous.spool.discard()
		}
		previous, sections = pass, pass.sections
	}
	return use(sections)
}

// fanIn says how many of the first sections one merge has the memory for.
func (s *step) fanIn(sections []section) int {
	need := 0
	for i, section := range sections {
		if need += int(min(section.size, record.BufferSize)) + 2*section.longest; need > s.buffer && i >= 2 {
			return i
		}
	}
	return len(sections)
}

// merged is the records of some sections, in order and with their own keys.
func (s *step) merged(ctx context.Context, sections []section) source {
	return func(out record.Sink) error {
		return s.narrowed(ctx, sections, func(sections []section) error {
			return s.fromSortKeys(newMerger(s, sections).merge(ctx, record.Range{}))(out)
		})
	}
}

// A merger keeps its buffers from one range of keys to the next.
type merger struct {
	*step
	sections []section
	streams  []*record.Reader
}

func newMerger(s *step, sections []section) *merger {
	m := &merger{s, sections, make([]*record.Reader, len(sections))}
	for i := range m.streams {
		m.streams[i] = new(record.Reader)
	}
	return m
}

func (m *merger) merge(ctx context.Context, keys record.Range) source {
	return func(out record.Sink) error {
		for i, section := range m.sections {
			start, end := keys.Between(section.marks, section.size)
			stored := io.NewSectionReader(section.spool, section.offset+start, end-start)
			m.streams[i].Reset(readerFunc(func(p []byte) (int, error) {
				if err := m.alive(ctx); err != nil {
					return 0, err
				}
				return stored.Read(p)
			}), section.size)
		}
		return record.Merge(m.streams, keys, out)
	}
}

// ranges cuts the keys of some sections into ranges of about equal size. A range
// reads up to a stride too much of each section, so it must be far larger than that.
func (s *step) ranges(sections []section) []record.Range {
	var bounds [][]byte
	for _, section := range sections {
		if section.marks == nil && section.size > int64(4*s.stride+2*section.longest) {
			return []record.Range{{}}
		}
		for _, mark := range section.marks {
			bounds = append(bounds, mark.Key)
		}
	}
	slices.SortFunc(bounds, bytes.Compare)
	every := max(8*len(sections), min(128, s.buffer/s.stride/4))
	ranges := []record.Range{{}}
	for i := every; i < len(bounds); i += every {
		if last := &ranges[len(ranges)-1]; !bytes.Equal(last.From, bounds[i]) {
			last.To = bounds[i]
			ranges = append(ranges, record.Range{From: bounds[i]})
		}
	}
	return ranges
}

// writeMerged writes the records of some sections as lines, through an operation
// if it is built in, and returns how many. Several workers each merge a range of
// keys at a time, and take turns to write.
func (s *step) writeMerged(ctx context.Context, sections []section, workers int, o operation, separator string, out io.Writer) (lines int64, err error) {
	err = s.narrowed(ctx, sections, func(sections []section) error {
		ranges := []record.Range{{}}
		if workers > 1 {
			ranges = s.ranges(sections)
		}
		turns := make([]chan struct{}, len(ranges)+1)
		for i := range turns {
			turns[i] = make(chan struct{})
		}
		close(turns[0])
		counts, err := share(ctx, workers, len(ranges), func(ctx context.Context, next iter.Seq[int]) (int64, error) {
			m := newMerger(s, sections)
			w := &turnWriter{ctx: ctx, out: out, limit: s.buffer / 2}
			text := record.NewTextWriter(w, separator)
			for i := range next {
				w.turn = turns[i]
				if err := s.through(o, s.fromSortKeys(m.merge(ctx, ranges[i])))(text); err != nil {
					return 0, err
				}
				if err := text.Flush(); err != nil {
					return 0, err
				}
				if err := w.catchUp(); err != nil {
					return 0, err
				}
				close(turns[i+1])
			}
			return int64(text.Records), nil
		})
		for _, n := range counts {
			lines += n
		}
		return err
	})
	return lines, err
}

// A turnWriter holds back what is written before its turn, up to a limit.
type turnWriter struct {
	ctx   context.Context
	out   io.Writer
	turn  chan struct{} // closed when it comes
	limit int
	held  []byte
}

func (w *turnWriter) Write(p []byte) (int, error) {
	select {
	case <-w.turn:
	default:
		if len(w.held)+len(p) <= w.limit {
			if end := len(w.held) + len(p); end > cap(w.held) {
				w.held = append(hugepage.Make[byte](min(8*end, w.limit))[:0], w.held...)
			}
			w.held = append(w.held, p...)
			return len(p), nil
		}
	}
	if err := w.catchUp(); err != nil {
		return 0, err
	}
	return w.out.Write(p)
}

// catchUp waits for the turn and writes what was held back.
func (w *turnWriter) catchUp() error {
	_, err := receive(w.ctx, w.turn)
	if err == nil && len(w.held) > 0 {
		_, err = w.out.Write(w.held)
	}
	w.held = w.held[:0]
	return err
}
