//go:build lab && linux

package signin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"hansa/internal/network"
	"hansa/test/idp"
	"hansa/test/lab"
)

var program string

func TestMain(m *testing.M) { idp.Main(m, &program) }

// A world is a token service at https://localhost, whose intranet is all of loopback.
type world struct {
	*idp.Server
	t    testing.TB
	host string // with its port
}

func (w *world) check(errs ...error) {
	w.t.Helper()
	if err := errors.Join(errs...); err != nil {
		w.t.Fatal(err)
	}
}

// prepare returns a world whose server has not started.
func prepare(t testing.TB) *world {
	server, err := idp.New(t.Context(), program, t.TempDir(), "https")
	w := &world{Server: server, t: t}
	w.check(err)
	w.moveTo("localhost")
	w.check(w.Write("trusts/secret", password+"\r\n"), w.Write("trusts/all.rules", `c:[] => issue(claim = c);`))
	return w
}

// moveTo changes the server's host name, before it starts.
func (w *world) moveTo(name string) {
	settings, err := os.ReadFile(w.path("hansa.yaml"))
	host := name + w.URL[strings.LastIndex(w.URL, ":"):]
	w.check(err, w.Write("hansa.yaml", strings.Replace(string(settings), w.URL, "https://"+host, 1)))
	w.URL, w.host = "https://"+host, host
}

const (
	password = "Correct-horse-1"
	intranet = "identity: {intranet: 127.0.0.0/8}\n"
	// app takes a password without a page, and is told every claim.
	app = `clients: [{id: app, redirect: "https://app.example/", hybrid: true, passwords: true, rules: all.rules}]` + "\n"
)

func (w *world) start(settings string) {
	w.t.Helper()
	w.check(w.Write("trusts/test.yaml", settings), w.Start(w.t.Context()))
	w.keep(w.Process)
}

func (w *world) keep(p *idp.Process) {
	w.t.Cleanup(func() {
		if p.Stop(); w.t.Failed() {
			said := p.Log()
			w.t.Logf("%s:\n%s", filepath.Base(p.LogFile), said[max(0, len(said)-3000):])
		}
	})
}

func (w *world) path(name string) string { return filepath.Join(w.Dir, name) }

func (w *world) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.WithoutCancel(w.t.Context()), name, args...)
	cmd.Dir, cmd.Env = w.Dir, []string{"PATH=/usr/sbin:" + os.Getenv("PATH"), "HOME=" + w.Dir, "KRB5_CONFIG=" + w.path("krb5.conf"), "KRB5CCNAME=" + w.path("tickets"),
		"NODE_PATH=" + lab.Cached("parties/node_modules"), "SIMPLESAMLPHP_CONFIG_DIR=" + w.Dir}
	return cmd
}

func (w *world) run(name string, args ...string) string {
	w.t.Helper()
	output, err := idp.Output(w.command(name, args...))
	w.check(err)
	return output
}

func (w *world) operate(args ...string) string {
	w.t.Helper()
	output, err := w.Operate(w.t.Context(), "", args...)
	w.check(err)
	return output
}

