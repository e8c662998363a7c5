package job

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"hansa/placement"
)

// A chunk is the part of a source that one chain of tasks carries.
type chunk struct {
	name      string
	source    int
	manifests []Piece
	pieces    []Piece // what it has become
}

func sizeOfRuns(chunks []chunk) (bytes int64) {
	for _, c := range chunks {
		size, _ := sizeOf(c.pieces)
		bytes += size
	}
	return bytes
}

// gather brings every source to the reduce site, and returns the task that reduces
// them. They come as sorted runs, unless a cluster is to map them there.
func (r *runner) gather(ctx context.Context) (Task, error) {
	if move := r.plan.Moves[0]; len(r.loads) == 1 && r.loads[0].at == "" && len(move.Route) == 1 {
		// Nothing has to move, so the engine maps and reduces in one go.
		from := r.loads[0].replicaAt(move.Route[0])
		reduce := r.reduceTask(from.manifests, nil)
		reduce.Source, reduce.Inputs = from.Inputs[0].URL, from.Inputs
		return reduce, nil
	}
	again := r.choosesAgain()
	batches, err := r.mapLoads(ctx, again)
	if err == nil && again {
		err = r.chooseAgain(ctx)
	}
	if err != nil {
		return Task{}, err
	}
	chunks, err := r.deliver(ctx)
	var runs []Piece
	for _, c := range chunks {
		runs = append(runs, c.pieces...)
	}
	return r.reduceTask(runs, batches), err
}

// taskOnRuns returns a task at the reduce site for data of all the sources.
func (r *runner) taskOnRuns(name string, kind Kind, pieces []Piece, batches []Batch) Task {
	t := Task{
		Name: name, Kind: kind, Site: r.plan.Site, Programs: r.Spec.Job, Pieces: pieces, Batches: batches,
		Scratch: r.site(r.plan.Site).Scratch, Private: slices.ContainsFunc(r.Sources, func(s Source) bool { return s.Private }),
	}
	for _, p := range t.allPieces() {
		if t.Size += p.Covers; p.Form == runForm {
			t.Size += p.Size
		}
	}
	return t
}

func (r *runner) reduceTask(pieces []Piece, batches []Batch) Task {
	t := r.taskOnRuns("reduce", Reduce, pieces, batches)
	if r.plan.Engine != placement.Embedded {
		r.onCluster(&t)
	}
	return t
}

func (l *load) replicaAt(site string) replica {
	return l.replicas[slices.IndexFunc(l.replicas, func(r replica) bool { return r.site() == site })]
}

// mapLoads turns the loads into runs, except those that it returns for the cluster that reduces to
// map. With wait, runs that are made where the data lies stay there.
func (r *runner) mapLoads(ctx context.Context, wait bool) (batches []Batch, _ error) {
	var chunks []chunk
	onCluster := r.plan.Engine != placement.Embedded
	moves := slices.Clone(r.plan.Moves)
	for i, l := range r.loads {
		if l.at != "" {
			continue
		}
		move, size := &moves[i], 1
		from := l.replicaAt(move.Route[0])
		switch {
		case onCluster && len(r.agentsOn(move.Route)) == 1:
			batch := Batch{from.Inputs[0].URL, slices.Clone(from.Inputs), from.manifests}
			for j := range batch.Inputs {
				batch.Inputs[j].Group = fmt.Sprint("source ", i)
			}
			batches = append(batches, batch)
			continue
		case move.Mode == placement.Partial && move.Engine != placement.Embedded:
			size = max(len(from.manifests), 1)
		}
		if wait && move.Mode == placement.Partial {
			move.Route = move.Route[:1]
		}
		for j := 0; j < len(from.manifests); j += size {
			chunks = append(chunks, chunk{name: fmt.Sprintf("%d-%d", i, j), source: i, manifests: from.manifests[j : j+size]})
		}
	}
	failed := make([]atomic.Bool, len(r.loads))
	err := each(ctx, len(chunks), func(ctx context.Context, i int) (err error) {
		c := &chunks[i]
		l, move := &r.loads[c.source], moves[c.source]
		source := *l.replicaAt(move.Route[0]).Source
		source.Private = l.replicas[0].Private
		if c.pieces, err = r.bring(ctx, c.name, source, c.manifests, move); err != nil {
			failed[c.source].Store(true)
		}
		return err
	})
	for i := range r.loads {
		if l, move := &r.loads[i], moves[i]; l.at == "" && !failed[i].Load() && (!onCluster || move.Mode == placement.Partial) {
			l.at = move.Route[len(move.Route)-1]
		}
	}
	for _, c := range chunks {
		if l := &r.loads[c.source]; l.at != "" {
			l.runs = append(l.runs, c)
		} else {
			batches = append(batches, Batch{Source: l.replicaAt(moves[c.source].Route[0]).Inputs[0].URL, Pieces: c.pieces})
		}
	}
	return batches, err
}

