package local

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// crowd is how many files are quicker to flush with their whole file system than one by one.
const crowd = 8

// linger is how long a batch waits to become a crowd. A lone writer never does.
const linger = 3 * time.Millisecond

// A flusher lets the files of one file system that are finished together share one wait for the disk.
type flusher struct {
	turn    sync.Mutex // held while a batch is flushed
	mu      sync.Mutex
	next    *batch
	company bool // the last batch had several files, so more are likely on their way
}

type batch struct {
	size int
	done chan struct{}
	err  error
}

var flushers sync.Map // by file system

// flush makes a file or a directory durable.
func flush(file *os.File) error {
	var system unix.Statfs_t
	// Not every file system passes such a call on to whatever lies behind it.
	if unix.Fstatfs(int(file.Fd()), &system) != nil ||
		system.Type != unix.EXT4_SUPER_MAGIC && system.Type != unix.XFS_SUPER_MAGIC && uint32(system.Type) != unix.BTRFS_SUPER_MAGIC {
		return file.Sync()
	}
	found, _ := flushers.LoadOrStore(system.Fsid, new(flusher))
	f := found.(*flusher)
	f.mu.Lock()
	if f.next == nil {
		f.next = &batch{done: make(chan struct{})}
	}
	b := f.next
	b.size++
	first := b.size == 1
	f.mu.Unlock()

	if first {
		f.turn.Lock()
		defer f.turn.Unlock()
		if f.company {
			time.Sleep(linger)
		}
		f.mu.Lock()
		f.next, f.company = nil, b.size > 1
		f.mu.Unlock()
		if b.size >= crowd {
			b.err = os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
		}
		close(b.done)
	}
	if <-b.done; b.size >= crowd {
		return b.err
	}
	return file.Sync()
}
