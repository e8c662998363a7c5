package oauth

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"unicode"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/sts/identity"
	"hansa/sts/login"
	"hansa/sts/pages"
	"hansa/sts/secret"
	"hansa/sts/throttle"
)

// codeGuesses is how many wrong user codes a person may enter in a throttle window.
const codeGuesses = 10

var (
	errBadUserCode = identity.Refuse("the user code is wrong or has expired")
	errAsked       = errors.New("the person is being asked for a second factor")
)

// devicePage takes a signed-in person from a user code to a decision. Signing
// in comes first, so that every guess at a code is counted against someone.
func (s *Server) devicePage(w http.ResponseWriter, r *http.Request) {
	session, ok := s.Login.Require(w, r, login.Prompt{App: "your terminal or device"})
	if !ok {
		return
	}
	entry := pages.Page{Template: "code", Title: "Connect a device", User: session.Name, Code: r.FormValue("user_code")}
	if !r.Form.Has("user_code") {
		s.Login.Show(w, r, http.StatusOK, entry)
		return
	}
	page, err := s.decide(w, r, session, tidyUserCode(entry.Code))
	switch {
	case errors.Is(err, errAsked):
	case err == nil:
		s.Login.Show(w, r, http.StatusOK, page)
	case errors.Is(err, throttle.ErrTooMany):
		entry.Error = "Too many wrong codes. Try again later."
		s.Login.Show(w, r, http.StatusTooManyRequests, entry)
	case identity.IsRefusal(err):
		s.Trail.Refused(r.Context(), audit.Event{Action: "device.approve", Actor: session.ID()}, err)
		entry.Error = "That code is wrong or has expired."
		s.Login.Show(w, r, http.StatusOK, entry)
	default:
		s.Login.Problem(w, r, audit.Event{}, err)
	}
}

// decide records the decision, or if there is none yet, asks for it.
func (s *Server) decide(w http.ResponseWriter, r *http.Request, session login.Session, userCode string) (pages.Page, error) {
	ctx, decision := r.Context(), r.PostForm.Get("Decision")
	hash, details, err := s.pendingDevice(ctx, session, userCode)
	if err != nil {
		return pages.Page{}, err
	}
	client, err := s.Trust.Client(ctx, details.Client)
	if err != nil {
		return pages.Page{}, err
	}
	if !details.From.Inside { // the tokens go to the device, wherever the browser is
		session.From = details.From
	}
	prompt, err := s.prompt(ctx, client, details.consent)
	if err != nil {
		return pages.Page{}, err
	}
	prompt.Action = func() string { return pages.WithQuery(issuerPath+devicePagePath, "user_code", userCode) }
	if decision != "deny" && !s.Login.RequireFactor(w, r, prompt, &session) {
		return pages.Page{}, errAsked
	}
	done := pages.Page{Template: "message"}
	switch decision {
	case "approve":
		details.Person, details.Approved = session.Principal, true
		done.Title, done.Text = "You are signed in", "Close this tab and go back to your terminal or device."
	case "deny":
		done.Title, done.Text = "Request denied", "The device was not signed in. You can close this tab."
	default:
		return pages.Page{Template: "approve", Title: "Is this you?", App: client.Name, User: session.Name, Code: userCode, Address: details.From.Address.String()}, nil
	}
	event := audit.Event{Action: "device." + decision, Actor: session.ID(), Target: details.Resource,
		Detail: map[string]string{"client": client.ID, "device_address": details.From.Address.String()}}
	return done, s.Trail.Done(ctx, event, func(tx *database.Tx) error {
		return mustChange(ctx, tx, errBadUserCode,
			`UPDATE sts_device_codes SET details = $2, decided = 1 WHERE hash = $1 AND decided = 0`, hash, jsonColumn{details})
	})
}

func (s *Server) pendingDevice(ctx context.Context, session login.Session, userCode string) (hash string, details device, err error) {
	limit := throttle.Limit{Key: "user codes by " + session.ID(), Max: codeGuesses}
	if err := s.Throttle.Take(ctx, limit); err != nil {
		return "", device{}, err
	}
	err = s.DB.QueryRow(ctx, `SELECT hash, details FROM sts_device_codes WHERE user_code_hash = $1 AND decided = 0 AND expires_at > $2`,
		secret.Hash(userCode), s.Now().UnixMilli()).Scan(&hash, jsonColumn{&details})
	if err != nil {
		return "", device{}, orRefusal(err, errBadUserCode)
	}
	return hash, details, s.Throttle.Refund(ctx, limit)
}

// tidyUserCode accepts a code in any case, with any spaces or dashes.
func tidyUserCode(typed string) string {
	letters := strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) {
			return -1
		}
		return unicode.ToUpper(r)
	}, typed)
	if len(letters) != 8 {
		return letters
	}
	return letters[:4] + "-" + letters[4:]
}
