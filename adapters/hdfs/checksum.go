package hdfs

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
	"hash/crc32"
	"io"
	"math/bits"
	"net/http"
	"strings"

	"hansa/adapters"
)

// bytesPerCRC is the default of dfs.bytes-per-checksum.
const bytesPerCRC = 512

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = adapters.Errorf(adapters.ErrUnavailable, "the content was damaged on its way to the DataNode")
)

// verify checks that file holds body, since WebHDFS takes no checksum with an upload. HDFS's own
// checksum settles that cheaply on a cluster with the defaults. With other settings, erasure coding
// or an encryption zone it comes out differently, and the file is read back.
func (d *driver) verify(ctx context.Context, file status, body *io.SectionReader) error {
	switch {
	case file.Length != body.Size():
		return errDamaged
	case file.Length == 0:
		return nil
	}
	sum, usual, err := d.checksum(ctx, file)
	if err != nil {
		return err
	}
	checker, want := sum.Checker(), adapters.NewCRC32C()
	if _, err := adapters.Pour(io.MultiWriter(checker, want), io.NewSectionReader(body.Outer())); err != nil || checker.Matches() {
		return err
	}
	// The way back may damage the bytes as the way there did, so it takes two readings to
	// overrule a checksum that should have matched.
	if err := d.readsAs(ctx, file, want); err != nil || !usual || file.EncBit || file.EcBit {
		return err
	}
	return d.readsAs(ctx, file, want)
}

func (d *driver) readsAs(ctx context.Context, file status, want hash.Hash) error {
	stored, err := d.read(ctx, file.inodePath(), 0, file.Length)
	if err != nil {
		return err
	}
	defer stored.Close()
	got := adapters.NewCRC32C()
	if _, err := adapters.Pour(got, stored); err != nil {
		return err
	}
	if !bytes.Equal(got.Sum(nil), want.Sum(nil)) {
		return errDamaged
	}
	return nil
}

func (d *driver) Checksum(ctx context.Context, obj adapters.Object) (*adapters.Checksum, error) {
	file, err := d.find(ctx, obj.Key)
	if err != nil || file.EncBit || file.EcBit || inSnapshot(obj.Key) {
		return nil, err
	}
	sum, _, err := d.checksum(ctx, file)
	return sum, err
}

// checksum returns HDFS's MD5-of-MD5-of-CRC32C: the digest of each block's digest of its CRCs. It
// is worked out from the content and this file's block size, and never compared with another file's.
func (d *driver) checksum(ctx context.Context, file status) (sum *adapters.Checksum, usual bool, err error) {
	resp, err := d.viaDataNode(ctx, request{http.MethodGet, "GETFILECHECKSUM", file.inodePath(), nil}, nil)
	if err != nil {
		return nil, false, err
	}
	defer resp.Body.Close()
	var reply struct {
		FileChecksum struct{ Algorithm, Bytes string }
	}
	if err := decode(resp.Body, &reply); err != nil {
		return nil, false, err
	}
	return &adapters.Checksum{
		Hash: func() hash.Hash { return &blockHash{Hash: md5.New()} }, Pieces: []int64{max(file.BlockSize, bytesPerCRC)}, Doubtful: true,
		Matches: func(digests []byte) bool {
			// Hadoop digests the whole of a buffer that starts at 32 bytes and doubles.
			padded := make([]byte, max(32, 1<<bits.Len(uint(len(digests)-1))))
			copy(padded, digests)
			sum := md5.Sum(padded)
			// The digest follows two counts and is followed by padding.
			return strings.Contains(reply.FileChecksum.Bytes, hex.EncodeToString(sum[:]))
		},
	}, strings.HasSuffix(reply.FileChecksum.Algorithm, "MD5-of-512CRC32C"), nil
}

// blockHash is the MD5 of the CRCs of a block's chunks. Sum ends it.
type blockHash struct {
	hash.Hash
	crc    uint32
	filled int // of the chunk
	crcs   []byte
}

func (h *blockHash) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), bytesPerCRC-h.filled)
		h.crc, rest = crc32.Update(h.crc, castagnoli, rest[:n]), rest[n:]
		if h.filled += n; h.filled == bytesPerCRC {
			h.crcs, h.crc, h.filled = binary.BigEndian.AppendUint32(h.crcs, h.crc), 0, 0
		}
	}
	h.Hash.Write(h.crcs)
	h.crcs = h.crcs[:0]
	return len(p), nil
}

func (h *blockHash) Sum(b []byte) []byte {
	if h.filled > 0 {
		h.Hash.Write(binary.BigEndian.AppendUint32(nil, h.crc))
	}
	return h.Hash.Sum(b)
}

func (h *blockHash) MarshalBinary() ([]byte, error) {
	if h.filled > 0 {
		return nil, errors.New("a part ends within a chunk")
	}
	return h.Hash.(encoding.BinaryMarshaler).MarshalBinary()
}

func (h *blockHash) UnmarshalBinary(state []byte) error {
	return h.Hash.(encoding.BinaryUnmarshaler).UnmarshalBinary(state)
}
