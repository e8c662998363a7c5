package federation

import (
	"math"
	"strings"
	"testing"
)

func TestSitesTakeListPricesUnlessTheyGiveTheirOwn(t *testing.T) {
	const text = `
sites:
  - name: ireland
    cloud: aws
    region: eu-west-1
    jurisdiction: eu
    scratch: s3://a/
    engine: {type: emr, start_time: 10s, emr: {new: {service_role: EMR, instance_role: Nodes, workers: 4}}}
  - {name: ireland-2, cloud: aws, region: eu-west-1, jurisdiction: eu, prices: {egress: 0.05}}
  - {name: virginia, cloud: aws, region: us-east-1, jurisdiction: us, prices: {nat: true, monthly_egress: 60TB, egress_to: {iowa: 0.01}}}
  - {name: iowa, cloud: directory, jurisdiction: us, prices: {like: "gcp:us-central1"}}
`
	c, err := prepare(t, text)
	if err != nil {
		t.Fatal(err)
	}
	ireland, virginia, cluster := c.Site("ireland").Prices, c.Site("virginia").Prices, c.Site("ireland").Engine.Prices
	for name, pair := range map[string][2]float64{
		"to another cloud":     {ireland.To("iowa"), 0.09},
		"to another region":    {ireland.To("virginia"), 0.02},
		"within a region":      {ireland.To("ireland-2"), 0},
		"a site's own":         {c.Site("ireland-2").Prices.To("ireland"), 0.05},
		"a tier, through NAT":  {*virginia.Egress, 0.07 + 0.045},
		"one route's own":      {virginia.To("iowa"), 0.01},
		"requests":             {ireland.Requests(1e6, 1e3), 0.405},
		"retrieval":            {ireland.Retrieval["glacier_ir"], 0.03},
		"storage":              {*ireland.Storage, 0.023},
		"an hour of an agent":  {180 * ireland.PerGB(), 0.214},
		"with sustained use":   {180 * c.Site("iowa").Prices.PerGB(), 0.1942 * 0.8},
		"a cluster's minimum":  {*cluster.Start, 5 * (0.214 + 0.048) / 60},
		"an hour of a cluster": {4 * 180 * *cluster.Compute, 5 * (0.214 + 0.048)},
	} {
		if math.Abs(pair[0]-pair[1]) > 1e-12 {
			t.Errorf("%s costs %v, want %v", name, pair[0], pair[1])
		}
	}
	for old, changed := range map[string]string{
		"region: us-east-1":   "region: mars-1",
		"jurisdiction: us, p": "aws: {endpoint: 'https://s3.example.org'}, jurisdiction: us, p",
		"workers: 4":          "instance_type: x9.huge",
		"gcp:us-central1":     "gcp:us-south1",
	} {
		if _, err := prepare(t, strings.Replace(text, old, changed, 1)); err == nil || !strings.Contains(err.Error(), "is missing") {
			t.Errorf("%q gave %v", changed, err)
		}
	}
}
