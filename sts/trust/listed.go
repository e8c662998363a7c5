package trust

import (
	"cmp"
	"maps"
	"slices"
)

// Clients returns the configured clients, by id.
func (r *Registry) Clients() []Client {
	return slices.SortedFunc(maps.Values(r.set.Load().clients), func(a, b Client) int { return cmp.Compare(a.ID, b.ID) })
}
