package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/token"
)

// keepSpelling leaves it to the setting to say whether 007 or 1.10 is a number. The decoder would
// give a group or a client of that name as 7 or 1.1, and read 010 as 8.
func keepSpelling(tokens token.Tokens) {
	for _, t := range tokens {
		switch t.Type {
		case token.IntegerType, token.OctetIntegerType, token.HexIntegerType, token.BinaryIntegerType, token.FloatType:
			if n, err := strconv.Atoi(t.Value); err != nil || strconv.Itoa(n) != t.Value {
				t.Type = token.StringType
			}
		}
	}
}

// wholeNumber refuses a fraction, which the decoder would cut off.
func wholeNumber(n *int, value []byte) (err error) {
	text := strings.Trim(string(value), " \n\"'")
	if *n, err = strconv.Atoi(strings.TrimSuffix(text, ".0")); err != nil {
		return fmt.Errorf("should be a whole number, not %q", text)
	}
	return nil
}

// mistyped finds a value that is valid YAML, but not what its writer meant.
func mistyped(tokens token.Tokens) (*token.Token, error) {
	curly, drive := regexp.MustCompile(`^[“„‘].*[”“’]$`), regexp.MustCompile(`^\s*"[A-Za-z]:\\[^\\]`)
	for _, t := range tokens {
		inBlock := t.Prev != nil && (t.Prev.Type == token.LiteralType || t.Prev.Type == token.FoldedType)
		switch {
		case t.Type == token.StringType && !inBlock && curly.MatchString(t.Value):
			return t, errors.New(`the value is in curly quotes, as a word processor types them; use plain ones`)
		case t.Type == token.DoubleQuoteType && drive.MatchString(t.Origin):
			return t, errors.New(`in double quotes, \ starts an escape; put a Windows path in single quotes`)
		case t.Type == token.AliasType && t.Next != nil && strings.ContainsAny(t.Next.Value, "./"):
			return t, errors.New("put a pattern that starts with * in quotes")
		}
	}
	return nil, nil
}

// nameSlip replaces a syntax error with its likely cause, if a line near it shows one.
func nameSlip(err error, text string) error {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	lines := strings.Split(text, "\n")
	for _, slip := range []struct{ pattern, cause string }{
		{`^ *\t`, "the line is indented with a tab; YAML takes only spaces"},
		{`\x{a0}`, "the line has a no-break space, as pasted from a web page; type a plain one"},
		{"^```", "the line is a fence, as pasted from Markdown; delete it"},
		{`^ *\w+:[^\s/]`, "a space must follow the colon"},
		{`^ *(- )?\w+: [^\s"'{\[#][^#]*: `, "the value holds a colon and a space; put it in quotes, or on a line of its own below `>-`"},
	} {
		for i := max(e.Line-2, 0); i < min(e.Line+1, len(lines)); i++ {
			if regexp.MustCompile(slip.pattern).MatchString(lines[i]) {
				e.Line, e.Err = i+1, errors.New(slip.cause)
				return e
			}
		}
	}
	return e
}
