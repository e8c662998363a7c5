//go:build lab && linux

package parties

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hansa/test/idp"
	"hansa/test/lab"
)

var program string

func TestMain(m *testing.M) { idp.Main(m, &program) }

// A world is a running token service, in a folder that Apache's user can read.
type world struct {
	*idp.Server
	t *testing.T
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// prepare returns a world whose server has not started. party.key and party.pem are for the parties.
func prepare(t *testing.T) world {
	t.Parallel()
	dir := t.TempDir()
	server, err := idp.New(t.Context(), program, dir, "https")
	check(t, err, os.Chmod(dir, 0o755), os.Chmod(filepath.Dir(dir), 0o755))
	w := world{server, t}
	w.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=party", "-keyout", "party.key", "-out", "party.pem")
	check(t, os.Chmod(w.path("party.key"), 0o644))
	return w
}

// start starts the server with some settings, and saves its metadata as idp.xml.
func (w world) start(settings string) world {
	w.t.Helper()
	if settings != "" {
		check(w.t, w.Write("trusts/test.yaml", settings))
	}
	check(w.t, w.Start(w.t.Context()))
	w.keep(w.Process)
	check(w.t, w.Write("idp.xml", w.visit(idp.NewBrowser(w.HTTP), w.URL+idp.MetadataPath).Body))
	return w
}

func (w world) keep(p *idp.Process) {
	w.t.Cleanup(func() {
		if p.Stop(); w.t.Failed() {
			w.t.Logf("%s:\n%s", filepath.Base(p.LogFile), p.Log())
		}
	})
}

func (w world) path(name string) string { return filepath.Join(w.Dir, name) }

func (w world) command(name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(w.t.Context()), 5*time.Minute)
	w.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env = w.Dir, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + w.Dir, "SSL_CERT_FILE=" + w.CAFile, "REQUESTS_CA_BUNDLE=" + w.CAFile, "NODE_EXTRA_CA_CERTS=" + w.CAFile,
		"NODE_PATH=" + lab.Cached("parties/node_modules"), "PYTHONDONTWRITEBYTECODE=1", "AWS_EC2_METADATA_DISABLED=true",
		"POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
		// A client that reached for another host would find this proxy closed.
		"http_proxy=http://127.0.0.1:9", "https_proxy=http://127.0.0.1:9", "no_proxy=127.0.0.1,localhost",
	}
	return cmd
}

func (w world) run(name string, args ...string) string {
	w.t.Helper()
	output, err := idp.Output(w.command(name, args...))
	check(w.t, err)
	return output
}

func (w world) serve(name string, ready func() bool, program string, args ...string) {
	w.t.Helper()
	p, err := idp.Start(w.t.Context(), w.command(program, args...), w.path(name+".log"), ready)
	check(w.t, err)
	w.keep(p)
}

func (w world) port() string {
	port, err := idp.FreePort()
	check(w.t, err)
	return port
}

func (w world) operate(args ...string) string {
	w.t.Helper()
	output, err := w.Operate(w.t.Context(), idp.Password, args...)
	check(w.t, err)
	return output
}

// trust runs `hansa trust add`, and waits until the running server knows the party.
func (w world) trust(args ...string) {
	w.t.Helper()
	check(w.t, w.Change(w.t.Context(), func() error {
		_, err := w.Operate(w.t.Context(), "", append([]string{"trust", "add"}, args...)...)
		return err
	}))
}

// visit waits out a server that has yet to fetch a party's metadata.
func (w world) visit(b *idp.Browser, address string) (page idp.Page) {
	w.t.Helper()
	var err error
	check(w.t, w.Await(w.t.Context(), func() bool {
		page, err = b.Visit(w.t.Context(), address)
		return !strings.Contains(page.Body, "Try again shortly")
	}), err)
	return page
}

func (w world) wantAll(text string, wanted ...string) {
	w.t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			w.t.Fatalf("want %q in:\n%s", want, text)
		}
	}
}

func (w world) testdata(name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	check(w.t, err)
	return path
}

// fill copies a file from testdata, with its placeholders filled in.
func (w world) fill(name string, pairs ...string) string {
	text, err := os.ReadFile(w.testdata(name))
	check(w.t, err, w.Write(name, strings.NewReplacer(append(pairs, "@DIR@", w.Dir, "@HANSA@", w.URL)...).Replace(string(text))))
	return w.path(name)
}
