package transfer

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"hansa/adapters"
	"hansa/adapters/local"
)

type files = map[string]string

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func onDisk(t *testing.T, path string) Location {
	u, err := adapters.ParseURL(path)
	must(t, err)
	store, err := local.Open(adapters.URL{Scheme: u.Scheme, Bucket: u.Bucket}.Path())
	must(t, err)
	return Location{Store: store, URL: u}
}

func tree(t *testing.T, all files) string {
	dir := t.TempDir()
	for name, text := range all {
		folder, file := filepath.Split(dir + "/" + name)
		if must(t, os.MkdirAll(folder, 0o755)); file != "" {
			must(t, os.WriteFile(folder+file, []byte(text), 0o644))
		}
	}
	return dir
}

func wantTree(t *testing.T, dir string, want files) {
	t.Helper()
	got := files{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		name := filepath.ToSlash(strings.TrimPrefix(path, dir+string(filepath.Separator)))
		if below, _ := os.ReadDir(path); entry.IsDir() && len(below) == 0 && path != dir {
			got[name+"/"] = ""
		} else if entry.Type().IsRegular() {
			text, _ := os.ReadFile(path)
			got[name] = string(text)
		}
		return err
	}))
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

type outcome struct {
	Totals
	events []string
	err    error
}

func run(t *testing.T, from, to Location, o Options, dry bool) (result outcome) {
	tr := &Transfer{From: from, To: to, Options: o, Mover: new(adapters.Mover), Report: func(e Event) {
		result.events = append(result.events, string(e.Action)+" "+strings.TrimPrefix(strings.TrimPrefix(e.URL.Key, to.URL.Key+"/"), from.URL.Key))
	}}
	defer tr.Close()
	if result.err = tr.Plan(t.Context()); result.err == nil && dry {
		result.err = tr.Preview()
	} else if result.err == nil {
		result.err = tr.Run(t.Context())
	}
	result.Totals = tr.Totals()
	slices.Sort(result.events)
	return result
}

// bucket is a flat store that takes any name, and whose listings can be spoilt.
type bucket struct {
	adapters.Driver
	objects  files
	unlisted string
	cut      bool
}

func (b *bucket) at() Location {
	return Location{Store: adapters.NewStore(adapters.URL{Scheme: "s3", Bucket: "b"}, b, nil), URL: adapters.URL{Scheme: "s3", Bucket: "b"}}
}

func (b *bucket) Traits() adapters.Traits { return adapters.Traits{} }
func (b *bucket) CheckKey(string) error   { return nil }

func (b *bucket) Stat(_ context.Context, key string) (adapters.Object, error) {
	text, ok := b.objects[key]
	if !ok {
		return adapters.Object{}, adapters.ErrNotFound
	}
	return adapters.Object{Key: key, Size: int64(len(text)), Version: "1", Modified: time.Unix(1e9, 0)}, nil
}

func (b *bucket) List(ctx context.Context, _ adapters.Listing, _ string, fn func(adapters.Object) error) (string, error) {
	for key := range b.objects {
		if obj, _ := b.Stat(ctx, key); key != b.unlisted && fn(obj) != nil || b.cut {
			return "", io.ErrUnexpectedEOF
		}
	}
	return "", nil
}

func (b *bucket) Open(ctx context.Context, obj adapters.Object, _ adapters.Span) (io.ReadCloser, adapters.Object, error) {
	now, err := b.Stat(ctx, obj.Key)
	return io.NopCloser(strings.NewReader(b.objects[obj.Key])), now, err
}

func (b *bucket) Create(context.Context, adapters.Target, *io.SectionReader) error {
	return syscall.ENOSPC
}

var mirror = Options{Recursive: true, Delete: true}

func TestASecondCopySendsOnlyWhatDiffers(t *testing.T) {
	want := files{"a": "1", "d/b": "2", "empty": "", "hollow/": "", ".hidden": "3"}
	from, to := tree(t, want), tree(t, files{"extra/x": "4"})
	if got := run(t, onDisk(t, from), onDisk(t, to), mirror, true); got.err != nil ||
		strings.Join(got.events, ",") != "copy .hidden,copy a,copy d/b,copy empty,copy hollow/,delete extra/x" {
		t.Errorf("got %+v", got)
	}
	wantTree(t, to, files{"extra/x": "4"})
	must(t, run(t, onDisk(t, from), onDisk(t, to), mirror, false).err)
	wantTree(t, to, want)

	// Neither change shows in a size, and one goes back in time.
	want["a"] = "9"
	must(t, os.WriteFile(from+"/a", []byte("9"), 0o644), os.Chtimes(from+"/a", time.Time{}, time.Unix(1e9, 0)), os.WriteFile(to+"/d/b", []byte("8"), 0o644),
		os.Chtimes(to+"/d/b", time.Time{}, time.Now().Add(time.Hour)))
	if got := run(t, onDisk(t, from), onDisk(t, to), mirror, false); got.err != nil || got.Copied != 2 || got.Unchanged != 2 || got.BytesCopied != 2 {
		t.Errorf("got %+v", got)
	}
	wantTree(t, to, want)
}

