package login

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"hansa/internal/database"
	"hansa/sts/claims"
	"hansa/sts/identity"
	"hansa/sts/pages"
	"hansa/sts/secret"
)

// A Home is another token service at which people may sign in.
type Home struct{ ID, Title, Detail string }

// A Trip is a browser's visit to a Home.
type Trip struct {
	Back    string    `json:"back"`    // where it goes on
	Browser string    `json:"browser"` // as Login.Browser names it
	Since   time.Time `json:"since,omitzero"`
	Factor  bool      `json:"factor,omitempty"` // ask for a second
	User    string    `json:"-"`
	// Again asks it not to let the browser in by a session of its own, as the person has signed out here.
	Again bool `json:"-"`
}

// An Arrival is the end of a Trip. The zero Arrival is a sign-in here.
type Arrival struct {
	Participant
	// Framed says that the Home may sign the browser out from a frame.
	Framed bool
	// Keep runs in the transaction that begins the session with that key.
	Keep func(tx *database.Tx, key string) error
}

// Upstream is all the Homes. A method that takes admits leaves out the providers that it refuses.
type Upstream interface {
	// Has reports whether a provider is another token service.
	Has(provider string) bool
	// Homes returns those that get a button each, and whether there are more to search.
	Homes(admits func(provider string) bool) (homes []Home, more bool)
	// Match returns the one with an ID, an identifier or a mail domain.
	Match(hint string, admits func(provider string) bool) (Home, bool)
	// Search returns the best matches, and how many there are in all.
	Search(text string, admits func(provider string) bool) (homes []Home, total int, err error)
	// ForFactor returns a person's Home if a second factor there would count.
	ForFactor(identity.Principal) (Home, bool)
	// Send sends the browser away, and calls Begin when it is back. If it fails, it has written nothing.
	Send(http.ResponseWriter, *http.Request, Home, Trip) error
	// SignOut is Tour.Visit for a Home.
	SignOut(http.ResponseWriter, *http.Request, Participant, Leaving) error
	// Onward returns what to add to a page's Onward, if its form may lead to a Home.
	Onward() string
}

func (v *visit) admits(provider string) bool {
	return v.Method != claims.Windows && (v.Party == nil || v.Pipeline.Common.Load().Admits(*v.Party, provider))
}

func (v *visit) send(home Home, forFactor bool) {
	trip := Trip{Back: v.back(), Browser: secret.Hash(v.formKey(v.w, v.r)), Since: v.Since, Factor: forFactor || v.Factor, User: v.User}
	trip.Again = v.cookie(v.r, manualCookie) != ""
	if err := v.Upstream.Send(v.w, v.r, home, trip); err != nil {
		v.signInForm(v.explain(err))
	}
}

// Browser names a request's browser, so that another cannot end the Trip that it began.
func (l *Login) Browser(r *http.Request) string { return secret.Hash(l.cookie(r, formCookie)) }

func (v *visit) links(homes []Home) (links []pages.Link) {
	if len(homes) == 0 {
		return nil
	}
	back := v.back()
	for _, home := range homes {
		name, _, _ := strings.Cut(strings.TrimPrefix(home.ID, "."), " ")
		links = append(links, pages.Link{ID: "provider-" + name, Text: home.Title, Detail: home.Detail, URL: pages.WithQuery(back, homeParameter, home.ID)})
	}
	return links
}

func (v *visit) search(text string) {
	page := pages.Page{Template: "search", Title: "Find your organisation", Code: text}
	homes, total, err := v.Upstream.Search(text, v.admits)
	status := http.StatusOK
	switch page.Links = v.links(homes); {
	case err != nil:
		status, page.Error = v.explain(err)
	case total > len(homes) && len(homes) > 0:
		page.Text = fmt.Sprintf("The first %d of %d. Type more to narrow them down.", len(homes), total)
	case total == 0 && text != "":
		page.Text = "Nothing matches. Try another spelling, or your mail address."
	}
	v.show(status, page)
}
