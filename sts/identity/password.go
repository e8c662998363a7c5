package identity

import (
	"context"
	"errors"
	"time"
)

var (
	// ErrUnknown means that a source of passwords has no account of that name.
	ErrUnknown = errors.New("there is no such account")
	// ErrWrongPassword also stands for an unknown name, so that the answer does not tell which names exist.
	ErrWrongPassword = Refuse("wrong user name or password")
	// ErrDisabled is only told to someone who knows the password.
	ErrDisabled = Refuse("the account is disabled")
	// ErrUnfinished is among the causes of a failure that came after the password was found right.
	ErrUnfinished = errors.New("the password was right")
	// ErrMustChange means that the password is right, and opens nothing until it is changed.
	ErrMustChange = Refuse("the password has expired and must be changed on the sign-in page")
)

// An Account is one whose password can be tried.
type Account struct {
	Principal
	// Verify returns nil, ErrWrongPassword, another Refusal, or a failure to tell.
	Verify func(ctx context.Context, password string, from Place) error
	// Change replaces a password for which Verify gave ErrMustChange.
	Change  func(ctx context.Context, old, next string) error
	Lockout Lockout
}

// Lockout is how an account's own directory answers wrong passwords.
type Lockout struct {
	After  int           // how many lock the account, or 0 if none do
	Window time.Duration // how long it remembers the last
	Failed int           // how many it has counted now
}
