package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// Google's libraries make the exchange themselves, so this site needs no cloud.
const credentialsSite = `
sites:
  - name: us
    cloud: gcp
    jurisdiction: us
    prices: {egress: 0}
    gcp: {provider: //iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/hansa/providers/hansa}
agreements: [{site: us, who: {group: analysts}, allow: credentials}]
`

// credentials times whole processes, as a cloud's tool starts them.
func credentials(ctx context.Context, o options) ([]result, error) {
	program, err := buildHansa(ctx, o)
	if err != nil {
		return nil, err
	}
	server, home, err := signedIn(ctx, o, program, credentialsSite)
	if err != nil {
		return nil, err
	}
	defer server.Stop()
	var cached, help []float64
	timed := func(times *[]float64, want string, args ...string) error {
		started := time.Now()
		out, err := exec.CommandContext(ctx, program, append(args, "--home="+home)...).Output()
		if *times = append(*times, time.Since(started).Seconds()*1000); err != nil || !strings.Contains(string(out), want) {
			return errors.Join(fmt.Errorf("hansa %s printed no %q", args[0], want), err)
		}
		return nil
	}
	for range 1 + 50*o.rounds {
		if err := errors.Join(timed(&cached, "id_token", "credentials", "us"), timed(&help, "Usage", "--help")); err != nil {
			return nil, err
		}
	}
	fromCache := within("credentials: from the cache", median(cached[1:]), 30, "ms")
	fromCache.Detail += fmt.Sprintf("; 95%% within %.1f ms; %.1f ms from the server", slices.Sorted(slices.Values(cached[1:]))[(len(cached)-1)*95/100], cached[0])
	return []result{fromCache, within("credentials: hansa --help", median(help), 30, "ms")}, nil
}
