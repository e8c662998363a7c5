package sts

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"hansa/sts/accounts"
	"hansa/sts/factors"
	"hansa/sts/identity"
	"hansa/sts/trail"
)

// Principal returns the person whom an operator means by a name: a local account or a directory's
// as it would be typed at sign-in, or by name or subject anyone else who has signed in.
func (s *Server) Principal(ctx context.Context, name string) (identity.Principal, error) {
	account, failure := s.login.Passwords.Find(ctx, name)
	who := account.Principal
	if who.AuthTime, who.From = s.Pipeline.Now(), trail.OriginOf(ctx).Place; who.Provider == accounts.Provider {
		return who, failure
	}
	wanted := name
	if failure == nil {
		wanted = who.ID()
	}
	known, err := s.People.Find(ctx, wanted)
	switch {
	case err != nil:
		return who, err
	case len(known) == 1 && name != "": // also while their directory is down
		who.Provider, who.Subject, who.Mark = known[0].Provider, known[0].Subject, known[0].Mark
		return who, nil
	case len(known) > 1:
		return who, fmt.Errorf("%d people are called %q; name one by the subject that `hansa users list` shows", len(known), name)
	case errors.Is(failure, identity.ErrUnknown):
		return who, fmt.Errorf("%s: %w", name, accounts.ErrNotFound)
	}
	return who, failure
}

// act finds a person, and changes them as a local account or in the register.
func (s *Server) act(ctx context.Context, name string, local func() error, other func(identity.Principal) error) error {
	who, err := s.Principal(ctx, name)
	if err != nil {
		return err
	} else if who.Provider == accounts.Provider {
		return local()
	}
	known, err := s.People.Find(ctx, who.ID())
	if err == nil && len(known) == 0 { // so that someone can be shut out before their first visit
		err = s.People.Note(ctx, &who, name)
	}
	if err != nil {
		return err
	}
	return other(who)
}

// SetDisabled shuts a person of any provider out, which ends their sign-ins and jobs for good, or lets them in again.
func (s *Server) SetDisabled(ctx context.Context, name string, disabled bool) error {
	return s.act(ctx, name, func() error { return s.Accounts.SetDisabled(ctx, name, disabled) },
		func(who identity.Principal) error { return s.People.SetDisabled(ctx, who, disabled) })
}

// SignOut ends all of a person's sign-ins. Their jobs run on.
func (s *Server) SignOut(ctx context.Context, name string) error {
	return s.act(ctx, name, func() error { return s.Accounts.SignOut(ctx, name) }, func(who identity.Principal) error { return s.People.SignOut(ctx, who) })
}

// ResetFactors removes a person's second factors and ends their sign-ins. It returns the code with which they set up the next.
func (s *Server) ResetFactors(ctx context.Context, name string) (code string, err error) {
	who, err := s.Principal(ctx, name)
	if err == nil {
		code, err = s.login.Factors.Reset(ctx, who.ID())
	}
	if err == nil { // last, so that no sign-in with a lost factor slips in between
		err = s.SignOut(ctx, name)
	}
	return code, err
}

// A Description is what is known of a person now.
type Description struct {
	Name     string   `json:"name"`
	Provider string   `json:"provider"`
	Subject  string   `json:"subject"`
	Refused  string   `json:"refused,omitempty"` // why they get no token
	Groups   []string `json:"groups"`
	Factors  []string `json:"factors"`
}

// Describe asks a person's provider about them.
func (s *Server) Describe(ctx context.Context, name string) (Description, error) {
	who, err := s.Principal(ctx, name)
	if err != nil {
		return Description{}, err
	}
	person, err := s.Pipeline.Accept(ctx, who, false)
	about := Description{Name: cmp.Or(person.Name, name), Provider: who.Provider, Subject: who.ID(), Groups: append([]string{}, person.Groups...), Factors: []string{}}
	if identity.IsRefusal(err) {
		about.Refused = err.Error()
	} else if err != nil {
		return about, err
	}
	held, err := s.login.Factors.Held(ctx, who.ID())
	for _, f := range held.Of(factors.Passkey, factors.App) {
		about.Factors = append(about.Factors, f.Label)
	}
	return about, err
}
