package job

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"hansa/adapters"
	"hansa/mapreduce"
)

// A sample is the first lines of a few objects.
const (
	sampleObjects = 64
	sampleBytes   = 4 << 20
)

// A Sample is what came of a little of a source.
type Sample struct {
	Stored     int64 `json:"stored"` // the bytes of input that it stands for
	Compressed int64 `json:"compressed"`

	// The rest is set if the job's programs were tried on it.
	Tried          bool    `json:"tried,omitempty"`
	Mapped         Growth  `json:"mapped,omitzero"`
	Output         Growth  `json:"output,omitzero"`
	BytesPerSecond float64 `json:"bytes_per_second,omitempty"`
}

// A Growth is a size that grows as a power of the input's. The power is below 1
// for a combiner or reducer, since more input brings ever fewer new keys.
type Growth struct {
	Bytes int64   `json:"bytes"` // for the sample
	Power float64 `json:"power"`
}

func (g Growth) at(size, sampled int64) float64 {
	return float64(g.Bytes) * math.Pow(float64(size)/float64(sampled), g.power())
}

func (g Growth) power() float64 { return min(max(g.Power, 0), 1) }

func (s *Sample) ratio() float64 { return float64(s.Mapped.Bytes) / float64(s.Stored) }

// leastPower allows for the keys that a small sample has had no chance to show.
const leastPower = 0.3

func fit(part, whole int64, share float64) Growth {
	g := Growth{Bytes: whole, Power: 1}
	if part > 0 && whole > 0 && share > 0.1 && share < 0.9 {
		g.Power = min(max(math.Log(float64(part)/float64(whole))/math.Log(share), leastPower), 1)
	}
	return g
}

// A picker chooses objects from a stream, each with a chance in line with its size.
type picker struct {
	random *rand.Rand
	best   []pick
}

type pick struct {
	adapters.Object
	rank float64
}

func newPicker() *picker { return &picker{random: rand.New(rand.NewPCG(1, 1))} }

func (p *picker) offer(o adapters.Object) {
	if o.Size == 0 {
		return
	}
	rank := p.random.ExpFloat64() / float64(o.Size)
	i, _ := slices.BinarySearchFunc(p.best, rank, func(a pick, rank float64) int { return cmp.Compare(a.rank, rank) })
	if i < sampleObjects {
		p.best = slices.Insert(p.best[:min(len(p.best), sampleObjects-1)], i, pick{o, rank})
	}
}

func (p *picker) objects() []adapters.Object {
	var objects []adapters.Object
	for _, pick := range p.best {
		objects = append(objects, pick.Object)
	}
	return objects
}

// A head is the first lines of an object.
type head struct {
	name    string
	records []byte
	stored  int64
}

func (a *attempt) sample(ctx context.Context, objects []adapters.Object) error {
	// Other records may not end where lines do, so a head would cut one in two.
	settings, _ := a.Programs.Settings() // only a jar's can fail, and it is not tried
	if settings.Input.Format.IsSequenceFile() || settings.Input.Delimiter != "" {
		return nil
	}
	heads := make([]head, len(objects))
	err := a.withInputs(ctx, []listing{{a.batches()[0], objects}}, func(inputs []mapreduce.Input) error {
		return inParallel(ctx, len(inputs), 2*largeTransfers, func(ctx context.Context, i int) (err error) {
			if heads[i].name = inputs[i].Name; inputs[i].Compressed() {
				heads[i].name += "#head" // already decoded, so it must lose its codec's suffix
			}
			heads[i].records, heads[i].stored, err = mapreduce.Head(ctx, inputs[i], sampleBytes/len(inputs))
			return err
		})
	})
	if err != nil {
		return err
	}
	s := &Sample{}
	var text []io.Reader
	var half []head
	var halfStored int64
	for i, h := range heads {
		s.Stored += h.stored
		text = append(text, bytes.NewReader(h.records))
		if i%2 == 0 {
			half, halfStored = append(half, h), halfStored+h.stored
		}
	}
	a.result.Sample = s
	err = compress(progressWriter(func(n int64) { s.Compressed += n }), io.MultiReader(text...))
	if err != nil || a.Programs.IsZero() || a.Programs.Jar != nil || s.Stored == 0 {
		return err
	}
	whole, err := a.try(ctx, heads, a.Log)
	if err != nil {
		return err
	}
	part, err := a.try(ctx, half, io.Discard)
	share := float64(halfStored) / float64(s.Stored)
	s.Tried, s.BytesPerSecond = true, float64(s.Stored)/max(whole.took.Seconds(), 1e-3)
	s.Mapped, s.Output = fit(part.mapped, whole.mapped, share), fit(part.output, whole.output, share)
	if !a.Programs.Combines() {
		s.Mapped.Power = 1
	}
	return err
}

type trial struct {
	mapped, output int64
	took           time.Duration
}

// try runs the job on some heads, in memory.
func (a *attempt) try(ctx context.Context, heads []head, log io.Writer) (trial, error) {
	var t trial
	var runs []mapreduce.Run
	task := mapreduce.Task{
		ID: a.Job + "-" + a.Name, Job: a.Programs, Dir: a.Dir, Files: a.Shipped,
		Log: log, Progress: func(int64) { a.Progress(0) },
	}
	task.Job = task.Job.WithOneReducer()
	for _, h := range heads {
		task.Inputs = append(task.Inputs, mapreduce.Input{
			Name: h.name, Size: int64(len(h.records)),
			Open: func(_ context.Context, offset int64) (io.ReadCloser, error) {
				return io.NopCloser(bytes.NewReader(h.records[offset:])), nil
			},
		})
	}
	task.Emit = func(_ context.Context, _ int, data *io.SectionReader) error {
		t.mapped = data.Size()
		if data.Size() > 4*sampleBytes {
			return nil // a mapper that swells its input: do not hold that in memory
		}
		run, err := io.ReadAll(data)
		runs = append(runs, mapreduce.Run{Name: "the sample", Open: func(context.Context) (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(run)), nil
		}})
		return err
	}
	start := time.Now()
	if _, err := a.Engine.Map(ctx, task); err != nil {
		return t, err
	}
	t.took, t.output = time.Since(start), t.mapped
	if len(runs) == 0 {
		return t, nil
	}
	task.Inputs, task.Runs, task.Log = nil, runs, io.Discard
	task.Emit = func(_ context.Context, _ int, data *io.SectionReader) error {
		t.output = data.Size()
		return nil
	}
	// A sound reducer, such as a join, may fail on part of its data.
	_, err := a.Engine.Reduce(ctx, task)
	if errors.As(err, new(*mapreduce.ProgramError)) || errors.As(err, new(*mapreduce.DataError)) {
		err = nil
	}
	return t, err
}
