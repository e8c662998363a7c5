package job

import (
	"cmp"
	"maps"
	"slices"

	"hansa/placement"
)

// The kinds of Charge.
const (
	TransferCharge = "transfer"
	ComputeCharge  = "compute"
	StartCharge    = "start"
	RequestCharge  = "requests" // and retrieval from cold storage
)

// A Charge is one thing that a job used, at its site's price.
type Charge struct {
	// Key is the same whenever the same thing is charged, so that it counts once.
	Key      string
	Kind     string
	Site     string
	Provider string // the site's organisation, which is owed
	To       string // where a transfer went
	Bytes    int64
	USD      float64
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

// Waste prices an attempt that did not win, given its progress and, if its agent could tell, its traffic.
func (o *Order) Waste(t Task, done int64, used *Traffic) (usd float64) {
	if t.Cluster != nil {
		return 0 // the next attempt takes over its work
	}
	share := float64(done) / float64(max(t.Size, done, 1))
	if t.Size = done; used == nil {
		used = new(Traffic)
		if to := cmp.Or(t.Scratch.Site, t.Output.Site); (t.Kind == Copy || t.Kind == Publish) && len(t.Pieces) > 0 {
			used = &Traffic{map[string]int64{to: done}, map[string]int64{t.Pieces[0].Folder.Site: done}}
		}
	}
	for _, c := range o.Charges(&t, Result{Traffic: *used}) {
		switch c.Kind {
		case RequestCharge:
			usd += share * c.USD
		case TransferCharge, ComputeCharge:
			usd += c.USD
		}
	}
	return usd
}

func (c Charge) addTo(costs *placement.Costs) {
	*map[string]*float64{
		TransferCharge: &costs.Transfer, ComputeCharge: &costs.Compute, StartCharge: &costs.Start, RequestCharge: &costs.Requests,
	}[c.Kind] += c.USD
}
