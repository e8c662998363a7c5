package transfer

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"hansa/adapters"
)

// ErrFolder means that a folder was named where only objects are taken.
var ErrFolder = adapters.Errorf(adapters.ErrInvalid, "it is a folder; add -r")

// ErrNothing tells a Location that names nothing from a store that does not exist.
var ErrNothing = errors.New("does not exist, or matches nothing")

// A Match is what a Location turned out to name.
type Match struct {
	Prefix  string // that the objects' names follow
	Single  bool
	Pattern bool
}

// Find calls fn for the object at l, or else all below it, or else what matches it as a pattern.
// With a listing that is not Shallow, the pattern takes all below a folder that matches.
// Nothing at all is adapters.ErrNotFound.
func (l Location) Find(ctx context.Context, how adapters.Listing, fn func(Match, adapters.Object) error) error {
	folder, pattern := l.URL.CutPattern()
	found := false
	walk := func(match Match, pattern string) error {
		how.Prefix, how.Pattern = match.Prefix, pattern
		return l.Store.Walk(ctx, how, func(o adapters.Object) error {
			found = true
			return fn(match, o)
		})
	}
	ways := []func() error{
		func() error {
			if l.URL == l.URL.Folder() {
				return nil
			}
			o, err := l.Store.Stat(ctx, l.URL.Key)
			if found = err == nil; found {
				return fn(Match{Prefix: parent(o.Key), Single: true}, o)
			} else if errors.Is(err, adapters.ErrNotFound) {
				return nil
			}
			return err
		},
		func() error { return walk(Match{Prefix: l.URL.Folder().Key}, "") },
	}
	if l.FolderFirst {
		slices.Reverse(ways)
	}
	for _, look := range ways {
		// Not every store could hold a pattern as a name.
		if err := look(); found || err != nil && (pattern == "" || !errors.Is(err, adapters.ErrInvalid)) {
			return err
		}
	}
	if pattern != "" {
		if err := walk(Match{Prefix: folder.Key, Pattern: true}, pattern); found || err != nil {
			return err
		}
	}
	if l.URL.Key == "" {
		return nil
	}
	return adapters.Errorf(adapters.ErrNotFound, "%s %w; check its spelling", l.URL, ErrNothing)
}

// A filter takes the names that no Exclude matches, and some Include does if there are any. A
// pattern with no slash before its end matches at any depth.
type filter struct{ include, exclude []rule }

type rule struct {
	adapters.Pattern
	anywhere bool
}

func newFilter(o Options) (f filter, err error) {
	compile := func(patterns []string) (rules []rule) {
		for _, text := range patterns {
			pattern, bad := adapters.CompilePattern(strings.TrimPrefix(text, "/"))
			if bad != nil {
				err = adapters.Errorf(adapters.ErrInvalid, `the filter %q has an open [, ends in \ or has too many alternatives`, text)
			}
			rules = append(rules, rule{pattern, !strings.Contains(strings.TrimSuffix(text, "/"), "/")})
		}
		return rules
	}
	f = filter{compile(o.Include), compile(o.Exclude)}
	return f, err
}

// Filter returns a function that tells whether a name below a folder passes the options' patterns.
func (o Options) Filter() (func(name string) bool, error) {
	f, err := newFilter(o)
	return f.takes, err
}

func (f filter) takes(name string) bool {
	matches := func(r rule) bool {
		return r.Matches(name) || r.anywhere && slices.ContainsFunc(strings.Split(path.Clean(name), "/"), r.Matches)
	}
	return !slices.ContainsFunc(f.exclude, matches) && (len(f.include) == 0 || slices.ContainsFunc(f.include, matches))
}