func TestWhereThingsLand(t *testing.T) {
	from := tree(t, files{"a.log": "1", "b.txt": "2", "d/c.log": "3", "d/tmp/e.log": "4", "q[1]": "5"})
	for _, c := range []struct {
		from, to string
		options  Options
		want     files
	}{
		{"a.log", "new", Options{}, files{"new": "1"}},
		{"a.log", "new/", Options{}, files{"new/a.log": "1"}},
		{"q[1]", "", Options{}, files{"q[1]": "5"}},
		{"*", "", Options{}, files{"a.log": "1", "b.txt": "2", "q[1]": "5"}},
		{"*/*.log", "", Options{}, files{"d/c.log": "3"}},
		{"d", "x", Options{Recursive: true}, files{"x/c.log": "3", "x/tmp/e.log": "4"}},
		{"", "", Options{Recursive: true, Include: []string{"*.log"}, Exclude: []string{"tmp"}}, files{"a.log": "1", "d/c.log": "3"}},
		{"", "", Options{Recursive: true, Exclude: []string{"/*.log", "d/tmp/", "{b,q}*"}}, files{"d/c.log": "3"}},
	} {
		to := t.TempDir()
		must(t, run(t, onDisk(t, from+"/"+c.from), onDisk(t, strings.TrimSuffix(to+"/"+c.to, "/")+strings.Repeat("/", strings.Count(c.to, "/"))), c.options, false).err)
		wantTree(t, to, c.want)
	}
	for name, want := range map[string]error{"d": ErrFolder, "nope": adapters.ErrNotFound, "*.nope": adapters.ErrNotFound} {
		if got := run(t, onDisk(t, from+"/"+name), onDisk(t, t.TempDir()), Options{}, false); !errors.Is(got.err, want) {
			t.Errorf("%s: got %v", name, got.err)
		}
	}
}

func TestNamesThatADirectoryCannotHold(t *testing.T) {
	long := strings.Repeat("n", 256)
	from := &bucket{objects: files{"ok": "1", "a/../../b": "2", "c": "3", "c/d": "4", long: "5", "in/": "", "data/": "6", "link/x": "7"}}
	top, elsewhere := tree(t, files{"to/extra": "8"}), t.TempDir()
	if os.Symlink(elsewhere, top+"/to/link") != nil {
		t.Skip("needs links")
	}
	for _, dry := range []bool{true, false} {
		got := run(t, from.at(), onDisk(t, top+"/to"), mirror, dry)
		failed := slices.DeleteFunc(got.events, func(event string) bool { return strings.HasPrefix(event, "copy") })
		if strings.Join(failed, ",") != "fail a/../../b,fail c,fail data/,fail link/x,fail "+long || !strings.Contains(got.err.Error(), "nothing is deleted") {
			t.Errorf("got %+v", got)
		}
	}
	wantTree(t, top, files{"to/ok": "1", "to/c/d": "4", "to/in/": "", "to/extra": "8"})
	wantTree(t, elsewhere, files{})
}

func TestDeletingIsGuarded(t *testing.T) {
	held := files{"a": "1", "b": "2", "in/c": "3"}
	to := tree(t, held)
	for why, from := range map[string]Location{
		"unexpected EOF": (&bucket{objects: held, cut: true}).at(),
		"1 of the":       (&bucket{objects: held, unlisted: "b"}).at(),
		"holds nothing":  onDisk(t, t.TempDir()),
		"does not exist": onDisk(t, to+"-unmounted"),
		"within":         onDisk(t, to+"/in"),
		"must be a":      onDisk(t, tree(t, held)+"/a*"),
	} {
		if got := run(t, from, onDisk(t, to), mirror, false); got.err == nil || !strings.Contains(got.err.Error(), why) {
			t.Errorf("%s: got %+v", why, got)
		}
		wantTree(t, to, held)
	}
	must(t, run(t, onDisk(t, tree(t, files{"a": "1"})), onDisk(t, to), Options{Recursive: true, Delete: true, Exclude: []string{"c"}}, false).err)
	wantTree(t, to, files{"a": "1", "in/c": "3"})
}

func TestRemovingFollowsNoLink(t *testing.T) {
	top, elsewhere := tree(t, files{"d/a": "1", "d/e/b": "2", "d/hollow/": "", "dd": "3", "x.log": "4"}), tree(t, files{"kept": "5"})
	if os.Symlink(elsewhere, top+"/d/link") != nil || os.Symlink(elsewhere, top+"/link") != nil {
		t.Skip("needs links")
	}
	if got := run(t, Location{}, onDisk(t, top+"/d"), Options{}, false); !errors.Is(got.err, ErrFolder) {
		t.Errorf("got %+v", got)
	}
	for _, name := range []string{"d", "*.log", "link"} {
		must(t, run(t, Location{}, onDisk(t, top+"/"+name), Options{Recursive: true}, false).err)
	}
	wantTree(t, top, files{"dd": "3"})
	wantTree(t, elsewhere, files{"kept": "5"})
}

func TestAFullDiskStopsTheCopyAtOnce(t *testing.T) {
	got := run(t, onDisk(t, tree(t, files{"a": "1", "b": "2"})), new(bucket).at(), Options{Recursive: true}, false)
	if !errors.Is(got.err, syscall.ENOSPC) || !strings.Contains(got.err.Error(), "s3://b/") || got.Failed+got.BytesCopied != 0 {
		t.Errorf("got %+v", got)
	}
}
