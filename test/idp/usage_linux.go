package idp

import (
	"time"

	"golang.org/x/sys/unix"
)

// ProcessorTime returns what a process has used so far, in all the threads that it has had.
func ProcessorTime(pid int) (time.Duration, error) {
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &used) // as clock_getcpuclockid names a process's clock
	return time.Duration(used.Nano()), err
}
