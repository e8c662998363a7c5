// Package local makes a Store of directories on this machine: a person's own with [Open], or those
// that a site offers to others with [OpenDeclared].
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"hansa/adapters"
)

// Open returns the store of everything below dir, which need not exist yet. It follows symbolic
// links as the person's other tools do.
func Open(dir string) (*adapters.Store, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	root, err := adapters.ParseURL(abs)
	if err != nil {
		return nil, err
	}
	return adapters.NewStore(root, &driver{own: root.Folder()}, nil), nil
}

// OpenDeclared returns a store in which the key "NAME/rest" lies below dirs[NAME]. No key can leave
// these directories, and a symbolic link below them is ErrDenied wherever it points: one that stays
// inside could still lead from a folder that a person may read to one that they may not.
//
// What is deleted or replaced stays in the directory's [Trash], except in the one named scratch.
func OpenDeclared(dirs map[string]string, scratch string) (*adapters.Store, error) {
	ctx, stop := context.WithCancel(context.Background())
	d := &driver{declared: map[string]*os.Root{}, scratch: scratch, stop: stop}
	for name, dir := range dirs {
		if name == "" || strings.Contains(name, "/") || adapters.CheckKey(name) != nil {
			return nil, errors.Join(adapters.Errorf(adapters.ErrInvalid, "directory name %q must be one path segment", name), d.Close())
		}
		root, err := os.OpenRoot(dir)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("directory %q: %w", name, err), d.Close())
		}
		d.declared[name] = root
	}
	go d.emptyTrash(ctx)
	return adapters.NewStore(adapters.URL{}, d, nil), nil
}

type driver struct {
	own      adapters.URL
	declared map[string]*os.Root // nil for a person's own store

	scratch  string
	trashing sync.Mutex
	stop     func() // ends emptyTrash
}

func (d *driver) Traits() adapters.Traits { return adapters.Traits{Folders: true, Local: true} }

// maxName is the longest that the usual file systems take, in bytes.
const maxName = 255

func (d *driver) CheckKey(key string) error { return CheckKey(key) }

// CheckKey refuses a key that a directory cannot hold.
func CheckKey(key string) error {
	if slices.ContainsFunc(strings.Split(key, "/"), func(name string) bool { return len(name) > maxName }) {
		return adapters.Errorf(adapters.ErrInvalid, "a file's or folder's name can have at most %d bytes", maxName)
	}
	return checkKey(key)
}

func (d *driver) Close() (err error) {
	if d.stop != nil {
		d.stop()
	}
	for _, root := range d.declared {
		err = errors.Join(err, root.Close())
	}
	return err
}

// parent opens the directory that holds key, making it if asked to, and returns key's last segment.
// That is empty if key ends in a slash.
func (d *driver) parent(key string, create bool) (directory, string, error) {
	if err := checkKey(key); err != nil {
		return nil, "", err
	}
	var dir directory = ownDirectory(d.own.Bucket + string(filepath.Separator))
	path := d.own.Key + key
	if d.declared == nil && create {
		// Nearly always it is there, and then the folders above it need no look.
		last := strings.LastIndex(path, "/")
		whole := ownDirectory(filepath.Join(d.own.Bucket+string(filepath.Separator), path[:last+1]))
		if info, err := whole.describe(""); err == nil && info.IsDir() {
			return whole, path[last+1:], nil
		}
	} else if d.declared != nil {
		name, rest, below := strings.Cut(key, "/")
		root, ok := d.declared[name]
		switch {
		case !ok:
			return nil, "", adapters.Errorf(adapters.ErrDenied, "%q is not one of the site's declared directories", name)
		case !below:
			return nil, "", syscall.EISDIR
		}
		dir, path = declaredDirectory{Root: root, shared: true}, rest
	}
	for {
		name, rest, below := strings.Cut(path, "/")
		if !below {
			return dir, name, nil
		}
		next, err := descend(dir, name, create)
		dir.release()
		if err != nil {
			return nil, "", err
		}
		dir, path = next, rest
	}
}

func descend(dir directory, name string, create bool) (directory, error) {
	if !create {
		return dir.enter(name)
	}
	info, err := dir.describe(name)
	if errors.Is(err, fs.ErrNotExist) {
		if err = dir.Mkdir(name, 0o777); err == nil || errors.Is(err, fs.ErrExist) {
			err = syncDirectory(dir)
		}
	} else if err == nil && !info.IsDir() {
		err = adapters.Errorf(adapters.ErrInvalid, "%q is a file, so nothing can lie below it", name)
	}
	if err != nil {
		return nil, err
	}
	return dir.enter(name)
}

func checkKey(key string) error {
	if err := adapters.CheckKey(key); err != nil {
		return err
	}
	for name := range strings.SplitSeq(key, "/") {
		if strings.HasPrefix(name, temporaryPrefix) || strings.EqualFold(name, Trash) {
			return adapters.Errorf(adapters.ErrInvalid, "the names %s… and %s are kept for unfinished and deleted files", temporaryPrefix, Trash)
		}
		// Windows reads a backslash as a separator and drops a final dot or space.
		if runtime.GOOS == "windows" && name != "" &&
			(!filepath.IsLocal(name) || strings.Contains(name, `\`) || strings.TrimRight(name, ". ") != name) {
			return adapters.Errorf(adapters.ErrInvalid, "Windows cannot hold the name %q", name)
		}
	}
	return nil
}

// absent reports whether err means that there is no object of that name.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR)
}

// portable gives a system error its kind, and drops the path, which the Store says better.
func portable(err error) error {
	if pathErr, ok := err.(*fs.PathError); ok { //nolint:errorlint // a wrapped one was given its words on purpose
		err = pathErr.Err
	}
	switch {
	case absent(err):
		return adapters.Errorf(adapters.ErrNotFound, "%w", err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return adapters.Errorf(adapters.ErrDenied, "%w", err)
	case errors.Is(err, syscall.ENAMETOOLONG), errors.Is(err, syscall.EILSEQ):
		return adapters.Errorf(adapters.ErrInvalid, "%w", err)
	}
	return err
}
