package portal

import (
	"bytes"
	"cmp"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"hansa/federation/api"
	"hansa/internal/words"
)

// A page is what a template is given.
type page struct {
	Template, Title string
	Section         string // the navigation's current entry; by default, Template
	Status          int
	Problem         string
	Live            bool // it changes by itself
	Data            any

	Me api.Me
}

// data is a page's own part.
type data = map[string]any

// An entry is a link to a section.
type entry struct{ Section, Label string }

// Navigation leaves out what the API would refuse.
func (p page) Navigation() [][]entry {
	own := []entry{{"", "Overview"}, {"jobs", "Jobs"}, {"feeds", "Feeds"}, {"usage", "Usage"}, {"sites", "Sites"}, {"access", "Access"}}
	switch {
	case p.Me.Operator:
		return [][]entry{own, {{"partners", "Partners"}, {"agreements", "Agreements"}, {"trusts", "Trusts"}, {"rules", "Rule tester"}, {"audit", "Audit"}}}
	case p.Administers():
		return [][]entry{own, {{"agreements", "Agreements"}, {"audit", "Audit"}}}
	}
	return [][]entry{own}
}

// Administers reports whether the person is an admin of their own organisation.
func (p page) Administers() bool {
	return slices.ContainsFunc(p.Me.Roles, func(m api.Membership) bool {
		return m.Organisation == p.Me.Organisation && m.Project == "" && m.Role == "admin"
	})
}

var functions = template.FuncMap{
	"static":  func(name string) string { return Path + "static/" + version() + "/" + name },
	"dollars": words.Dollars,
	"price":   price,
	"size":    words.Size,
	"gb":      gigabytes,
	"seconds": func(s float64) string { return words.Duration(time.Duration(s * float64(time.Second))) },
	"took":    func(j api.Job) string { return words.Duration(j.Elapsed()) },
	"comma":   humanize.Comma,
	"ago":     humanize.Time,
	"join":    strings.Join,
	"tone":    tone,
	"initial": func(s string) string { return strings.ToUpper(fmt.Sprintf("%.1s", s)) },
	"sentence": func(s string) string {
		if first, _, _ := strings.Cut(s, " "); strings.Trim(first, "abcdefghijklmnopqrstuvwxyz:") == "" && slices.Contains(openers, strings.TrimSuffix(first, ":")) {
			s = strings.ToUpper(s[:1]) + s[1:]
		}
		return strings.TrimSuffix(s, ".") + "."
	},
	// code sets what a message has in backticks apart.
	"code": func(s string) []string { return strings.Split(s, "`") },
	"odd":  func(i int) bool { return i%2 == 1 },
}

// openers start the API's messages, which otherwise may start with a name that must keep its case.
var openers = strings.Fields("a the there this no you it its at only nobody cannot job project site residency asking listing searching draining several refused validation")

// price leaves off the zeros past the cents, since a set price is exact.
func price(usd float64) string {
	text := words.Dollars(usd)
	for dot := strings.IndexByte(text, '.'); dot >= 0 && len(text) > dot+3 && text[len(text)-1] == '0'; {
		text = text[:len(text)-1]
	}
	return text
}

func gigabytes(gb float64) string { return words.Size(int64(gb * 1e9)) }

// tone picks a badge's colour.
func tone(state any) string {
	switch fmt.Sprint(state) {
	case "succeeded", "up", "trusted", "approved", "holds", "issued", "waiting":
		return "good"
	case "failed", "failing", "down", "permissive", "refused", "expired":
		return "bad"
	case "paused", "stopping", "drained", "asked", "expiring":
		return "warn"
	case "running", "verified", "encrypted":
		return "busy"
	}
	return "plain"
}

// templates are parsed when they are first needed, each with the layout and the shared parts.
var templates sync.Map

func templateFor(name string) (*template.Template, error) {
	if t, ok := templates.Load(name); ok {
		return t.(*template.Template), nil
	}
	t, err := template.New("layout.html").Funcs(functions).ParseFS(files, "templates/layout.html", "templates/parts.html", "templates/"+name+".html")
	if err == nil {
		templates.Store(name, t)
	}
	return t, err
}

// show sends nothing unless the whole page can be made.
func (v *visit) show(p page) error {
	if p.Me, p.Section = v.me, cmp.Or(p.Section, p.Template); p.Template == "overview" {
		p.Section = ""
	}
	t, err := templateFor(p.Template)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if err := t.Execute(&text, p); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(cmp.Or(p.Status, http.StatusOK))
	_, _ = text.WriteTo(v.w) // the browser may have left
	return nil
}

// showWith is show for a page with a form, which stays filled in under the words of a mistake or a refusal.
func (v *visit) showWith(p page, err error) error {
	if api.Status(err) == http.StatusUnauthorized {
		return err
	} else if err != nil {
		p.Status, p.Problem = v.explain(err)
	}
	return v.show(p)
}
