package accounts

import (
	"context"
	"errors"
	"runtime"

	"hansa/sts/identity"
	"hansa/sts/throttle"
)

// newGate lets passwords be hashed on at most half the processors and four at most, which
// bounds memory and leaves room for issuing tokens.
func newGate() *throttle.Gate { return throttle.NewGate(min(max(runtime.GOMAXPROCS(0)/2, 1), 4)) }

// Find returns the account with a typed name. With identity.ErrUnknown comes one that costs a hash too.
func (s *Store) Find(ctx context.Context, name string) (account identity.Account, err error) {
	name, _ = foldName(s.withoutDomain(name)) // an impossible name becomes "", which is merely unknown
	hash := blankHash()
	found, err := s.find(ctx, "name", name)
	if errors.Is(err, ErrNotFound) {
		err = identity.ErrUnknown
	} else if err == nil {
		account.Principal = found.principal()
		hash, err = parseHash(found.passwordHash)
	}
	account.Verify = func(ctx context.Context, password string, from identity.Place) error {
		return s.hashing.Do(ctx, from, func() error {
			if !hash.matches(password) {
				return identity.ErrWrongPassword
			} else if found.Disabled {
				return identity.ErrDisabled
			}
			return nil
		})
	}
	return account, err
}

// Any reports whether there is an open account.
func (s *Store) Any(ctx context.Context) (found bool, err error) {
	err = s.db.QueryRow(ctx, `SELECT EXISTS (SELECT 1 FROM sts_accounts WHERE disabled = 0)`).Scan(&found)
	return found, err
}

// SignOut ends an account's sign-ins. Its jobs run on.
func (s *Store) SignOut(ctx context.Context, name string) error {
	return s.change(ctx, "account.sign_out", name, "", `UPDATE sts_accounts SET epoch = epoch + 1 WHERE name = $1`)
}
