package upstream

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"hansa/internal/database"
	"hansa/sts/identity"
	"hansa/sts/login"
	"hansa/sts/once"
	"hansa/sts/people"
)

const (
	// A provider that can be asked is asked when a person's statement is needed and older than askAfter. While it is
	// down, the statement serves until staleAfter, which with the broker's minute keeps a leaver within five.
	askAfter   = 2 * time.Minute
	staleAfter = 4 * time.Minute
	// askLease outlasts the requests of one question.
	askLease = 5 * requestTime
	// A statement outlives its trust, so that a job which an outage has paused can still be asked about.
	keepFor = 7 * 24 * time.Hour
)

// A lapse is the refusal of a refresh token that may only mean that the person's session there is over.
// It ends their sign-ins here, but is no reason to cancel their jobs.
type lapse string

const (
	afterSignOut lapse = "sign-out"    // jobs go on, as with a provider that cannot be asked
	unexplained  lapse = "unexplained" // the person may have left, so jobs pause until they sign in again
)

func statementLabel(person string) string { return "the statement about " + person }

func (s *Server) store(ctx context.Context, p *Provider, person string, said *statement) error {
	plain, err := json.Marshal(said)
	if err != nil {
		return err
	}
	return s.DB.Together(ctx, func(tx *database.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO sts_statements VALUES ($1, $2, $3, 0, $4, 0)
			ON CONFLICT (person) DO UPDATE SET statement = $2, checked_at = $3, asking_until = 0, expires_at = $4`,
			person, s.Box.Seal(statementLabel(person), plain), s.Now().UnixMilli(), s.Now().Add(p.TrustFor+keepFor).UnixMilli())
		return err
	})
}

func (s *Server) load(ctx context.Context, p *Provider, person string) (said *statement, checked int64, err error) {
	var sealed, plain []byte
	err = s.DB.QueryRow(ctx, `SELECT statement, checked_at FROM sts_statements WHERE person = $1`, person).Scan(&sealed, &checked)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, 0, identity.Refuse("%s no longer vouches for the person", p.Title)
	} else if err == nil {
		plain, err = s.Box.Open(statementLabel(person), sealed)
	}
	if err == nil {
		err = json.Unmarshal(plain, &said)
	}
	return said, checked, err
}

// Lookup implements identity.Provider, for all the providers.
func (s *Server) Lookup(ctx context.Context, who identity.Principal, forJob bool) (identity.Person, error) {
	p := s.provider(who.Provider)
	if p == nil {
		return identity.Person{}, errors.New("the settings have just changed")
	}
	said, err := s.latest(ctx, p, who.ID())
	if err != nil {
		return identity.Person{}, err
	}
	switch {
	case s.Now().Sub(said.Made) > p.TrustFor:
		return identity.Person{}, identity.Refuse("%s last vouched for the person more than %s ago; they must sign in there again", said.Title, p.TrustFor)
	case !forJob && (said.Lapse != "" || !who.Until.IsZero() && s.Now().After(who.Until)):
		return identity.Person{}, identity.Refuse("the session that %s allowed has ended", said.Title)
	case said.Lapse == unexplained:
		return identity.Person{}, identity.Unavailable{Reason: "The person must sign in at " + said.Title + " again", Cause: errWithdrawn}
	}
	return s.accept(ctx, p, said)
}

// latest returns a person's statement, after asking for a new one if that is possible and due.
func (s *Server) latest(ctx context.Context, p *Provider, person string) (*statement, error) {
	for giveUp := time.Now().Add(requestTime); ; {
		said, checked, err := s.load(ctx, p, person)
		now := s.Now()
		age := now.Sub(time.UnixMilli(checked))
		if err != nil || p.Type != OIDC || p.NoRecheck || said.Refresh == "" || age < askAfter {
			return said, err
		}
		won, err := database.Changed(ctx, s.DB, `UPDATE sts_statements SET asking_until = $4 WHERE person = $1 AND checked_at = $2 AND asking_until < $3`,
			person, checked, now.UnixMilli(), now.Add(askLease).UnixMilli())
		if won {
			var fresh *statement
			if fresh, err = s.ask(context.WithoutCancel(ctx), p, person, said, checked); err == nil || identity.IsRefusal(err) {
				return fresh, err
			}
		}
		switch {
		case age < staleAfter:
			return said, nil
		case err != nil:
			return nil, err
		case time.Now().After(giveUp):
			return nil, p.unavailable(errors.New("another request is still waiting for it"))
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// ask changes the row only if it is still the one that was read: the person may have signed in meanwhile.
func (s *Server) ask(ctx context.Context, p *Provider, person string, said *statement, checked int64) (*statement, error) {
	fresh, failure := s.refresh(ctx, p, said)
	if errors.Is(failure, errWithdrawn) {
		if lapse, err := s.explain(ctx, person, said, checked); err != nil {
			failure = err
		} else if lapse != "" {
			said.Refresh, said.Lapse, fresh, failure = "", lapse, said, nil
		}
	}
	if errors.Is(failure, errWithdrawn) {
		if gone, err := database.Changed(ctx, s.DB, `DELETE FROM sts_statements WHERE person = $1 AND checked_at = $2`, person, checked); !gone {
			return nil, errors.Join(errors.New("the person has just signed in again"), err)
		}
		return nil, people.HasLeft(identity.Refuse("%s no longer vouches for the person", p.Title))
	}
	at := s.Now().UnixMilli()
	if failure != nil { // said still has to be kept, as its refresh token may have been replaced
		fresh, at = said, checked
	}
	plain, err := json.Marshal(fresh)
	if err == nil {
		_, err = s.DB.Exec(ctx, `UPDATE sts_statements SET statement = $3, checked_at = $4, asking_until = 0, expires_at = $5 WHERE person = $1 AND checked_at = $2`,
			person, checked, s.Box.Seal(statementLabel(person), plain), at, fresh.Made.Add(p.TrustFor+keepFor).UnixMilli())
	}
	return fresh, errors.Join(failure, err)
}

// explain returns no lapse if a refused refresh token means that the person has left.
func (s *Server) explain(ctx context.Context, person string, said *statement, checked int64) (lapse, error) {
	var signedOut int64
	err := s.DB.QueryRow(ctx, `SELECT signed_out FROM sts_statements WHERE person = $1`, person).Scan(&signedOut)
	switch since := signedOut > checked-login.LeavingTime.Milliseconds(); { // the provider may have waited for the person to confirm it
	case err != nil:
		return "", err
	case since && !said.Offline:
		return afterSignOut, nil
	case since || !said.Offline:
		return unexplained, nil
	}
	return "", nil
}

// Collect deletes the statements that have long expired, and the sessions that have.
func (s *Server) Collect(ctx context.Context) error {
	return once.Expire(ctx, s.DB, s.Now(), "sts_statements", "sts_provider_sessions")
}
