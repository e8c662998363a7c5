package storetest

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hansa/adapters"
	"hansa/adapters/local"
)

var copyCases = map[string]func(*folder){
	"Replacing":     replacing,
	"Browsing":      browsing,
	"CopyInService": copyInService,
	"EncodedObject": encodedObject,
	"Resuming":      resuming,
}

// disk returns a folder on this machine.
func (f *folder) disk() *folder {
	store, err := local.Open(f.TempDir())
	f.must(err)
	return &folder{T: f.T, Subject: Subject{Store: store}}
}

func (f *folder) copyTo(to *folder, m *adapters.Mover, obj adapters.Object, t adapters.Target) error {
	t.Key = to.dir + t.Key
	return m.Copy(f.Context(), adapters.Copy{From: f.Store, To: to.Store, Object: obj, Target: t, Together: f.Store == to.Store})
}

func replacing(f *folder) {
	disk, origin := f.disk(), time.UnixMilli(1_500_000_000_123)
	for i, size := range []int{large, 5, large + 1} {
		content := noise(byte(i), size)
		f.must(disk.Store.Delete(f.Context(), "a"))
		obj := disk.put("a", content)
		if i > 0 {
			f.want(adapters.ErrExists, disk.copyTo(f, new(adapters.Mover), obj, adapters.Target{Key: "a"}))
		}
		f.must(disk.copyTo(f, new(adapters.Mover), obj, adapters.Target{Key: "a", Replace: true, Origin: origin.Add(time.Duration(i) * time.Hour)}))
		f.wantContent(f.named("a"), 0, content)
		if now, err := f.Store.Stat(f.Context(), f.dir+"a"); err != nil || !now.Origin.Equal(origin.Add(time.Duration(i)*time.Hour)) {
			f.Errorf("got %+v, %v", now, err)
		}
	}
	f.wantListing("", "a")
}

func browsing(f *folder) {
	for _, name := range []string{"a", "b/c", "b/d/e", "bb"} {
		f.put(name, []byte("x"))
	}
	for pattern, want := range map[string]string{"": "a b/ bb", "b*": "b/ bb", "*/d": "b/d/"} {
		var got []string
		f.must(f.Store.Walk(f.Context(), adapters.Listing{Prefix: f.dir, Pattern: pattern, Shallow: true}, func(o adapters.Object) error {
			got = append(got, strings.TrimPrefix(o.Key, f.dir))
			return nil
		}))
		if slices.Sort(got); strings.Join(got, " ") != want {
			f.Errorf("%q gives %q, want %q", pattern, got, want)
		}
	}
}

func copyInService(f *folder) {
	size := 100_000
	if !testing.Short() {
		size += f.WholeCopy
	}
	content := noise(12, size)
	obj := f.put("a +%2B?é", content)
	var fetched int64
	c := adapters.Copy{From: f.Store, To: f.Store, Object: obj, Target: adapters.Target{Key: f.dir + "b"}, Together: true, Received: func(n int64) { fetched += n }}
	f.must(new(adapters.Mover).Copy(f.Context(), c))
	f.wantContent(f.named("b"), 0, content)
	if f.Store.Traits().Headers && fetched > 0 {
		f.Errorf("%d bytes came through this machine", fetched)
	}
	f.must(f.Store.Delete(f.Context(), obj.Key))
	f.put("a +%2B?é", noise(13, 100_000))
	c.Target.Key = f.dir + "c"
	f.want(adapters.ErrChanged, new(adapters.Mover).Copy(f.Context(), c))
	f.wantAbsent("c")
}

func encodedObject(f *folder) {
	if !f.Store.Traits().Headers {
		return
	}
	var stored bytes.Buffer
	z := gzip.NewWriter(&stored)
	_, err := z.Write([]byte("hello\n"))
	f.must(errors.Join(err, z.Close()))
	f.must(f.Store.CreateFrom(f.Context(), adapters.Target{Key: f.dir + "a", Encoding: "gzip", Type: "text/x-test"}, bytes.NewReader(stored.Bytes())))
	obj, disk := f.list("")[0], f.disk()
	for name, together := range map[string]bool{"b": true, "c": false} {
		f.must(new(adapters.Mover).Copy(f.Context(), adapters.Copy{From: f.Store, To: f.Store, Object: obj, Target: adapters.Target{Key: f.dir + name}, Together: together}))
		f.wantContent(f.named(name), 0, stored.Bytes())
		if now, err := f.Store.Stat(f.Context(), f.dir+name); err != nil || now.Encoding != "gzip" || now.Type != "text/x-test" {
			f.Errorf("got %+v, %v", now, err)
		}
	}
	for name, want := range map[string][]byte{"a.txt": []byte("hello\n"), "a.txt.gz": stored.Bytes()} {
		f.must(f.copyTo(disk, new(adapters.Mover), obj, adapters.Target{Key: name}))
		disk.wantContent(disk.named(name), 0, want)
	}
}

// resuming cuts the link for good once two parts have passed, in each direction.
func resuming(f *folder) {
	part := max(f.Store.Traits().PartSize, adapters.PartSize)
	if f.Faults == nil || part > adapters.PartSize && testing.Short() {
		return
	}
	content, disk, mover := noise(14, int(2*part)+70_000), f.disk(), &adapters.Mover{Journal: f.TempDir()}
	isLast := func(req *http.Request) bool {
		return req.ContentLength == 70_000 || strings.Contains(req.Header.Get("Range")+req.URL.RawQuery, "="+strconv.FormatInt(2*part, 10))
	}
	resume := func(from, to *folder, obj adapters.Object, name string) {
		var moved atomic.Int64
		count := func(n int64) { moved.Add(n) }
		c := adapters.Copy{From: from.Store, To: to.Store, Object: obj, Target: adapters.Target{Key: to.dir + name}, Sent: count}
		if from == f {
			c.Sent, c.Received = nil, count
		}
		f.during(1000, isLast, func(*http.Request) (*http.Response, error) { return nil, io.ErrUnexpectedEOF }, func() {
			if err := mover.Copy(f.Context(), c); !adapters.Temporary(err) {
				f.Fatalf("got %v", err)
			}
		})
		to.wantAbsent(name)
		moved.Store(0)
		f.must(mover.Copy(f.Context(), c))
		to.wantContent(to.named(name), 0, content)
		if left, _ := os.ReadDir(mover.Journal); moved.Load() != 70_000 || len(left) > 0 {
			f.Errorf("%s: the second copy moved %d bytes, and left %v", name, moved.Load(), left)
		}
	}
	resume(disk, f, disk.put("a", content), "up")
	resume(f, disk, f.list("")[0], "down")
}
