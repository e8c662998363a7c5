// Package prices holds the clouds' list prices, and reads and writes them as CSV.
// A price that the table does not hold is unknown, and never zero.
package prices

import (
	_ "embed"
	"slices"
	"strings"
	"sync"
)

// An Item is something that a cloud charges for.
type Item string

// The items. A row's Kind narrows those that say so.
const (
	Egress    Item = "egress"    // to the internet, and so to another cloud
	Transfer  Item = "transfer"  // to the region of the same cloud that Kind names
	NAT       Item = "nat"       // through a NAT gateway, on top of either
	Storage   Item = "storage"   // in the standard class
	Retrieval Item = "retrieval" // from the storage class that Kind names
	Get       Item = "get"
	Put       Item = "put"
	Machine   Item = "machine"   // of the type that Kind names, as for the next two
	EMR       Item = "emr"       // on top of each machine
	Dataproc  Item = "dataproc"  // likewise
	Minimum   Item = "minimum"   // the least that a machine is billed for; after that it is by the second
	Sustained Item = "sustained" // off a machine that runs all month
)

var units = map[Item]string{
	Egress: "$/GB", Transfer: "$/GB", NAT: "$/GB", Storage: "$/GB-month", Retrieval: "$/GB", Get: "$/1000", Put: "$/1000",
	Machine: "$/hour", EMR: "$/hour", Dataproc: "$/hour", Minimum: "seconds", Sustained: "%",
}

// A Key says what a row prices. Its Region and Kind may end in *.
type Key struct {
	Cloud  string `json:"cloud"`
	Region string `json:"region"`
	Item   Item   `json:"item"`
	Kind   string `json:"kind,omitempty"`
}

// A Row is one price.
type Row struct {
	Key
	FromTB float64  `json:"from_tb,omitempty"` // a month, where its tier begins
	Price  *float64 `json:"price"`             // nil if it is unknown
	AsOf   string   `json:"as_of,omitempty"`
}

// A Table is rows in the order that they were written.
type Table []Row

//go:embed list.csv
var list []byte

// List returns the built-in table, which must not be changed.
var List = sync.OnceValue(func() Table {
	t, err := Parse(list)
	if err != nil {
		panic(err) // a test reads it
	}
	return t
})

// With returns t with other's rows in place of all that have the same keys.
func (t Table) With(other Table) Table {
	replaced := other.byKey()
	return append(slices.DeleteFunc(slices.Clone(t), func(r Row) bool { return replaced[r.Key] != nil }), other...)
}

// Without returns the rows that other would have to gain to say what t does.
func (t Table) Without(other Table) Table {
	mine, theirs := t.byKey(), other.byKey()
	same := func(a, b Row) bool {
		return a.FromTB == b.FromTB && a.Price != nil && b.Price != nil && *a.Price == *b.Price
	}
	return slices.DeleteFunc(slices.Clone(t), func(r Row) bool { return slices.EqualFunc(mine[r.Key], theirs[r.Key], same) })
}

func (t Table) byKey() map[Key][]Row {
	groups := map[Key][]Row{}
	for _, r := range t {
		groups[r.Key] = append(groups[r.Key], r)
	}
	return groups
}

// fit says how closely a row's region or kind matches a name: the higher the closer, and -1 for not at all.
func fit(pattern, name string) int {
	switch prefix, wild := strings.CutSuffix(pattern, "*"); {
	case pattern == name:
		return len(name) + 1
	case wild && strings.HasPrefix(name, prefix):
		return len(prefix)
	}
	return -1
}

// Find returns the row for a key, at the tier of someone who uses monthlyTB. The closest
// region counts first, and then the closest kind.
func (t Table) Find(k Key, monthlyTB float64) (found Row, known bool) {
	best := []float64{-1}
	for _, r := range t {
		region, kind := fit(r.Region, k.Region), fit(r.Kind, k.Kind)
		if r.Cloud != k.Cloud || r.Item != k.Item || region < 0 || kind < 0 || r.FromTB > monthlyTB {
			continue
		}
		if rank := []float64{float64(region), float64(kind), r.FromTB}; slices.Compare(rank, best) > 0 {
			found, best = r, rank
		}
	}
	return found, found.Price != nil
}

// Kinds returns those that a cloud's rows for an item name.
func (t Table) Kinds(cloud string, item Item) (kinds []string) {
	for _, r := range t {
		if r.Cloud == cloud && r.Item == item && !slices.Contains(kinds, r.Kind) {
			kinds = append(kinds, r.Kind)
		}
	}
	return kinds
}

// Download returns the first tier's price of a GB to the internet. For a region that the table
// does not know it is that of the cloud's first row.
func (t Table) Download(cloud, region string) (usd float64, known bool) {
	r, known := t.Find(Key{Cloud: cloud, Region: region, Item: Egress}, 0)
	if !known {
		i := slices.IndexFunc(t, func(r Row) bool { return r.Cloud == cloud && r.Item == Egress && r.Price != nil })
		if i < 0 {
			return 0, false
		}
		r = t[i]
	}
	return *r.Price, true
}
