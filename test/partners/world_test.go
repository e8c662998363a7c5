//go:build lab && linux

package partners

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hansa/test/idp"
	"hansa/test/lab/browser"
)

var program string

func TestMain(m *testing.M) { idp.Main(m, &program) }

// An organisation is one server over TLS, with the account idp.User.
type organisation struct {
	*idp.Server
	t *testing.T
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// found returns two organisations that trust each other's certificates, and does not start them.
func found(t *testing.T) (a, b *organisation) {
	var both []*organisation
	var certificates []byte
	for range 2 {
		s, err := idp.New(t.Context(), program, t.TempDir(), "https")
		must(t, err)
		certificate, err := os.ReadFile(s.CAFile)
		must(t, err)
		both, certificates = append(both, &organisation{s, t}), append(certificates, certificate...)
	}
	both[1].URL = strings.Replace(both[1].URL, "127.0.0.1", "localhost", 1) // cookies take no notice of ports
	for _, o := range both {
		o.write("authorities.pem", string(certificates))
	}
	return both[0], both[1]
}

func (o *organisation) path(name string) string { return filepath.Join(o.Dir, name) }

func (o *organisation) write(name, text string) {
	o.t.Helper()
	must(o.t, os.MkdirAll(filepath.Dir(o.path(name)), 0o755), o.Write(name, text))
}

func (o *organisation) settings(text string) string {
	return fmt.Sprintf("url: %s\ntls: {cert: cert.pem, key: key.pem}\nca: authorities.pem\n%s", o.URL, text)
}

func (o *organisation) start(settings string) {
	o.t.Helper()
	o.write("hansa.yaml", o.settings(settings))
	must(o.t, o.Start(o.t.Context()))
	o.t.Cleanup(o.Stop)
}

func (o *organisation) change(settings string) {
	o.t.Helper()
	must(o.t, o.Change(o.t.Context(), func() error { return o.Write("hansa.yaml", o.settings(settings)) }))
}

// operate runs a command on the server, with idp.Password on its standard input.
func (o *organisation) operate(args ...string) string {
	o.t.Helper()
	out, err := o.Operate(o.t.Context(), idp.Password, args...)
	must(o.t, err)
	return strings.TrimSpace(out)
}

// A person uses the command line, with a sign-in of their own.
type person struct {
	t    *testing.T
	home string
}

func (p person) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), program, args...)
	cmd.Dir, cmd.Env = p.home, []string{"PATH=", "HANSA_LOOPBACK_ONLY=1", "HANSA_HOME=" + p.home}
	return cmd
}

// run checks a command's exit code and that it says some words, and returns its standard output.
func (p person) run(code int, says string, args ...string) string {
	p.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := p.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run() // the code says more
	if got := cmd.ProcessState.ExitCode(); got != code || !strings.Contains(stdout.String()+stderr.String(), says) {
		p.t.Fatalf("hansa %s: want exit %d and %q, got %d:\n%s%s", strings.Join(args, " "), code, says, got, &stdout, &stderr)
	}
	return stdout.String()
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &v))
	return v
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw " + what)
		}
	}
}

func (p person) write(name, text string) {
	p.t.Helper()
	must(p.t, os.WriteFile(filepath.Join(p.home, name), []byte(text), 0o644))
}

// login runs `hansa login` and follows its link in a browser, where signIn gets the person a session if they have none.
func (o *organisation) login(b *browser.Browser, signIn func()) person {
	o.t.Helper()
	p := person{o.t, o.t.TempDir()}
	cmd := p.command("login", o.URL, "--ca", o.CAFile, "--browser")
	stderr, err := cmd.StderrPipe()
	must(o.t, err, cmd.Start())
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if link := strings.TrimSpace(lines.Text()); strings.HasPrefix(link, "https://") {
			b.Open(link, "the hansa command")
			if signIn(); !strings.Contains(browser.Eval[string](b, "document.body.innerText"), "You are signed in") {
				b.Await("You are signed in", browser.Click("#continueButton"))
			}
		}
	}
	must(o.t, cmd.Wait())
	return p
}
