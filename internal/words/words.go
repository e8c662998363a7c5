// Package words writes amounts for people, the same way in a terminal, a page and a message.
package words

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
)

// Dollars keeps three significant digits of a small amount.
func Dollars(usd float64) string {
	switch {
	case usd < 0:
		return "-" + Dollars(-usd)
	case usd == 0:
		return "$0"
	case usd >= 1000:
		return "$" + humanize.FormatFloat("#,###.##", usd)
	}
	return fmt.Sprintf("$%.*f", min(max(2, 2-int(math.Floor(math.Log10(usd)))), 12), usd)
}

// Size writes a number of bytes.
func Size(bytes int64) string { return humanize.Bytes(uint64(max(bytes, 0))) }

// Duration keeps the tenths of a few seconds.
func Duration(d time.Duration) string {
	if d < 10*time.Second {
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}