// deliver returns the loads' runs, copied to the reduce site. The loads keep theirs, in case that site is lost.
func (r *runner) deliver(ctx context.Context) ([]chunk, error) {
	var chunks []chunk
	for _, l := range r.loads {
		chunks = append(chunks, l.runs...)
	}
	return chunks, each(ctx, len(chunks), func(ctx context.Context, i int) (err error) {
		if c := &chunks[i]; r.loads[c.source].at != r.plan.Site && len(c.pieces) > 0 {
			c.pieces, err = r.forward(ctx, "runs-"+c.name, c.pieces, r.plan.Moves[c.source].Route)
		}
		return err
	})
}

// agentsOn leaves out a route's first site if that is only a store, which the next site reads itself.
func (r *runner) agentsOn(route []string) []string {
	if !r.site(route[0]).hasAgent() {
		return route[1:]
	}
	return route
}

// bring carries out a move for the objects of one manifest, or of many if a cluster maps them.
func (r *runner) bring(ctx context.Context, name string, source Source, manifests []Piece, move placement.Move) ([]Piece, error) {
	route := r.agentsOn(move.Route)
	mapFirst := move.Mode == placement.Partial || len(route) == 1
	_, size := sizeOf(manifests)
	first := Task{
		Site: route[0], Size: size, Private: source.Private,
		Source: source.Inputs[0].URL, Inputs: source.Inputs, Pieces: manifests,
	}
	if mapFirst {
		first.Name, first.Kind, first.Programs = "map-"+name, Map, r.Spec.Job
	} else {
		first.Name, first.Kind, first.Compress = "pack-"+name, Pack, move.Mode == placement.Compressed
	}
	if move.Mode == placement.Partial && move.Engine != placement.Embedded {
		r.onCluster(&first)
	}
	if len(route) > 1 && r.reaches(route[0], route[1]) {
		route = route[1:] // written straight to the next site
	}
	first.Scratch = r.site(route[0]).Scratch
	pieces, _, err := r.do(ctx, first)
	if err == nil {
		pieces, err = r.forward(ctx, name, pieces, route)
	}
	if err != nil || mapFirst || r.plan.Engine != placement.Embedded {
		return pieces, err
	}
	site := r.site(route[len(route)-1])
	pieces, _, err = r.do(ctx, Task{
		Name: "map-" + name, Kind: Map, Site: site.Name, Size: size, Private: source.Private,
		Programs: r.Spec.Job, Source: first.Source, Pieces: pieces, Scratch: site.Scratch,
	})
	return pieces, err
}

// forward copies pieces from the start of a route to its end.
func (r *runner) forward(ctx context.Context, name string, pieces []Piece, route []string) ([]Piece, error) {
	return r.forwardInto(ctx, name, pieces, route, r.site(route[len(route)-1]).Scratch)
}

func (r *runner) forwardInto(ctx context.Context, name string, pieces []Piece, route []string, folder Place) ([]Piece, error) {
	for hop := 1; hop < len(route); hop++ {
		from, to := route[hop-1], r.site(route[hop]).Scratch
		if hop == len(route)-1 {
			to = folder
		}
		size, _ := sizeOf(pieces)
		var err error
		pieces, _, err = r.do(ctx, Task{
			Name: fmt.Sprintf("copy-%s-%d", name, hop), Kind: Copy, Site: r.carrier(from, to.Site), Size: size,
			Pieces: pieces, Scratch: to,
		})
		if err != nil {
			return nil, err
		}
	}
	return pieces, nil
}

// carrier picks the end of a link that moves the data: the sender pushes if it
// can, and otherwise the receiver pulls.
func (o *Order) carrier(from, to string) string {
	if o.reaches(from, to) {
		return from
	}
	return to
}
