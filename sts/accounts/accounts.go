// Package accounts keeps the people who sign in with a password held by Hansa
// itself. A change takes effect at once on every server that shares the database.
package accounts

import (
	"context"
	"crypto/rand"
	"database/sql"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/sts/claims"
	"hansa/sts/identity"
	"hansa/sts/throttle"
)

//go:embed migrations
var migrations embed.FS

// Provider is these accounts' name among the identity providers.
const Provider = "local"

// Errors that the methods of Store wrap.
var (
	ErrNotFound = errors.New("no such account")
	ErrExists   = errors.New("the account already exists")
)

// Account is one person.
type Account struct {
	Name    string   `json:"name"`    // in lower case; typed in any
	Subject string   `json:"subject"` // the sub claim of their tokens
	Groups  []string `json:"groups"`
	// Attributes are as a directory would hold them, under names in lower case.
	Attributes map[string][]string `json:"attributes,omitempty"`
	Disabled   bool                `json:"disabled"`
	Created    time.Time           `json:"created,omitzero"`
}

type row struct {
	Account
	id, passwordHash     string
	epoch, disabledEpoch int64
}

// Store holds the accounts.
type Store struct {
	db      *database.DB
	domain  atomic.Pointer[string]
	hashing *throttle.Gate
}

// Open migrates the tables.
func Open(ctx context.Context, db *database.DB) (*Store, error) {
	if err := audit.Migrate(ctx, db); err != nil {
		return nil, err
	}
	s := &Store{db: db, hashing: newGate()}
	s.PoseAs("")
	return s, db.Migrate(ctx, "sts/accounts", migrations)
}

// Add creates an account.
func (s *Store) Add(ctx context.Context, name, password string, groups []string) (Account, error) {
	name, err := foldName(name)
	if err != nil {
		return Account{}, err
	}
	groupList, err := encodeGroups(groups)
	if err != nil {
		return Account{}, err
	}
	hash, err := hashNewPassword(password)
	if err != nil {
		return Account{}, err
	}
	err = s.change(ctx, "account.add", name, groupList,
		`INSERT INTO sts_accounts VALUES ($2, $1, $3, $4, 0, 0, 0, $5, '{}')`, rand.Text(), hash, groupList, time.Now().UnixMilli())
	if database.IsDuplicate(err) {
		return Account{}, fmt.Errorf("%s: %w", name, ErrExists)
	}
	if err != nil {
		return Account{}, err
	}
	added, err := s.find(ctx, "name", name)
	return added.Account, err
}

// List returns every account, by name.
func (s *Store) List(ctx context.Context) ([]Account, error) {
	return database.All(ctx, s.db, func(r database.Row) (Account, error) {
		found, err := scan(r)
		return found.Account, err
	}, selectAccounts+` ORDER BY name`)
}

// SetPassword replaces the password, ends the person's sign-ins and lifts a
// lock that wrong guesses put on the account. Their jobs run on.
func (s *Store) SetPassword(ctx context.Context, name, password string) error {
	hash, err := hashNewPassword(password)
	if err != nil {
		return err
	}
	return s.change(ctx, "account.password", name, "",
		`UPDATE sts_accounts SET password_hash = $2, epoch = epoch + 1 WHERE name = $1`, hash)
}

// SetGroups replaces the groups. The person's next token has the new ones.
func (s *Store) SetGroups(ctx context.Context, name string, groups []string) error {
	groupList, err := encodeGroups(groups)
	if err != nil {
		return err
	}
	return s.change(ctx, "account.groups", name, groupList, `UPDATE sts_accounts SET group_names = $2 WHERE name = $1`, groupList)
}

// SetDisabled closes or reopens an account. Closing ends its sign-ins and job
// grants for good: reopening does not bring them back.
func (s *Store) SetDisabled(ctx context.Context, name string, disabled bool) error {
	if !disabled {
		return s.change(ctx, "account.enable", name, "", `UPDATE sts_accounts SET disabled = 0 WHERE name = $1`)
	}
	return s.change(ctx, "account.disable", name, "",
		`UPDATE sts_accounts SET disabled = 1, epoch = epoch + 1, disabled_epoch = epoch + 1 WHERE name = $1`)
}

// Lookup implements identity.Provider.
func (s *Store) Lookup(ctx context.Context, who identity.Principal, forJob bool) (identity.Person, error) {
	found, err := s.find(ctx, "id", who.Subject)
	switch {
	case errors.Is(err, ErrNotFound):
		return identity.Person{}, identity.Refuse("the account no longer exists")
	case err != nil:
		return identity.Person{}, err
	case found.Disabled || who.Epoch < found.disabledEpoch:
		return identity.Person{}, identity.Refuse("the account %s was disabled", found.Name)
	case who.Epoch != found.epoch && !forJob:
		return identity.Person{}, identity.Refuse("the password of %s was changed", found.Name)
	}
	return identity.Person{
		Name: found.Name, Groups: found.Groups, Record: &found,
		Claims:     func() claims.List { return s.claims(found.Account) },
		Attributes: func(_ context.Context, names []string) ([][]string, error) { return s.attributes(found.Account, names) },
	}, nil
}

// change runs and audits a write to one account, whose name is $1.
func (s *Store) change(ctx context.Context, action, name, groupList, query string, args ...any) error {
	folded, err := foldName(name)
	if err != nil {
		return fmt.Errorf("%q: %w", name, ErrNotFound)
	}
	return s.db.Tx(ctx, func(tx *database.Tx) error {
		changed, err := database.Changed(ctx, tx, query, append([]any{folded}, args...)...)
		if err != nil {
			return err
		}
		if !changed {
			return fmt.Errorf("%s: %w", strings.TrimSpace(name), ErrNotFound)
		}
		event := audit.Event{Action: action, Target: folded, Detail: map[string]string{}}
		if groupList != "" {
			event.Detail["groups"] = groupList
		}
		return audit.Write(ctx, tx, event)
	})
}

const selectAccounts = `SELECT id, name, password_hash, group_names, disabled, epoch, disabled_epoch, created_at, attributes FROM sts_accounts`

func (s *Store) find(ctx context.Context, column, value string) (row, error) {
	found, err := scan(s.db.QueryRow(ctx, selectAccounts+` WHERE `+column+` = $1`, value))
	if errors.Is(err, sql.ErrNoRows) {
		return row{}, ErrNotFound
	}
	return found, err
}

func scan(r database.Row) (row, error) {
	var found row
	var groupList, attributes []byte
	var created int64
	err := r.Scan(&found.id, &found.Name, &found.passwordHash, &groupList, &found.Disabled, &found.epoch, &found.disabledEpoch, &created, &attributes)
	if err != nil {
		return row{}, err
	}
	found.Subject = found.principal().ID()
	found.Created = time.UnixMilli(created).UTC()
	err = errors.Join(json.Unmarshal(groupList, &found.Groups), json.Unmarshal(attributes, &found.Attributes))
	return found, err
}

func (r row) principal() identity.Principal {
	return identity.Principal{Provider: Provider, Subject: r.id, Epoch: r.epoch}
}
