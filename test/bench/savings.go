package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"hansa/federation/job"
	"hansa/internal/signin"
	"hansa/test/idp"
)

// The sites are directories at three regions' list prices. Computing, requests and storage are left out of
// the comparison, as every way of running the job pays about the same for them.
const savingsSites = `
sites:
  - {name: s0, cloud: directory, jurisdiction: eu, stores: [{url: "site://s0/data/"}], prices: {like: "aws:eu-west-1"}}
  - {name: s1, cloud: directory, jurisdiction: eu, stores: [{url: "site://s1/data/"}], prices: {like: "gcp:us-central1"}}
  - {name: s2, cloud: directory, jurisdiction: eu, stores: [{url: "site://s2/data/"}], prices: {like: "aws:ap-northeast-1"}}
agreements:
  - {site: s0, who: {group: analysts}, allow: [read, write, run]}
  - {site: s1, who: {group: analysts}, allow: [read, write, run]}
  - {site: s2, who: {group: analysts}, allow: [read, write, run]}
agents:
  - {site: s0, directories: {data: %q}}
  - {site: s1, directories: {data: %q}}
  - {site: s2, directories: {data: %q}}
`

// A spread is three sites' folders.
type spread struct {
	root  string
	bytes map[string]*[3]int64 // by input
}

func (s *spread) dir(site int) string { return filepath.Join(s.root, fmt.Sprint("s", site)) }

func (s *spread) write(input string, site int, name string, text []byte) error {
	s.bytes[input] = cmp.Or(s.bytes[input], new([3]int64))
	s.bytes[input][site] += int64(len(text))
	path := filepath.Join(s.dir(site), input, name)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, text, 0o644))
}

// addText gives each folder's text files to the site that has least.
func (s *spread) addText(dir string) error {
	sites, n := map[string]int{}, 0
	s.bytes["text"] = new([3]int64)
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil || bytes.IndexByte(text, 0) >= 0 {
			return err
		}
		if _, placed := sites[filepath.Dir(name)]; !placed {
			sites[filepath.Dir(name)] = slices.Index(s.bytes["text"][:], slices.Min(s.bytes["text"][:]))
		}
		n++
		return s.write("text", sites[filepath.Dir(name)], fmt.Sprint(n), text)
	})
}

// addFlights gives each airport's log of departures to a site, as a file a day.
func (s *spread) addFlights(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	days := map[[2]string][]byte{}
	for line := range bytes.Lines(text) {
		if cells := strings.Split(string(line), ","); len(cells) > 12 {
			day := [2]string{cells[12], strings.Join(cells[:3], "-")}
			days[day] = append(days[day], line...)
		}
	}
	for day, lines := range days {
		if site := slices.Index([]string{"EWR", "JFK", "LGA"}, day[0]); site >= 0 {
			err = errors.Join(err, s.write("log", site, day[1], lines))
		}
	}
	if s.bytes["log"] == nil {
		return fmt.Errorf("%s is not nycflights13's flights.csv", path)
	}
	return err
}

// savings runs real jobs on a server with three sites, and sets their transfers beside the estimate and two baselines.
func savings(ctx context.Context, o options) (results []result, _ error) {
	s := &spread{root: filepath.Join(o.dir, "sites"), bytes: map[string]*[3]int64{}}
	if o.text == "" {
		root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
		if err != nil {
			return nil, err
		}
		o.text = filepath.Join(strings.TrimSpace(string(root)), "src")
	}
	cases := []struct {
		name, input string
		programs    []string
	}{
		{"word count", "text", []string{"--mapper", "builtin:words", "--reducer", "builtin:sum"}},
		{"sort", "text", []string{"--mapper", "builtin:identity"}},
		{"log roll-up", "log", []string{"--mapper", `awk -F, '{ print $2, $10, $14 "\t1" }'`, "--reducer", "builtin:sum"}},
	}
	err := s.addText(o.text)
	if o.flights == "" {
		fmt.Fprintln(os.Stderr, "leaving out the log roll-up, which needs --flights")
		cases = cases[:2]
	} else if err == nil {
		err = s.addFlights(o.flights)
	}
	if err != nil {
		return nil, err
	}
	run, stop, err := s.serve(ctx, o)
	if err != nil {
		return nil, err
	}
	defer stop()
	for _, c := range cases {
		// The output goes where the baselines would gather the data, so that they pay nothing for it.
		home := slices.Index(s.bytes[c.input][:], slices.Max(s.bytes[c.input][:]))
		args := slices.Concat(c.programs, []string{"--output", fmt.Sprintf("site://s%d/data/%s-out", home, strings.Fields(c.name)[0])})
		for site := range 3 {
			args = append(args, "--input", fmt.Sprintf("site://s%d/data/%s", site, c.input))
		}
		report, err := run(args)
		if err != nil {
			return nil, err
		}
		raw, compressed, err := s.baselines(c.input, home)
		if err != nil {
			return nil, err
		}
		paid := report.Costs.Transfer
		detail := fmt.Sprintf("%.1f MB of %.1f MB moved, for $%.6f; raw $%.6f, compressed $%.6f (%.1f times as much)",
			float64(report.BytesMoved)/1e6, float64(report.BytesInput)/1e6, paid, raw, compressed, compressed/paid)
		if c.name == "sort" {
			results = append(results, result{"sort: saving over compressed", compressed / paid, 1, compressed >= paid, detail})
			continue
		}
		results = append(results, result{c.name + ": saving over raw", raw / paid, 10, raw >= 10*paid, detail}, estimateError(c.name+": estimate", report))
	}
	return results, nil
}

