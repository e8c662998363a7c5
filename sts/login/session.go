package login

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/sts/identity"
	"hansa/sts/once"
	"hansa/sts/pipeline"
	"hansa/sts/secret"
	"hansa/sts/trail"
	"hansa/sts/trust"
)

// SessionLifetime is how long a browser stays signed in.
const SessionLifetime = 8 * time.Hour

var (
	// ErrNoSession means that the browser has no session that counts.
	ErrNoSession = errors.New("not signed in")
	errSignedOut = identity.Refuse("the person has signed out")
)

// Session is the person at a browser.
type Session struct {
	identity.Principal
	identity.Person
	// Key names the session within the token service. Parties get an Index.
	Key string

	participants, device string
	began                time.Time
}

// Request starts a request for the session's person.
func (s *Session) Request(flow string, format pipeline.Format, party trust.Party) pipeline.Request {
	return pipeline.Request{Flow: flow, Format: format, Party: party, Person: &s.Principal, Known: &s.Person, Session: Index(s.Key, party.Identifier)}
}

// For returns the Prompt for a party that takes its token through the browser.
func For(party trust.Party, wish Wish) Prompt {
	return Prompt{Wish: wish, App: party.Name, Party: &party, Requests: func(s *Session) []pipeline.Request {
		return []pipeline.Request{{Party: party, Person: &s.Principal, Known: &s.Person}}
	}}
}

// Hold refuses if a session has ended, and keeps it from ending during the transaction.
func Hold(ctx context.Context, tx *database.Tx, key string) error {
	return onSession(ctx, tx, `UPDATE sts_sessions SET expires_at = expires_at WHERE id = $1`, key)
}

func onSession(ctx context.Context, tx *database.Tx, query string, args ...any) error {
	live, err := database.Changed(ctx, tx, query, args...)
	if err == nil && !live {
		return errSignedOut
	}
	return err
}

// Stored returns the browser's session without asking whether it still counts,
// which is enough to end it.
func (l *Login) Stored(r *http.Request) (s Session, err error) {
	cookie := l.cookie(r, sessionCookie)
	if cookie == "" {
		return s, ErrNoSession
	}
	var principal []byte
	var expires int64
	err = l.DB.QueryRow(r.Context(), `SELECT id, principal, participants, device, expires_at FROM sts_sessions WHERE hash = $1 AND expires_at > $2`,
		secret.Hash(cookie), l.Now().UnixMilli()).Scan(&s.Key, &principal, &s.participants, &s.device, &expires)
	if errors.Is(err, sql.ErrNoRows) {
		return s, ErrNoSession
	} else if err != nil {
		return s, err
	}
	s.began, err = time.UnixMilli(expires).Add(-SessionLifetime), json.Unmarshal(principal, &s.Principal)
	s.From = trail.OriginOf(r.Context()).Place
	return s, err
}

// Current returns the browser's session if it is of the kind that is wished for, and
// the person's provider still stands by it.
func (l *Login) Current(r *http.Request, wish Wish) (Session, error) {
	s, err := l.Stored(r)
	if err != nil {
		return Session{}, err
	}
	s.Person, err = l.Pipeline.Accept(r.Context(), s.Principal, false)
	if identity.IsRefusal(err) || !wish.meets(s.Principal) {
		return Session{}, ErrNoSession
	}
	return s, err
}

