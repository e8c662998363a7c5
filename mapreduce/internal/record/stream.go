package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/bits"

	"hansa/mapreduce/internal/lines"
)

// A stream is the quick form of sorted records, for spills. Each is written as
//
//	shared, len(suffix), len(value), suffix, value, count
//
// The numbers are unsigned varints, and the key is the first shared bytes of the
// key before it, then suffix.

const (
	// BufferSize is what a Reader needs beyond twice its longest record.
	BufferSize = 32 << 10

	// maxRecord leaves room for what a built-in operator adds to a line.
	maxRecord = lines.Max + 1024
	// MaxSortKey is the longest key, which may have been encoded for sorting.
	MaxSortKey = 3 * lines.Max
	// badNumber stands for a broken varint, and is too large for any use.
	badNumber = 1 << 60

	maxMarkKey = 256
)

// ErrDamaged means that stored records are not as they were written.
var ErrDamaged = errors.New("the records are damaged")

// A Mark is a record at which a Reader can start or end.
type Mark struct {
	Offset int64
	Key    []byte // cut short if it is long
}

// A Writer encodes sorted records, joining equal neighbours.
type Writer struct {
	Records uint64 // copies added so far
	Longest int    // the largest key and value together
	Marks   []Mark

	out        io.Writer
	stride     int // between marks
	written    int64
	buf        []byte
	key        []byte
	valueBytes int    // the last record's value is this much of the end of buf
	count      uint64 // of the last record, and not yet written
}

// Reset starts a new stream, with a mark about every stride bytes.
func (w *Writer) Reset(out io.Writer, stride int) {
	*w = Writer{out: out, stride: stride, buf: w.buf[:0], key: w.key[:0]}
}

// Add implements Sink.
func (w *Writer) Add(key, value []byte, count uint64) error {
	w.Records += count
	shared := sharedBytes(w.key, key)
	buf := w.buf
	if w.count > 0 {
		if shared == len(key) && shared == len(w.key) && bytes.Equal(value, buf[len(buf)-w.valueBytes:]) {
			w.count += count
			return nil
		}
		if buf = binary.AppendUvarint(buf, w.count); len(buf) >= w.stride {
			if _, err := w.out.Write(buf); err != nil {
				return err
			}
			w.written += int64(len(buf))
			w.Marks = append(w.Marks, Mark{w.written, bytes.Clone(key[:min(len(key), maxMarkKey)])})
			buf, shared = buf[:0], 0
		}
	}
	suffix := key[shared:]
	if shared|len(suffix)|len(value) < 0x80 {
		buf = append(buf, byte(shared), byte(len(suffix)), byte(len(value)))
	} else {
		buf = binary.AppendUvarint(buf, uint64(shared))
		buf = binary.AppendUvarint(buf, uint64(len(suffix)))
		buf = binary.AppendUvarint(buf, uint64(len(value)))
	}
	w.buf = append(append(buf, suffix...), value...)
	w.key = append(w.key[:shared], suffix...)
	w.valueBytes, w.count = len(value), count
	w.Longest = max(w.Longest, len(key)+len(value))
	return nil
}

// Close ends the stream.
func (w *Writer) Close() error {
	if w.count == 0 {
		return nil
	}
	_, err := w.out.Write(binary.AppendUvarint(w.buf, w.count))
	return err
}

func sharedBytes(a, b []byte) int {
	n, i := min(len(a), len(b)), 0
	for ; i+8 <= n; i += 8 {
		if differ := binary.LittleEndian.Uint64(a[i:]) ^ binary.LittleEndian.Uint64(b[i:]); differ != 0 {
			return i + bits.TrailingZeros64(differ)/8
		}
	}
	for i < n && a[i] == b[i] {
		i++
	}
	return i
}

// A Reader decodes a stream for [Merge]. Call Reset before using it.
type Reader struct {
	key, value []byte
	count      uint64 // 0 at the end
	shared     int    // how much of the key is the start of the one before

	src   io.Reader
	buf   []byte
	at    int
	atEOF bool
}

// Reset starts on a stream, or on the stretch between two of its marks. The size
// only spares a small stream a large buffer.
func (r *Reader) Reset(src io.Reader, size int64) {
	if want := int(min(size+64, BufferSize)); cap(r.buf) < want || cap(r.buf) > BufferSize {
		r.buf, r.key = make([]byte, 0, want), make([]byte, 0, 64)
	}
	*r = Reader{src: src, buf: r.buf[:0], key: r.key[:0]}
}

// next moves to the next record, or to the end.
func (r *Reader) next() error {
	// Most records have four numbers of one byte each, and lie within the buffer.
	if b := r.buf[r.at:]; len(b) > 3 && b[0]|b[1]|b[2] < 0x80 {
		shared, keyEnd := int(b[0]), 3+int(b[1])
		if end := keyEnd + int(b[2]); end < len(b) && b[end] < 0x80 && shared <= len(r.key) {
			r.setKey(shared, b[3:keyEnd])
			r.value, r.count = b[keyEnd:end], uint64(b[end])
			r.at += end + 1
			return nil
		}
	}
	if err := r.need(3 * binary.MaxVarintLen64); err != nil || r.at == len(r.buf) {
		r.count = 0
		return err
	}
	shared, suffix, value := r.number(), r.number(), r.number()
	if shared > uint64(len(r.key)) || suffix > MaxSortKey || value > maxRecord {
		return ErrDamaged
	}
	if err := r.need(int(suffix+value) + binary.MaxVarintLen64); err != nil {
		return err
	}
	body := r.buf[r.at:]
	if uint64(len(body)) < suffix+value {
		return ErrDamaged
	}
	r.setKey(int(shared), body[:suffix])
	r.value = body[suffix : suffix+value]
	r.at += int(suffix + value)
	if r.count = r.number(); r.count == badNumber {
		return ErrDamaged
	}
	return nil
}

func (r *Reader) setKey(shared int, suffix []byte) {
	if r.shared = shared; shared == 0 { // a key at a mark is written whole
		r.shared = sharedBytes(r.key, suffix)
	}
	r.key = append(r.key[:shared], suffix...)
}

func (r *Reader) number() uint64 {
	v, n := binary.Uvarint(r.buf[r.at:])
	if n <= 0 {
		return badNumber
	}
	r.at += n
	return v
}

// need buffers n bytes, or all that are left.
func (r *Reader) need(n int) error {
	if len(r.buf)-r.at >= n || r.atEOF {
		return nil
	}
	unread := r.buf[r.at:]
	if n > cap(r.buf) {
		r.buf = make([]byte, 0, n+BufferSize)
	}
	r.buf, r.at = append(r.buf[:0], unread...), 0
	for len(r.buf) < n && !r.atEOF {
		got, err := r.src.Read(r.buf[len(r.buf):cap(r.buf)])
		r.buf = r.buf[:len(r.buf)+got]
		if r.atEOF = err == io.EOF; err != nil && !r.atEOF {
			return err
		}
	}
	return nil
}
