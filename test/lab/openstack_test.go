//go:build lab

package lab_test

import (
	"net/http"
	"testing"

	"hansa/adapters"
	"hansa/test/lab"
)

func TestOpenStack(t *testing.T) {
	t.Parallel()
	c := startCloud(t, lab.StartOpenStack)
	container := must(c.AdminCredential(t.Context())).Endpoint + "/data"
	store := c.open(t, c.hc, "data", c.identity(nil), c.access("data", "", true))
	c.shared(t)
	t.Run("GivesTheAuditID", func(t *testing.T) {
		if id := must(c.Config.Exchange(t.Context(), c.hc, c.identity(nil), []adapters.Access{c.access("data", "", false)})).AuditID; len(id) != 22 {
			t.Errorf("Keystone's audit id is %q", id)
		}
	})
	t.Run("KeepsEncoding", func(t *testing.T) {
		c.keepsEncoding(t, func(stored string) {
			c.raw(t, http.MethodPut, container+"/gzip/a.txt", stored, "Content-Encoding", "gzip")
		})
	})
	t.Run("OtherToolsObjects", func(t *testing.T) {
		c.seed(t, "data", "pieces/1", "pieces/2")
		c.raw(t, http.MethodPut, container+"/tools/dynamic", "", "X-Object-Manifest", "data/pieces/")
		c.raw(t, http.MethodPut, container+"/tools/folder", "", "Content-Type", "application/directory")
		objects := must(list(t, store, "tools/"))
		if len(objects) != 2 || objects[0].Size != 16 || objects[1].Key != "tools/folder/" {
			t.Fatalf("listed %+v", objects)
		}
		if content, err := read(t, store, objects[0]); content != "pieces/1pieces/2" {
			t.Errorf("read %q, %v", content, err)
		}
		want(t, "delete all", store.DeleteAll(t.Context(), "tools/"), nil)
		if left := must(list(t, store, "tools/")); len(left) != 0 {
			t.Errorf("left %+v", left)
		}
	})
	t.Run("LeavesNoSegments", func(t *testing.T) {
		segments := must(c.Admin(t.Context(), "data_segments"))
		wantSegments := func(want int) {
			t.Helper()
			if left := must(list(t, segments, "parts/")); len(left) != want {
				t.Errorf("want %d segments, got %+v", want, left)
			}
		}
		want(t, "create", writeLarge(t, store, "parts/a"), nil)
		want(t, "create again", writeLarge(t, store, "parts/a"), adapters.ErrExists)
		wantSegments(2)
		reader := c.open(t, c.hc, "data", c.identity(claims{"sub": "u-91c2", "groups": []string{lab.Readers}}), c.access("data", "", true))
		want(t, "delete as a reader", reader.Delete(t.Context(), "parts/a"), adapters.ErrDenied)
		want(t, "delete", store.Delete(t.Context(), "parts/a"), nil)
		wantSegments(0)
		c.seed(t, "data_segments", "parts/abandoned.hansa-ABC.0000", "parts/another-tools/0000")
		want(t, "delete all", store.DeleteAll(t.Context(), "parts/"), nil)
		wantSegments(1)
	})
}

func BenchmarkOpenStack(b *testing.B) { startCloud(b, lab.StartOpenStack).benchmark(b) }
