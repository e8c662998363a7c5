//go:build !linux

package local

func renameIfFree(dir directory, temporary, name string) error { return relink(dir, temporary, name) }