func estimateError(name string, r job.Report) result {
	miss := within(name, 100*math.Abs(r.Plan.GBMoved*1e9/float64(r.BytesMoved)-1), 25, "%")
	miss.Detail += fmt.Sprintf("; expected %.0f bytes, moved %d", r.Plan.GBMoved*1e9, r.BytesMoved)
	return miss
}

// serve starts a server, and returns the function that runs a job on it.
func (s *spread) serve(ctx context.Context, o options) (run func(args []string) (job.Report, error), stop func(), _ error) {
	program, err := buildHansa(ctx, o)
	if err != nil {
		return nil, nil, err
	}
	server, home, err := signedIn(ctx, o, program, fmt.Sprintf(savingsSites, s.dir(0), s.dir(1), s.dir(2)))
	if err != nil {
		return nil, nil, err
	}
	return func(args []string) (r job.Report, _ error) {
		out, err := exec.CommandContext(ctx, program, slices.Concat([]string{"run", "--json", "--home", home}, args)...).Output()
		if unread := json.Unmarshal(out, &r); err != nil || unread != nil {
			return r, fmt.Errorf("hansa run: %s: %w", r.Error, cmp.Or(err, unread))
		}
		return r, nil
	}, server.Stop, nil
}

// signedIn starts a server with some settings, and returns it with a folder that holds a sign-in to it.
func signedIn(ctx context.Context, o options, program, settings string) (server *idp.Server, home string, err error) {
	if server, err = idp.New(ctx, program, o.dir, "http"); err != nil {
		return nil, "", err
	}
	if err := errors.Join(server.Write("hansa.yaml", "url: "+server.URL+settings), server.Start(ctx)); err != nil {
		return nil, "", err
	}
	token, err := signin.Browser(ctx, server.HTTP, server.URL, func(page string) error {
		return signin.FillForm(ctx, server.HTTP, page, idp.User, idp.Password)
	})
	if home = filepath.Join(o.dir, "home"); err == nil {
		_, err = signin.Keeper{Dir: home, NoKeyring: true}.Save(signin.Session{Server: server.URL}, token)
	}
	if err != nil {
		server.Stop()
	}
	return server, home, err
}

// baselines prices sending an input to one site: as it is, and joined and compressed with zstd.
func (s *spread) baselines(input string, home int) (raw, compressed float64, _ error) {
	// List prices of a GB, from row to column.
	price := [3][3]float64{{0, 0.09, 0.02}, {0.12, 0, 0.12}, {0.09, 0.114, 0}}
	for site, size := range s.bytes[input] {
		var packed counter
		encoder, err := zstd.NewWriter(&packed)
		if err != nil {
			return 0, 0, err
		}
		names, err := filepath.Glob(filepath.Join(s.dir(site), input, "*"))
		for _, name := range names {
			text, unread := os.ReadFile(name)
			_, unwritten := encoder.Write(text)
			err = cmp.Or(err, unread, unwritten)
		}
		if err := errors.Join(err, encoder.Close()); err != nil {
			return 0, 0, err
		}
		perGB := price[site][home]
		for relay := range price {
			perGB = min(perGB, price[site][relay]+price[relay][home])
		}
		raw, compressed = raw+perGB*float64(size)/1e9, compressed+perGB*float64(packed)/1e9
	}
	return raw, compressed, nil
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
