//go:build lab && linux

package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/database"
	"hansa/mapreduce"
	"hansa/test/idp"
)

const patience = 5 * time.Minute

var program string

func TestMain(m *testing.M) { idp.Main(m, &program) }

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func get[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return v
	}
}

func newFleet(t *testing.T) *Fleet {
	t.Helper()
	f, err := New(t.Context(), program, t.TempDir())
	t.Cleanup(func() {
		f.Close()
		for _, d := range f.Daemons {
			if t.Failed() && d.Process != nil {
				log := d.Log()
				t.Logf("the log of %s ends:\n%s", d.Name, log[max(len(log)-2500, 0):])
			}
		}
	})
	must(t, err)
	return f
}

func open(t *testing.T, source string) *database.DB {
	t.Helper()
	db := get(database.Open(t.Context(), source))(t)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func column(t *testing.T, db *database.DB, query string, args ...any) []string {
	t.Helper()
	return get(database.All(t.Context(), db, database.Column[string], query, args...))(t)
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw " + what)
		}
	}
}

func fetch(t *testing.T, hc *http.Client, url string) (status int, body string) {
	t.Helper()
	resp, err := hc.Do(get(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))(t))
	must(t, err)
	defer resp.Body.Close()
	return resp.StatusCode, string(get(io.ReadAll(resp.Body))(t))
}

func wordCount(output string, inputs ...string) api.Submission {
	sum := mapreduce.ParseProgram("builtin:sum")
	return api.Submission{Spec: job.Spec{Inputs: inputs, Output: output, Job: mapreduce.Job{Mapper: mapreduce.ParseProgram("builtin:words"), Combiner: sum, Reducer: sum}}}
}

// submit outlasts outages, as the command does.
func submit(ctx context.Context, c api.Client, s api.Submission) (api.Job, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	key := rand.Text()
	return api.Persist(ctx, func(error) {}, func() (api.Job, error) { return c.Submit(ctx, key, s) })
}

func await(ctx context.Context, c api.Client, id string) (api.Job, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		j, err := api.Persist(ctx, func(error) {}, func() (api.Job, error) { return c.Job(ctx, id, 5*time.Second) })
		if err != nil {
			return j, fmt.Errorf("job %s: %w", id, err)
		} else if j.State != job.Running {
			return j, nil
		}
	}
}
