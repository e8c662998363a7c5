//go:build lab && linux

package fleet

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/signin"
	"hansa/test/idp"
)

// TestFaultsRestore backs up a running server on SQLite, and brings it back as two nodes on PostgreSQL.
func TestFaultsRestore(t *testing.T) {
	f, listen, ctx := newFleet(t), get(FreeAddress())(t), t.Context()
	site, agreement := Site("a", listen)
	shared := "sites:" + site + "\nagreements:" + agreement
	refused := func(want string, args ...string) {
		t.Helper()
		if _, err := f.Operate(ctx, args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("%v gave %v, and not %q", args, err, want)
		}
	}
	must(t, f.Configure(shared), f.Write("a/in/1", "x y x\n"))
	for _, name := range []string{"hansa.yaml", "one.yaml"} {
		settings, _, _ := strings.Cut(string(get(os.ReadFile(f.Path(name)))(t)), "database:")
		must(t, f.Write(name, settings))
	}
	get(f.Operate(ctx, "users", "add", idp.User, "--group", "analysts"))(t)
	must(t, f.Start(ctx, f.Nodes[0]))
	agent := get(f.Agent(ctx, "a", listen))(t)
	wantJob(t, f, "before")

	// Two jobs are open in the backup. One finishes after it, and one is cancelled.
	agent.Stop()
	client, token := get(f.Client(ctx, idp.User))(t), get(f.SignIn(ctx, f.HTTP, idp.User))(t)
	finished := get(submit(ctx, client, wordCount("site://a/data/finished", "site://a/data/in")))(t).ID
	waiting := get(submit(ctx, client, wordCount("site://a/data/waiting", "site://a/data/in")))(t).ID
	get(f.Operate(ctx, "backup", "saved"))(t)
	refused("exists", "backup", "saved")
	get(client.Cancel(ctx, waiting))(t)
	must(t, agent.Start(ctx))
	get(await(ctx, client, finished))(t)
	f.Nodes[0].Stop()

	must(t, f.Configure(shared))
	refused("holds data", "restore", "saved")
	get(open(t, f.Postgres.Source("sts")).Exec(ctx, `DROP SCHEMA public CASCADE; CREATE SCHEMA public`))(t)
	get(f.Operate(ctx, "restore", "saved"))(t)
	refused("--release sign-ins", "serve", "-c", "one.yaml")
	get(f.Operate(ctx, "restore", "--release", "sign-ins"))(t)
	must(t, f.Start(ctx, f.Nodes[:]...))

	keeper, session := signin.Keeper{Dir: t.TempDir(), NoKeyring: true}, signin.Session{Server: f.URL}
	token.Expiry = time.Now()
	get(keeper.Save(session, token))(t)
	if _, err := keeper.Token(ctx, f.HTTP, session); err == nil {
		t.Error("a refresh token from before the backup still works")
	}
	client = get(f.Client(ctx, idp.User))(t)
	if _, err := client.Submit(ctx, "key", wordCount("site://a/data/new", "site://a/data/in")); api.Status(err) != http.StatusServiceUnavailable {
		t.Errorf("a new job got %v", err)
	}
	if jobs := get(client.List(ctx, api.Listing{Limit: 10}))(t); len(jobs) != 3 {
		t.Errorf("%d jobs are back", len(jobs))
	}
	if j := get(client.Job(ctx, waiting, 3*time.Second))(t); j.State != job.Running || j.Work[0].Attempts > 0 {
		t.Errorf("a held job moved: %+v", j)
	}

	get(f.Operate(ctx, "restore", "--release", "jobs"))(t)
	if j := get(await(ctx, client, waiting))(t); j.State != job.Succeeded {
		t.Errorf("the job that was waiting %s: %s", j.State, j.Error)
	}
	j := get(await(ctx, client, finished))(t)
	if kept, _ := os.ReadFile(f.Path("a/finished/part-00000")); j.Cause != job.OutputExists || string(kept) != "x\t2\ny\t1\n" {
		t.Errorf("the job that had finished %s (%s), and its output is now %q", j.State, j.Error, kept)
	}
	wantJob(t, f, "after")
}

func TestFaultsRestoreRefusesBeforeItWrites(t *testing.T) {
	s, ctx := get(idp.New(t.Context(), program, t.TempDir(), "http"))(t), t.Context()
	path := func(name string) string { return filepath.Join(s.Dir, name) }
	refused := func(want string, args ...string) {
		t.Helper()
		if _, err := s.Operate(ctx, "", args...); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "`hansa init`") {
			t.Fatalf("%v gave %v, and not %q", args, err, want)
		}
	}
	must(t, s.Start(ctx))
	s.Stop()
	get(s.Operate(ctx, "", "backup", "today"))(t)
	get(open(t, path("state/broker.db")).Exec(ctx, `CREATE TABLE future (id TEXT);
		INSERT INTO migrations VALUES ('broker', 999, 'CREATE TABLE future (id TEXT)', 999)`))(t)
	get(s.Operate(ctx, "", "backup", "future"))(t)
	refused("run the newer release", "serve")

	must(t, os.Rename(path("state/master.key"), path("kept.key")))
	refused("put the one that this server had", "serve")
	refused("put the one that this server had", "init")
	must(t, os.Rename(path("state"), path("lost")))
	refused("put the one that this server had", "restore", "today")

	must(t, os.Mkdir(path("state"), 0o700), os.Rename(path("kept.key"), path("state/master.key")))
	refused("run the newer release", "restore", "future")
	get(s.Operate(ctx, "", "restore", "today"))(t) // which needs the databases to be empty still
}
