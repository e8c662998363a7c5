// Package factors keeps and checks second factors: passkeys and security keys, authenticator apps
// and recovery codes. Every answer works once, on whichever node it arrives.
package factors

import (
	"context"
	"embed"
	"errors"
	"slices"
	"time"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/internal/seal"
	"hansa/sts/identity"
	"hansa/sts/once"
	"hansa/sts/throttle"
	"hansa/sts/trail"
)

//go:embed migrations
var migrations embed.FS

// The kinds of factor.
const (
	Passkey  = "passkey"
	App      = "totp"
	Recovery = "recovery"
)

const (
	maxHeld = 20 // passkeys and apps
	// DeviceLife is how long a browser stays known after it has passed a factor.
	DeviceLife = 30 * 24 * time.Hour
	// ResetLife is how long the code from a reset works.
	ResetLife = 7 * 24 * time.Hour
)

// The refusals of an answer.
var (
	ErrWrong   = identity.Refuse("the second factor is wrong or was already used")
	ErrTooMany = identity.Refuse("too many wrong codes")
)

// Store holds everyone's factors. Set every field, then call Migrate.
type Store struct {
	DB       *database.DB
	Box      *seal.Box
	Throttle *throttle.Throttle
	Trail    *trail.Trail
	URL      string // of the host, to which passkeys are bound
	Now      func() time.Time
}

// Migrate creates or updates the tables.
func (s *Store) Migrate(ctx context.Context) error {
	return s.DB.Migrate(ctx, "sts/factors", migrations)
}

// A Factor is one that a person holds.
type Factor struct {
	ID, Kind, Label string
	Created         time.Time

	sealed  []byte
	counter int64
}

// Held is a person's factors.
type Held struct {
	Person string // their ID
	All    []Factor
}

// Of returns those of some kinds.
func (h Held) Of(kinds ...string) []Factor {
	return slices.DeleteFunc(slices.Clone(h.All), func(f Factor) bool { return !slices.Contains(kinds, f.Kind) })
}

// Held returns what a person holds, oldest first.
func (s *Store) Held(ctx context.Context, person string) (Held, error) {
	all, err := database.All(ctx, s.DB, func(row database.Row) (f Factor, err error) {
		var created int64
		err = row.Scan(&f.ID, &f.Kind, &f.Label, &f.sealed, &f.counter, &created)
		f.Created = time.UnixMilli(created).UTC()
		return f, err
	}, `SELECT id, kind, label, secret, counter, created_at FROM sts_factors WHERE person = $1 AND (expires_at = 0 OR expires_at > $2) ORDER BY created_at, id`,
		person, s.Now().UnixMilli())
	return Held{person, all}, err
}

func label(person string) string { return "a second factor of " + person }

func event(action, person, kind string) audit.Event {
	return audit.Event{Action: action, Actor: person, Detail: map[string]string{"kind": kind}}
}

func (s *Store) insert(ctx context.Context, tx *database.Tx, person string, f Factor, secret []byte, expires int64) error {
	added, err := database.Changed(ctx, tx, `INSERT INTO sts_factors VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`,
		person, f.ID, f.Kind, f.Label, s.Box.Seal(label(person), secret), f.counter, s.Now().UnixMilli(), expires)
	if err == nil && !added {
		return identity.Refuse("that one is set up already")
	}
	return err
}

func (s *Store) add(ctx context.Context, held Held, f Factor, secret []byte) error {
	if len(held.Of(Passkey, App)) >= maxHeld {
		return identity.Refuse("a person can have %d second factors; remove one first", maxHeld)
	}
	return s.Trail.Done(ctx, event("factor.add", held.Person, f.Kind), func(tx *database.Tx) error {
		// The code from a reset has done its work.
		if _, err := tx.Exec(ctx, `DELETE FROM sts_factors WHERE person = $1 AND expires_at <> 0`, held.Person); err != nil {
			return err
		}
		return s.insert(ctx, tx, held.Person, f, secret, 0)
	})
}

// Remove deletes one passkey or app. The recovery codes go with the last.
func (s *Store) Remove(ctx context.Context, held Held, id string) error {
	own := held.Of(Passkey, App)
	i := slices.IndexFunc(own, func(f Factor) bool { return f.ID == id })
	if i < 0 {
		return nil
	}
	return s.Trail.Done(ctx, event("factor.remove", held.Person, own[i].Kind), func(tx *database.Tx) error {
		_, err := tx.Exec(ctx, `DELETE FROM sts_factors WHERE person = $1 AND (id = $2 OR $3)`, held.Person, id, len(own) == 1)
		return errors.Join(err, Forget(ctx, tx, held.Person, ""))
	})
}

// Reset removes all of a person's factors and known browsers. It returns a code that stands in for
// one, so that someone who has only the password cannot set up the next.
func (s *Store) Reset(ctx context.Context, person string) (code string, err error) {
	code = newRecoveryCode()
	return code, s.Trail.Done(ctx, audit.Event{Action: "factor.reset", Target: person}, func(tx *database.Tx) error {
		if _, err := tx.Exec(ctx, `DELETE FROM sts_factors WHERE person = $1`, person); err != nil {
			return err
		}
		return errors.Join(Forget(ctx, tx, person, ""), s.insert(ctx, tx, person, recovery(person, code), nil, s.Now().Add(ResetLife).UnixMilli()))
	})
}

// use runs the write that uses an answer up, which only one request can win.
func (s *Store) use(ctx context.Context, person, kind, query string, args ...any) error {
	return s.Trail.Done(ctx, event("factor.use", person, kind), func(tx *database.Tx) error {
		won, err := database.Changed(ctx, tx, query, append([]any{person}, args...)...)
		if err == nil && !won {
			return ErrWrong
		}
		return err
	})
}

// Remember notes that a browser has passed one of a person's factors.
func (s *Store) Remember(ctx context.Context, tx *database.Tx, person, device string) error {
	_, err := tx.Exec(ctx, `INSERT INTO sts_devices VALUES ($1, $2, $3) ON CONFLICT (person, hash) DO UPDATE SET expires_at = $3`,
		person, device, s.Now().Add(DeviceLife).UnixMilli())
	return err
}

// Knows reports whether Remember has lately noted a browser.
func (s *Store) Knows(ctx context.Context, person, device string) (known bool, err error) {
	err = s.DB.QueryRow(ctx, `SELECT EXISTS (SELECT 1 FROM sts_devices WHERE person = $1 AND hash = $2 AND expires_at > $3)`,
		person, device, s.Now().UnixMilli()).Scan(&known)
	return known, err
}

// Forget undoes Remember for one browser, or for "" all of a person's.
func Forget(ctx context.Context, tx *database.Tx, person, device string) error {
	_, err := tx.Exec(ctx, `DELETE FROM sts_devices WHERE person = $1 AND $2 IN ('', hash)`, person, device)
	return err
}

// Collect deletes the browsers that are known no more.
func (s *Store) Collect(ctx context.Context) error {
	return once.Expire(ctx, s.DB, s.Now(), "sts_devices")
}
