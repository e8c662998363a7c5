// Package sheet writes CSV in which other people's text stays text when a spreadsheet opens it.
package sheet

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

var (
	// A spreadsheet turns these into dates or truth values, and what starts with no letter into formulas or numbers.
	converted = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?i)(true|false|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\pL*[-/ ]?\d[\d ,/-]*)$`)
	})
	// Where the separator is not a comma, a cell can also start after one of these.
	innerCell = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([;\t\r\n])([ "]*[-=+@])`) })
)

// Text returns the cell for a name. An apostrophe marks one that could be taken for something else.
func Text(s string) string {
	if first, _ := utf8.DecodeRuneInString(s); s != "" && !unicode.IsLetter(first) || len(s) <= len("September 30, 2027") && converted().MatchString(s) {
		s = "'" + s
	}
	if !strings.ContainsAny(s, ";\t\r\n") { // which spares a long export most of its time
		return s
	}
	return innerCell().ReplaceAllString(s, "$1'$2")
}

// Number returns the cell for an amount, with no exponent.
func Number(n float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(n, 'g', 12, 64), 64) // less the noise of adding floats
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}