// Begin gives the browser a new cookie, for someone who has just signed in here or at a Home. The
// participants of a session that it had pass to the new one, so that the next sign-out still reaches them.
func (l *Login) Begin(w http.ResponseWriter, r *http.Request, who identity.Principal, from Arrival) (s Session, err error) {
	ctx, seen := r.Context(), l.device(r)
	event := audit.Event{Action: "session.begin", Actor: who.ID()}
	met := seen.meet(who, from.Home)
	s = Session{Principal: who, Key: rand.Text(), device: secret.Hash(met.ID), began: l.Now()}
	s.From = trail.OriginOf(ctx).Place
	if s.Person, err = l.Pipeline.Accept(ctx, who, false); err == nil && seen.ID != "" {
		s.KnownDevice, err = l.Factors.Knows(ctx, who.ID(), s.device)
	}
	if err != nil {
		return Session{}, l.Trail.Record(ctx, event, err)
	}
	old, err := l.Stored(r)
	if err != nil && !errors.Is(err, ErrNoSession) {
		return Session{}, err
	}
	principal, err := json.Marshal(s.Principal)
	if err != nil {
		return Session{}, err
	}
	cookie := secret.New()
	event.Detail = map[string]string{"name": s.Name, "provider": who.Provider}
	err = l.Trail.Done(ctx, event, func(tx *database.Tx) (err error) {
		switch {
		case old.Key == "":
		case old.ID() == who.ID():
			s.Key = old.Key
			s.participants, err = remove(ctx, tx, old.Key)
		default:
			s.participants, err = l.end(ctx, tx, old.Key)
		}
		if err == nil && from.isHome() {
			s.participants, err = withHome(s.participants, from.Participant), from.Keep(tx, s.Key)
		}
		if err == nil {
			_, err = tx.Exec(ctx, `INSERT INTO sts_sessions VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
				s.Key, secret.Hash(cookie), string(principal), s.participants, s.began.Add(SessionLifetime).UnixMilli(), who.ID(), describe(r.UserAgent()), s.device)
		}
		if err == nil && who.HasFactor() {
			err = l.Factors.Remember(ctx, tx, who.ID(), s.device)
		}
		return err
	})
	if err != nil {
		return Session{}, err
	}
	l.setCookie(w, sessionCookie, cookie, 0)
	if from.Framed {
		l.setCookie(w, framedCookie, l.seal(framedCookie, s.Key, SessionLifetime), 0)
	} else if l.cookie(r, framedCookie) != "" {
		l.setCookie(w, framedCookie, "", -time.Second)
	}
	if l.cookie(r, manualCookie) != "" {
		l.setCookie(w, manualCookie, "", -time.Second)
	}
	l.setCookie(w, deviceCookie, l.seal(deviceCookie, met, deviceLife), deviceLife)
	return s, nil
}

// strengthen notes that the person has passed a second factor. The cookie changes, so that a copy of the old gains nothing.
func (l *Login) strengthen(w http.ResponseWriter, r *http.Request, s *Session) error {
	ctx, who, cookie := r.Context(), s.Principal, secret.New()
	who.Factor = l.Now()
	principal, err := json.Marshal(who)
	if err != nil {
		return err
	}
	err = l.DB.Together(ctx, func(tx *database.Tx) error {
		if err := onSession(ctx, tx, `UPDATE sts_sessions SET hash = $2, principal = $3 WHERE id = $1`, s.Key, secret.Hash(cookie), string(principal)); err != nil {
			return err
		}
		return l.Factors.Remember(ctx, tx, who.ID(), s.device)
	})
	if err == nil {
		s.Principal = who
		l.setCookie(w, sessionCookie, cookie, 0)
	}
	return err
}

func remove(ctx context.Context, tx *database.Tx, key string) (participants string, err error) {
	err = tx.QueryRow(ctx, `DELETE FROM sts_sessions WHERE id = $1 RETURNING participants`, key).Scan(&participants)
	if errors.Is(err, sql.ErrNoRows) {
		return "", nil
	}
	return participants, err
}

// end removes a session and all that hangs on it.
func (l *Login) end(ctx context.Context, tx *database.Tx, key string) (participants string, err error) {
	if participants, err = remove(ctx, tx, key); err != nil {
		return "", err
	}
	return participants, l.SignIns.Ended(ctx, tx, key)
}

// Collect deletes expired sessions.
func (l *Login) Collect(ctx context.Context) error {
	return once.Expire(ctx, l.DB, l.Now(), "sts_sessions")
}

// Lasts returns the SQL condition that the session whose key is in a column has not ended by a time.
func Lasts(column, now string) string {
	return `EXISTS (SELECT 1 FROM sts_sessions AS s WHERE s.id = ` + column + ` AND s.expires_at > ` + now + `)`
}
