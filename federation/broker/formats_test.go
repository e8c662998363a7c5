package broker_test

import (
	"archive/zip"
	"crypto/rand"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"hansa/cmd/hansa/server"
	"hansa/federation/job"
	"hansa/internal/database"
	"hansa/internal/database/dbtest"
	"hansa/internal/signin"
)

var newFormat = flag.String("format", "", "store today's databases as this format `version`, such as 002")

// A keepsake is what the server of a stored format would tell a person.
type keepsake struct {
	Job, Subject, Charged string
	Keys, Events          []string
	CostUSD               float64
}

func (h *hansa) keepsake(id string) keepsake {
	token := get(signin.Browser(h.Context(), h.http, h.url, func(page string) error {
		return signin.FillForm(h.Context(), h.http, page, "ana", "a long password")
	}))(h).AccessToken
	column := func(db *database.DB, query string) []string {
		return get(database.All(h.Context(), db, database.Column[string], query))(h)
	}
	return keepsake{
		Job: id, Subject: get(signin.Inspect(token))(h).Subject, CostUSD: h.wait(h.client(token), id, job.Succeeded).CostUSD,
		Charged: column(h.db, `SELECT SUM(bytes) FROM ledger`)[0], Keys: column(h.people, `SELECT id FROM sts_keys`), Events: column(h.db, `SELECT id FROM audit`),
	}
}

func scripts(h *hansa, dbs ...*database.DB) (all []string) {
	for _, db := range dbs {
		for _, m := range get(database.Migrations(h.Context(), db))(h) {
			all = append(all, m.Script)
		}
	}
	return slices.Sorted(slices.Values(all))
}

// TestNewestFormatIsStored keeps a change to the tables from going out with no database of its own.
func TestNewestFormatIsStored(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		if h.db.Shared() {
			return
		}
		if *newFormat != "" {
			h.storeFormat(filepath.Join("testdata", "formats", *newFormat+".zip"))
		}
		stored := get(filepath.Glob("testdata/formats/*.zip"))(h)
		dir := h.unzip(stored[len(stored)-1])
		people, jobs := get(database.OpenBackup(dir+"/sts.db"))(h), get(database.OpenBackup(dir+"/broker.db"))(h)
		defer people.Close()
		defer jobs.Close()
		if !slices.Equal(scripts(h, people, jobs), scripts(h, h.people, h.db)) {
			h.Error("the tables have changed; see docs/upgrading.md for how to store their format")
		}
	})
}

func (h *hansa) storeFormat(name string) {
	ana := h.person("ana", "analysts")
	id := get(ana.Submit(h.Context(), rand.Text(), wordCount("")))(h).ID
	h.eventually("the job close", func() bool {
		return h.db.QueryRow(h.Context(), `SELECT 1 FROM jobs WHERE closed = 1`).Scan(new(int)) == nil
	})
	text, dir := get(json.Marshal(h.keepsake(id)))(h), h.path("saved")
	get(h.settings.Backup(h.Context(), dir, func(int) {}))(h)
	h.must(os.WriteFile(dir+"/keepsake.json", text, 0o600), os.Link(h.settings.MasterKey, dir+"/master.key"), os.MkdirAll(filepath.Dir(name), 0o755))
	file := get(os.Create(name))(h)
	archive := zip.NewWriter(file)
	h.must(archive.AddFS(os.DirFS(dir)), archive.Close(), file.Close())
}

func (h *hansa) unzip(name string) string {
	archive, dir := get(zip.OpenReader(name))(h), h.TempDir()
	h.must(os.CopyFS(dir, archive), archive.Close())
	return dir
}

func TestStoredFormatsOpen(t *testing.T) {
	stored, _ := filepath.Glob("testdata/formats/*.zip")
	for _, name := range stored {
		t.Run(filepath.Base(name), func(t *testing.T) {
			each(t, time.Minute, func(h *hansa) {
				if h.db.Shared() {
					return
				}
				dbtest.EachSource(h.T, func(t *testing.T, source string) {
					restored := *h
					restored.T = t
					restored.openFormat(name, source)
				})
			})
		})
	}
}

// openFormat puts the server on new databases, made from a stored format.
func (h *hansa) openFormat(name, source string) {
	h.stop()
	dir, settings := h.unzip(name), *h.settings
	settings.MasterKey, settings.Database.STS, settings.Database.Broker = dir+"/master.key", dir+"/people.db", source
	h.settings = &settings
	get(settings.Restore(h.Context(), dir, func(int) {}))(h)
	get(settings.Release(h.Context(), server.SignIns))(h)
	get(settings.Release(h.Context(), server.Jobs))(h)
	h.db, h.people = get(database.Open(h.Context(), source))(h), get(database.Open(h.Context(), settings.Database.STS))(h)
	defer h.db.Close()
	defer h.people.Close()
	h.start(h.listen(settings.Listen))
	defer h.stop()

	var want keepsake
	h.must(json.Unmarshal(get(os.ReadFile(dir+"/keepsake.json"))(h), &want))
	got := h.keepsake(want.Job)
	holds := func(all, some []string) bool {
		return len(some) > 0 && !slices.ContainsFunc(some, func(s string) bool { return !slices.Contains(all, s) })
	}
	if got.Subject != want.Subject || got.Charged != want.Charged || got.CostUSD != want.CostUSD || !holds(got.Keys, want.Keys) || !holds(got.Events, want.Events) {
		h.Errorf("got %+v, want %+v", got, want)
	}
}