// serve starts a server, and waits until it listens at an address.
func (w *world) serve(address string, cmd *exec.Cmd) {
	w.t.Helper()
	p, err := idp.Start(w.t.Context(), cmd, w.path(filepath.Base(cmd.Path)+"-"+address+".log"), func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	w.check(err)
	w.keep(p)
}

func (w *world) address() string {
	port, err := idp.FreePort()
	w.check(err)
	return "127.0.0.1:" + port
}

// fill copies a file from testdata, with its placeholders filled in.
func (w *world) fill(name string, pairs ...string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	w.check(err, w.Write(name, strings.NewReplacer(append(pairs, "@DIR@", w.Dir, "@HANSA@", w.URL)...).Replace(string(text))))
	return w.path(name)
}

// dmz starts `hansa proxy`. It returns its address, and the world as it looks from the internet.
func (w *world) dmz() (address string, outside *world) {
	w.t.Helper()
	address = w.address()
	w.check(w.Change(w.t.Context(), func() error {
		w.operate("proxy", "add", "dmz", "--server", "https://127.0.0.1"+strings.TrimPrefix(w.host, "localhost"))
		return nil
	}))
	settings, err := os.ReadFile(w.path("proxy-dmz.yaml"))
	w.check(err, w.Write("proxy-dmz.yaml", strings.Replace(string(settings), ":443", address, 1)+"ca: cert.pem\n"))
	w.serve(address, w.Command(context.WithoutCancel(w.t.Context()), "proxy", "proxy-dmz.yaml"))
	server, transport := *w.Server, network.Base(w.HTTP).Clone()
	transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	server.HTTP = &http.Client{Transport: transport}
	return address, &world{&server, w.t, w.host}
}

// An answer is the token endpoint's.
type answer struct {
	Error   string `json:"error"`
	Reason  string `json:"error_description"`
	ID      string `json:"id_token"`
	Refresh string `json:"refresh_token"`
}

func (w *world) token(form url.Values) (a answer) {
	resp, err := w.HTTP.PostForm(w.URL+"/adfs/oauth2/token", form)
	if err == nil {
		defer resp.Body.Close()
		err = json.NewDecoder(resp.Body).Decode(&a)
	}
	if err != nil {
		return answer{Error: "unreachable", Reason: err.Error()}
	}
	return a
}

func (w *world) try(user, password string) answer {
	return w.token(url.Values{"client_id": {"app"}, "grant_type": {"password"}, "scope": {"openid"}, "username": {user}, "password": {password}})
}

// told is an ID token's claims, each as a sorted list.
type told map[string][]string

func (c told) one(name string) string { return strings.Join(c[name], " ") }

func (w *world) read(token string) told {
	w.t.Helper()
	var body map[string]any
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.RS256})
	w.check(err)
	w.check(parsed.UnsafeClaimsWithoutVerification(&body))
	claims := told{}
	for name, value := range body {
		list, ok := value.([]any)
		if !ok {
			list = []any{value}
		}
		for _, member := range list {
			claims[name] = append(claims[name], fmt.Sprint(member))
		}
		slices.Sort(claims[name])
	}
	return claims
}

func (w *world) signIn(user, password string) told {
	w.t.Helper()
	a := w.try(user, password)
	if a.Error != "" {
		w.t.Fatalf("%s cannot sign in: %s", user, a.Reason)
	}
	return w.read(a.ID)
}

func (w *world) wantRefused(a answer, code, reason string) {
	w.t.Helper()
	if a.Error != code || !strings.Contains(a.Reason, reason) {
		w.t.Errorf("got %q (%s), want %s for %q", a.Error, a.Reason, code, reason)
	}
}

func (w *world) want(what string, got, want any) {
	w.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Errorf("%s: got %.500v, want %.500v", what, got, want)
	}
}

// authorize is where app sends a browser for an ID token.
func (w *world) authorize(more string) string {
	return w.URL + "/adfs/oauth2/authorize?client_id=app&response_type=id_token&response_mode=form_post&scope=openid&nonce=n&redirect_uri=https://app.example/" + more
}

// A tab is a browser without script, at a page.
type tab struct {
	*world
	browser *idp.Browser
	idp.Page
}

func (w *world) open(address string) *tab {
	return (&tab{world: w, browser: idp.NewBrowser(w.HTTP)}).open(address)
}

func (b *tab) open(address string) *tab {
	b.t.Helper()
	var err error
	b.Page, err = b.browser.Open(b.t.Context(), address)
	b.check(err)
	return b
}

func (b *tab) submit(fields ...string) *tab {
	b.t.Helper()
	var err error
	b.Page, err = b.browser.Submit(b.t.Context(), b.Page, fields...)
	b.check(err)
	return b
}

func (b *tab) says(text string) *tab {
	b.t.Helper()
	if shown := html.UnescapeString(regexp.MustCompile(`(?s)<style>.*</style>`).ReplaceAllString(b.Body, "")); !strings.Contains(shown, text) {
		b.t.Fatalf("want %q in: %d %.3000s", text, b.Status, shown)
	}
	return b
}

func (b *tab) told() told {
	b.t.Helper()
	return b.read(b.says(`name="id_token"`).Fields.Get("id_token"))
}
