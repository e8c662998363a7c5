package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"hansa/adapters"
)

// noPolling means nothing to a file or a directory, but spares Go four calls to set and clear it.
const noPolling = syscall.O_NONBLOCK

// directory holds all that differs between a person's own store and a site's. Every name is one segment.
type directory interface {
	// describe applies the store's rule for symbolic links.
	describe(name string) (fs.FileInfo, error)
	enter(name string) (directory, error)
	// open opens for reading, without waiting for a FIFO's writer.
	open(name string) (*os.File, fs.FileInfo, error)
	release()

	Lstat(name string) (fs.FileInfo, error)
	OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error)
	Mkdir(name string, perm fs.FileMode) error
	Chtimes(name string, atime, mtime time.Time) error
	Link(oldName, newName string) error
	Rename(oldName, newName string) error
	Chmod(name string, mode fs.FileMode) error
	Remove(name string) error
	RemoveAll(name string) error
}

// ownDirectory is a path, which the system resolves as it likes.
type ownDirectory string

func (d ownDirectory) path(name string) string { return filepath.Join(string(d), name) }

func (d ownDirectory) describe(name string) (fs.FileInfo, error) { return os.Stat(d.path(name)) }
func (d ownDirectory) enter(name string) (directory, error)      { return ownDirectory(d.path(name)), nil }
func (d ownDirectory) release()                                  {}
func (d ownDirectory) Lstat(name string) (fs.FileInfo, error)    { return os.Lstat(d.path(name)) }
func (d ownDirectory) Mkdir(name string, perm fs.FileMode) error { return os.Mkdir(d.path(name), perm) }
func (d ownDirectory) Remove(name string) error                  { return os.Remove(d.path(name)) }
func (d ownDirectory) RemoveAll(name string) error               { return os.RemoveAll(d.path(name)) }

func (d ownDirectory) open(name string) (*os.File, fs.FileInfo, error) { return openAndStat(d, name) }

func (d ownDirectory) Link(oldName, newName string) error {
	return os.Link(d.path(oldName), d.path(newName))
}

func (d ownDirectory) Rename(oldName, newName string) error {
	return os.Rename(d.path(oldName), d.path(newName))
}

func (d ownDirectory) Chmod(name string, mode fs.FileMode) error { return os.Chmod(d.path(name), mode) }

func (d ownDirectory) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(d.path(name), flag, perm)
}

func (d ownDirectory) Chtimes(name string, atime, mtime time.Time) error {
	return os.Chtimes(d.path(name), atime, mtime)
}

// declaredDirectory is an open directory. os.Root keeps every name inside it but follows links that
// stay inside, so whatever is opened is compared with what was seen there without following.
type declaredDirectory struct {
	*os.Root
	shared bool // the driver closes it
}

var errReplaced = adapters.Errorf(adapters.ErrUnavailable, "it was replaced while it was being opened")

func (d declaredDirectory) describe(name string) (fs.FileInfo, error) {
	info, err := d.Lstat(name)
	// Windows reports a junction as irregular.
	if err == nil && info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) != 0 {
		return nil, adapters.Errorf(adapters.ErrDenied, "%q is a symbolic link, which a site never follows", name)
	}
	return info, err
}

func (d declaredDirectory) enter(name string) (directory, error) {
	seen, err := d.describe(name)
	if err != nil {
		return nil, err
	}
	if !seen.IsDir() {
		return nil, syscall.ENOTDIR
	}
	root, err := d.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	if opened, err := root.Stat("."); err != nil || !os.SameFile(seen, opened) {
		_ = root.Close()
		return nil, errors.Join(err, errReplaced)
	}
	return declaredDirectory{Root: root}, nil
}

func (d declaredDirectory) open(name string) (*os.File, fs.FileInfo, error) {
	seen, err := d.describe(name)
	if err != nil {
		return nil, nil, err
	}
	if !seen.IsDir() && !seen.Mode().IsRegular() {
		return nil, nil, errSpecial // merely opening a device can set it off
	}
	file, opened, err := openAndStat(d, name)
	if err == nil && !os.SameFile(seen, opened) {
		_ = file.Close()
		return nil, nil, errReplaced
	}
	return file, opened, err
}

func (d declaredDirectory) release() {
	if !d.shared {
		_ = d.Close()
	}
}

func openAndStat(dir directory, name string) (*os.File, fs.FileInfo, error) {
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

// syncDirectory makes dir's entries durable. Windows and some network file systems have no such call.
func syncDirectory(dir directory) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	file, err := dir.OpenFile(".", os.O_RDONLY|noPolling, 0)
	if err != nil {
		return err
	}
	if err = flush(file); errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
		err = nil
	}
	return errors.Join(err, file.Close())
}
