package embedded

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// machineMemory returns the memory that this process could use: the machine's,
// or less if a container or service manager says so.
func machineMemory() int64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return 0
	}
	total := int64(info.Totalram) * int64(info.Unit)
	groups, _ := os.ReadFile("/proc/self/cgroup") // without groups there is no limit
	_, group, _ := strings.Cut(strings.TrimSpace(string(groups)), "0::")
	for group = filepath.Join("/", group); ; group = filepath.Dir(group) {
		text, _ := os.ReadFile(filepath.Join("/sys/fs/cgroup", group, "memory.max"))
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			total = min(total, limit)
		}
		if group == "/" {
			return total
		}
	}
}

func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// widen lets both ends of a pipe work for longer between switches. A refusal
// only costs speed.
func widen(pipe *os.File) { _, _ = unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, pipeSize) }

// startWriteback has the disk begin on part of a file, without waiting. It also frees the
// pages that the disk has taken since, so that a long output reuses them and pushes nothing
// out of the cache. Both are hints: a failure shows when the file is synced.
func startWriteback(f *os.File, offset, length int64) {
	const kept = 32 << 20 // a short output stays cached for its reader
	if offset > kept {
		_ = unix.Fadvise(int(f.Fd()), kept, offset-kept, unix.FADV_DONTNEED)
	}
	_ = unix.SyncFileRange(int(f.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}
