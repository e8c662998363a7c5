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

// A sample is the first lines of some objects, chosen so that every byte of a source has about the same chance.
// It takes a third of the source, within these limits.
const (
	sampleObjects = 1024
	leastSample   = 4 << 20
	largestSample = 16 << 20
	headBytes     = 256 << 10 // or more, of an object that is a large part of the source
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
const leastPower = 0.1

// fit finds the power at which the sizes for two halves of a sample, and for the whole, lie on one curve.
// Taking both halves cancels the luck of what fell into each.
func fit(a, b, whole int64) Growth {
	g := Growth{Bytes: whole, Power: 1}
	if a > 0 && b > 0 && whole > 0 {
		low, high := leastPower, 1.0
		for range 20 {
			if g.Power = (low + high) / 2; math.Pow(float64(a)/float64(whole), 1/g.Power)+math.Pow(float64(b)/float64(whole), 1/g.Power) > 1 {
				high = g.Power
			} else {
				low = g.Power
			}
		}
	}
	return g
}

// A picker chooses objects from a stream. One that is larger than its head has a chance in line with its size.
type picker struct {
	random *rand.Rand
	best   []pick
	total  int64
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
	p.total += o.Size
	rank := p.random.ExpFloat64() / float64(max(o.Size, headBytes))
	i, _ := slices.BinarySearchFunc(p.best, rank, func(a pick, rank float64) int { return cmp.Compare(a.rank, rank) })
	if i < sampleObjects {
		p.best = slices.Insert(p.best[:min(len(p.best), sampleObjects-1)], i, pick{o, rank})
	}
}

// objects returns those of the sample, and how much to read of each.
func (p *picker) objects() (objects []adapters.Object, limits []int) {
	whole := min(max(p.total/3, leastSample), largestSample)
	left := int(whole)
	for _, pick := range p.best {
		limit := min(max(headBytes, int(float64(whole)*float64(pick.Size)/float64(p.total))), left)
		objects, limits = append(objects, pick.Object), append(limits, limit)
		if left -= int(min(int64(limit), pick.Size)); left < headBytes/2 {
			break
		}
	}
	return objects, limits
}

// A head is the first lines of an object.
type head struct {
	name    string
	records []byte
	stored  int64
}

func (a *attempt) sample(ctx context.Context, picks *picker) error {
	// Other records may not end where lines do, so a head would cut one in two.
	settings, _ := a.Programs.Settings() // only a jar's can fail, and it is not tried
	if settings.Input.Format.IsSequenceFile() || settings.Input.Delimiter != "" {
		return nil
	}
	objects, limits := picks.objects()
	heads := make([]head, len(objects))
	err := a.withInputs(ctx, []listing{{a.batches()[0], objects}}, func(inputs []mapreduce.Input) error {
		return inParallel(ctx, len(inputs), smallTransfers/2, func(ctx context.Context, i int) (err error) {
			if heads[i].name = inputs[i].Name; inputs[i].Compressed() {
				heads[i].name += "#head" // already decoded, so it must lose its codec's suffix
			}
			heads[i].records, heads[i].stored, err = mapreduce.Head(ctx, inputs[i], limits[i])
			return err
		})
	})
	if err != nil {
		return err
	}
	s := &Sample{}
	var text []io.Reader
	for _, h := range heads {
		s.Stored += h.stored
		text = append(text, bytes.NewReader(h.records))
	}
	a.result.Sample = s
	err = compress(progressWriter(func(n int64) { s.Compressed += n }), io.MultiReader(text...))
	if err != nil || a.Programs.IsZero() || a.Programs.Jar != nil || s.Stored == 0 {
		return err
	}
	if len(heads) > 1 {
		return a.try(ctx, s, halves(heads), false)
	}
	// The second half of an object may mean nothing without the first, so the whole stands in for it.
	var start []head
	if first := heads[0]; first.stored < objects[0].Size {
		first.records = first.records[:bytes.LastIndexByte(first.records[:len(first.records)/2], '\n')+1]
		start = []head{first}
	}
	return a.try(ctx, s, [2][]head{start, heads}, true)
}

// halves deals out the heads evenly.
func halves(heads []head) (two [2][]head) {
	var sizes [2]int
	for _, h := range heads {
		i := slices.Index(sizes[:], min(sizes[0], sizes[1]))
		two[i], sizes[i] = append(two[i], h), sizes[i]+len(h.records)
	}
	return two
}

// try runs the job on a sample, in memory. Each half is mapped once, and the whole is their runs merged.
// If they are nested, the second is the whole.
func (a *attempt) try(ctx context.Context, s *Sample, halves [2][]head, nested bool) error {
	var runs [2][]mapreduce.Run
	var mapped, output [3]int64 // for each half, and for the whole
	start := time.Now()
	for i, heads := range halves {
		if len(heads) == 0 {
			continue
		}
		task := a.trial(a.Log, func(data *io.SectionReader) error {
			if mapped[i] = data.Size(); data.Size() > largestSample {
				return nil // a mapper that swells its input: do not hold that in memory
			}
			run, err := io.ReadAll(data)
			runs[i] = []mapreduce.Run{{Name: "the sample", Open: func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(run)), nil }}}
			return err
		})
		for _, h := range heads {
			task.Inputs = append(task.Inputs, mapreduce.Input{
				Name: h.name, Size: int64(len(h.records)),
				Open: func(_ context.Context, offset int64) (io.ReadCloser, error) {
					return io.NopCloser(bytes.NewReader(h.records[offset:])), nil
				},
			})
		}
		if _, err := a.Engine.Map(ctx, task); err != nil {
			return err
		}
	}
	s.Tried, s.BytesPerSecond = true, float64(s.Stored)/max(time.Since(start).Seconds(), 1e-3)
	mapped[2] = mapped[0] + mapped[1]
	measure := func(engine func(context.Context, mapreduce.Task) (mapreduce.Result, error), size *int64, runs []mapreduce.Run) error {
		if len(runs) == 0 {
			return nil
		}
		task := a.trial(io.Discard, func(data *io.SectionReader) error {
			*size = data.Size()
			return nil
		})
		task.Runs = runs
		// A sound reducer, such as a join, may fail on part of its data.
		if _, err := engine(ctx, task); !errors.As(err, new(*mapreduce.ProgramError)) && !errors.As(err, new(*mapreduce.DataError)) {
			return err
		}
		return nil
	}
	both := slices.Concat(runs[0], runs[1])
	if nested {
		both, runs[1], mapped[1], mapped[2] = runs[1], nil, mapped[0], mapped[1]
	} else if len(both) == 2 {
		if err := measure(a.Engine.Map, &mapped[2], both); err != nil {
			return err
		}
	}
	if output = mapped; max(mapped[0], mapped[1]) > largestSample {
		runs, both = [2][]mapreduce.Run{}, nil
	}
	for i, runs := range [][]mapreduce.Run{runs[0], runs[1], both} {
		if err := measure(a.Engine.Reduce, &output[i], runs); err != nil {
			return err
		}
	}
	if nested {
		output[1] = output[0]
	}
	s.Mapped, s.Output = fit(mapped[0], mapped[1], mapped[2]), fit(output[0], output[1], output[2])
	return nil
}

func (a *attempt) trial(log io.Writer, emit func(*io.SectionReader) error) mapreduce.Task {
	return mapreduce.Task{
		ID: a.Job + "-" + a.Name, Job: a.Programs.WithOneReducer(), Dir: a.Dir, Files: a.Shipped, Log: log, Progress: func(int64) { a.Progress(0) },
		Emit: func(_ context.Context, _ int, data *io.SectionReader) error { return emit(data) },
	}
}
