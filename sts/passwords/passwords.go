// Package passwords finds the account that a typed name means, in whichever source, and limits guessing.
//
// Guesses from outside and from the intranet are counted apart, and those from outside stop well before
// the account's own directory would lock it. So nobody outside can lock a person out inside.
package passwords

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"hansa/sts/accounts"
	"hansa/sts/directory"
	"hansa/sts/identity"
	"hansa/sts/people"
	"hansa/sts/throttle"
)

// Wrong passwords allowed in a throttle window. One address runs out well
// before the account does, so a lone guesser cannot lock its owner out.
const (
	guessesPerPair    = 10
	guessesPerAccount = 50
	guessesPerAddress = 100
)

const maxName, maxPassword = 256, 1024 // bytes

// ErrTooMany is the refusal once a limit is used up.
var ErrTooMany = identity.Refuse("too many wrong passwords")

// Checker checks passwords for a server that strangers can reach.
type Checker struct {
	Local       *accounts.Store
	People      *people.Register
	Throttle    *throttle.Throttle
	Directories atomic.Pointer[[]*directory.Directory]
}

// An Attempt is what someone typed.
type Attempt struct {
	Name, Password string
	// NewPassword replaces the password if that has expired.
	NewPassword string
	From        identity.Place
	// Familiar, if set, reports whether the browser has been signed in to this account before.
	Familiar func(identity.Principal) bool
}

// Any reports whether there is an account whose password could be typed.
func (c *Checker) Any(ctx context.Context) (bool, error) {
	if len(*c.Directories.Load()) > 0 {
		return true, nil
	}
	return c.Local.Any(ctx)
}

// Find returns the account that a name means. With identity.ErrUnknown comes one that takes as long to try.
func (c *Checker) Find(ctx context.Context, name string) (account identity.Account, err error) {
	if name = strings.TrimSpace(name); len(name) > maxName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		name = ""
	}
	directories, outage := *c.Directories.Load(), error(nil)
	if domain, user, qualified := strings.Cut(name, `\`); qualified {
		for _, d := range directories {
			is, err := d.IsDomain(ctx, domain)
			if outage = cmp.Or(outage, err); is && user != "" {
				return d.Find(ctx, user)
			}
		}
		if directories = nil; outage != nil { // a local account may pose as that domain's
			return account, outage
		}
	} else if at := strings.LastIndex(name, "@"); at > 0 {
		domain := strings.ToLower(name[at+1:])
		if i := slices.IndexFunc(directories, func(d *directory.Directory) bool { return d.Name == domain || slices.Contains(d.Domains, domain) }); i >= 0 {
			directories = directories[i : i+1]
		}
	}
	if account, err = c.Local.Find(ctx, name); !errors.Is(err, identity.ErrUnknown) || name == "" {
		return account, err
	}
	for i, d := range directories {
		switch found, err := d.Find(ctx, name); {
		case err == nil:
			return found, nil
		case !errors.Is(err, identity.ErrUnknown):
			// The others keep working, but the password of this one's person must not go to a namesake there.
			if theirs, failure := c.People.Has(ctx, d.Name, name); theirs || failure != nil {
				return account, cmp.Or(failure, err)
			}
			outage = cmp.Or(outage, err)
		case i == 0:
			account = found
		}
	}
	return account, cmp.Or(outage, identity.ErrUnknown)
}

// Check authenticates someone. If the account exists its principal is returned even with a refusal, for the audit trail.
func (c *Checker) Check(ctx context.Context, a Attempt) (identity.Principal, error) {
	side, source := fmt.Sprint("password, inside ", a.From.Inside), throttle.Source(a.From.Address)
	fromAddress := throttle.Limit{Key: side + ", from " + source, Max: guessesPerAddress}
	if err := c.Throttle.Peek(ctx, fromAddress); err != nil { // a flood then costs no search, hash or write
		return identity.Principal{}, tooMany(err)
	}
	account, err := c.Find(ctx, a.Name)
	if err != nil && !errors.Is(err, identity.ErrUnknown) {
		return identity.Principal{}, err
	}
	// With the epoch in the key, a new password starts a new count.
	key := fmt.Sprint(account.ID(), " ", account.Epoch)
	if err != nil {
		key = strings.ToLower(strings.TrimSpace(a.Name))
	}
	ofAccount, err := accountLimit(account, a)
	if err != nil {
		return account.Principal, err
	}
	ofAccount.Key = side + ", of " + key
	limits := []throttle.Limit{fromAddress, {Key: side + ", pair " + source + " " + key, Max: guessesPerPair}, ofAccount}
	verdict := identity.ErrWrongPassword
	err = c.Throttle.Attempt(ctx, limits, func() throttle.Outcome {
		if len(a.Password) <= maxPassword {
			verdict = account.Verify(ctx, a.Password, a.From)
		}
		switch {
		case verdict == nil, errors.Is(verdict, identity.ErrUnfinished):
			return throttle.Succeeded
		case errors.Is(verdict, throttle.ErrBusy), errors.Is(verdict, identity.ErrMustChange):
			return throttle.Void
		}
		return throttle.Failed
	})
	if err != nil || !errors.Is(verdict, identity.ErrMustChange) || a.NewPassword == "" {
		return account.Principal, cmp.Or(tooMany(err), verdict)
	}
	if len(a.NewPassword) > maxPassword || strings.ContainsRune(a.NewPassword, 0) { // which could never be typed here again
		return account.Principal, directory.ErrWeakPassword
	}
	if err := account.Change(ctx, a.Password, a.NewPassword); err != nil {
		return account.Principal, err
	}
	a.Password, a.NewPassword = a.NewPassword, ""
	return c.Check(ctx, a)
}

// accountLimit leaves a browser that the account knows a few tries after strangers have used theirs.
func accountLimit(account identity.Account, a Attempt) (throttle.Limit, error) {
	familiar := a.Familiar != nil && account.Subject != "" && a.Familiar(account.Principal)
	lockout, limit := account.Lockout, throttle.Limit{Max: guessesPerAccount}
	if familiar {
		limit.Max += guessesPerPair
	}
	if a.From.Inside || lockout.After == 0 {
		return limit, nil
	}
	allowed := max(lockout.After/2, 1)
	if familiar {
		allowed = max(allowed, lockout.After-2)
	}
	// The directory's own count includes what came by other ways; Hansa's holds for guesses made at once.
	if limit.Max, limit.Quiet = min(limit.Max, allowed), max(lockout.Window, throttle.Window); lockout.Failed >= allowed {
		return limit, ErrTooMany
	}
	return limit, nil
}

func tooMany(err error) error {
	if errors.Is(err, throttle.ErrTooMany) {
		return ErrTooMany
	}
	return err
}
