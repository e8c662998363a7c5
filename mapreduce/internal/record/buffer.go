package record

import (
	"encoding/binary"
	"math"

	"hansa/mapreduce/internal/hugepage"
)

const (
	headerBytes = 8  // two lengths, before each record in the arena
	entryBytes  = 32 // an entry and its twin in the sort's spare array

	// Past this the sort waits on memory, and merging more pieces is cheaper.
	maxArena = 48 << 20
	// Records that do not repeat gain nothing by being held together, and this many
	// stay in the processor's cache.
	cachedArena = 8 << 20
)

// An entry is what the sort moves in place of a record.
type entry struct {
	prefix uint64
	offset uint32 // in the arena
	count  uint32
}

// A Buffer collects records in memory and gives them back sorted.
//
// It counts repeats in a hash table for as long as that pays, and otherwise
// just appends. Either way a record may come back in several adjacent pieces.
type Buffer struct {
	limit int
	full  func() error

	drained int // bytes so far
	piece   int // the arena's limit while records do not repeat

	arena          []byte
	entries, spare []entry
	table          table
	touched        byte // keeps loads that only warm the cache from being optimised away
}

// NewBuffer returns a Buffer that calls full, which must Drain it, whenever it
// holds about limit bytes.
func NewBuffer(limit int, full func() error) *Buffer {
	return &Buffer{limit: limit, full: full, piece: cachedArena, table: newTable(limit)}
}

func (b *Buffer) size() int {
	return len(b.arena) + len(b.entries)*entryBytes + b.table.used*slotBytes
}

// store appends a record.
func (b *Buffer) store(key, value []byte, count uint64) {
	offset := len(b.arena)
	end := offset + headerBytes + len(key) + len(value)
	if end > cap(b.arena) {
		// Large steps copy little, and pages cost nothing until they are written.
		b.arena = append(hugepage.Make[byte](max(end, min(8*end, b.limit, maxArena)) + 4096)[:0], b.arena...)
	}
	b.arena = b.arena[:end]
	room := b.arena[offset:]
	binary.LittleEndian.PutUint64(room, uint64(len(key))|uint64(len(value))<<32)
	copy(room[headerBytes:], key)
	copy(room[headerBytes+len(key):], value)
	b.index(entry{prefix: prefix(key), offset: uint32(offset)}, count)
}

// index adds entries for count copies of a stored record.
func (b *Buffer) index(e entry, count uint64) {
	for ; count > 0; count -= uint64(e.count) {
		e.count = uint32(min(count, math.MaxUint32))
		if len(b.entries) == cap(b.entries) {
			b.entries = append(hugepage.Make[entry](64 + min(4*len(b.entries), len(b.entries)+b.limit/entryBytes/4))[:0], b.entries...)
		}
		b.entries = append(b.entries, e)
	}
}

func (b *Buffer) drainIfFull() error {
	if len(b.arena) >= maxArena || b.table.resting > 0 && len(b.arena) >= b.piece || b.size() >= b.limit {
		return b.full()
	}
	return nil
}

func (b *Buffer) record(offset uint32) (key, value []byte) {
	stored := b.arena[offset:]
	lengths := binary.LittleEndian.Uint64(stored)
	keyEnd := headerBytes + int(uint32(lengths))
	return stored[headerBytes:keyEnd], stored[keyEnd : keyEnd+int(lengths>>32)]
}

// Drain empties the buffer. For each partition that has records, in order, it
// calls each with a function that sends them, sorted, to a Sink.
func (b *Buffer) Drain(partitions int, partition func(key []byte, partitions int) int, each func(partition int, send func(Sink) error) error) error {
	b.settle()
	b.table.moveCounts(b.entries)
	if cap(b.spare) < len(b.entries) {
		b.spare = hugepage.Make[entry](cap(b.entries))
	}
	entries, spare := b.entries, b.spare[:len(b.entries)]
	ends := []int{len(entries)}
	if partitions > 1 {
		ends = b.scatter(partitions, partition, spare)
		entries, spare = spare, entries
	}
	start := 0
	for p, end := range ends {
		if part := entries[start:end]; len(part) > 0 {
			b.sort(part, spare[start:end], position{})
			if err := each(p, func(out Sink) error { return b.send(part, out) }); err != nil {
				return err
			}
		}
		start = end
	}
	// Pieces grow with the data and the partitions, so that they never get too many.
	b.drained += len(b.arena)
	b.piece = max(cachedArena, b.drained/64, partitions*(256<<10))
	b.arena, b.entries = b.arena[:0], b.entries[:0]
	return nil
}

// Reset empties the buffer and throws its records away.
func (b *Buffer) Reset() {
	b.table.queued = 0
	b.table.moveCounts(b.entries)
	b.arena, b.entries = b.arena[:0], b.entries[:0]
}

// scatter copies the entries to out by partition and returns where each ends.
func (b *Buffer) scatter(partitions int, partition func([]byte, int) int, out []entry) []int {
	next := make([]int, partitions)
	of := make([]uint32, len(b.entries))
	for i, e := range b.entries {
		key, _ := b.record(e.offset)
		of[i] = uint32(partition(key, partitions))
		next[of[i]]++
	}
	total := 0
	for p, n := range next {
		next[p], total = total, total+n
	}
	for i, e := range b.entries {
		out[next[of[i]]] = e
		next[of[i]]++
	}
	return next
}

func (b *Buffer) send(entries []entry, out Sink) error {
	for len(entries) > 0 {
		batch := entries[:min(32, len(entries))]
		entries = entries[len(batch):]
		// Sorted records lie all over the arena. Touching a batch first lets the
		// processor wait for many cache misses at once.
		var touched byte
		for _, e := range batch {
			at, last := int(e.offset), len(b.arena)-1
			touched += b.arena[at] + b.arena[min(at+64, last)] + b.arena[min(at+112, last)]
		}
		b.touched = touched
		for _, e := range batch {
			key, value := b.record(e.offset)
			if err := out.Add(key, value, uint64(e.count)); err != nil {
				return err
			}
		}
	}
	return nil
}
