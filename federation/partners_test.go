package federation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	"hansa/adapters"
)

const partners = `
organisation: league
organisations:
  - {name: league, admins: {group: ops}}
  - {name: labs, internal: true, providers: campus}
projects:
  - {name: joint, viewers: [{organisation: guild, group: analysts}], submitters: {group: analysts}}
sites:
  - {name: hall, cloud: directory, jurisdiction: eu, stores: [{url: "site://hall/open/", export: {organisations: guild}}, {url: "site://hall/own/"}], prices: {egress: 1, egress_to: {hall: 2}, compute: 1}}
agreements:
  - {site: hall, who: {group: analysts}, allow: [read, run]}
  - {site: hall, who: {organisation: labs}, allow: run}
  - {site: hall, who: {organisation: guild}, allow: read, stores: ["site://hall/open/"], needs: verified}
  - {site: hall, who: {organisation: guild}, allow: run, from: 2020-01-01, until: 2999-01-01, lease: {share: 25%, prices: {egress: 3}, quota: {compute: 1TB}}}
`

func TestWhatAPartnersPeopleMayDo(t *testing.T) {
	guest, today := Person{Name: "bo", Provider: "guild", Groups: []string{"analysts", "ops"}}, time.Now().UTC().Format(time.DateOnly)
	open, own := adapters.URL{Scheme: "site", Bucket: "hall", Key: "open/"}, adapters.URL{Scheme: "site", Bucket: "hall", Key: "own/"}
	for _, c := range []struct {
		proof          Proof
		old, new       string
		reads          bool
		whyItCannotRun string
	}{
		{NoPartner, "", "", false, "the partnership with guild has ended"},
		{Permissive, "", "", false, "guild is only permissive"},
		{Verified, "", "", true, "guild is only verified, and must be trusted"},
		{Encrypted, "", "", true, "must be trusted"},
		{Trusted, "", "", true, ""},
		{Trusted, "2999-01-01", today, true, ""},
		{Trusted, "2020-01-01", today, true, ""},
		{Trusted, "2999-01-01", "2021-03-04T05:06:07+02:00", true, "it ended on 2021-03-04T05:06:07+02:00"},
		{Trusted, "2020-01-01", `"2998-01-01"`, true, "it starts on 2998-01-01"},
	} {
		policy, err := prepare(t, strings.Replace(partners, c.old, c.new, 1))
		if err != nil {
			t.Fatal(err)
		}
		policy.Partners = map[string]Proof{"guild": c.proof}
		_, openErr := policy.Permit(guest, Read, open)
		_, ownErr := policy.Permit(guest, Read, own)
		runs, missing := policy.Standing(guest, "hall").Run, policy.Missing(guest, "hall", Run)
		if (openErr == nil) != c.reads || ownErr == nil || runs != (c.whyItCannotRun == "") || !strings.Contains(missing, c.whyItCannotRun) {
			t.Errorf("%+v: reading gave %v and %v, and running %v: %s", c, openErr, ownErr, runs, missing)
		}
		if role := policy.Role(guest, "league", "joint"); policy.Operates(guest) || (role == Viewer) != c.reads || role > Viewer {
			t.Errorf("%+v: the guild's groups give the role %s", c, role)
		}
		if prices := policy.Priced(guest).Site("hall").Prices; runs && (prices.To("hall") != 3 || prices.PerGB() != 1) || policy.Site("hall").Prices.To("hall") != 2 {
			t.Errorf("the lease's prices are %+v", prices)
		}
		if !policy.Standing(Person{Provider: "campus"}, "hall").Run || policy.Standing(Person{Provider: "local"}, "hall").Run {
			t.Error("a provider should decide who belongs to the labs")
		}
	}
}

func TestMistakesInPartnersTerms(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`, stores: ["site://hall/open/"]`, "", "site://hall/own/ does not name guild"},
		{`allow: read, stores: ["site://hall/open/"]`, "allow: credentials", "agreements[2].stores: is missing"},
		{"needs: verified", "needs: permissive", "can only ask"},
		{"needs: verified", "needs: none", "can only ask"},
		{"needs: verified", "needs: some", "not a level"},
		{"25%", "25", "not a share"},
		{"25%", "0%", "not a share"},
		{"2999-01-01", "01/02/2999", "not a date"},
		{"2999-01-01", "2019-12-31", "until: is not after from"},
		{"egress: 3", "egress: -3", "lease.prices.egress"},
		{"allow: run, from", `allow: [run, credentials], stores: ["site://hall/open/"], from`, "cannot count"},
		{"needs: verified", "lease: {quota: {usd: 1}}", "not its share and quota"},
		{"admins: {group: ops}", "admins: {}", "admins: needs a group"},
		{"admins: {group: ops}", "admins: {group: ops, groop: x}", "groop"},
		{"admins: {group: ops}", "providers: campus", "already a provider of league"},
		{"name: labs", "name: league", "already an organisation"},
	} {
		policy := new(Config)
		err := yaml.UnmarshalWithOptions([]byte(strings.Replace(partners, c.old, c.new, 1)), policy, yaml.Strict())
		if err == nil {
			err = policy.Prepare()
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%q for %q gave %v", c.new, c.old, err)
		}
	}
}

func TestACloudsTrustIncludesScratchForALeaseThatDoesNotHoldYet(t *testing.T) {
	policy, err := prepare(t, partners)
	if err != nil {
		t.Fatal(err)
	}
	if lease := policy.Agreements[3]; policy.Lapse(&lease) == "" || !policy.NeedsScratch(lease) || !policy.NeedsScratch(policy.Agreements[0]) {
		t.Error("the cloud would refuse the guild's jobs their scratch once it has joined")
	}
}
