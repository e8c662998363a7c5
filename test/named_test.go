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
