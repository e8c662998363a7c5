//go:build lab && linux

package signin

import (
	"bufio"
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-ldap/ldap/v3"

	"hansa/federation/api"
	forms "hansa/internal/signin"
)

// longJob signs someone in on the command line and starts a job that does not end. It returns a way to look at that.
func (w *world) longJob(user string) func() api.Job {
	home := w.path("home-" + user)
	login := w.Command(w.t.Context(), "--home", home, "login", w.URL, "--ca", w.CAFile, "--device")
	stderr, err := login.StderrPipe()
	w.check(err, login.Start())
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if link := strings.TrimSpace(lines.Text()); strings.HasPrefix(link, "https://") {
			w.check(forms.FillForm(w.t.Context(), w.HTTP, link, user, password))
		}
	}
	w.check(login.Wait(), w.Write("data/in.txt", "a line\n"))
	id := strings.TrimSpace(w.operate("--home", home, "run", "--detach", "--input", "site://home/data/in.txt", "--output", "site://home/data/out-"+user+"/",
		"--mapper", "cat", "--reducer", "while sleep 5; do echo reporter:status:working >&2; done"))
	return func() (job api.Job) {
		w.check(json.Unmarshal([]byte(w.operate("--home", home, "jobs", "show", id, "--json")), &job))
		return job
	}
}

// The bound is what the test is about, so it runs on the real clock, and takes some minutes.
func TestSignInLeaversAndOutages(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for the server's own checks")
	}
	t.Parallel()
	w := prepare(t)
	s := w.slapd()
	people := []string{"stays", "disabled", "deleted", "moved", "barred"}
	for _, name := range people {
		s.user(name)
	}
	s.user("cut")
	s.group("project", uid("moved"), uid("hansa"))
	s.group("analysts", uid("stays"), uid("disabled"), uid("deleted"), uid("barred"), uid("cut"), cn("project"))
	far := w.line("tcp", s.at)
	w.start(`clients: [{id: app, redirect: "https://app.example/", hybrid: true, passwords: true, allow: analysts}]` +
		"\nproviders: [" + ldapProvider("lab", s.at) + ", " + strings.Replace(ldapProvider("far", far.at), "}", ", groups: analysts}", 1) + "]")
	jobs, tokens, tabs := map[string]func() api.Job{}, map[string]string{}, map[string]*tab{}
	for _, name := range append(people, "cut@far") {
		jobs[name], tokens[name] = w.longJob(name), w.try(name, password).Refresh
		tabs[name] = w.open(w.authorize("")).submit("UserName", name, "Password", password).says("id_token")
	}
	refresh := func(name string) answer {
		return w.token(url.Values{"client_id": {"app"}, "grant_type": {"refresh_token"}, "refresh_token": {tokens[name]}})
	}
	await := func(what string, since time.Time, done func() bool) {
		t.Helper()
		for ; !done(); time.Sleep(3 * time.Second) {
			if time.Since(since) > 5*time.Minute {
				t.Fatalf("after five minutes, not yet %s", what)
			}
		}
		t.Logf("%s after %.0f s", what, time.Since(since).Seconds())
	}

	left := time.Now()
	w.replace(s.Conn, uid("disabled"), "pwdAccountLockedTime", "000001010000Z")
	w.replace(s.Conn, cn("project"), "member", uid("hansa"))
	w.check(s.Del(ldap.NewDelRequest(uid("deleted"), nil)))
	w.operate("users", "disable", "barred")
	far.cut.Store(true)
	await("paused", left, func() bool { return strings.Contains(jobs["cut@far"]().Paused, "directory far") })
	w.wantRefused(refresh("cut@far"), "server_error", "cannot be reached")
	far.cut.Store(false)
	back := time.Now()
	for _, name := range people[1:] {
		await(name+" lost the job", left, func() bool { return jobs[name]().State == "cancelled" })
		if w.wantRefused(refresh(name), "invalid_grant", ""); strings.Contains(tabs[name].open(w.authorize("")).Body, `name="id_token"`) {
			t.Errorf("the session of %s still gets tokens", name)
		}
	}
	await("resumed", back, func() bool { return jobs["cut@far"]().Paused == "" })
	for _, name := range []string{"stays", "cut@far"} {
		w.want(name, []any{jobs[name]().State, refresh(name).Error}, "[running ]")
		tabs[name].open(w.authorize("")).told()
	}
}
