package job

import (
	"fmt"
	"slices"
	"strings"

	"hansa/adapters"
	"hansa/mapreduce"
)

// Kind says what a task does.
type Kind string

// The kinds of task, in the order that a job meets them.
const (
	Check    Kind = "check"    // Output must not exist
	Pin      Kind = "pin"      // the version of a file in a store
	Survey   Kind = "survey"   // Inputs to manifests, totals and a sample
	Prepare  Kind = "prepare"  // Programs must be able to start
	Pack     Kind = "pack"     // a manifest's objects to a bundle
	Copy     Kind = "copy"     // Pieces, one hop further
	Map      Kind = "map"      // a manifest's objects, or their bundle, to runs
	Reduce   Kind = "reduce"   // runs, and manifests of objects at hand, to parts
	Withdraw Kind = "withdraw" // removes what an earlier job of the same feed put in Output
	Claim    Kind = "claim"    // Output becomes this job's alone
	Publish  Kind = "publish"  // parts to Output
	Seal     Kind = "seal"     // _SUCCESS, and the claim goes
	Retract  Kind = "retract"  // undoes Claim and Publish
	Stop     Kind = "stop"     // ends another task's work on the site's cluster
	Clean    Kind = "clean"    // removes Output, which is the job's scratch folder

	Compare Kind = "compare" // says what Mirror would do
	Mirror  Kind = "mirror"  // copies its input to Output, or removes Output, if that is within its budget
)

// Closing reports whether tasks of this kind carry out a verdict, and so run after it.
func (k Kind) Closing() bool { return k == Seal || k == Retract || k == Stop || k == Clean }

// Computes reports whether tasks of this kind map or reduce a job's data.
func (k Kind) Computes() bool { return k == Map || k == Reduce }

// A Place is a URL and the way to it.
type Place struct {
	Site string       `json:"site"`
	Role string       `json:"role,omitempty"`
	URL  adapters.URL `json:"url"`
	// Pattern picks an input's objects from below URL.
	Pattern string `json:"pattern,omitempty"`
	// Group is set on the places of one of the job's files, or of one of a task's Batches.
	// Each gets a credential of its own, as a cloud's session policy has room for only a few prefixes.
	Group string `json:"group,omitempty"`
}

// String returns the place as its owner wrote it.
func (p Place) String() string { return p.URL.String() + p.Pattern }

// isOwnFile reports whether p belongs to a standalone job. Such files never leave
// their disk, so they need no checksum and are published by a link.
func (p Place) isOwnFile() bool { return p.URL.Scheme == "file" }

func (p Place) join(name string) Place {
	p.URL = p.URL.Join(name)
	return p
}

func (p Place) folder(name string) Place {
	p.URL = p.URL.Join(name).Folder()
	return p
}

// Form says what a scratch object holds.
type Form string

// The forms of scratch object.
const (
	manifestForm   Form = "manifest"
	bundleForm     Form = "bundle"
	compressedForm Form = "bundle-zst"
	runForm        Form = "run"
	partForm       Form = "part"
	seenForm       Form = "seen" // like a manifest, of the objects that a feed has consumed
)

var forms = []Form{manifestForm, bundleForm, compressedForm, runForm, partForm, seenForm}

