package hadoop

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sync/errgroup"

	"hansa/adapters"
	"hansa/mapreduce/internal/lines"
)

// How many objects are under way at once.
const (
	smallTransfers = 32
	largeTransfers = 4
)

// perInput is the cost of opening an input, as so many bytes of reading.
const perInput = 8 << 10

// The folders of a job's own objects.
const (
	shippedFolder = "shipped"
	inputFolder   = "input"
)

// An item is a run, an input or a range of one.
type item struct {
	label
	open func(context.Context) (io.ReadCloser, error)
}

// A pack is one object that holds the items of one map task. Inputs travel in packs under their own
// names, so Hadoop meets no name or codec that it cannot take, and no more files than it has use for.
type pack []item

func packName(i int) string { return fmt.Sprintf("%s/%05d.gz", inputFolder, i) }

// packs divides what is not read in place. It depends on nothing that changes between attempts.
func (j *job) packs(places []place) []pack {
	stays := map[int]bool{}
	for _, p := range places {
		for _, i := range p.Inputs {
			stays[i] = true
		}
	}
	var packs []pack
	var room int64
	add := func(it item, size int64) {
		if room <= 0 || size > room && room < j.Sizes.Pack/2 {
			packs, room = append(packs, nil), j.Sizes.Pack
		}
		packs[len(packs)-1], room = append(packs[len(packs)-1], it), room-size-perInput
	}
	count := 0
	for i, in := range j.Inputs {
		if stays[i] {
			continue
		}
		step := in.Size
		if !in.Compressed() && j.readsLines {
			step = j.Sizes.Pack
		}
		for start := int64(0); start == 0 || start < in.Size; start += max(step, 1) {
			length := min(step, in.Size-start)
			l := label{Kind: inputKind, Index: count, Name: []byte(in.Name), Encoding: in.Encoding, Decoded: start > 0}
			add(item{l, func(ctx context.Context) (io.ReadCloser, error) { return j.openRange(ctx, i, start, length) }}, length)
			count++
		}
	}
	for _, run := range j.Runs {
		add(item{label{Kind: runKind, Index: run.Partition, Name: []byte(run.Name)}, run.Open}, j.Sizes.Pack/runsInPack)
	}
	if len(packs) == 0 && len(places) == 0 {
		return []pack{nil} // some map task must wake the reducers
	}
	return packs
}

// runsInPack stands in for the sizes of runs, which are not known.
const runsInPack = 16

// openRange returns the lines that begin in a range of an input, or its stored bytes if the range is all of it.
func (j *job) openRange(ctx context.Context, input int, start, length int64) (io.ReadCloser, error) {
	in := j.Inputs[input]
	body, err := in.Open(ctx, start)
	if err != nil {
		return nil, in.ReadError(err)
	}
	left := in.Size - start
	var text io.Reader = readerFunc(func(p []byte) (int, error) {
		n, err := body.Read(p)
		if left -= int64(n); left < 0 || left > 0 && lines.Ended(err) {
			err = adapters.Errorf(adapters.ErrChanged, "it is not the %d bytes that it was listed as", in.Size)
		}
		if err != nil && !lines.Ended(err) {
			err = in.ReadError(err)
		}
		return n, err
	})
	if length < in.Size {
		text = lines.Split(text, start == 0, length)
	}
	return struct {
		io.Reader
		io.Closer
	}{text, body}, nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// moving makes each read a sign of life.
func (j *job) moving(r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		j.progress(0)
		return r.Read(p)
	})
}

// writePack writes gzip only because Hadoop never cuts that into splits.
func (j *job) writePack(ctx context.Context, w io.Writer, p pack) error {
	whole, err := gzip.NewWriterLevel(w, gzip.NoCompression)
	if err != nil {
		return err
	}
	out := &sender{w: whole}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(smallTransfers)
	for _, it := range p {
		g.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			body, err := it.open(ctx)
			if err != nil {
				return err
			}
			defer body.Close()
			return out.send(0, it.label, j.moving(body))
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return whole.Close()
}

// An upload is one of the job's own objects, and how to make it.
type upload struct {
	name string
	// Either file is on this machine already, or write makes the content.
	file  string
	write func(context.Context, io.Writer) error
}

// stage creates the uploads that no earlier attempt did, and returns the size of each.
func (j *job) stage(ctx context.Context, uploads []upload) (map[string]int64, error) {
	sizes, err := j.list(ctx, "")
	if err != nil {
		return nil, err
	}
	g, uploading := errgroup.WithContext(ctx)
	g.SetLimit(largeTransfers)
	for _, u := range uploads {
		if _, done := sizes[u.name]; !done {
			g.Go(func() error { return j.upload(uploading, u) })
		}
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return j.list(ctx, "")
}

func (j *job) upload(ctx context.Context, u upload) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if u.file != "" {
		f, err := os.Open(u.file)
		if err != nil {
			return err
		}
		defer f.Close()
		return j.create(ctx, u.name, f)
	}
	return withSpool(j.TempDir, func(spool *os.File) error {
		w := bufio.NewWriterSize(spool, chunkSize)
		if err := u.write(ctx, w); err != nil {
			return err
		}
		if err := w.Flush(); err != nil {
			return err
		}
		return j.create(ctx, u.name, spool)
	})
}

func (j *job) create(ctx context.Context, name string, f *os.File) error {
	info, err := f.Stat()
	if err == nil {
		err = j.Store.Create(ctx, j.folder.Key+name, adapters.Lively(f, j.progress), info.Size())
	}
	if errors.Is(err, adapters.ErrExists) {
		return nil // another attempt has written what means the same
	}
	return err
}

// list returns the sizes, by name, of the objects that Hadoop would see in one of the job's folders.
func (j *job) list(ctx context.Context, folder string) (map[string]int64, error) {
	prefix, sizes := j.folder.Key+folder, map[string]int64{}
	return sizes, j.Store.List(ctx, prefix, func(o adapters.Object) error {
		if name := o.Key[len(prefix):]; !o.IsFolder() && !isHidden(name) {
			sizes[name] = o.Size
		}
		return nil
	})
}

// settlePlaces returns the places that the first attempt chose, since a later one might choose others.
func (j *job) settlePlaces(ctx context.Context) ([]place, error) {
	places, err := j.findPlaces(ctx)
	if err != nil {
		return nil, err
	}
	// An input with an encoding must be found before the choice is final.
	if err := j.checkVersions(ctx, places); err != nil {
		return nil, err
	}
	text, err := json.Marshal(places)
	if err != nil {
		return nil, err
	}
	key := j.folder.Key + "places.json"
	if err := j.Store.Create(ctx, key, bytes.NewReader(text), int64(len(text))); !errors.Is(err, adapters.ErrExists) {
		return places, err
	}
	body, err := j.Store.Open(ctx, adapters.Object{Key: key}, 0)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	places = nil
	if err := json.NewDecoder(body).Decode(&places); err != nil {
		return nil, err
	}
	for _, p := range places {
		for _, i := range p.Inputs {
			if i < 0 || i >= len(j.Inputs) {
				return nil, errDamaged
			}
		}
	}
	return places, nil
}
