package job

import (
	"context"
	"io"
	"os"

	"hansa/adapters"
)

// pack joins a manifest's objects, as stored, into one bundle, so that many small
// objects cross a link in one request. A manifest goes with it as its index.
func (a *attempt) pack(ctx context.Context) error {
	objects, err := a.readManifest(ctx, a.Pieces[0])
	if err != nil {
		return err
	}
	starts, size := offsets(objects)
	return a.withSpool(func(bundle *os.File) error {
		err := inParallel(ctx, len(objects), smallTransfers, func(ctx context.Context, i int) error {
			body, err := a.open(ctx, a.Inputs[0], objects[i], 0)
			if err != nil {
				return err
			}
			defer body.Close()
			objects[i].Encoding = body.opened.Encoding
			_, err = io.Copy(io.NewOffsetWriter(bundle, starts[i]), io.TeeReader(body, progressWriter(a.Progress)))
			return err
		})
		if err != nil {
			return err
		}
		if err := a.produceManifest(ctx, Product{Form: manifestForm}, objects); err != nil {
			return err
		}
		if !a.Compress {
			return a.produce(ctx, Product{Form: bundleForm}, io.NewSectionReader(bundle, 0, size))
		}
		return a.withSpool(func(packed *os.File) error {
			if err := compress(packed, io.NewSectionReader(adapters.Lively(bundle, a.Progress), 0, size)); err != nil {
				return err
			}
			size, err := packed.Seek(0, io.SeekCurrent)
			if err != nil {
				return err
			}
			return a.produce(ctx, Product{Form: compressedForm}, io.NewSectionReader(packed, 0, size))
		})
	})
}

type progressWriter func(int64)

func (w progressWriter) Write(p []byte) (int, error) {
	w(int64(len(p)))
	return len(p), nil
}

func offsets(objects []adapters.Object) (starts []int64, size int64) {
	for _, o := range objects {
		starts = append(starts, size)
		size += o.Size
	}
	return starts, size
}
