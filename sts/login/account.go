package login

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/sts/factors"
	"hansa/sts/identity"
	"hansa/sts/pages"
)

// MaxListed is how many sessions, and how many sign-ins, a person is shown: the latest.
const MaxListed = 100

// A SignIn is an application's hold on a person that outlives any browser's session.
type SignIn struct {
	ID, Application string
	Principal       identity.Principal
}

// SignIns is the protocol that keeps them.
type SignIns interface {
	// Of returns a person's.
	Of(ctx context.Context, person string) ([]SignIn, error)
	// End ends one, if it is that person's.
	End(ctx context.Context, person, id string) error
	// Ended ends those that hang on a browser's session.
	Ended(ctx context.Context, tx *database.Tx, sessionKey string) error
}

// accountPage lets people see and end their sessions, and manage their second factors.
func (l *Login) accountPage(w http.ResponseWriter, r *http.Request) {
	prompt := Prompt{App: "your account"}
	session, ok := l.Require(w, r, prompt)
	if !ok {
		return
	}
	v := l.visit(w, r, prompt)
	held, err := l.Factors.Held(v.ctx, session.ID())
	switch {
	case err != nil:
	case len(held.All) > 0 && session.Factor.Before(l.Now().Add(-recent)):
		v.ask(&session, held, nil)
		return
	case v.field("Add") != "":
		v.offer(&session, held, "", nil)
		return
	case v.field("Codes") != "" && len(held.Of(factors.Passkey, factors.App)) > 0:
		v.recoveryCodes(&session)
		return
	case v.field("Remove") != "":
		err = l.Factors.Remove(v.ctx, held, v.field("Remove"))
	case v.field("EndSession") != "":
		err = l.endOther(v.ctx, &session, v.field("EndSession"))
	case v.field("EndSignIn") != "":
		err = l.SignIns.End(v.ctx, session.ID(), v.field("EndSignIn"))
	}
	page := pages.Page{Template: "account", Title: "Your account", User: session.Name}
	if err == nil && v.posted {
		http.Redirect(w, r, pages.AccountPath, http.StatusSeeOther)
		return
	} else if err == nil {
		page.Sessions, err = l.listSessions(v.ctx, &session)
	}
	if err != nil {
		l.Problem(w, r, audit.Event{Action: "session.end", Actor: session.ID()}, err)
		return
	}
	for _, f := range held.Of(factors.Passkey, factors.App) {
		page.Factors = append(page.Factors, pages.Item{Text: f.Label, Detail: "Added " + f.Created.Format("2 Jan 2006"), Name: "Remove", Value: f.ID})
	}
	page.Text = fmt.Sprintf("Unused recovery codes: %d", len(held.Of(factors.Recovery)))
	v.show(http.StatusOK, page)
}

type listed struct {
	identity.Principal
	key, browser, device string
}

func (l *Login) sessionsOf(ctx context.Context, person string) ([]listed, error) {
	return database.All(ctx, l.DB, func(row database.Row) (s listed, err error) {
		var principal []byte
		if err := row.Scan(&s.key, &s.browser, &s.device, &principal); err != nil {
			return s, err
		}
		return s, json.Unmarshal(principal, &s.Principal)
	}, `SELECT id, browser, device, principal FROM sts_sessions WHERE person = $1 AND expires_at > $2 ORDER BY expires_at DESC LIMIT $3`,
		person, l.Now().UnixMilli(), MaxListed)
}

// handle names a session on the page, where its key must not stand.
func handle(key string) string { return Index(key, pages.AccountPath) }

func (l *Login) listSessions(ctx context.Context, own *Session) (items []pages.Item, err error) {
	sessions, err := l.sessionsOf(ctx, own.ID())
	if err != nil {
		return nil, err
	}
	signIns, err := l.SignIns.Of(ctx, own.ID())
	add := func(who identity.Principal, item pages.Item) {
		// What a new password or an operator has ended stays in its table until it expires.
		if who.Epoch >= own.Epoch && who.Mark >= own.Mark {
			item.Detail = fmt.Sprint("From ", who.From.Address, ", signed in ", who.AuthTime.UTC().Format("2 Jan 15:04 "), time.UTC)
			items = append(items, item)
		}
	}
	for _, s := range sessions {
		if s.key == own.Key {
			add(s.Principal, pages.Item{Text: s.browser + " (this one)", Name: "SignOut", Value: "yes"})
		} else {
			add(s.Principal, pages.Item{Text: s.browser, Name: "EndSession", Value: handle(s.key)})
		}
	}
	for _, in := range signIns {
		add(in.Principal, pages.Item{Text: in.Application, Name: "EndSignIn", Value: in.ID})
	}
	return items, err
}

// endOther ends another browser's session, which is then a new device again.
func (l *Login) endOther(ctx context.Context, own *Session, named string) error {
	sessions, err := l.sessionsOf(ctx, own.ID())
	i := slices.IndexFunc(sessions, func(s listed) bool { return handle(s.key) == named })
	if err != nil || i < 0 {
		return err
	}
	return l.EndUnseen(ctx, sessions[i].key, func(tx *database.Tx) error { return factors.Forget(ctx, tx, own.ID(), sessions[i].device) })
}
