package rules

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"hansa/sts/claims"
)

// Building an index costs about as much as this many passes over the claims, or one with a pattern. It is no use for a few claims.
const (
	passesBeforeIndex = 4
	minIndexed        = 32
)

// An index finds the claims that may have some text in one field, so that hundreds of rules do
// not each go through thousands of claims. It may name too many, and never too few.
type index struct {
	asked  int
	latest map[uint64]int32 // by key, 1 + the place of the last claim
	before []int32          // by place, the same for the claim before with that key
}

// narrow returns the places of the only claims that can pass some tests, last first, or false for all.
func (r *run) narrow(tests []test) (places []int32, ok bool) {
	count := len(r.input) + len(r.working)
	if count < minIndexed {
		return nil, false
	}
	var by *test
	var wanted string
	for i := range tests {
		t := &tests[i]
		if t.field.name != "value" && (t.field.name != "type" || by != nil) {
			continue
		}
		if text, ok := t.literal(); ok {
			by, wanted = t, text
		}
	}
	if by == nil {
		return nil, false
	}
	x := &r.byValue
	if by.field.name == "type" {
		x = &r.byType
	}
	if x.asked++; x.asked <= passesBeforeIndex && !by.regex {
		return nil, false
	} else if x.latest == nil {
		x.latest = make(map[uint64]int32, count)
	}
	for place := len(x.before); place < count; place++ {
		k := key(read(r.claim(place), by.field))
		x.before, x.latest[k] = append(x.before, x.latest[k]), int32(place+1)
	}
	for next := x.latest[key(wanted)]; next > 0; next = x.before[next-1] {
		places = append(places, next-1)
	}
	return places, true
}

func (r *run) claim(place int) *claims.Claim {
	if place < len(r.input) {
		return &r.input[place]
	}
	return &r.working[place-len(r.input)]
}

// wholeText is how AD FS's wizards write "equals, in any case".
var wholeText = regexp.MustCompile(`^\^(?:\(\?i\))?((?:[\w @-]|\\[ .\\-])*)\$$`)

var unescape = strings.NewReplacer(`\\`, `\`, `\`, ``)

// literal returns the one text that passes a test, but for its case and a line end.
func (t *test) literal() (text string, ok bool) {
	if text, ok = t.operand.constant(); !ok || t.negated || !t.regex {
		return text, ok && !t.negated
	}
	if m := wholeText.FindStringSubmatch(text); m != nil {
		return unescape.Replace(m[1]), true
	}
	return "", false
}

// key is the same for texts that any comparison might take for equal. It is FNV-1a of the letters without their case.
func key(text string) uint64 {
	hash := uint64(14695981039346656037)
	for _, r := range strings.TrimSuffix(text, "\n") {
		if r >= utf8.RuneSelf {
			if r = unicode.ToLower(unicode.ToUpper(r)); r >= utf8.RuneSelf {
				for other := unicode.SimpleFold(r); other > r; other = unicode.SimpleFold(r) {
					r = other // the highest of those that fold to each other
				}
			}
		}
		hash = (hash ^ uint64(r|' ')) * 1099511628211
	}
	return hash
}
