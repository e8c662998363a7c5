package record

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

// tally counts records and checks their order.
type tally struct {
	counts map[[2]string]uint64
	last   [2]string
}

func (t *tally) Add(key, value []byte, count uint64) error {
	r := [2]string{string(key), string(value)}
	if cmp.Or(cmp.Compare(t.last[0], r[0]), cmp.Compare(t.last[1], r[1])) > 0 {
		return fmt.Errorf("%q after %q", r, t.last)
	}
	t.counts[r] += count
	t.last = r
	return nil
}

func TestSortSpillAndMerge(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	text := func(letters string, most int) string {
		b := make([]byte, r.IntN(most+1))
		for i := range b {
			b[i] = letters[r.IntN(len(letters))]
		}
		return string(b)
	}
	shared := strings.Repeat("prefix", 30)
	for name, c := range map[string]struct {
		n, limit int
		next     func() (key, value string, count uint64)
	}{
		"distinct, so hashing rests": {100_000, 6 << 20, func() (string, string, uint64) { return fmt.Sprint(r.Uint32N(1 << 22)), "v", 1 }},
		"zeros and lengths":          {30_000, 1 << 18, func() (string, string, uint64) { return text("\x00\x00\x00\xff", 20), text("\x00\x01", 9), 1 }},
		"long shared prefix":         {10_000, 1 << 19, func() (string, string, uint64) { return shared + text("ab", 4), shared + text("ab", 9), 1 }},
		"keys share more than codes count": {300, 1 << 18, func() (string, string, uint64) {
			return strings.Repeat("x", lastColumn*columnBytes-8) + text("xxxy", 20), text("ab", 2), 1
		}},
		"one key":             {20_000, 1 << 18, func() (string, string, uint64) { return "k", text("0123456789", 5), 1 }},
		"counts past 32 bits": {200, 1 << 18, func() (string, string, uint64) { return text("ab", 2), "", 1 + r.Uint64N(3*math.MaxUint32) }},
	} {
		t.Run(name, func(t *testing.T) {
			var streams []*Reader
			var buffer *Buffer
			spill := func() error {
				return buffer.Drain(1, nil, func(_ int, send func(Sink) error) error {
					var w Writer
					var stored bytes.Buffer
					w.Reset(&stored, 1000)
					streams = append(streams, new(Reader))
					streams[len(streams)-1].Reset(&stored, 0)
					return cmp.Or(send(&w), w.Close())
				})
			}
			buffer = NewBuffer(c.limit, spill)
			want := map[[2]string]uint64{}
			for range c.n {
				key, value, count := c.next()
				want[[2]string{key, value}] += count
				if err := buffer.Add([]byte(key), []byte(value), count); err != nil {
					t.Fatal(err)
				}
			}
			if err := spill(); err != nil {
				t.Fatal(err)
			}
			got := tally{counts: map[[2]string]uint64{}}
			if err := Merge(streams, Range{}, &got); err != nil || !maps.Equal(got.counts, want) {
				t.Errorf("got %d records from %d streams, %v; want %d", len(got.counts), len(streams), err, len(want))
			}
		})
	}
}

func TestTextWriterSpellsOutCounts(t *testing.T) {
	for _, count := range []int{1, 2, 3, 7, 100_001} {
		var got strings.Builder
		w := NewTextWriter(&got, "\t")
		if err := cmp.Or(w.Add([]byte("a"), nil, 1), w.Add([]byte("key"), []byte("v"), uint64(count)), w.Flush()); err != nil {
			t.Fatal(err)
		}
		if got.String() != "a\t\n"+strings.Repeat("key\tv\n", count) {
			t.Errorf("count %d: got %d bytes", count, got.Len())
		}
	}
}
