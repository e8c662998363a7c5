package main

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"hansa/test/idp"
)

const (
	callers  = 16
	turnTime = 4 * time.Second
)

// The cases. Each reply carries one RSA-2048 signature.
const (
	grants    = "client credentials"
	refreshes = "refresh"
	signOns   = "SAML sign-on"
)

// A call is one exchange with a server.
type call func(context.Context) error

// A tokenCall makes one request, and returns the token's signature.
type tokenCall func(context.Context) (signature string, err error)

// checked is for one caller, and refuses a token that was signed before.
func (ask tokenCall) checked() call {
	var last string
	return func(ctx context.Context) error {
		signature, err := ask(ctx)
		if err == nil && (signature == last || len(strings.TrimRight(signature, "=")) != 342) {
			return fmt.Errorf("%q is not a fresh RSA-2048 signature", signature)
		}
		last = signature
		return err
	}
}

// An issuer is a running token service.
type issuer struct {
	name   string
	server *idp.Process
	warmUp time.Duration
	// limit times the bare signature of one of Hansa's builds. A peer has none.
	limit func(context.Context) (float64, error)
	// cases make a caller each, with whatever sign-in it needs.
	cases map[string]func(context.Context) (tokenCall, error)
}

// tokens counts tokens for each second of the server's own processor time, so the
// callers' share of the machine does not matter. It needs Linux.
func tokens(ctx context.Context, o options) (results []result, err error) {
	program, err := buildHansa(ctx, o)
	if err != nil {
		return nil, err
	}
	if results, err = footprint(ctx, o, program); err != nil {
		return nil, err
	}
	cases := slices.DeleteFunc([]string{grants, refreshes, signOns}, func(name string) bool { return !o.wants(name) })
	var issuers []issuer
	for _, start := range []struct {
		name string
		do   func(context.Context, options, string) (issuer, error)
	}{{"hansa", startHansa}, {"hansa with libcrypto", startLibcrypto}, {"oidc-provider", startOIDCProvider}, {"Keycloak", startKeycloak}} {
		if len(cases) == 0 || o.without != "" && strings.Contains(start.name, o.without) {
			continue
		}
		started, err := start.do(ctx, o, program)
		if err != nil {
			return nil, fmt.Errorf("%s: %w (`test/lab/parties.sh peers` installs the peers)", start.name, err)
		}
		defer started.server.Stop()
		started.name = start.name
		issuers = append(issuers, started)
	}
	for _, name := range cases {
		more, err := raceIssuers(ctx, o, name, slices.DeleteFunc(slices.Clone(issuers), func(i issuer) bool { return i.cases[name] == nil }))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		results = append(results, more...)
	}
	return results, nil
}

func raceIssuers(ctx context.Context, o options, name string, issuers []issuer) (results []result, err error) {
	calls, rates, limits := make([][]call, len(issuers)), make([][]float64, len(issuers)), make([][]float64, len(issuers))
	for i, is := range issuers {
		calls[i] = make([]call, callers)
		for c := 0; c < callers && err == nil; c++ {
			var ask tokenCall
			ask, err = is.cases[name](ctx)
			calls[i][c] = ask.checked()
		}
		if err == nil {
			_, err = rate(ctx, is.server.Process.Pid, is.warmUp, calls[i])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", is.name, err)
		}
	}
	for range o.rounds {
		for i, is := range issuers {
			measured, err := rate(ctx, is.server.Process.Pid, turnTime, calls[i])
			var limit float64
			if err == nil && is.limit != nil {
				limit, err = is.limit(ctx)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", is.name, err)
			}
			fmt.Fprintf(os.Stderr, "%s: %s %.0f/s\n", name, is.name, measured)
			rates[i], limits[i] = append(rates[i], measured), append(limits[i], limit)
		}
	}
	for i, own := range issuers {
		against := func(other string, theirs, target float64) {
			ratio := median(rates[i]) / theirs
			results = append(results, result{fmt.Sprintf("%s, %s / %s", name, own.name, other), ratio, target, ratio >= target,
				fmt.Sprintf("%.0f against %.0f per CPU second", median(rates[i]), theirs)})
		}
		for p, peer := range issuers {
			if own.limit != nil && peer.limit == nil {
				against(peer.name, median(rates[p]), 2)
			}
		}
		if own.limit != nil && name != refreshes {
			against("its bare signature", median(limits[i]), 0.8)
		}
	}
	return results, nil
}

// rate keeps all the calls going for a while, and returns how many were answered for each second that a process ran.
func rate(ctx context.Context, pid int, duration time.Duration, calls []call) (float64, error) {
	before, err := cpuSeconds(pid)
	if err != nil {
		return 0, err
	}
	var count atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	end := time.Now().Add(duration)
	for _, call := range calls {
		group.Go(func() error {
			for ; time.Now().Before(end); count.Add(1) {
				if err := call(ctx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	after, err := cpuSeconds(pid)
	return float64(count.Load()) / (after - before), err
}

func cpuSeconds(pid int) (float64, error) {
	used, err := idp.ProcessorTime(pid)
	return used.Seconds(), err
}

// bareGo and bareOpenSSL keep every processor busy, as a turn does, since processors may share a core.
func bareGo(ctx context.Context) (float64, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return 0, err
	}
	digest := []byte(rand.Text() + "padded")
	sign := func(context.Context) error {
		_, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest)
		return err
	}
	return rate(ctx, os.Getpid(), turnTime/2, slices.Repeat([]call{sign}, runtime.NumCPU()))
}

func bareOpenSSL(ctx context.Context) (float64, error) {
	rates := make([]float64, runtime.NumCPU())
	var group errgroup.Group
	for i := range rates {
		group.Go(func() error {
			said, err := idp.Output(exec.CommandContext(ctx, "openssl", "speed", "-mr", "-seconds", "1", "rsa2048"))
			if _, line, found := strings.Cut(said, ":2048:"); found {
				rates[i], err = strconv.ParseFloat(strings.Split(line, ":")[0], 64)
			}
			return err
		})
	}
	err := group.Wait()
	return median(rates), err
}
