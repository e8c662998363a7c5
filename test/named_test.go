//go:build lab && linux

package test

import (
	"fmt"
	"strings"
	"testing"
)

// Each task's credential names its inputs, and each cloud has its own room for that.
func TestCloudsTakeManyNamedInputs(t *testing.T) {
	output := newOutput("aws")
	args := []string{"--mapper", "builtin:words", "--reducer", "builtin:sum", "--output", output}
	for _, site := range cloudSites {
		for i := range 13 {
			key := fmt.Sprint("open/named/", strings.Repeat("n", map[string]int{"gcp": 170}[site]), i)
			put(t, site, key, []byte("salt\n"))
			args = append(args, "--input", schemes[site]+"://data/"+key)
		}
	}
	asAnalyst(t, "run", args...)
	wantOutput(t, output, []byte("salt\t39\n"))
}

func TestCloudsScratchThatPeopleCanReadTakesNoOthersData(t *testing.T) {
	put(t, "aws", "open/private", []byte("salt\n"))
	plan := func(site string) reply {
		return finish(w.hansa(analyst, "plan", "--mapper", "builtin:words", "--input", "s3://data/open/private", "--output", newOutput("onprem"), "--site", site))
	}
	for code, s := range map[int]settings{0: {}, 4: {credentials: true}} {
		configure(t, s)
		for _, site := range []string{"gcp", "openstack"} {
			if r := plan(site); r.code != code || strings.Contains(r.stderr, "site "+site+" takes no other site's input") != s.credentials {
				t.Errorf("at %s, with credentials %v: %v", site, s.credentials, r)
			}
		}
		if r := plan("aws"); r.code != 0 {
			t.Errorf("where the data lies: %v", r)
		}
	}
}