// A Product is an object that an attempt wrote. It carries no URL: the job works
// that out, so an agent cannot point later tasks at data of its choosing.
type Product struct {
	Form   Form   `json:"form"`
	Index  int    `json:"index"` // the partition of a run or part; a manifest's number
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`

	// These describe the objects that a manifest lists.
	Covers  int64            `json:"covers,omitempty"` // their stored size
	Objects int64            `json:"objects,omitempty"`
	Classes map[string]int64 `json:"classes,omitempty"` // the bytes in each cold storage class
	Period  int              `json:"period,omitempty"`  // of a feed
}

func (p Product) name() string { return fmt.Sprintf("%s-%05d", p.Form, p.Index) }

// A Piece is a winning attempt's Product, and the folder that holds it.
type Piece struct {
	Product
	Folder Place `json:"folder"`
}

func (p Piece) place() Place { return p.Folder.join(p.name()) }

// A Task is one repeatable unit of work for one site.
type Task struct {
	Job  string `json:"job"`
	Name string `json:"name"` // unique within the job
	Kind Kind   `json:"kind"`
	Site string `json:"site"`
	Size int64  `json:"size"` // the bytes that it will report as progress

	Programs    mapreduce.Job `json:"programs,omitzero"`
	Files       []File        `json:"files,omitempty"`       // for Programs
	Compress    bool          `json:"compress,omitempty"`    // for Pack
	Sample      bool          `json:"sample,omitempty"`      // for Survey, which also tries any Programs
	Mirror      *Mirroring    `json:"mirror,omitempty"`      // for Compare and Mirror
	Quote       Quote         `json:"quote,omitzero"`        // for Mirror
	Fingerprint bool          `json:"fingerprint,omitempty"` // for a Survey that is set beside a replica's
	Lookups     []Lookup      `json:"lookups,omitempty"`     // for a feed's Survey, whose Pieces are what it has seen
	Replaces    *Written      `json:"replaces,omitempty"`    // for Withdraw
	// Avoidable are the sites that the task needs, but its job does not: see [Lost].
	Avoidable []string `json:"avoidable,omitempty"`
	// Private keeps what programs say at the site, as the server may not hold this data.
	Private bool `json:"private,omitempty"`

	// Source is the store of the objects that manifests name. It grants nothing.
	Source  adapters.URL `json:"source,omitzero"`
	Inputs  []Place      `json:"inputs,omitempty"`
	Pieces  []Piece      `json:"pieces,omitempty"`
	Scratch Place        `json:"scratch,omitzero"` // the job's folder at the site that gets the products
	Output  Place        `json:"output,omitzero"`

	// Cluster is set if the site's cluster does the task. That is slow to start, so
	// its Reduce maps all that has come raw, as Batches.
	Cluster *ClusterWork `json:"cluster,omitempty"`
	Batches []Batch      `json:"batches,omitempty"`

	optional bool // its failure is not the job's
}

// A Batch is manifests of one source, whose objects are in its Inputs or else in a bundle.
type Batch struct {
	Source adapters.URL `json:"source"`
	Inputs []Place      `json:"inputs,omitempty"`
	Pieces []Piece      `json:"pieces"`
}

// batches returns the task's own fields as one, and then its Batches.
func (t *Task) batches() []Batch {
	return append([]Batch{{t.Source, t.Inputs, t.Pieces}}, t.Batches...)
}

func (t *Task) allPieces() (all []Piece) {
	for _, b := range t.batches() {
		all = append(all, b.Pieces...)
	}
	return all
}

// Folder returns the one place where an attempt may leave products. Stores cannot
// shut out a worker that has lost its lease, so no two attempts share a name.
func (t *Task) Folder(attempt int) Place {
	return t.Scratch.folder(fmt.Sprintf("%s.%d", t.Name, attempt))
}

// An Access is something that a task must be able to read, or also to write.
type Access struct {
	Place
	Write bool
}

// Accesses returns all that an attempt needs, and so all that it is given.
func (t *Task) Accesses(attempt int) []Access {
	var all []Access
	for _, b := range t.batches() {
		for _, input := range b.Inputs {
			all = append(all, Access{Place: input})
		}
	}
	for _, f := range t.Files {
		if f.InStore() {
			all = append(all, Access{Place: f.From})
		}
	}
	// The pieces at one site are covered by one prefix, however many there are.
	first := len(all)
	for _, piece := range t.allPieces() {
		i := slices.IndexFunc(all[first:], func(a Access) bool { return a.Site == piece.Folder.Site })
		if i < 0 {
			all = append(all, Access{Place: piece.Folder})
			continue
		}
		for a := &all[first+i]; !strings.HasPrefix(piece.Folder.URL.Key, a.URL.Key); { // up to the job's folder, or its feed's
			a.URL.Key = a.URL.Key[:strings.LastIndex(strings.TrimSuffix(a.URL.Key, "/"), "/")+1]
		}
	}
	if t.Scratch.Site != "" {
		all = append(all, Access{Place: t.Folder(attempt), Write: true})
	}
	if t.Cluster != nil {
		all = append(all, Access{Place: t.Cluster.Folder, Write: true})
	}
	switch {
	case t.Kind == Check:
		all = append(all, Access{Place: asFile(t.Output)})
	case t.Output.Site != "":
		all = append(all, Access{Place: t.Output, Write: true})
	}
	return all
}

// AccessTo returns the Accesses that the credential for a place covers.
func (t *Task) AccessTo(p Place, attempt int) []adapters.Access {
	var some []adapters.Access
	for _, a := range t.Accesses(attempt) {
		if a.Site == p.Site && a.Role == p.Role && a.Group == p.Group {
			some = append(some, adapters.Access{URL: a.URL, Write: a.Write})
		}
	}
	return some
}

// asFile returns the file that would stand in the way of a folder, in the stores
// where that can happen. For the others it returns the folder.
func asFile(folder Place) Place {
	if folder.isOwnFile() || folder.URL.Scheme == "site" {
		folder.URL.Key = strings.TrimSuffix(folder.URL.Key, "/")
	}
	return folder
}

// A Result is what an attempt did.
type Result struct {
	Attempt  int       `json:"attempt"`
	Products []Product `json:"products,omitempty"`
	mapreduce.Result

	Objects     int64        `json:"objects,omitempty"`
	Skipped     int64        `json:"skipped,omitempty"`
	Sample      *Sample      `json:"sample,omitempty"`
	Mirrored    *Mirrored    `json:"mirrored,omitempty"`
	Pinned      *Pinned      `json:"pinned,omitempty"`
	Listed      *Fingerprint `json:"listed,omitempty"`
	Overwritten Names        `json:"overwritten,omitzero"`

	Traffic
	Seconds float64 `json:"seconds,omitempty"`
	// The best speeds, in bytes a second, of large objects to and from other sites.
	SendSpeed    map[string]float64 `json:"send_speed,omitempty"`
	ReceiveSpeed map[string]float64 `json:"receive_speed,omitempty"`
}

// Traffic is the bytes that crossed to or from other sites, by site.
type Traffic struct {
	Sent     map[string]int64 `json:"sent,omitempty"`
	Received map[string]int64 `json:"received,omitempty"`
}

// Names are how many objects there are of some kind, and the first few.
type Names struct {
	Count int64          `json:"count"`
	First []adapters.URL `json:"first,omitempty" doc:"Left out if the server may not hold the data"`
}

const maxNames = 10

func (n *Names) add(count int64, urls ...adapters.URL) {
	n.Count, n.First = n.Count+count, append(n.First, urls[:min(len(urls), maxNames-len(n.First))]...)
}

func (n Names) String() string {
	text := fmt.Sprint(n.Count, " of the objects")
	if n.First != nil {
		text += ": " + strings.Trim(fmt.Sprint(n.First), "[]")
	}
	if n.First != nil && n.Count > int64(len(n.First)) {
		text += " and more"
	}
	return text
}

// pieces places a result's products.
func (t *Task) pieces(r Result) ([]Piece, error) {
	pieces := make([]Piece, len(r.Products))
	for i, p := range r.Products {
		if !slices.Contains(forms, p.Form) || p.Index < 0 || p.Size < 0 || p.Covers < 0 || p.Objects < 0 {
			return nil, t.malformed()
		}
		pieces[i] = Piece{Product: p, Folder: t.Folder(r.Attempt)}
	}
	return pieces, nil
}

func (t *Task) malformed() error {
	return failf("the agent at site %s gave a malformed result for %s", t.Site, t.Name)
}

func sizeOf(pieces []Piece) (stored, covered int64) {
	for _, p := range pieces {
		stored += p.Size
		covered += p.Covers
	}
	return stored, covered
}
