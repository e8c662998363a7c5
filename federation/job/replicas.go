package job

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"hansa/adapters"
	"hansa/federation"
	"hansa/internal/config"
)

// MaxReplicas is how many an input may have.
const MaxReplicas = 8

func (s *Spec) checkReplicas() error {
	for _, input := range slices.Sorted(maps.Keys(s.Replicas)) {
		if !slices.Contains(s.Inputs, input) {
			return config.Errorf("replicas", "%s is not among the inputs, as they are spelled there", input)
		}
		if len(s.Replicas[input]) > MaxReplicas {
			return config.Errorf("replicas", "%s has more than %d", input, MaxReplicas)
		}
		for _, replica := range s.Replicas[input] {
			if _, err := adapters.ParseURL(replica); err != nil {
				return config.Within("replicas", err)
			}
		}
	}
	return nil
}

// allSources returns the sources and their replicas.
func (o *Order) allSources() (all []*Source) {
	for _, l := range o.loads() {
		for _, r := range l.replicas {
			all = append(all, r.Source)
		}
	}
	return all
}

// addReplicas gives a source its replicas. The data then obeys the rules of all their stores.
func (a *authoriser) addReplicas(s *Source, urls []string, out federation.Grant) error {
	for _, text := range urls {
		u, _ := adapters.ParseURL(text) // checkReplicas has
		g, err := a.permitInput(u)
		if err != nil {
			return err
		}
		replica, err := a.source(g, out)
		if err != nil {
			return err
		}
		why := a.site(replica.site()).Closed
		for _, other := range append([]Source{*s}, s.Replicas...) {
			if other.site() == replica.site() {
				why = "its site has another"
			} else if !slices.Contains(other.Raw, replica.site()) || !slices.Contains(replica.Raw, other.site()) {
				why = "residency keeps its data apart from that of " + other.name()
			}
		}
		if why != "" {
			a.Warnings = append(a.Warnings, fmt.Sprintf("the replica %s is not used: %s", u, why))
			continue
		}
		s.Raw, s.Derived, s.Private = common(s.Raw, replica.Raw), common(s.Derived, replica.Derived), s.Private || replica.Private
		s.Replicas = append(s.Replicas, replica)
	}
	return nil
}

func common(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(s string) bool { return !slices.Contains(b, s) })
}

// surveyReplicas lists a source's replicas, and drops those that differ from it.
func (r *runner) surveyReplicas(ctx context.Context, i int, want *Fingerprint) error {
	l := &r.loads[i]
	others := l.replicas[1:]
	l.replicas = l.replicas[:1:1]
	for j, other := range others {
		t := r.surveyTask(fmt.Sprintf("survey-%d-%d", i, j), other.Source)
		t.Fingerprint, t.optional, t.Avoidable = true, true, []string{t.Site}
		manifests, result, err := r.do(ctx, t)
		if err == nil && !want.matches(result.Listed) {
			err = failf("its objects differ from those of %s", l.replicas[0].name())
		}
		if err == nil {
			l.replicas = append(l.replicas, replica{other.Source, manifests})
		} else if !errors.As(err, new(*Failure)) {
			return err
		}
		_ = r.warn(err, "the replica "+other.name()+" is not used")
	}
	return nil
}

// A Fingerprint stands for a listing, in any order.
type Fingerprint struct {
	Sizes    string `json:"sizes"`              // and names
	Contents string `json:"contents,omitempty"` // if the store gave every object's MD5
}

func (f *Fingerprint) matches(other *Fingerprint) bool {
	return f != nil && other != nil && f.Sizes == other.Sizes && (f.Contents == other.Contents || f.Contents == "" || other.Contents == "")
}

type fingerprinter struct {
	sizes, contents [sha256.Size]byte
	partial         bool
}

func (f *fingerprinter) add(name string, o adapters.Object) {
	size, content := sha256.Sum256(fmt.Appendf(nil, "%d %s", o.Size, name)), sha256.Sum256([]byte(o.MD5+" "+name))
	for i := range size {
		f.sizes[i] ^= size[i]
		f.contents[i] ^= content[i]
	}
	f.partial = f.partial || o.MD5 == ""
}

func (f *fingerprinter) sum() *Fingerprint {
	if f.partial {
		return &Fingerprint{Sizes: fmt.Sprintf("%x", f.sizes)}
	}
	return &Fingerprint{fmt.Sprintf("%x", f.sizes), fmt.Sprintf("%x", f.contents)}
}
