// Package identity says what a person is to the token service, and what a
// source of people must be able to answer.
package identity

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"time"

	"hansa/sts/claims"
	"hansa/sts/secret"
)

// Principal records that a provider authenticated someone. Sessions, codes and
// grants keep it, and no claims, so that every token says what is true now.
type Principal struct {
	Provider string    `json:"provider"`
	Subject  string    `json:"subject"` // the provider's stable id, never a name
	Epoch    int64     `json:"epoch"`   // the provider's own mark of the account's state then
	AuthTime time.Time `json:"auth_time"`
	// Mark is like Epoch, for what an operator does here to another provider's person.
	Mark int64 `json:"mark,omitempty"`

	// Until is when another token service wants this sign-in to end, if it says. A job outlives that.
	Until time.Time `json:"until,omitzero"`

	Method string `json:"method,omitempty"` // a value of claims.AuthMethod; none is a password
	// Factor is when a second factor was checked, if one was.
	Factor time.Time `json:"factor,omitzero"`
	// FactorAsked says that the person's own provider has been asked for one.
	FactorAsked bool `json:"factor_asked,omitempty"`
	// KnownDevice says that the browser had passed a second factor of this person's before.
	KnownDevice bool `json:"known_device,omitempty"`
	// From is where the person was, for requests that a server later makes in their name.
	From Place `json:"from,omitzero"`
}

// HasFactor reports whether a second factor was checked.
func (p Principal) HasFactor() bool { return !p.Factor.IsZero() }

// A Place is where a request comes from. The zero Place is outside.
type Place struct {
	Address netip.Addr `json:"address,omitzero"`
	Inside  bool       `json:"inside,omitempty"` // on the intranet, and not by way of a proxy
	Proxy   string     `json:"proxy,omitempty"`  // the one in the DMZ that it passed
}

// ID is the person's subject in tokens. It is short and lower-case because
// AWS allows 64 characters, and Keystone ignores case.
func (p Principal) ID() string { return "u_" + secret.Hash(p.Provider + "\x00" + p.Subject)[:40] }

var idForm = regexp.MustCompile(`^(?i)u_[0-9a-f]{40}$`)

// IsID reports whether s could be mistaken for some person's ID.
func IsID(s string) bool { return idForm.MatchString(s) }

// Person is what a provider says of someone at present.
type Person struct {
	Name   string
	Groups []string
	// Claims is what rules start from. It may be left to be worked out when some need it.
	Claims func() claims.List
	// Attributes returns the values of each attribute, by a directory's names in lower case.
	Attributes func(ctx context.Context, names []string) ([][]string, error)
	// Record is the provider's own, and spares its store from reading the same again.
	Record any
}

// Provider is a source of people.
type Provider interface {
	// Lookup returns the person as they are now. It returns a Refusal if their
	// sign-in no longer counts; any other error means that it cannot tell.
	// A job's claim is the stronger one: it survives a change of password.
	Lookup(ctx context.Context, who Principal, forJob bool) (Person, error)
}

// Refusal is a definite no, with a reason that the caller may be told.
type Refusal struct{ Reason string }

func (r Refusal) Error() string { return r.Reason }

// Refuse formats a Refusal.
func Refuse(format string, args ...any) error { return Refusal{fmt.Sprintf(format, args...)} }

// IsRefusal tells a definite no from a failure to decide.
func IsRefusal(err error) bool { return errors.As(err, new(Refusal)) }

// Unavailable is a failure to decide whose reason, unlike its cause, the caller may be told.
type Unavailable struct {
	Reason string
	Cause  error
}

func (u Unavailable) Error() string { return fmt.Sprintf("%s: %v", u.Reason, u.Cause) }

// Is lets a cause be recognised, but never as a Refusal.
func (u Unavailable) Is(target error) bool { return errors.Is(u.Cause, target) }

type personKey struct{}

// WithPerson tells the attribute stores whom the rules are about.
func WithPerson(ctx context.Context, p *Person) context.Context {
	return context.WithValue(ctx, personKey{}, p)
}

// PersonOf returns what WithPerson noted, or nobody.
func PersonOf(ctx context.Context) *Person {
	if p, ok := ctx.Value(personKey{}).(*Person); ok {
		return p
	}
	return new(Person)
}
