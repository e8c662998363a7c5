package login

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/sts/once"
	"hansa/sts/pages"
	"hansa/sts/secret"
)

const (
	leavingPath = "/adfs/signout"
	// LeavingTime is how long a sign-out waits for the browser to come back.
	LeavingTime = 10 * time.Minute
	tellTime    = 5 * time.Second
)

// A Teller tells a participant that its session has ended. It may return an address
// for the browser to load in a frame.
type Teller func(context.Context, Participant) (frame string, err error)

// A Tour is the protocol whose participants the browser must visit one by one.
// A method that fails has written nothing.
type Tour interface {
	// Visit sends the browser to a participant, and calls Leave when it is back.
	Visit(http.ResponseWriter, *http.Request, Participant, Leaving) error
	// Answer sends the browser back to the participant that asked for the sign-out.
	Answer(http.ResponseWriter, *http.Request, Leaving) error
}

// Leaving is a sign-out under way. The session has already ended.
type Leaving struct {
	// Then is where the browser goes in the end, if anywhere.
	Then string `json:"then,omitempty"`
	// Asker is the participant that asked and awaits an answer, if any.
	Asker     Participant `json:"asker,omitzero"`
	RequestID string      `json:"request_id,omitempty"`
	State     string      `json:"state,omitempty"`

	Left    []Participant `json:"left,omitempty"`
	Partial bool          `json:"partial,omitempty"` // some participant was not reached
}

var signOutEvent = audit.Event{Action: "session.end"}

// leavingPage is where a browser returns during a sign-out.
func (l *Login) leavingPage(w http.ResponseWriter, r *http.Request) {
	var leaving Leaving
	if err := once.Take(r.Context(), l.DB, once.Key{Kind: "sign-out", ID: r.FormValue("id")}, l.Now(), &leaving); err != nil {
		l.Problem(w, r, signOutEvent, err)
		return
	}
	l.Leave(w, r, leaving)
}

// SignOut ends the browser's session, if it has one, in every protocol.
func (l *Login) SignOut(w http.ResponseWriter, r *http.Request, leaving Leaving) {
	ctx := context.WithoutCancel(r.Context()) // a closed tab must not leave it half done
	session, err := l.Stored(r)
	if err == nil {
		err = l.Trail.Done(ctx, audit.Event{Action: signOutEvent.Action, Actor: session.ID()}, func(tx *database.Tx) (err error) {
			session.participants, err = l.end(ctx, tx, session.Key)
			return err
		})
	}
	if err != nil && !errors.Is(err, ErrNoSession) {
		l.Problem(w, r, signOutEvent, err)
		return
	}
	l.setCookie(w, manualCookie, "yes", 0)
	others := slices.DeleteFunc(session.Participants(), func(p Participant) bool { return p == leaving.Asker })
	frames := l.tell(ctx, others, &leaving)
	if len(frames) == 0 && (len(leaving.Left) == 0 || r.Method == http.MethodGet) {
		l.Leave(w, r, leaving)
		return
	}
	// The page also ends the chain of redirects that a form's security policy confines.
	key := once.Key{Kind: "sign-out", ID: secret.New()}
	if err := once.Put(ctx, l.DB, key, leaving, l.Now().Add(LeavingTime)); err != nil {
		l.Problem(w, r, signOutEvent, err)
		return
	}
	l.Page(w, http.StatusOK, pages.Page{Template: "leaving", Title: "Signing you out", Frames: frames, Action: leavingPath + "?id=" + key.ID})
}

// tell reaches all the participants that need no visit, and notes the rest.
func (l *Login) tell(ctx context.Context, participants []Participant, leaving *Leaving) []string {
	ctx, cancel := context.WithTimeout(ctx, tellTime)
	defer cancel()
	frames := make([]string, len(participants))
	var group errgroup.Group
	for i, p := range participants {
		teller, ok := l.Tellers[p.Protocol]
		if !ok {
			leaving.Left = append(leaving.Left, p)
			continue
		}
		group.Go(func() (err error) {
			if frames[i], err = teller(ctx, p); err != nil {
				l.Missed(ctx, p, err)
			}
			return err
		})
	}
	leaving.Partial = group.Wait() != nil
	slices.Sort(frames)
	return slices.DeleteFunc(slices.Compact(frames), func(frame string) bool { return frame == "" })
}

// Missed logs that a participant may not have signed the person out.
func (l *Login) Missed(ctx context.Context, p Participant, err error) {
	l.Trail.Warn(ctx, "a party did not confirm a sign-out", "party", p.Party, "error", err)
}

// Leave takes a sign-out one step further.
func (l *Login) Leave(w http.ResponseWriter, r *http.Request, leaving Leaving) {
	for len(leaving.Left) > 0 {
		next := leaving.Left[0]
		leaving.Left = leaving.Left[1:]
		err := l.Tour.Visit(w, r, next, leaving)
		if err == nil {
			return
		}
		l.Missed(r.Context(), next, err)
		leaving.Partial = true
	}
	if leaving.Asker.Party != "" {
		err := l.Tour.Answer(w, r, leaving)
		if err == nil {
			return
		}
		l.Trail.Warn(r.Context(), "cannot answer a party's sign-out request", "party", leaving.Asker.Party, "error", err)
	}
	page := pages.Page{Template: "message", Title: "You are signed out", Text: "You can close this tab."}
	switch {
	case leaving.Then != "":
		http.Redirect(w, r, leaving.Then, http.StatusSeeOther)
		return
	case leaving.Partial:
		page.Text = "Some applications could not be told. Close your browser to sign out of those."
	}
	l.Page(w, http.StatusOK, page)
}
