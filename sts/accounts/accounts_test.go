package accounts

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"hansa/internal/database"
	"hansa/internal/database/dbtest"
	"hansa/sts/identity"
)

const password = "caf\u00e9 au lait"

func want(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func each(t *testing.T, test func(*testing.T, *Store)) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *database.DB) {
		store, err := Open(t.Context(), db)
		want(t, err, nil)
		_, err = store.Add(t.Context(), "Zo\u00eb", password, []string{"b", " a ", "", "b"})
		want(t, err, nil)
		test(t, store)
	})
}

func TestAccounts(t *testing.T) {
	each(t, func(t *testing.T, store *Store) {
		ctx := t.Context()
		who, err := store.Find(ctx, " ZOE\u0308 ")
		want(t, err, nil)
		want(t, who.Verify(ctx, "cafe\u0301 au lait", identity.Place{}), nil)
		_, err = store.Add(ctx, "ZO\u00cb", password, nil)
		want(t, err, ErrExists)
		want(t, store.SetDisabled(ctx, "nobody", true), ErrNotFound)
		want(t, store.SetGroups(ctx, "no body", nil), ErrNotFound)

		for _, name := range []string{"", "a b", "-a", "a/b", "a\x00", strings.Repeat("a", 65)} {
			if _, err := store.Add(ctx, name, password, nil); err == nil {
				t.Errorf("accepted the name %q", name)
			}
		}
		for _, bad := range []string{"", "seven77", "two\nlines here", strings.Repeat("a", 1025)} {
			if store.SetPassword(ctx, "zoë", bad) == nil {
				t.Errorf("accepted the password %.20q", bad)
			}
		}
		many := make([]string, maxGroups+1)
		for i := range many {
			many[i] = fmt.Sprint("g", i)
		}
		for _, groups := range [][]string{{"x;admins"}, {"a\nb"}, {"\xff"}, {strings.Repeat("g", 129)}, many} {
			if store.SetGroups(ctx, "zoë", groups) == nil {
				t.Errorf("accepted the groups starting %q", groups[0])
			}
		}

		all, err := store.List(ctx)
		want(t, err, nil)
		if len(all) != 1 || all[0].Name != "zoë" || all[0].Subject != who.ID() || all[0].Disabled || !slices.Equal(all[0].Groups, []string{"a", "b"}) {
			t.Errorf("accounts: %+v", all)
		}
	})
}

// The hash is a test vector of the Argon2 reference implementation.
func TestHashesAreStandardArgon2id(t *testing.T) {
	hash, err := parseHash("$argon2id$v=19$m=256,t=2,p=1$c29tZXNhbHQ$nf65EOgLrQMR/uIPnA4rEsF5h7TKyQwu9U1bMCHGi/4")
	want(t, err, nil)
	if !hash.matches("password") || hash.matches("Password") || blankHash().matches("") {
		t.Error("wrong verdict")
	}
}
