package job

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"hansa/adapters"
)

// A manifest lists objects at the versions that the survey saw, one to a line,
// compressed. It is the work of one task, so these limits bound that task's
// memory and temporary space, and what a retry repeats.
const (
	manifestObjects = 100_000
	manifestBytes   = 1 << 30
	manifestLine    = "%d %q %q %q\n" // quoted, as a key need not be UTF-8
)

func (a *attempt) produceManifest(ctx context.Context, product Product, objects []adapters.Object) error {
	var text bytes.Buffer
	for _, o := range objects {
		fmt.Fprintf(&text, manifestLine, o.Size, o.Key, o.Version, o.Encoding)
		if product.Form == manifestForm {
			product.cover(o)
		}
	}
	var packed bytes.Buffer
	if err := compress(&packed, &text); err != nil {
		return err
	}
	return a.produce(ctx, product, io.NewSectionReader(bytes.NewReader(packed.Bytes()), 0, int64(packed.Len())))
}

func (p *Product) cover(o adapters.Object) {
	if p.Covers, p.Objects = p.Covers+o.Size, p.Objects+1; o.Class != "" {
		if p.Classes == nil {
			p.Classes = map[string]int64{}
		}
		p.Classes[o.Class] += o.Size
	}
}

// A manifestWriter cuts a stream of objects into manifests.
type manifestWriter struct {
	*attempt
	next  Product
	open  []adapters.Object
	bytes int64
}

func (w *manifestWriter) add(ctx context.Context, o adapters.Object) error {
	if len(w.open) == manifestObjects || w.next.Form == manifestForm && w.bytes+o.Size > manifestBytes {
		if err := w.flush(ctx); err != nil {
			return err
		}
	}
	w.open, w.bytes = append(w.open, o), w.bytes+o.Size
	return nil
}

func (w *manifestWriter) flush(ctx context.Context) error {
	if len(w.open) == 0 {
		return nil
	}
	err := w.produceManifest(ctx, w.next, w.open)
	w.open, w.bytes = w.open[:0], 0
	w.next.Index++
	return err
}

func (a *attempt) readManifest(ctx context.Context, p Piece) ([]adapters.Object, error) {
	var objects []adapters.Object
	err := a.unpack(ctx, p, func(text io.Reader) error {
		lines := bufio.NewScanner(text)
		for lines.Scan() {
			var o adapters.Object
			_, err := fmt.Sscanf(lines.Text(), manifestLine, &o.Size, &o.Key, &o.Version, &o.Encoding)
			if err != nil || o.Size < 0 || len(objects) == manifestObjects {
				return &mismatch{p.place().URL}
			}
			objects = append(objects, o)
		}
		return lines.Err()
	})
	return objects, err
}

func compress(w io.Writer, r io.Reader) error {
	encoder, err := zstd.NewWriter(w, zstd.WithWindowSize(4<<20))
	if err != nil {
		return err
	}
	if _, err := encoder.ReadFrom(r); err != nil {
		_ = encoder.Close()
		return err
	}
	return encoder.Close()
}

// unpack gives use what a manifest or bundle holds. use must read to the end,
// which is where the piece is verified.
func (a *attempt) unpack(ctx context.Context, p Piece, use func(io.Reader) error) error {
	body, err := a.openChecked(ctx, p.place(), p.Product)
	if err != nil {
		return err
	}
	defer body.Close()
	if p.Form == bundleForm {
		return use(body)
	}
	decoder, err := zstd.NewReader(body, zstd.WithDecoderMaxWindow(4<<20), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer decoder.Close()
	return use(decoder)
}
