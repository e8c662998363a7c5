package passwords

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"hansa/internal/database"
	"hansa/internal/database/dbtest"
	"hansa/sts/accounts"
	"hansa/sts/directory"
	"hansa/sts/identity"
	"hansa/sts/throttle"
)

const password = "correct horse"

func want(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestGuessingLimits(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *database.DB) {
		ctx, c := t.Context(), new(Checker)
		var errs [3]error
		c.Local, errs[0] = accounts.Open(ctx, db)
		c.Throttle, errs[1] = throttle.Open(ctx, db, time.Now)
		_, errs[2] = c.Local.Add(ctx, "ana", password, nil)
		want(t, errors.Join(errs[:]...), nil)
		c.Directories.Store(new([]*directory.Directory))
		try := func(a Attempt, from int) error {
			a.From.Address = netip.AddrFrom4([4]byte{192, 0, 2, byte(from)})
			_, err := c.Check(ctx, a)
			return err
		}
		// An overlong password is counted like any other but not hashed, which keeps this quick.
		guess := func(name string, from int) error {
			return try(Attempt{Name: name, Password: strings.Repeat("x", maxPassword+1)}, from)
		}
		right := Attempt{Name: "ana", Password: password}
		for _, name := range []string{" ANA", "nobody"} {
			for i := range guessesPerAccount {
				want(t, guess(name, i), identity.ErrWrongPassword)
			}
			want(t, guess(name, 200), ErrTooMany)
		}
		want(t, try(right, 200), ErrTooMany)
		want(t, try(Attempt{Name: "ana", Password: password, From: identity.Place{Inside: true}}, 1), nil)
		want(t, try(Attempt{Name: "ana", Password: password, Familiar: func(identity.Principal) bool { return true }}, 200), nil)

		want(t, c.Local.SetPassword(ctx, "ana", password), nil)
		for range guessesPerPair + 1 { // success is never counted
			want(t, try(right, 200), nil)
		}
		for i := range guessesPerAddress {
			want(t, guess(fmt.Sprint("name", i), 200), identity.ErrWrongPassword)
		}
		want(t, guess("one-more", 200), ErrTooMany)
	})
}
