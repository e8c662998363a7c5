package record

import (
	"bytes"
	"math"
	"slices"
)

// A Range is the keys from From up to but without To. A nil To is no bound.
type Range struct{ From, To []byte }

// Between returns the stretch of a stream that holds the keys of a range, given
// its marks and size. The bounds must be no longer than marks' keys can be.
func (keys Range) Between(marks []Mark, size int64) (start, end int64) {
	byKey := func(m Mark, key []byte) int { return bytes.Compare(m.Key, key) }
	if i, _ := slices.BinarySearchFunc(marks, keys.From, byKey); i > 0 {
		start = marks[i-1].Offset
	}
	if i, _ := slices.BinarySearchFunc(marks, keys.To, byKey); i < len(marks) && keys.To != nil {
		return start, marks[i].Offset
	}
	return start, size
}

// The merge ranks records by offset-value codes. A key is cut into columns of six
// bytes, and a record's code says at which column it departs from the record that
// it lost to, and what it has there. If it has the same key, the code holds the
// start of its value. Codes against one record sort as the records do, so however
// much the keys share, most matches are one comparison.
const (
	columnBytes = 6
	lastColumn  = 1<<12 - 3 // keys that share more are compared whole
	columnShift = 52
	finished    = math.MaxUint64 // the code of a stream that has ended
)

// column packs the first six bytes of b above their number.
func column(b []byte) uint64 {
	p := prefix(b)
	return p>>16<<4 | min(p&0xff, columnBytes)
}

// code ranks a record against a lesser one, whose key starts with as many of the same bytes
// as shared says.
func (r *Reader) code(shared int, sameKey bool) uint64 {
	switch at := shared / columnBytes; {
	case r.count == 0:
		return finished
	case sameKey:
		return column(r.value)
	case at >= lastColumn:
		return 1 << columnShift
	default:
		return uint64(lastColumn+1-at)<<columnShift | column(r.key[at*columnBytes:])
	}
}

// A contender is a stream in the merge, with its record's code.
type contender struct {
	code   uint64
	stream int
}

// Merge sends the records of sorted streams that lie in a range to out, in order.
func Merge(streams []*Reader, keys Range, out Sink) error {
	for _, r := range streams {
		for more := true; more; more = r.count > 0 && bytes.Compare(r.key, keys.From) < 0 {
			if err := r.next(); err != nil {
				return err
			}
		}
	}
	// The range's bound competes as the last stream, and its win ends the merge.
	bound := len(streams)
	if keys.To != nil {
		streams = append(slices.Clip(streams), &Reader{key: keys.To, count: 1})
	}
	n := len(streams)
	if n == 0 {
		return nil
	}
	// A tournament: node i has children 2i and 2i+1, stream s is leaf n+s, and
	// each node remembers its loser, so a new record replays only one path.
	winners, losers := make([]contender, 2*n), make([]contender, n)
	for s, r := range streams {
		winners[n+s] = contender{r.code(0, false), s}
	}
	for i := n - 1; i > 0; i-- {
		switch a, b := winners[2*i], winners[2*i+1]; {
		case a.code == b.code:
			winners[i], losers[i] = settle(streams, a, b)
		case a.code < b.code:
			winners[i], losers[i] = a, b
		default:
			winners[i], losers[i] = b, a
		}
	}
	for winner := winners[1]; winner.code != finished && winner.stream != bound; {
		r := streams[winner.stream]
		if err := out.Add(r.key, r.value, r.count); err != nil {
			return err
		}
		before := len(r.key)
		if err := r.next(); err != nil {
			return err
		}
		winner.code = r.code(r.shared, r.shared == before && before == len(r.key))
		for i := (n + winner.stream) / 2; i > 0; i /= 2 {
			loser := losers[i]
			if loser.code == winner.code {
				winner, losers[i] = settle(streams, winner, loser)
				continue
			}
			// Who wins is a coin toss, so swap by mask and not by branch.
			var swap uint64
			if loser.code < winner.code {
				swap = math.MaxUint64
			}
			codes, numbers := (loser.code^winner.code)&swap, (loser.stream^winner.stream)&int(swap)
			losers[i] = contender{loser.code ^ codes, loser.stream ^ numbers}
			winner = contender{winner.code ^ codes, winner.stream ^ numbers}
		}
	}
	return nil
}

// settle decides between equal codes, and ranks the loser against the winner. Of equal
// records the later stream's wins.
func settle(streams []*Reader, a, b contender) (winner, loser contender) {
	if a.stream < b.stream {
		a, b = b, a
	}
	sameKey := a.code>>columnShift == 0
	if a.code == finished || sameKey && a.code&0xf < columnBytes {
		return a, b
	}
	x, y := streams[a.stream], streams[b.stream]
	shared, order := 0, 0
	if !sameKey {
		shared = sharedBytes(x.key, y.key)
		order = bytes.Compare(x.key[shared:], y.key[shared:])
	}
	if sameKey = order == 0; sameKey {
		order = bytes.Compare(x.value, y.value)
	}
	if order > 0 {
		a, b, y = b, a, x
	}
	b.code = y.code(shared, sameKey)
	return a, b
}
