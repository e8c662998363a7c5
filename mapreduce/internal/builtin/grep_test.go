package builtin

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"hansa/mapreduce/internal/record"
)

func TestGrepAgreesWithItsExpressionOnEachLine(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	pick := func(n int, from ...string) (text string) {
		for range n {
			text += from[r.IntN(len(from))]
		}
		return text
	}
	letters := []string{"a", "A", "k", "K", "\u212A", "s", "\u017F", "é", "É", "@", "`", " "}
	var expression func(depth int) string
	expression = func(depth int) string {
		if depth == 0 {
			return pick(1+r.IntN(3), append(letters, `\*`, `\n`, ".", "\uFFFD", "[aA]", "^", "$")...)
		}
		return pick(1, "(", "(?i:", "(?:") + expression(depth-1) + pick(1, "|", "") + expression(r.IntN(depth)) + pick(1, ")", ")", ")+", ")?", ")*")
	}
	for range 3000 {
		pattern := expression(r.IntN(3))
		maker, err := parseGrep([]string{pattern})
		if err != nil {
			t.Fatal(err)
		}
		var got, want strings.Builder
		grep := maker(Setup{Lines: record.Tabbed, Out: record.SinkFunc(func(line, _ []byte, _ uint64) error {
			_, err := got.WriteString(string(line) + "\n")
			return err
		})})
		plain := regexp.MustCompile(pattern)
		for range 2 {
			block := pick(60, append(letters, "*", "\n", "\n", "\xff")...) + "\n"
			for line := range strings.Lines(block) {
				if plain.MatchString(strings.TrimSuffix(line, "\n")) {
					want.WriteString(line)
				}
			}
			if err := grep.Add(nil, []byte(block), 1); err != nil || got.String() != want.String() {
				t.Fatalf("%q in %q: got %q (%v), want %q", pattern, block, got.String(), err, want.String())
			}
		}
	}
}
