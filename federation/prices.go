package federation

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"hansa/federation/prices"
	"hansa/internal/config"
	"hansa/mapreduce/clusters"
)

// Prices are a site's, in US dollars. Prepare takes those that are not given from the price
// table. The pointers tell an unknown price from zero.
type Prices struct {
	Egress    *float64           `yaml:"egress" json:"egress"`                 // per GB sent to another site
	EgressTo  map[string]float64 `yaml:"egress_to" json:"egress_to,omitempty"` // the same, for particular sites
	Compute   *float64           `yaml:"compute" json:"compute"`               // per GB mapped or reduced
	Start     float64            `yaml:"start" json:"start,omitempty"`         // per job that computes here
	Storage   *float64           `yaml:"storage" json:"storage,omitempty"`     // per GB and month
	Get       *float64           `yaml:"get" json:"get,omitempty"`             // per thousand objects read
	Put       *float64           `yaml:"put" json:"put,omitempty"`             // and written
	Retrieval map[string]float64 `yaml:"retrieval" json:"retrieval,omitempty"` // per GB, by storage class in lower case

	// These choose the table's rows.
	Like          string       `yaml:"like" json:"-"`           // CLOUD:REGION, in place of the site's own
	Machine       string       `yaml:"machine" json:"-"`        // the type that its agent runs on
	MonthlyEgress config.Bytes `yaml:"monthly_egress" json:"-"` // picks the tier
	NAT           bool         `yaml:"nat" json:"-"`            // its agent's traffic passes a NAT gateway

	// Listed are the rows that were used.
	Listed prices.Table `yaml:"-" json:"-"`
}

const (
	// compressShare is the work of compressing a GB, as a share of mapping it.
	compressShare = 0.1
	// MapSpeed is the GB that an agent is taken to map in a second, where none has been measured.
	MapSpeed = 0.05
)

var usualMachines = map[string]string{AWS: "m5.xlarge", GCP: "n2-standard-4"}

func orZero(price *float64) float64 { return *cmp.Or(price, new(float64)) }

// To returns the price of sending a GB to a site.
func (p Prices) To(site string) float64 {
	if price, ok := p.EgressTo[site]; ok {
		return price
	}
	return *p.Egress
}

// PerGB returns the price of mapping or reducing a GB, which only a store lacks.
func (p Prices) PerGB() float64 { return orZero(p.Compute) }

// Compress returns the price of compressing a GB.
func (p Prices) Compress() float64 { return p.PerGB() * compressShare }

// Requests returns the price of reading and writing objects. Only a store that lists such a fee has one.
func (p Prices) Requests(gets, puts int64) float64 {
	return (orZero(p.Get)*float64(gets) + orZero(p.Put)*float64(puts)) / 1000
}

// listing returns the cloud and region under which the table has a site. A service that only
// speaks a vendor's protocol does not have that vendor's prices.
func (s *Site) listing() (cloud, region string) {
	if cloud, region, ok := strings.Cut(strings.ToLower(s.Prices.Like), ":"); ok {
		return cloud, region
	}
	if (s.Cloud == AWS || s.Cloud == GCP) && !s.Location().Vendor {
		return "", ""
	}
	return s.Cloud, strings.ToLower(s.Region)
}

// listPrice returns a site's price in the table, or nil.
func (c *Config) listPrice(s *Site, item prices.Item, kind string) *float64 {
	cloud, region := s.listing()
	if cloud == "" {
		return nil
	}
	row, known := c.PriceTable().Find(prices.Key{Cloud: cloud, Region: region, Item: item, Kind: strings.ToLower(kind)}, float64(s.Prices.MonthlyEgress)/1e12)
	if !known {
		return nil
	}
	if !slices.Contains(s.Prices.Listed, row) {
		s.Prices.Listed = append(s.Prices.Listed, row)
	}
	return new(*row.Price)
}

// PriceTable returns the list prices with the operator's changes.
func (c *Config) PriceTable() prices.Table {
	if c.Table == nil {
		c.Table = prices.List()
	}
	return c.Table
}

