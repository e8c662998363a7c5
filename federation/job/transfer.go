package job

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"hansa/adapters"
)

// open reads an object at a site, and counts the bytes if they cross from there.
func (a *attempt) open(ctx context.Context, at Place, obj adapters.Object, offset int64) (*reading, error) {
	store, err := a.Store(ctx, at)
	if err != nil {
		return nil, err
	}
	body, err := store.Open(ctx, obj, offset)
	if err != nil {
		return nil, err
	}
	opened := adapters.Opened(body)
	return &reading{ReadCloser: body, ctx: ctx, attempt: a, site: at.Site, opened: opened, unpaid: max(obj.Size, opened.Size) - offset}, nil
}

type reading struct {
	io.ReadCloser
	ctx     context.Context
	attempt *attempt
	site    string
	opened  adapters.Object

	// Many readers stop early, so each is paid for as it goes.
	ahead, unpaid int64
}

func (r *reading) Read(p []byte) (int, error) {
	if more := min(int64(len(p))-r.ahead, r.unpaid); more > 0 {
		if err := r.attempt.afford(r.ctx, r.site, r.attempt.Site, more, 0); err != nil {
			return 0, err
		}
		r.ahead, r.unpaid = r.ahead+more, r.unpaid-more
	}
	n, err := r.ReadCloser.Read(p)
	r.ahead -= int64(n)
	r.attempt.crossed(r.attempt.result.Received, r.site, int64(n))
	return n, err
}

func (a *attempt) crossed(tally map[string]int64, site string, bytes int64) {
	if site != a.Site {
		a.mu.Lock()
		defer a.mu.Unlock()
		tally[site] += bytes
	}
}

// create writes an object at a site, and counts the bytes if they cross to there.
func (a *attempt) create(ctx context.Context, at Place, data io.ReaderAt, size int64) error {
	store, err := a.Store(ctx, at)
	if err == nil {
		err = a.afford(ctx, a.Site, at.Site, size, 0)
	}
	if err != nil {
		return err
	}
	began := time.Now()
	if err := store.Create(ctx, at.URL.Key, adapters.Lively(data, a.Progress), size); err != nil {
		return err
	}
	a.crossed(a.result.Sent, at.Site, size)
	a.clock(a.result.SendSpeed, at.Site, size, began)
	return nil
}

// leastTimed is the smallest object whose time says more of a link's speed than of its delay.
const leastTimed = 4 << 20

func (a *attempt) clock(speeds map[string]float64, site string, bytes int64, began time.Time) {
	if site != a.Site && bytes >= leastTimed {
		a.mu.Lock()
		defer a.mu.Unlock()
		speeds[site] = max(speeds[site], float64(bytes)/max(time.Since(began).Seconds(), 1e-3))
	}
}

// produce stores one of the attempt's products.
func (a *attempt) produce(ctx context.Context, p Product, data *io.SectionReader) error {
	p.Size = data.Size()
	at := a.Folder(a.result.Attempt).join(p.name())
	if p.SHA256 == "" && !at.isOwnFile() {
		sum, err := adapters.Digest(sha256.New(), data)
		if err != nil {
			return err
		}
		p.SHA256 = hex.EncodeToString(sum)
	}
	if err := a.create(ctx, at, data, p.Size); err != nil {
		return err
	}
	a.note(p)
	return nil
}

func (a *attempt) note(p Product) {
	a.mu.Lock()
	defer a.mu.Unlock()
	i, _ := slices.BinarySearchFunc(a.result.Products, p, func(a, b Product) int { return cmp.Compare(a.Index, b.Index) })
	a.result.Products = slices.Insert(a.result.Products, i, p)
}

// openChecked reads the object at a place, and fails at its end unless it was p.
func (a *attempt) openChecked(ctx context.Context, at Place, p Product) (io.ReadCloser, error) {
	body, err := a.open(ctx, at, adapters.Object{Key: at.URL.Key, Size: p.Size}, 0)
	if err != nil {
		return nil, err
	}
	if at.isOwnFile() {
		return body, nil
	}
	return &checked{reading: body, hash: sha256.New(), want: p.SHA256, url: at.URL}, nil
}

type checked struct {
	*reading
	hash hash.Hash
	want string
	url  adapters.URL
}

func (c *checked) Read(p []byte) (int, error) {
	n, err := c.reading.Read(p)
	c.hash.Write(p[:n])
	c.attempt.Progress(0)
	if errors.Is(err, io.EOF) && hex.EncodeToString(c.hash.Sum(nil)) != c.want {
		return n, &mismatch{c.url}
	}
	return n, err
}

type mismatch struct{ url adapters.URL }

func (m *mismatch) Error() string {
	return fmt.Sprintf("%s does not hold the bytes that the job wrote", m.url)
}

// withSpool gives use a temporary file.
func (a *attempt) withSpool(use func(*os.File) error) error {
	f, err := os.CreateTemp(a.TempDir, "spool")
	if err != nil {
		return err
	}
	defer func() { _, _ = f.Close(), os.Remove(f.Name()) }()
	return use(f)
}

// move copies a piece to a place, where it appears only if it is as the job wrote it.
func (a *attempt) move(ctx context.Context, p Piece, to Place) (err error) {
	c := adapters.Copy{
		Object: adapters.Object{Key: p.place().URL.Key, Size: p.Size}, Target: adapters.Target{Key: to.URL.Key}, Progress: a.Progress,
		Received: func(bytes int64) { a.crossed(a.result.Received, p.Folder.Site, bytes) },
		Sent:     func(bytes int64) { a.crossed(a.result.Sent, to.Site, bytes) },
	}
	if !p.Folder.isOwnFile() {
		c.Checksum = adapters.HexChecksum(sha256.New, p.SHA256)
	}
	if c.From, err = a.Store(ctx, p.Folder); err != nil {
		return err
	}
	if c.To, err = a.Store(ctx, to); err != nil {
		return err
	}
	if err := a.afford(ctx, p.Folder.Site, to.Site, p.Size, 0); err != nil {
		return err
	}
	began := time.Now()
	if err = a.Mover.Copy(ctx, c); err == nil {
		a.clock(a.result.ReceiveSpeed, p.Folder.Site, p.Size, began)
		a.clock(a.result.SendSpeed, to.Site, p.Size, began)
	} else if errors.Is(err, adapters.ErrDamaged) || errors.Is(err, adapters.ErrChanged) {
		return &mismatch{p.place().URL}
	}
	return err
}

// inParallel calls fn for 0 to n-1, limit at a time, until one fails.
func inParallel(ctx context.Context, n, limit int, fn func(ctx context.Context, i int) error) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i := 0; i < n && inner.Err() == nil; i++ {
		group.Go(func() error { return fn(inner, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func (a *attempt) copy(ctx context.Context) error {
	return inParallel(ctx, len(a.Pieces), adapters.MaxStreams, func(ctx context.Context, i int) error {
		piece := a.Pieces[i]
		err := a.move(ctx, piece, a.Folder(a.result.Attempt).join(piece.name()))
		if err == nil {
			a.note(piece.Product)
		}
		return err
	})
}
