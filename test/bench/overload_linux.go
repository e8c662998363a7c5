package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"hansa/federation/api"
	"hansa/internal/signin"
	"hansa/test/idp"
)

func init() { benchmarks["overload"] = overload }

// A flood is requests that announce a body, send most of it, and stall.
type flood struct {
	name, path, header string
	bytes              int
	fill               int // requests that are more than the service takes
}

// refused is how many requests come once the service is full.
const refused = 90_000

// overload fills a service with more than it takes, and goes on offering it more.
func overload(ctx context.Context, o options) (results []result, _ error) {
	program, err := buildHansa(ctx, o)
	if err != nil {
		return nil, err
	}
	server, err := idp.New(ctx, program, o.dir, "http")
	if err != nil {
		return nil, err
	}
	for _, f := range []flood{
		{"small forms at the token service", "/adfs/oauth2/token", "Content-Type: application/x-www-form-urlencoded", 2 << 10, 4500},
		{"large forms at the token service", "/adfs/oauth2/token", "Content-Type: application/x-www-form-urlencoded", 250 << 10, 1000},
		{"large jobs at the broker", api.Prefix + "/jobs", "Content-Type: application/json\r\nIdempotency-Key: k", 8 << 20, 50},
	} {
		if !o.wants(f.name) {
			continue
		}
		if err := server.Start(ctx); err != nil {
			return nil, err
		}
		r, err := f.measure(ctx, server)
		if server.Stop(); err != nil {
			return nil, fmt.Errorf("%s: %w", f.name, err)
		}
		results = append(results, r)
	}
	return results, nil
}

func (f flood) measure(ctx context.Context, server *idp.Server) (r result, _ error) {
	token, err := signin.Browser(ctx, server.HTTP, server.URL, func(page string) error { return signin.FillForm(ctx, server.HTTP, page, idp.User, idp.Password) })
	if err != nil {
		return r, err
	}
	address := strings.TrimPrefix(server.URL, "http://")
	request := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n%s\r\nContent-Length: %d\r\n\r\n%s",
		f.path, address, token.AccessToken, f.header, f.bytes+1, strings.Repeat("x", f.bytes))
	var full float64
	var refusals []float64
	for i := range f.fill + refused {
		if i == f.fill {
			time.Sleep(2 * time.Second) // for the server to read what was sent
			if full, err = resident(server.Process, "VmHWM"); err != nil {
				return r, err
			}
		}
		started := time.Now()
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err == nil {
			err = conn.SetDeadline(started.Add(10 * time.Second))
		}
		if err != nil {
			return r, err
		} else if i < f.fill {
			defer conn.Close()
			_, _ = conn.Write(request) // one that is refused is cut off
			continue
		}
		if err := wantRefusal(conn, request); err != nil {
			return r, err
		}
		refusals = append(refusals, time.Since(started).Seconds()*1000)
	}
	slices.Sort(refusals)
	// The collector lets garbage grow as large as what is live, so anything past twice would have been kept.
	peak, err := resident(server.Process, "VmHWM")
	r = within(f.name+": peak memory, against twice that when full", peak, 2*full, "MB")
	r.Detail = fmt.Sprintf("%.0f MB when full, and %.0f after %d refusals, which took %.2g ms at the median and %.2g at the 99th percentile",
		full, peak, refused, median(refusals), refusals[refused*99/100])
	return r, err
}

func wantRefusal(conn net.Conn, request []byte) error {
	defer conn.Close()
	go func() { _, _ = conn.Write(request) }() // which the refusal cuts off
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return fmt.Errorf("a request was not refused: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusServiceUnavailable {
		return fmt.Errorf("a request got %s", resp.Status)
	}
	return nil
}
