// Package people lists those who have signed in through a directory or another token service,
// so that they can be signed out or disabled here, whatever their provider says.
package people

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"strings"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/sts/identity"
)

//go:embed migrations
var migrations embed.FS

// An Entry is one person.
type Entry struct {
	identity.Principal
	Name     string // in lower case
	Disabled bool
}

// Register holds the entries.
type Register struct{ db *database.DB }

// Open migrates the table.
func Open(ctx context.Context, db *database.DB) (*Register, error) {
	return &Register{db}, db.Migrate(ctx, "sts/people", migrations)
}

// Note lists someone whom their provider has just vouched for, and gives who its Mark.
func (r *Register) Note(ctx context.Context, who *identity.Principal, name string) error {
	var noted string
	name = strings.ToLower(name)
	err := r.db.QueryRow(ctx, `SELECT name, mark FROM sts_people WHERE id = $1`, who.ID()).Scan(&noted, &who.Mark)
	if err != nil && !errors.Is(err, sql.ErrNoRows) || err == nil && noted == name {
		return err
	}
	return r.db.Together(ctx, func(tx *database.Tx) error {
		return tx.QueryRow(ctx, `INSERT INTO sts_people VALUES ($1, $2, $3, $4, 0, 0, 0) ON CONFLICT (id) DO UPDATE SET name = $4 RETURNING mark`,
			who.ID(), who.Provider, who.Subject, name).Scan(&who.Mark)
	})
}

// Find returns those with a name or a subject, or for "" everyone.
func (r *Register) Find(ctx context.Context, name string) ([]Entry, error) {
	return database.All(ctx, r.db, func(row database.Row) (e Entry, err error) {
		err = row.Scan(&e.Provider, &e.Subject, &e.Name, &e.Disabled, &e.Mark)
		return e, err
	}, `SELECT provider, subject, name, disabled, mark FROM sts_people WHERE $1 IN ('', name, id) ORDER BY provider, name`,
		strings.ToLower(strings.TrimSpace(name)))
}

// Has reports whether someone has signed in to a directory under an account name.
func (r *Register) Has(ctx context.Context, provider, account string) (found bool, err error) {
	account = strings.ToLower(account)
	err = r.db.QueryRow(ctx, `SELECT EXISTS (SELECT 1 FROM sts_people WHERE provider = $1 AND name IN ($2, $3))`, provider, account, account+"@"+provider).Scan(&found)
	return found, err
}

// SignOut ends a person's sign-ins. Their jobs run on.
func (r *Register) SignOut(ctx context.Context, who identity.Principal) error {
	return r.change(ctx, "account.sign_out", who, `mark = mark + 1 WHERE id = $1`)
}

// SetDisabled shuts a person out, which ends their sign-ins and job grants for good, or lets them in again.
func (r *Register) SetDisabled(ctx context.Context, who identity.Principal, disabled bool) error {
	if !disabled {
		return r.change(ctx, "account.enable", who, `disabled = 0 WHERE id = $1`)
	}
	return r.change(ctx, "account.disable", who, `disabled = 1, mark = mark + 1, disabled_mark = mark + 1 WHERE id = $1`)
}

func (r *Register) change(ctx context.Context, action string, who identity.Principal, set string, args ...any) error {
	return r.db.Tx(ctx, func(tx *database.Tx) error {
		changed, err := database.Changed(ctx, tx, `UPDATE sts_people SET `+set, append([]any{who.ID()}, args...)...)
		if err != nil || !changed {
			return err
		}
		return audit.Write(ctx, tx, audit.Event{Action: action, Target: who.ID(), Detail: map[string]string{"provider": who.Provider}})
	})
}

type left struct{ error }

// HasLeft marks a provider's refusal as one that ends all that a person has, even if it later takes them back.
func HasLeft(refusal error) error { return left{refusal} }

func (l left) Unwrap() error { return l.error }

// Guard returns a provider that also heeds the register.
func (r *Register) Guard(provider identity.Provider) identity.Provider { return guarded{r, provider} }

type guarded struct {
	*Register
	provider identity.Provider
}

func (g guarded) Lookup(ctx context.Context, who identity.Principal, forJob bool) (identity.Person, error) {
	var disabled bool
	var mark, disabledMark int64
	err := g.db.QueryRow(ctx, `SELECT disabled, mark, disabled_mark FROM sts_people WHERE id = $1`, who.ID()).Scan(&disabled, &mark, &disabledMark)
	switch {
	case err != nil && !errors.Is(err, sql.ErrNoRows):
		return identity.Person{}, err
	case disabled || who.Mark < disabledMark:
		return identity.Person{}, identity.Refuse("the account was disabled")
	case who.Mark < mark && !forJob:
		return identity.Person{}, identity.Refuse("the person was signed out")
	}
	person, err := g.provider.Lookup(ctx, who, forJob)
	if errors.As(err, new(left)) { // which a provider may say only once
		if err := g.change(context.WithoutCancel(ctx), "account.leave", who, `mark = mark + 1, disabled_mark = mark + 1 WHERE id = $1 AND mark = $2`, mark); err != nil {
			return identity.Person{}, err
		}
	}
	return person, err
}
