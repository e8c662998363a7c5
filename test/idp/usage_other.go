//go:build !linux

package idp

import (
	"errors"
	"time"
)

// ProcessorTime needs Linux.
func ProcessorTime(int) (time.Duration, error) { return 0, errors.ErrUnsupported }