// preparePrices completes a site's prices from the table, and checks them.
func (s *Site) preparePrices(c *Config) error {
	p := &s.Prices
	if p.Like != "" && !strings.Contains(p.Like, ":") {
		return config.Errorf("like", "should be a cloud and a region, such as aws:eu-west-1")
	}
	if err := s.listEgress(c); err != nil {
		return err
	}
	cloud, _ := s.listing()
	if machine := cmp.Or(p.Machine, usualMachines[cloud]); p.Compute == nil && s.HasScratch() {
		if p.Compute = c.listPrice(s, prices.Machine, machine); p.Compute == nil {
			return config.Errorf("compute", "is missing, and the price table has no machine for the site; give the dollars per GB mapped or reduced, even if 0")
		}
		*p.Compute *= (1 - orZero(c.listPrice(s, prices.Sustained, machine))/100) / (3600 * MapSpeed) // an agent runs all month
	}
	for i, price := range []**float64{&p.Storage, &p.Get, &p.Put} {
		if *price == nil {
			*price = c.listPrice(s, []prices.Item{prices.Storage, prices.Get, prices.Put}[i], "")
		}
	}
	retrieval := map[string]float64{}
	for class, price := range p.Retrieval {
		retrieval[strings.ToLower(class)] = price
	}
	for _, class := range c.PriceTable().Kinds(cloud, prices.Retrieval) {
		if _, given := retrieval[class]; !given {
			if price := c.listPrice(s, prices.Retrieval, class); price != nil {
				retrieval[class] = *price
			}
		}
	}
	p.Retrieval = retrieval
	return p.check(c)
}

// listEgress prices the routes from a site that gives no price of its own for them.
func (s *Site) listEgress(c *Config) error {
	p := &s.Prices
	if p.Egress != nil {
		return nil
	}
	if p.Egress = c.listPrice(s, prices.Egress, ""); p.Egress == nil {
		return config.Errorf("egress", "is missing, and the price table has none for the site; give the dollars per GB sent to another site, even if 0")
	}
	nat := new(float64)
	if p.NAT {
		if nat = c.listPrice(s, prices.NAT, ""); nat == nil {
			return config.Errorf("nat", "the price table has no such price for the site; import one, or include it in `egress`")
		}
	}
	if *p.Egress += *nat; p.EgressTo == nil {
		p.EgressTo = map[string]float64{}
	}
	cloud, region := s.listing()
	for i := range c.Sites {
		other := &c.Sites[i]
		otherCloud, otherRegion := other.listing()
		if _, given := p.EgressTo[other.Name]; given || other == s || otherCloud != cloud || otherRegion == "" {
			continue
		}
		if otherRegion == region {
			p.EgressTo[other.Name] = *nat
		} else if price := c.listPrice(s, prices.Transfer, otherRegion); price != nil {
			p.EgressTo[other.Name] = *price + *nat
		}
	}
	return nil
}

func (p *Prices) check(c *Config) (err error) {
	for name, price := range p.EgressTo {
		if c.Site(name) == nil {
			return config.Errorf("egress_to", "there is no site %q", name)
		}
		err = cmp.Or(err, CheckAmount("egress_to", price))
	}
	for _, price := range p.Retrieval {
		err = cmp.Or(err, CheckAmount("retrieval", price))
	}
	return cmp.Or(CheckAmount("egress", *p.Egress), err, CheckAmount("compute", p.PerGB()), CheckAmount("start", p.Start),
		CheckAmount("storage", orZero(p.Storage)), CheckAmount("get", orZero(p.Get)), CheckAmount("put", orZero(p.Put)))
}

// listPrices completes the prices of a cluster that is made for each task, if the table has its machines.
func (e *Engine) listPrices(c *Config, s *Site, t clusters.Traits) {
	if t.Machines == 0 || e.Prices.Compute != nil && e.Prices.Start != nil {
		return
	}
	machine, fee := c.listPrice(s, prices.Machine, t.Machine), c.listPrice(s, prices.Item(e.Type), t.Machine)
	if machine == nil || fee == nil {
		return
	}
	perSecond := float64(t.Machines) * (*machine + *fee) / time.Hour.Seconds()
	e.Prices.Compute = cmp.Or(e.Prices.Compute, new(perSecond/(e.Speed*MapSpeed)))
	e.Prices.Start = cmp.Or(e.Prices.Start, new(perSecond*max(e.StartTime.Seconds(), orZero(c.listPrice(s, prices.Minimum, "")))))
}
