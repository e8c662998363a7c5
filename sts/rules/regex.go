package rules

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
)

const (
	maxPattern = 64 << 10
	matchTime  = 500 * time.Millisecond
)

// errSlowPattern stands for the library's error, which quotes the claim's value.
var errSlowPattern = errors.New("a pattern took too long to match")

func compile(pattern string) (*regexp2.Regexp, error) {
	if len(pattern) > maxPattern {
		return nil, fmt.Errorf("a pattern can have %d KiB", maxPattern>>10)
	}
	re, err := regexp2.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("%.200s", err.Error())
	}
	re.MatchTimeout = matchTime
	return re, nil
}

func (r *run) pattern(e expr) (*regexp2.Regexp, error) {
	if err := r.late(); err != nil || e.pattern != nil {
		return e.pattern, err
	}
	text, err := r.eval(e)
	if err != nil {
		return nil, err
	}
	return compile(text)
}

func (r *run) matches(text string, pattern expr) (bool, error) {
	re, err := r.pattern(pattern)
	if err != nil {
		return false, err
	}
	found, err := re.MatchString(text)
	if err != nil {
		return false, errSlowPattern
	}
	return found, nil
}

func (r *run) replace(args []expr) (string, error) {
	text, err := r.eval(args[0])
	if err != nil {
		return "", err
	}
	re, err := r.pattern(args[1])
	if err != nil {
		return "", err
	}
	with, err := r.eval(args[2])
	if err != nil {
		return "", err
	}
	// Each $ of each replacement can bring in the whole text.
	if each := len(with) + strings.Count(with, "$")*len(text); each*(len(text)+1) > maxBytes {
		m, err := re.FindStringMatch(text)
		for size := 0; m != nil && err == nil; m, err = re.FindNextMatch(m) {
			if size += each; size > maxBytes || r.late() != nil {
				return "", errTooLarge
			}
		}
	}
	if text, err = re.Replace(text, with, -1, -1); err != nil {
		return "", errSlowPattern
	}
	return text, nil
}
