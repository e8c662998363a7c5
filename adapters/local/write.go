package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"hansa/adapters"
)

// temporaryPrefix starts the name of a file that is still being written. Listings leave these out.
const temporaryPrefix = ".hansa-tmp-"

var errDirectory = adapters.Errorf(adapters.ErrInvalid, "a directory has that name")

func (d *driver) Create(ctx context.Context, t adapters.Target, body *io.SectionReader) error {
	return d.CreateFrom(ctx, t, body)
}

func (d *driver) CreateFrom(ctx context.Context, t adapters.Target, body io.Reader) error {
	dir, name, err := d.parent(t.Key, true)
	if err == nil {
		defer dir.release()
		if name != "" {
			err = d.create(ctx, dir, name, t, body)
		}
	}
	switch {
	case errors.Is(err, syscall.EISDIR):
		return errDirectory
	case errors.Is(err, fs.ErrNotExist):
		return adapters.Errorf(adapters.ErrUnavailable, "its directory was removed meanwhile, or is a broken link")
	}
	return portable(err)
}

func (d *driver) create(ctx context.Context, dir directory, name string, t adapters.Target, body io.Reader) error {
	if err := checkFree(dir, name, t); err != nil {
		return err
	}
	temporary := temporaryPrefix + rand.Text()
	file, err := dir.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL|noPolling, 0o666)
	if err != nil {
		return err
	}
	_, err = adapters.Pour(cancellable{ctx, file}, body)
	if err = seal(dir, temporary, file, t, err); err == nil {
		err = d.publish(dir, temporary, name, t)
	}
	if err != nil {
		_ = dir.Remove(temporary) // if this fails the file stays hidden until it is old
	}
	return err
}

func checkFree(dir directory, name string, t adapters.Target) error {
	switch info, err := dir.describe(name); {
	case err == nil && info.IsDir():
		return errDirectory
	case err == nil && !t.Replace:
		return adapters.ErrExists
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	return nil
}

// seal closes a file that has been written and, unless that failed, makes it durable first.
func seal(dir directory, temporary string, file *os.File, t adapters.Target, failure error) error {
	if failure == nil {
		// The system's own stamps are milliseconds apart and inodes are reused, so a file deleted and
		// made again could keep its version. A file system that refuses loses only that margin.
		_ = dir.Chtimes(temporary, time.Time{}, cmp.Or(t.Origin, time.Now()))
		failure = flush(file)
	}
	return cmp.Or(failure, file.Close())
}

// publish gives a temporary file its name.
func (d *driver) publish(dir directory, temporary, name string, t adapters.Target) error {
	if t.Replace {
		if old, err := dir.describe(name); err == nil && isFile(old) {
			// A private file must not become one that all can read.
			if err := dir.Chmod(temporary, old.Mode().Perm()); err != nil {
				return err
			}
			if _, err := d.keep(t.Key, (*os.Root).Link); err != nil {
				return err
			}
		}
		return cmp.Or(dir.Rename(temporary, name), syncDirectory(dir))
	}
	if err := renameIfFree(dir, temporary, name); errors.Is(err, fs.ErrExist) {
		return adapters.ErrExists
	} else if err != nil {
		return err
	}
	return syncDirectory(dir)
}

// relink renames a file by a hard link, which never replaces.
func relink(dir directory, temporary, name string) error {
	if err := dir.Link(temporary, name); err != nil {
		return fmt.Errorf("give the file its name by a hard link: %w", err)
	}
	_ = dir.Remove(temporary) // if this fails the file stays hidden until it is old
	return nil
}

type cancellable struct {
	ctx context.Context
	w   io.Writer
}

func (c cancellable) Write(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.w.Write(p)
}

func (d *driver) Delete(_ context.Context, key string) error {
	key, folder := strings.CutSuffix(key, "/")
	dir, name, err := d.parent(key, false)
	if err != nil {
		return portable(err)
	}
	defer dir.release()
	info, err := dir.Lstat(name)
	if err != nil || info.IsDir() != folder {
		return portable(err)
	}
	if !folder {
		if kept, err := d.keep(key, (*os.Root).Rename); kept {
			return portable(err)
		}
	}
	// As with a marker in a bucket, deleting a folder that holds something changes nothing.
	if err := dir.Remove(name); !errors.Is(err, fs.ErrExist) {
		return portable(err)
	}
	return nil
}

// DeleteAll removes links, never what they point to.
func (d *driver) DeleteAll(_ context.Context, prefix string) error {
	key := strings.TrimSuffix(prefix, "/")
	if root, ok := d.declared[key]; ok {
		return portable(d.empty(key, root))
	}
	dir, name, err := d.parent(key, false)
	if err == nil {
		defer dir.release()
		var info fs.FileInfo
		if info, err = dir.describe(name); err == nil && info.IsDir() {
			err = d.removeTree(key, func() error { return dir.RemoveAll(name) })
		}
	}
	switch {
	case absent(err):
		return nil
	case errors.Is(err, fs.ErrExist):
		return adapters.Errorf(adapters.ErrUnavailable, "files are still being made there")
	}
	return portable(err)
}

func (d *driver) removeTree(key string, remove func() error) error {
	if kept, err := d.keep(key, (*os.Root).Rename); kept {
		return err
	}
	return remove()
}

// empty clears a declared directory, which itself belongs to the site's operator.
func (d *driver) empty(name string, root *os.Root) error {
	entries, err := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if entry.Name() != Trash {
			err = errors.Join(err, d.removeTree(name+"/"+entry.Name(), func() error { return root.RemoveAll(entry.Name()) }))
		}
	}
	return err
}
