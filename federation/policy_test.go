package federation

import (
	"errors"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"hansa/adapters"
)

const example = `
organisation: acme
sites:
  - name: eu
    cloud: aws
    region: eu-west-1
    jurisdiction: eu
    scratch: s3://scratch/
    stores:
      - {url: "s3://data/logs/", export: {raw: [uk], derived: [us], programs: ["sha256:1"], organisations: [friend]}}
      - {url: "s3://data/people"}
    prices: {egress: 0.09, compute: 0.01}
    engine: {type: emr, emr: {new: {service_role: EMR, instance_role: Nodes}}, prices: {start: 0.5, compute: 0.02}}
  - {name: disk, cloud: directory, jurisdiction: eu, stores: [{url: "site://disk/data/"}], prices: {egress: 0, compute: 0}}
agreements:
  - {site: eu, who: {group: readers}, allow: read, stores: ["s3://data/logs/2027/"], role: "arn:aws:iam::1:role/Reader"}
  - {site: eu, who: {group: analysts}, allow: [read, write, run], role: "arn:aws:iam::1:role/Analyst"}
  - {site: disk, who: {subject: s1}, allow: [read]}
projects:
  - {name: audit, submitters: {group: readers}}
`

func prepare(t *testing.T, text string) (*Config, error) {
	t.Helper()
	c := new(Config)
	if err := yaml.UnmarshalWithOptions([]byte(text), c, yaml.Strict()); err != nil {
		t.Fatal(err)
	}
	return c, c.Prepare()
}

func permit(t *testing.T, p Person, verb, url string) (Grant, error) {
	t.Helper()
	c, err := prepare(t, example)
	u, parseErr := adapters.ParseURL(url)
	if err := errors.Join(err, parseErr); err != nil {
		t.Fatal(err)
	}
	return c.Permit(p, verb, u)
}

var (
	reader  = Person{Groups: []string{"readers"}}
	analyst = Person{Groups: []string{"analysts"}}
)

func TestPermit(t *testing.T) {
	for _, c := range []struct {
		who             Person
		verb, url, want string // want is what is granted, if anything
	}{
		{analyst, Write, "s3://data/logs/x/", "s3://data/logs/x/"},
		{analyst, Read, "s3://data/logs", "s3://data/logs/"},
		{analyst, Read, "s3://data/people", "s3://data/people/"},
		{analyst, Read, "s3://data/logs-old/", ""},
		{analyst, Read, "s3://data/", ""},
		{analyst, Read, "s3://scratch/job/", ""},
		{analyst, Read, "site://disk/data/", ""},
		{reader, Read, "s3://data/logs/2027/a.txt", "s3://data/logs/2027/a.txt"},
		{reader, Read, "s3://data/logs/2027", "s3://data/logs/2027/"},
		{reader, Read, "s3://data/logs/", ""},
		{reader, Write, "s3://data/logs/2027/x/", ""},
		{Person{Subject: "s1"}, Read, "site://disk/data/a", "site://disk/data/a"},
		{Person{Name: "s1", Groups: []string{"s1", ""}}, Read, "site://disk/data/a", ""},
	} {
		grant, err := permit(t, c.who, c.verb, c.url)
		if grant.URL.String() != c.want || (c.want == "") != errors.As(err, new(*Refusal)) {
			t.Errorf("%+v gave %s, %v", c, grant.URL, err)
		}
	}
}

func TestResidency(t *testing.T) {
	logs, _ := permit(t, analyst, Read, "s3://data/logs/")
	people, _ := permit(t, analyst, Read, "s3://data/people/")
	for _, c := range []struct {
		grant        Grant
		holder       Holder
		digest       string
		raw, derived bool
	}{
		{people, Holder{"acme", "eu"}, "", true, true},
		{people, Holder{"acme", "uk"}, "sha256:1", false, false},
		{people, Holder{"friend", "eu"}, "", false, false},
		{people, Holder{"acme", ""}, "", false, false},
		{logs, Holder{"friend", "uk"}, "", true, true},
		{logs, Holder{"other", "eu"}, "sha256:1", false, false},
		{logs, Holder{"acme", "us"}, "sha256:1", false, true},
		{logs, Holder{"acme", "us"}, "sha256:2", false, false},
		{logs, Holder{"other", "us"}, "sha256:1", false, false},
	} {
		if raw, derived := c.grant.AllowsRaw(c.holder), c.grant.AllowsDerived(c.holder, c.digest); raw != c.raw || derived != c.derived {
			t.Errorf("%s to %s under %q: raw %v, derived %v", c.grant.URL, c.holder, c.digest, raw, derived)
		}
	}
}

