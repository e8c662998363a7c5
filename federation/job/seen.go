package job

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"hansa/adapters"
	"hansa/adapters/transfer"
)

// A sighting is the version at which a feed consumed an object.
type sighting struct {
	version string
	listed  bool // by this task
}

// listNew calls add for the objects that a feed has not consumed, and writes the record of
// all that it then has, if that differs. The record holds names and versions, and no times:
// an object can appear long after the time that it bears.
func (a *attempt) listNew(ctx context.Context, manifests *manifestWriter, add func(string, adapters.Object) error) error {
	seen := map[string]sighting{}
	for _, p := range a.Pieces {
		objects, err := a.readManifest(ctx, p)
		if err != nil {
			return err
		}
		for _, o := range objects {
			seen[o.Key] = sighting{version: o.Version}
		}
	}
	for _, lookup := range a.Lookups {
		input := a.Inputs[0]
		input.Pattern, manifests.next.Period = lookup.Pattern, lookup.Period
		err := a.list(ctx, input, func(name string, o adapters.Object) error {
			before, known := seen[o.Key]
			seen[o.Key] = sighting{o.Version, true}
			if !known {
				return add(name, o)
			}
			if a.Progress(0); before.version != o.Version {
				a.name(&a.result.Overwritten, o)
			}
			return nil
		})
		if err != nil && !errors.Is(err, transfer.ErrNothing) {
			return err
		}
		if err := manifests.flush(ctx); err != nil {
			return err
		}
	}
	if a.result.Objects+a.result.Overwritten.Count == 0 {
		return nil
	}
	return a.produceSeen(ctx, seen)
}

// produceSeen forgets only what no lookup could find again. A listing can miss an object for a while.
func (a *attempt) produceSeen(ctx context.Context, seen map[string]sighting) error {
	var patterns []adapters.Pattern
	for _, lookup := range a.Lookups {
		pattern, err := adapters.CompilePattern(lookup.Pattern)
		if err != nil || lookup.Pattern == "" {
			pattern = nil
		}
		patterns = append(patterns, pattern)
	}
	record := &manifestWriter{attempt: a, next: Product{Form: seenForm}}
	for _, key := range slices.Sorted(maps.Keys(seen)) {
		name := strings.TrimPrefix(key, a.Inputs[0].URL.Key)
		if seen[key].listed || slices.ContainsFunc(patterns, func(p adapters.Pattern) bool { return p == nil || p.Matches(name) }) {
			if err := record.add(ctx, adapters.Object{Key: key, Version: seen[key].version}); err != nil {
				return err
			}
		}
	}
	return record.flush(ctx)
}
