package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"hansa/mapreduce/embedded"
)

// A run this long varies little, so it is not repeated.
const longRun = 20 // seconds

// A contender is a command that leaves its answer in a file.
type contender struct {
	name   string
	args   []string
	output string // relative to its working directory, which starts empty
	// digest, if set, stands for the answer in place of that file.
	digest func(ctx context.Context, dir string) ([]byte, error)
	// noAnswer marks a limit, which does only part of the work.
	noAnswer bool
}

// A peer is another tool, in each of the ways that an expert might run it.
type peer struct {
	name      string
	target    float64
	cpuTarget float64 // for the CPU time of its first way, if that counts
	ways      []contender
}

// race times Hansa and its peers. They take turns, so that a noisy moment does
// not fall on one of them alone.
func race(ctx context.Context, o options, name string, hansa contender, peers []peer) ([]result, error) {
	peers = slices.DeleteFunc(peers, func(p peer) bool { return o.without != "" && strings.Contains(p.name, o.without) })
	contenders := []contender{hansa}
	for _, p := range peers {
		contenders = append(contenders, p.ways...)
	}
	times, cpu := map[string][]float64{}, map[string][]float64{}
	var want []byte
	for round := range o.rounds {
		for _, c := range contenders {
			if round > 0 && times[c.name][0] > longRun {
				continue
			}
			if err := wake(ctx); err != nil {
				return nil, err
			}
			ran, err := c.run(ctx, filepath.Join(o.dir, "work"))
			if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", name, c.name, err)
			}
			if want == nil {
				want = ran.digest
			}
			if !c.noAnswer && !bytes.Equal(ran.digest, want) {
				return nil, fmt.Errorf("%s: the output of %s differs from that of %s", name, c.name, hansa.name)
			}
			fmt.Fprintf(os.Stderr, "%s: %s %.2fs\n", name, c.name, ran.seconds)
			times[c.name], cpu[c.name] = append(times[c.name], ran.seconds), append(cpu[c.name], ran.cpu)
		}
	}
	var results []result
	for _, p := range peers {
		own, best := median(times[hansa.name]), math.Inf(1)
		details := []string{fmt.Sprintf("%s %.2fs", hansa.name, own)}
		for _, c := range p.ways {
			best = min(best, median(times[c.name]))
			details = append(details, fmt.Sprintf("%s %.2fs", c.name, median(times[c.name])))
		}
		results = append(results, result{name + " / " + p.name, best / own, p.target, best/own >= p.target, strings.Join(details, ", ")})
		if own, other := median(cpu[hansa.name]), median(cpu[p.ways[0].name]); p.cpuTarget > 0 {
			results = append(results, result{name + ", CPU / " + p.name, other / own, p.cpuTarget, other/own >= p.cpuTarget,
				fmt.Sprintf("%s %.2fs, %s %.2fs", hansa.name, own, p.ways[0].name, other)})
		}
	}
	return results, nil
}

// wake touches and frees some memory. A virtual machine may hand idle memory back to its host, which
// makes its next use several times slower, and would favour whoever runs straight after a hungry peer.
func wake(ctx context.Context) error {
	dd := exec.CommandContext(ctx, "dd", "if=/dev/zero", "of=/dev/null", "count=1", "iflag=fullblock", fmt.Sprint("bs=", embedded.DefaultMemory()/2))
	dd.Env = append(dd.Environ(), hugePages)
	return dd.Run()
}

const hugePages = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1"

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// A timing is what came of one run.
type timing struct {
	seconds, cpu float64
	digest       []byte
}

func (c contender) run(ctx context.Context, dir string) (timing, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return timing{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	cmd := exec.CommandContext(ctx, c.args[0], c.args[1:]...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "LC_ALL=C", "TMPDIR="+dir)
	start := time.Now()
	if said, err := cmd.CombinedOutput(); err != nil {
		return timing{}, fmt.Errorf("%w\n%s", err, said[max(len(said)-4000, 0):])
	}
	seconds, cpu := time.Since(start).Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	if c.digest != nil {
		digest, err := c.digest(ctx, dir)
		return timing{seconds, cpu, digest}, err
	}

	f, err := os.Open(filepath.Join(dir, c.output))
	if err != nil {
		return timing{}, err
	}
	defer f.Close()
	hash := sha256.New()
	if n, err := io.Copy(hash, f); err != nil || n == 0 {
		return timing{}, fmt.Errorf("read %d bytes of output: %w", n, cmp.Or(err, io.ErrUnexpectedEOF))
	}
	return timing{seconds, cpu, hash.Sum(nil)}, nil
}

// peak runs a contender under GNU time, and returns the most memory that it had, in bytes. A child's
// own count starts from its parent's size, which for time is tiny.
func (c contender) peak(ctx context.Context, o options) (timing, float64, error) {
	file := filepath.Join(o.dir, "peak")
	c.args = append([]string{"time", "-f", "%M", "-o", file}, c.args...)
	ran, err := c.run(ctx, filepath.Join(o.dir, "work"))
	if err != nil {
		return ran, 0, err
	}
	said, err := os.ReadFile(file)
	if err != nil {
		return ran, 0, err
	}
	kilobytes, err := strconv.ParseFloat(strings.TrimSpace(string(said)), 64)
	return ran, kilobytes * 1024, err
}

// buildHansa returns the path of a fresh binary, built as a release is.
func buildHansa(ctx context.Context, o options) (string, error) {
	hansa := filepath.Join(o.dir, "hansa")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags", "-s", "-o", hansa, "hansa/cmd/hansa")
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if said, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building hansa: %w\n%s", err, said)
	}
	return hansa, nil
}
