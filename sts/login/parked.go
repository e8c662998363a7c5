package login

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"time"

	"hansa/internal/audit"
	"hansa/sts/identity"
	"hansa/sts/pages"
)

// ParkTime is how long a request waits for its person.
const ParkTime = time.Hour

type sealed struct {
	Value   any       `json:"value"`
	Expires time.Time `json:"expires"`
}

// seal returns a value as text that a browser can carry, but neither read nor change.
func (l *Login) seal(label string, value any, life time.Duration) string {
	plain, err := json.Marshal(sealed{value, l.Now().Add(life)})
	if err != nil {
		panic(err) // values are plain structs
	}
	return base64.RawURLEncoding.EncodeToString(l.Box.Seal(label, plain))
}

func (l *Login) unseal(label, text string, value any) bool {
	raw, _ := base64.RawURLEncoding.DecodeString(text)
	plain, err := l.Box.Open(label, raw)
	s := sealed{Value: value}
	return err == nil && json.Unmarshal(plain, &s) == nil && l.Now().Before(s.Expires)
}

// Park returns the address, at path, that stands for a checked request. The request
// travels sealed in it, so strangers cause no writes. A redirect there also turns
// another site's POST, which comes without the session's cookie, into a GET.
func (l *Login) Park(path string, request any) string {
	return path + "?request=" + l.seal("request at "+path, request, ParkTime)
}

// Resume decodes the request that Park left in r's address, or shows why it cannot.
func (l *Login) Resume(w http.ResponseWriter, r *http.Request, request any) bool {
	if !l.unseal("request at "+r.URL.Path, r.URL.Query().Get("request"), request) {
		l.Page(w, http.StatusBadRequest, problem("This link has expired or is incomplete. Start again from the application."))
		return false
	}
	return true
}

// Problem shows why a request can go no further, with the reference of the log's line.
func (l *Login) Problem(w http.ResponseWriter, r *http.Request, about audit.Event, err error) {
	status := http.StatusServiceUnavailable
	if identity.IsRefusal(err) {
		status = http.StatusBadRequest
	}
	page := problem(l.Trail.Explain(r.Context(), about, err))
	if about.Action == signOutEvent.Action {
		page.Title = "Cannot sign you out"
	}
	l.Page(w, status, page)
}

func problem(message string) pages.Page {
	return pages.Page{Template: "message", Title: "Cannot sign you in", Error: message}
}
