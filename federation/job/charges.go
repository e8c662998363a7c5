package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"hansa/adapters/transfer"
	"hansa/placement"
)

// The kinds of Charge.
const (
	TransferCharge = "transfer"
	ComputeCharge  = "compute"
	StartCharge    = "start"
	RequestCharge  = "requests" // and retrieval from cold storage
	StorageCharge  = "storage"  // of what a feed holds
)

// A Charge is one thing that a job used, at its site's price.
type Charge struct {
	// Key is the same whenever the same thing is charged, so that it counts once.
	// All but a site's start fee begin with their task's name and a space.
	Key      string
	Kind     string
	Site     string
	Provider string // the site's organisation, which is owed
	To       string // where a transfer went
	Bytes    int64
	USD      float64
	Failed   bool // it is for an attempt that did not win
}

// Charges prices a task's winning attempt, as the plan's model would.
func (o *Order) Charges(t *Task, r Result) []Charge {
	var all []Charge
	add := func(kind, site, to string, bytes int64, perGB float64) {
		if bytes > 0 {
			all = append(all, Charge{
				Key: t.Name + " " + kind + " " + site + " " + to, Kind: kind, Site: site, Provider: o.site(site).Organisation,
				To: to, Bytes: bytes, USD: perGB * float64(bytes) / gigabyte,
			})
		}
	}
	requests := func(site string, usd float64) {
		key := t.Name + " " + RequestCharge + " " + site
		if i := slices.IndexFunc(all, func(c Charge) bool { return c.Key == key }); i >= 0 {
			all[i].USD += usd
		} else if usd > 0 {
			all = append(all, Charge{Key: key, Kind: RequestCharge, Site: site, Provider: o.site(site).Organisation, USD: usd})
		}
	}
	if o.site(t.Site) == nil {
		return nil // it only clears away what a feed held at a site that its account has lost
	}
	prices := o.site(t.Site).Prices
	for _, other := range o.Sites {
		if other.Name != t.Site {
			add(TransferCharge, t.Site, other.Name, r.Sent[other.Name], prices.To(other.Name))
			add(TransferCharge, other.Name, t.Site, r.Received[other.Name], other.Prices.To(t.Site))
		}
	}
	if m := r.Mirrored; t.Kind == Mirror && m != nil && len(t.Inputs) > 0 {
		requests(t.Inputs[0].Site, o.site(t.Inputs[0].Site).Prices.Requests(m.Copied, 0))
		requests(t.Output.Site, o.site(t.Output.Site).Prices.Requests(0, m.Copied))
	}
	for _, b := range t.batches() {
		if len(b.Inputs) > 0 {
			requests(b.Inputs[0].Site, o.readFee(b.Inputs[0].Site, b.Pieces))
		}
	}
	switch {
	case t.Kind == Pack && t.Compress:
		add(ComputeCharge, t.Site, "", t.Size, prices.Compress())
	case t.Kind.Computes():
		perGB, fee, key := prices.PerGB(), prices.Start, StartCharge+" "+t.Site
		if c := o.site(t.Site).Cluster; t.Cluster != nil {
			perGB, fee, key = c.PricePerGB, c.StartFee, t.Name+" "+key
		}
		add(ComputeCharge, t.Site, "", t.Size, perGB)
		if fee > 0 {
			all = append(all, Charge{Key: key, Kind: StartCharge, Site: t.Site, Provider: o.site(t.Site).Organisation, USD: fee})
		}
	}
	return all
}

// readFee prices the reading of some manifests' objects at a site.
func (o *Order) readFee(site string, manifests []Piece) (usd float64) {
	prices := o.site(site).Prices
	for _, m := range manifests {
		usd += prices.Requests(m.Objects, 0)
		for _, class := range slices.Sorted(maps.Keys(m.Classes)) {
			usd += prices.Retrieval[class] * float64(max(m.Classes[class], 0)) / gigabyte
		}
	}
	return usd
}

// Foresee prices a task as it will be once its attempt has had what it needs.
func (o *Order) Foresee(t *Task, n Need) []Charge {
	return o.Charges(t, Result{Traffic: n.Traffic, Mirrored: &Mirrored{Totals: transfer.Totals{Copied: n.Objects}}})
}

// A Loss is an attempt that did not win.
type Loss struct {
	Attempt int
	Done    int64    // its progress
	Traffic *Traffic // unless its agent could not tell
	// EndsCluster says that the task had work on a cluster, which no other attempt will take over.
	EndsCluster bool
}

// Waste prices a Loss.
func (o *Order) Waste(t Task, l Loss) (charges []Charge) {
	if t.Kind != Mirror { // which does not know its size beforehand
		l.Done = min(l.Done, t.Size)
	}
	share := float64(l.Done) / float64(max(t.Size, 1))
	if t.Size = l.Done; l.Traffic == nil {
		l.Traffic = t.likelyTraffic(l.Done)
	}
	for _, c := range o.Charges(&t, Result{Traffic: *l.Traffic}) {
		switch {
		case c.Kind == StartCharge && t.Cluster == nil, c.Kind != TransferCharge && t.Cluster != nil && !l.EndsCluster:
			continue
		case c.Kind == RequestCharge:
			if c.USD *= min(share, 1); c.USD == 0 {
				continue
			}
		}
		c.Key, c.Failed = fmt.Sprint(c.Key, " attempt ", l.Attempt), true
		charges = append(charges, c)
	}
	return charges
}

// likelyTraffic is that of a task whose progress is the bytes that it has carried.
func (t *Task) likelyTraffic(done int64) *Traffic {
	var from string
	switch {
	case (t.Kind == Copy || t.Kind == Publish) && len(t.Pieces) > 0:
		from = t.Pieces[0].Folder.Site
	case t.Kind == Mirror && len(t.Inputs) > 0:
		from = t.Inputs[0].Site
	default:
		return new(Traffic)
	}
	return &Traffic{map[string]int64{cmp.Or(t.Scratch.Site, t.Output.Site): done}, map[string]int64{from: done}}
}

// Confine drops the sites that a task has nothing to do with, so that its agent cannot run up charges there.
func (t *Task) Confine(traffic Traffic) {
	accesses := t.Accesses(1)
	for _, bytes := range []map[string]int64{traffic.Sent, traffic.Received} {
		maps.DeleteFunc(bytes, func(site string, _ int64) bool {
			return !slices.ContainsFunc(accesses, func(a Access) bool { return a.Site == site })
		})
	}
}

func (c Charge) addTo(costs *placement.Costs) {
	*map[string]*float64{
		TransferCharge: &costs.Transfer, ComputeCharge: &costs.Compute, StartCharge: &costs.Start, RequestCharge: &costs.Requests,
	}[c.Kind] += c.USD
}
