package main

import (
	"bufio"
	"context"
	"errors"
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
	bytes, wave        int
}

// overload fills a service with more than it takes, then offers it four times as many again, and compares its memory.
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
	var peaks [2]float64
	var refusals []float64
	for i := range 5 * f.wave {
		started := time.Now()
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return r, err
		}
		if err := conn.SetDeadline(started.Add(10 * time.Second)); err != nil {
			return r, err
		}
		if i < f.wave {
			defer conn.Close()
			_, _ = conn.Write(request) // one that is refused is cut off
			continue
		} else if i == f.wave {
			time.Sleep(2 * time.Second)
			peaks[0], err = resident(server.Process, "VmHWM")
			started = time.Now()
		}
		go func() { _, _ = conn.Write(request) }()
		resp, unread := http.ReadResponse(bufio.NewReader(conn), nil)
		if err := errors.Join(err, unread, conn.Close()); err != nil {
			return r, fmt.Errorf("request %d was not refused: %w", i, err)
		} else if _ = resp.Body.Close(); resp.StatusCode != http.StatusServiceUnavailable {
			return r, fmt.Errorf("request %d got %s", i, resp.Status)
		}
		refusals = append(refusals, time.Since(started).Seconds()*1000)
	}
	peaks[1], err = resident(server.Process, "VmHWM")
	r = within(f.name+": peak memory, against a quarter more than when full", peaks[1], 1.25*peaks[0], "MB")
	slices.Sort(refusals)
	r.Detail = fmt.Sprintf("%.0f MB after %d, and %.0f MB after %d more, refused in %.2g ms at the median and %.2g at the 99th percentile",
		peaks[0], f.wave, peaks[1], len(refusals), median(refusals), refusals[len(refusals)*99/100])
	return r, err
}