func TestProjectsAndStanding(t *testing.T) {
	c, _ := prepare(t, example)
	if p, err := c.Project(analyst, ""); err != nil || p.Name != DefaultProject || p.Organisation != "acme" {
		t.Errorf("the default project is %+v, %v", p, err)
	}
	if _, err := c.Project(analyst, "audit"); err == nil {
		t.Error("someone who is no member may use a project")
	}
	if _, err := c.Project(reader, "audit"); err != nil {
		t.Error(err)
	}
	both := Person{Groups: []string{"readers", "analysts"}}
	if s := c.Standing(both, "eu"); !s.Run || !strings.HasSuffix(s.Role, "Analyst") {
		t.Errorf("the standing is %+v", s)
	}
	if s := c.Standing(reader, "eu"); s.Run || !s.Known {
		t.Errorf("a reader's standing is %+v", s)
	}
}

func TestWideTokensStayInTheirOrganisation(t *testing.T) {
	for _, cloud := range []string{OpenStack, Hadoop} {
		store := &Site{Name: "store", Organisation: "acme"}
		store.Cloud = cloud
		if !(&Site{Name: "a", Organisation: "acme"}).Reaches(store) || (&Site{Name: "b", Organisation: "friend"}).Reaches(store) {
			t.Errorf("only agents of the same organisation should reach %s", cloud)
		}
	}
}

func TestMistakes(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"name: disk", "name: eu", "sites[1].name: there is already"},
		{"name: disk", "name: My Disk", "sites[1].name"},
		{"    jurisdiction: eu\n", "", "sites[0].jurisdiction: is missing"},
		{"egress: 0, ", "", "sites[1].prices.egress: is missing"},
		{", compute: 0}", "}", "sites[1].prices.compute: is missing"},
		{"egress: 0.09", "egress: -1", "sites[0].prices.egress: must be"},
		{"egress: 0.09", "egress: .nan", "sites[0].prices.egress: must be"},
		{"egress: 0.09", "egress: 1, egress_to: {mars: 1}", `no site "mars"`},
		{"s3://scratch/", "s3://data/logs/tmp/", "sites[0].scratch: s3://data/logs/tmp/ overlaps"},
		{"s3://data/people", "s3://data/", "sites[0].stores[1].url"},
		{"s3://data/people", "gs://people/", "should start with s3://"},
		{"site://disk/data/", "site://disk/scratch/", "overlaps"},
		{"site://disk/data/", "site://eu/data/", "should look like site://disk/"},
		{`programs: ["sha256:1"], `, "", "export.programs: is missing"},
		{"{site: disk,", "{site: disc,", "agreements[2].site"},
		{"allow: read,", "allow: all,", "agreements[0].allow"},
		{"{subject: s1}", "{}", "agreements[2].who"},
		{`, role: "arn:aws:iam::1:role/Analyst"`, "", "agreements[1].role"},
		{"s3://data/logs/2027/", "s3://other/", "agreements[0].stores"},
		{"type: emr", "type: spark", "sites[0].engine.type: should be one of yarn, emr, dataproc"},
		{"type: emr", "type: yarn", "sites[0].engine.emr: is not a setting for type yarn"},
		{"emr, emr: {new: {service_role: EMR, instance_role: Nodes}}", "yarn", "yarn needs a site whose cloud is hadoop, not aws"},
		{"service_role: EMR, ", "", "sites[0].engine.emr.new.service_role"},
		{"}}, prices: {start: 0.5, ", ", instance_type: x}}, prices: {", "sites[0].engine.prices.start: is missing"},
		{"}}, prices: {start: 0.5, compute: 0.02", ", instance_type: x}}, prices: {start: 0.5", "sites[0].engine.prices.compute: is missing"},
		{"type: emr", "type: emr, speed: -1", "sites[0].engine.speed"},
		{"type: emr", "type: emr, task_memory: 512", "sites[0].engine.task_memory"},
		{"type: emr", `type: emr, properties: {"a b": c}`, "sites[0].engine.properties"},
		{"type: emr", `type: emr, in_place: ["s3://data/"]`, "sites[0].engine.in_place: s3://data/ is in no store"},
		{"    scratch: s3://scratch/\n", "", "sites[0].scratch: is missing"},
	} {
		if _, err := prepare(t, strings.Replace(example, c.old, c.new, 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q for %q gave %v", c.new, c.old, err)
		}
	}
}
