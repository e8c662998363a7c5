package local

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// renameIfFree is one call where the file system has it, as some with no hard links do.
func renameIfFree(dir directory, temporary, name string) error {
	if own, ok := dir.(ownDirectory); ok {
		err := unix.Renameat2(unix.AT_FDCWD, own.path(temporary), unix.AT_FDCWD, own.path(name), unix.RENAME_NOREPLACE)
		if err == nil || errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return relink(dir, temporary, name)
}
