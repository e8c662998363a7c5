// Package browser drives Chromium for the lab's tests. install.sh installs it. With
// -artifacts, go test keeps the screenshots.
package browser

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/webauthn"
	"github.com/chromedp/chromedp"
)

const patience = time.Minute

// An Action is something that a person does.
type Action = chromedp.Action[chromedp.Void]

// A Browser is one tab of a Chromium with no cookies. It reaches only 127.0.0.1, localhost and
// names below .localhost, and trusts any certificate. A method that fails ends the test.
type Browser struct {
	t   *testing.T
	Ctx context.Context // for chromedp itself
}

// Start starts a browser, which ends with the test.
func Start(t *testing.T, options ...chromedp.ExecAllocatorOption) *Browser {
	t.Helper()
	b := &Browser{t: t}
	path, err := exec.LookPath("chromium")
	b.check(err)
	ctx, cancel := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.IgnoreCertErrors, chromedp.WindowSize(900, 760), chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		Detour("*.localhost", "127.0.0.1"),
	}, options)...)
	t.Cleanup(cancel)
	b.Ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b.check(chromedp.Do(b.Ctx))
	return b
}

// Detour sends a browser elsewhere for a host and port, as a split DNS would.
func Detour(from, to string) chromedp.ExecAllocatorOption {
	return chromedp.Flag("host-resolver-rules", "MAP "+from+" "+to+", MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
}

func (b *Browser) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// Click clicks what a CSS selector picks.
func Click(selector string) Action { return chromedp.Click(selector) }

// Type types into the field that a CSS selector picks. "\t" is Tab and "\r" is Enter.
func Type(selector, keys string) Action {
	return chromedp.Steps(chromedp.Focus(selector), chromedp.KeyEvent(keys))
}

// SignIn fills in Hansa's sign-in form and sends it.
func SignIn(user, password string) Action {
	return chromedp.Steps(chromedp.SetValue("#userNameInput", user), Type("#passwordInput", password+"\r"))
}

// Open goes to an address, and waits for a page that says text.
func (b *Browser) Open(address, text string) {
	b.t.Helper()
	b.Await(text, chromedp.Navigate("about:blank"), chromedp.Navigate(address))
}

// Await acts, and waits through any number of pages for one whose address or text holds text.
func (b *Browser) Await(text string, actions ...Action) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.Ctx, patience)
	defer cancel()
	err := chromedp.Do(ctx, actions...) // a page that moves on by itself can interrupt them
	var last string
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		page, err := chromedp.Run(ctx, chromedp.Evaluate[string](`document.readyState == "complete" ? location.href.slice(0, 200) + "\n" + document.body.innerText : ""`))
		if err == nil && page != "" {
			last = page
		}
		if strings.Contains(last, text) {
			return
		}
	}
	b.t.Fatalf("want %q (%v), got %s", text, err, last)
}

// Eval returns the value of a JavaScript expression.
func Eval[T any](b *Browser, expression string) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.Ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](expression))
	b.check(err)
	return value
}

// faults lists what would trouble someone on a phone or with a screen reader.
const faults = `[
	document.documentElement.scrollWidth > innerWidth && "it is wider than the window",
	getComputedStyle(document.body).fontFamily.includes("Times") && "its style was not applied",
	document.querySelectorAll("h1").length != 1 && "it does not have one h1",
	!(document.title && document.documentElement.lang) && "it has no title or language",
	...[...document.querySelectorAll("input:not([type=hidden]):not([hidden]), select, textarea")].map(e => !e.labels.length && !e.ariaLabel && "the field " + e.name + " has no label"),
	...[...document.querySelectorAll("a, button")].map(e => !e.textContent.trim() && !e.ariaLabel && "a link or button has no text"),
	...[...document.images].map(e => !(e.hasAttribute("alt") && e.naturalWidth) && "an image has no alt, or did not load"),
].filter(Boolean)`

// Shot saves a picture of the whole page, and checks that the page fits the window and is labelled.
func (b *Browser) Shot(name string) {
	b.t.Helper()
	picture, err := chromedp.Run(b.Ctx, chromedp.FullScreenshot(100))
	b.check(err)
	b.check(os.WriteFile(filepath.Join(b.t.ArtifactDir(), name+".png"), picture, 0o600))
	for _, fault := range Eval[[]string](b, faults) {
		b.t.Errorf("the page %s: %s", name, fault)
	}
}

// Phone makes the window as narrow as a small phone's.
func (b *Browser) Phone() {
	b.t.Helper()
	b.check(chromedp.Do(b.Ctx, chromedp.EmulateViewport(340, 680)))
}

// Dark makes the browser prefer dark pages.
func (b *Browser) Dark() {
	b.t.Helper()
	_, err := chromedp.Call(b.Ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}}})
	b.check(err)
}

// AddAuthenticator gives the browser a virtual device for passkeys, which approves whatever it is asked.
func (b *Browser) AddAuthenticator() {
	b.t.Helper()
	_, err := chromedp.Call(b.Ctx, webauthn.Enable, webauthn.EnableParams{})
	b.check(err)
	_, err = chromedp.Call(b.Ctx, webauthn.AddVirtualAuthenticator, webauthn.AddVirtualAuthenticatorParams{Options: &webauthn.VirtualAuthenticatorOptions{
		Protocol: "ctap2", Transport: "internal", HasResidentKey: true, HasUserVerification: true, IsUserVerified: true, AutomaticPresenceSimulation: true,
	}})
	b.check(err)
}
