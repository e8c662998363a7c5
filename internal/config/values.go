package config

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A List is a list of strings, which YAML may also give as one bare string.
type List []string

// UnmarshalYAML accepts either form.
func (l *List) UnmarshalYAML(unmarshal func(any) error) error {
	var one string
	if unmarshal(&one) == nil {
		*l = List{one}
		return nil
	}
	return unmarshal((*[]string)(l))
}

// A Duration is written with its unit, such as "90s" or "2h".
type Duration time.Duration

// Seconds returns d in seconds.
func (d Duration) Seconds() float64 { return time.Duration(d).Seconds() }

// MarshalText gives the form that UnmarshalText reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText refuses a bare or negative number.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a duration such as 90s, 15m or 2h", text)
	}
	*d = Duration(parsed)
	return nil
}

// Bytes is a size, such as "512 MiB" or "4GB".
type Bytes int64

// MarshalText gives a form that UnmarshalText reads.
func (b Bytes) MarshalText() ([]byte, error) { return fmt.Append(nil, int64(b)), nil }

// UnmarshalText reads a size.
func (b *Bytes) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > math.MaxInt64 || bytes.Contains(text, []byte(",")) { // 1,5GB would be 15GB
		return fmt.Errorf("%q is not a size such as 512MiB or 4GB", text)
	}
	*b = Bytes(n)
	return nil
}

var namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)

// CheckName accepts a name that is safe in a URL, a path and a token.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%q is not a name: use up to 63 lower-case letters, digits and hyphens", name)
	}
	return nil
}

// Text returns a file's text: UTF-8, or UTF-16 with a byte-order mark.
func Text(file []byte) (string, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err == nil && (!utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0) {
		err = errors.New("it is not UTF-8 text, nor UTF-16 with a byte-order mark; save it as UTF-8")
	}
	return string(text), err
}
