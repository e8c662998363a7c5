package login

import (
	"context"
	"database/sql"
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

func (l *Login) resumeLeaving(w http.ResponseWriter, r *http.Request, id string) {
	var leaving Leaving
	if err := once.Take(r.Context(), l.DB, once.Key{Kind: "sign-out", ID: id}, l.Now(), &leaving); err != nil {
		l.Problem(w, r, signOutEvent, err)
		return
	}
	l.Leave(w, r, leaving)
}

// keep returns the id under which a sign-out waits for the browser.
func (l *Login) keep(ctx context.Context, leaving Leaving) (id string, err error) {
	id = secret.New()
	return id, once.Put(ctx, l.DB, once.Key{Kind: "sign-out", ID: id}, leaving, l.Now().Add(LeavingTime))
}

// Await keeps a sign-out while the browser visits a Home whose protocol carries no state back.
func (l *Login) Await(w http.ResponseWriter, r *http.Request, leaving Leaving) error {
	id, err := l.keep(r.Context(), leaving)
	if err == nil {
		l.setCookie(w, leavingCookie, id, LeavingTime)
	}
	return err
}

// Returned goes on with the sign-out that Await kept, if there is one and the request says nothing else.
func (l *Login) Returned(w http.ResponseWriter, r *http.Request) bool {
	id := l.cookie(r, leavingCookie)
	if id == "" || r.Method != http.MethodGet || r.URL.RawQuery != "" {
		return false
	}
	l.setCookie(w, leavingCookie, "", -time.Second)
	l.resumeLeaving(w, r, id)
	return true
}

// SignOut ends the browser's session, if it has one, in every protocol and at its Home.
func (l *Login) SignOut(w http.ResponseWriter, r *http.Request, leaving Leaving) {
	session, err := l.Stored(r)
	if err != nil && !errors.Is(err, ErrNoSession) {
		l.Problem(w, r, signOutEvent, err)
		return
	}
	l.signOut(w, r, session.Key, leaving, func(p Participant) bool { return p == leaving.Asker })
}

// CleanUp is SignOut at the word of a Home, which may have the browser load it in a frame. With no
// key, it ends the browser's own session.
func (l *Login) CleanUp(w http.ResponseWriter, r *http.Request, key string, leaving Leaving) {
	if key == "" && !l.unseal(framedCookie, l.cookie(r, framedCookie), &key) {
		session, err := l.Stored(r)
		if key = session.Key; err != nil && !errors.Is(err, ErrNoSession) {
			l.Problem(w, r, signOutEvent, err)
			return
		}
	}
	l.signOut(w, r, key, leaving, Participant.isHome)
}

func (l *Login) signOut(w http.ResponseWriter, r *http.Request, key string, leaving Leaving, knows func(Participant) bool) {
	ctx := context.WithoutCancel(r.Context()) // a closed tab must not leave it half done
	participants, err := l.endAudited(ctx, key, nil)
	if err != nil {
		l.Problem(w, r, signOutEvent, err)
		return
	}
	l.setCookie(w, manualCookie, "yes", 0)
	frames := l.tell(ctx, slices.DeleteFunc(participants, knows), &leaving)
	if len(frames) == 0 && (len(leaving.Left) == 0 || r.Method == http.MethodGet) {
		l.Leave(w, r, leaving)
		return
	}
	// The page also ends the chain of redirects that a form's security policy confines.
	id, err := l.keep(ctx, leaving)
	if err != nil {
		l.Problem(w, r, signOutEvent, err)
		return
	}
	l.Page(w, http.StatusOK, pages.Page{Template: "leaving", Title: "Signing you out", Framed: true, Frames: frames, Action: leavingPath + "?id=" + id})
}

// EndUnseen ends a session whose browser is not here, so only the applications that have a
// back channel can be told. also, if set, runs in the same transaction.
func (l *Login) EndUnseen(ctx context.Context, key string, also func(*database.Tx) error) error {
	ctx = context.WithoutCancel(ctx)
	participants, err := l.endAudited(ctx, key, also)
	l.tell(ctx, participants, new(Leaving))
	return err
}

// endAudited ends a session, if it is still there, and returns its participants.
func (l *Login) endAudited(ctx context.Context, key string, also func(*database.Tx) error) ([]Participant, error) {
	event := signOutEvent
	err := l.DB.QueryRow(ctx, `SELECT person FROM sts_sessions WHERE id = $1`, key).Scan(&event.Actor)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var participants string
	err = l.Trail.Done(ctx, event, func(tx *database.Tx) (err error) {
		if participants, err = l.end(ctx, tx, key); err != nil || also == nil {
			return err
		}
		return also(tx)
	})
	if err != nil {
		return nil, err
	}
	return decodeParticipants(participants), nil
}

// tell reaches all the participants that need no visit, and notes the rest.
func (l *Login) tell(ctx context.Context, participants []Participant, leaving *Leaving) []string {
	ctx, cancel := context.WithTimeout(ctx, tellTime)
	defer cancel()
	frames := make([]string, len(participants))
	var homes []Participant
	var group errgroup.Group
	for i, p := range participants {
		switch teller := l.Tellers[p.Protocol]; {
		case p.isHome() && p.Reply == "":
		case p.isHome():
			homes = append(homes, p)
		case teller == nil:
			leaving.Left = append(leaving.Left, p)
		default:
			group.Go(func() (err error) {
				if frames[i], err = teller(ctx, p); err != nil {
					l.Missed(ctx, p, err)
				}
				return err
			})
		}
	}
	leaving.Left = append(leaving.Left, homes...) // last, as some never send the browser back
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
		visit := l.Tour.Visit
		if next.isHome() {
			visit = l.Upstream.SignOut
		}
		err := visit(w, r, next, leaving)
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
	page := pages.Page{Template: "message", Title: "You are signed out", Text: "You can close this tab.", Framed: true}
	switch {
	case leaving.Then != "":
		http.Redirect(w, r, leaving.Then, http.StatusSeeOther)
		return
	case leaving.Partial:
		page.Text = "Some applications could not be told. Close your browser to sign out of those."
	}
	l.Page(w, http.StatusOK, page)
}
