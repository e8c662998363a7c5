package builtin

import (
	"bytes"
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
)

// grep passes on the lines that match.
type grep struct {
	Setup
	pattern *regexp.Regexp
	invert  bool
	search  *search // for what every line that matches holds
	exact   bool    // and no other does
}

func parseGrep(args []string) (Maker, error) {
	var g grep
	flags := ""
	for ; len(args) > 1 && (args[0] == "-v" || args[0] == "-i"); args = args[1:] {
		if args[0] == "-v" {
			g.invert = true
		} else {
			flags = "(?i)"
		}
	}
	if len(args) != 1 {
		return nil, errors.New("it takes [-v] [-i] and one regular expression, in quotes if that has spaces")
	}
	tree, err := syntax.Parse(flags+args[0], syntax.Perl)
	if err != nil {
		return nil, err
	}
	if g.pattern, err = regexp.Compile(flags + args[0]); err != nil {
		return nil, err
	}
	needles := needlesOf(tree)
	g.exact = tree.Op == syntax.OpLiteral && !needles.folded && slices.Contains(needles.texts, string(tree.Rune))
	return func(s Setup) Operator {
		own := g
		own.Setup, own.search = s, needles.search()
		return &own
	}, nil
}

func (*grep) Flush() error { return nil }

// Add looks for the needles in many lines at once, which is far quicker than
// trying the expression on each.
func (g *grep) Add(_, lines []byte, _ uint64) error {
	g.search.start(lines)
	for done := 0; done < len(lines); {
		found := g.search.next(done)
		if found == len(lines) {
			return g.pass(lines[done:], false)
		}
		start := done + bytes.LastIndexByte(lines[done:found], '\n') + 1
		end := found + bytes.IndexByte(lines[found:], '\n')
		if err := g.pass(lines[done:start], false); err != nil {
			return err
		}
		if err := g.pass(lines[start:end+1], g.exact || g.pattern.Match(lines[start:end])); err != nil {
			return err
		}
		done = end + 1
	}
	return nil
}

func (g *grep) pass(lines []byte, matched bool) error {
	if matched == g.invert {
		return nil
	}
	return g.Lines.Parse(lines, g.Out)
}
