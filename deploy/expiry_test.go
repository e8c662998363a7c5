package deploy

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"hansa/federation"
	"hansa/federation/job"
	"hansa/internal/config"
	"hansa/mapreduce"
)

const settings = `
jurisdiction: eu
sites:
  - {name: aws, cloud: aws, region: eu-west-1, jurisdiction: eu, stores: [{url: "s3://logs/"}], scratch: "s3://work/", prices: {egress: 1, compute: 1, storage: 1}}
  - {name: gcp, cloud: gcp, region: europe-west1, jurisdiction: eu, stores: [{url: "gs://logs/"}], scratch: "gs://work/hansa/", prices: {egress: 1, compute: 1, storage: 1},
     gcp: {provider: //iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/hansa/providers/hansa}}
agreements:
  - {site: aws, who: {group: analysts}, allow: [read, write, run], role: "arn:aws:iam::111122223333:role/Analyst"}
  - {site: gcp, who: {group: analysts}, allow: [read, write, run]}
`

var expiring = regexp.MustCompile(`(?:"ExpirationInDays"[^}]*"Prefix":|"matchesPrefix":\s*\[)\s*"([^"]*)"`)

func TestScratchExpiresButNotWhatFeedsHold(t *testing.T) {
	file, c := filepath.Join(t.TempDir(), "hansa.yaml"), new(federation.Config)
	err := os.WriteFile(file, []byte(settings), 0o600)
	if _, loadErr := config.Load(file, c); errors.Join(err, loadErr, c.Prepare()) != nil {
		t.Fatal(err, loadErr, c.Prepare())
	}
	for slot, want := range map[*job.Slot]bool{nil: true, {Feed: job.NewID()}: false} {
		order, err := job.Authorise(c, map[string]job.Agent{"aws": {}, "gcp": {}}, federation.Person{Groups: []string{"analysts"}}, job.Request{
			Slot: slot, Spec: job.Spec{Inputs: []string{"s3://logs/in/", "gs://logs/in/"}, Output: "s3://logs/out/", Job: mapreduce.Job{Mapper: mapreduce.ParseProgram("builtin:words")}},
		})
		if err != nil || len(order.Sites) != 2 {
			t.Fatal(order, err)
		}
		for _, site := range order.Sites {
			kit, err := For(c, c.Site(site.Name), Issuer{URL: "https://sso.example.org"})
			var all []byte
			for _, text := range kit.Files {
				all = append(all, text...)
			}
			rules := expiring.FindAllSubmatch(all, -1)
			if err != nil || len(rules) != 1 || strings.HasPrefix(site.Scratch.URL.Key, string(rules[0][1])) != want {
				t.Errorf("%s: the rules are %q, %v", site.Scratch.URL, rules, err)
			}
		}
	}
}
