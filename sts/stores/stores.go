// Package stores holds the attribute stores that claim rules query. Each keeps a
// rule's parameters apart from its query, so a claim's value stays a value.
package stores

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// The bounds of one query.
const (
	queryTime = 5 * time.Second
	maxValues = 10_000
)

var (
	placeholder = regexp.MustCompile(`\{\d+\}`)
	errTooMany  = fmt.Errorf("the answer has more than %d values", maxValues)
)

// fill replaces each {N} in text with what put makes of that parameter.
func fill(text string, params []string, put func(string) string) (filled string, err error) {
	filled = placeholder.ReplaceAllStringFunc(text, func(mark string) string {
		i, badNumber := strconv.Atoi(mark[1 : len(mark)-1])
		if badNumber != nil || i >= len(params) {
			err = fmt.Errorf("the query has %s, but only %d params", mark, len(params))
			return ""
		}
		return put(params[i])
	})
	return filled, err
}
