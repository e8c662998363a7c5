// Package portal serves Hansa's web pages. It is a client of the broker's API, in the same process and
// with the person's own token, so it decides nothing about who may see or do what.
package portal

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"hansa/federation/api"
	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/internal/seal"
	"hansa/internal/signin"
)

// The paths that the token service must know.
const (
	Path          = "/portal/"
	CallbackPath  = Path + "callback"
	SignedOutPath = Path + "signed-out"
)

const (
	maxForm = 1 << 20
	policy  = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors "
)

var (
	//go:embed migrations
	migrations embed.FS
	//go:embed static templates
	files embed.FS
)

// A Portal serves Path. Set every field, and call Migrate first.
type Portal struct {
	URL    string
	DB     *database.DB
	Box    *seal.Box
	API    http.Handler    // the broker
	Tokens *signin.Service // as signin.PortalClient
	// BehindProxy takes a browser's address from X-Forwarded-For. That decides only which tiles it is shown.
	BehindProxy bool
	Log         *slog.Logger
}

// Migrate creates or updates the table of sessions.
func Migrate(ctx context.Context, db *database.DB) error {
	return db.Migrate(ctx, "portal", migrations)
}

// A visit is one request by someone who has signed in.
type visit struct {
	*Portal
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	broker api.Client
	me     api.Me
}

// pages are all that needs a sign-in, by method and path below Path.
var pages = map[string]func(*visit) error{
	"GET {$}":                        (*visit).overview,
	"GET jobs":                       (*visit).jobs,
	"GET jobs/new":                   (*visit).newJob,
	"POST jobs":                      (*visit).submit,
	"GET jobs/{id}":                  (*visit).job,
	"GET jobs/{id}/logs":             (*visit).logs,
	"POST jobs/{id}/run":             (*visit).runPlan,
	"POST jobs/{id}/cancel":          (*visit).cancel,
	"POST jobs/{id}/resume":          (*visit).resume,
	"GET feeds":                      (*visit).feeds,
	"POST feeds/{feed}/{verb}":       (*visit).changeFeed,
	"GET usage":                      (*visit).usage,
	"GET usage.csv":                  (*visit).usageCSV,
	"GET access":                     (*visit).access,
	"GET sites":                      (*visit).sites,
	"POST sites/{site}/drain":        func(v *visit) error { return v.drain(true) },
	"POST sites/{site}/resume":       func(v *visit) error { return v.drain(false) },
	"GET agreements":                 (*visit).agreements,
	"GET partners":                   (*visit).partners,
	"POST partners/{partner}/{verb}": (*visit).decide,
	"GET trusts":                     (*visit).trusts,
	"GET rules":                      (*visit).rules,
	"POST rules":                     (*visit).rules,
	"GET audit":                      (*visit).audit,
	"GET audit.csv":                  (*visit).auditCSV,
}

// Pages returns the patterns of all that needs a sign-in.
func Pages() (patterns []string) {
	for pattern := range pages {
		patterns = append(patterns, strings.Replace(pattern, " ", " "+Path, 1))
	}
	return patterns
}

// Handler returns the portal's routes.
func (p *Portal) Handler() http.Handler {
	mux := http.NewServeMux()
	for _, pattern := range Pages() {
		mux.Handle(pattern, p.signedIn(pages[strings.Replace(pattern, Path, "", 1)]))
	}
	mux.HandleFunc("GET "+CallbackPath, p.callback)
	mux.HandleFunc("POST "+Path+"sign-out", p.signOut)
	mux.HandleFunc("GET "+SignedOutPath, p.signedOut)
	mux.HandleFunc("GET "+Path+"static/{version}/{name}", func(w http.ResponseWriter, r *http.Request) {
		if r.PathValue("version") == version() {
			w.Header().Set("Cache-Control", "max-age=31536000, immutable")
		}
		http.ServeFileFS(w, r, files, "static/"+r.PathValue("name"))
	})
	mux.HandleFunc(Path, func(w http.ResponseWriter, r *http.Request) {
		(&visit{Portal: p, w: w, r: r, ctx: r.Context()}).problem(&api.Error{Status: http.StatusNotFound, Message: "There is no such page."})
	})
	guarded := http.NewCrossOriginProtection().Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy+"'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		guarded.ServeHTTP(w, r)
	})
}

// version changes with the static files, so that browsers can keep them.
var version = sync.OnceValue(func() string {
	hash := sha256.New()
	names, _ := fs.Glob(files, "static/*")
	for _, name := range names {
		content, _ := files.ReadFile(name) // embedded
		hash.Write(content)
	}
	return fmt.Sprintf("%.4x", hash.Sum(nil))
})

func (p *Portal) signedIn(page func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Portal: p, w: w, r: r, ctx: r.Context()}
		token, err := p.accessToken(r)
		if err == nil {
			v.broker = api.Client{Server: p.URL, HTTP: &http.Client{Transport: inProcess{p.API, token}}}
			v.me, err = v.broker.Me(v.ctx)
		}
		if err == nil {
			err = page(v)
		}
		switch {
		case errors.Is(err, errNoSession), api.Status(err) == http.StatusUnauthorized:
			v.signIn()
		case err != nil:
			v.problem(err)
		}
	}
}

// form reads a small form.
func (v *visit) form() error {
	_ = http.NewResponseController(v.w).SetReadDeadline(time.Now().Add(time.Minute)) // not every writer has one
	if v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxForm); v.r.ParseForm() != nil {
		return mistake("The form cannot be read, or has more than 1 MiB.")
	}
	return nil
}

func mistake(format string, args ...any) error {
	return &api.Error{Status: http.StatusUnprocessableEntity, Message: fmt.Sprintf(format, args...)}
}

// explain returns the status and the words for an error, and logs one that the person is not told.
func (v *visit) explain(err error) (int, string) {
	if e, ok := errors.AsType[*api.Error](err); ok {
		return e.Status, e.Message
	} else if errors.As(err, new(*config.Error)) {
		return http.StatusUnprocessableEntity, err.Error()
	}
	if v.ctx.Err() == nil {
		v.Log.ErrorContext(v.ctx, "the portal could not answer", "path", v.r.URL.Path, "error", err)
	}
	return http.StatusServiceUnavailable, "The server cannot do this at the moment. Try again shortly."
}

func (v *visit) problem(err error) {
	status, message := v.explain(err)
	title := cmp.Or(map[int]string{http.StatusForbidden: "Not allowed", http.StatusNotFound: "Not found"}[status], "That did not work")
	if err := v.show(page{Template: "problem", Title: title, Status: status, Problem: message}); err != nil {
		v.Log.ErrorContext(v.ctx, "the portal cannot show a problem", "error", err)
	}
}

func (v *visit) redirect(path string) error {
	http.Redirect(v.w, v.r, Path+path, http.StatusSeeOther)
	return nil
}

// inProcess takes a request straight to a handler, with a bearer token.
type inProcess struct {
	http.Handler
	token string
}

func (t inProcess) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+t.token)
	w := &reply{response: http.Response{StatusCode: http.StatusOK, Header: http.Header{}}}
	t.ServeHTTP(w, req)
	w.response.Body, w.response.Status = io.NopCloser(&w.Buffer), http.StatusText(w.response.StatusCode)
	return &w.response, nil
}

type reply struct {
	bytes.Buffer
	response http.Response
}

func (r *reply) Header() http.Header    { return r.response.Header }
func (r *reply) WriteHeader(status int) { r.response.StatusCode = status }
