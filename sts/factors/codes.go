package factors

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/pquerna/otp/hotp"

	"hansa/internal/database"
	"hansa/sts/identity"
	"hansa/sts/secret"
	"hansa/sts/throttle"
	"hansa/sts/trail"
)

const (
	stepSeconds   = 30
	appDigits     = 6
	recoveryCodes = 10
)

// Wrong codes in a row. At the first limit alone, someone who has the password would hit an app's
// six digits within a year or two; the second holds them to one chance in a few thousand.
const (
	guesses        = 5
	patientGuesses = 100
	patience       = 365 * 24 * time.Hour
)

// NewAppKey returns a key for an authenticator app, as the base32 of 160 bits.
func NewAppKey() string { return (rand.Text() + rand.Text())[:32] }

// AppURI returns what an authenticator app scans.
func AppURI(issuer, account, key string) string {
	escape := func(text string) string {
		return strings.ReplaceAll(url.QueryEscape(strings.ReplaceAll(text, ":", " ")), "+", "%20")
	}
	return "otpauth://totp/" + escape(issuer) + ":" + escape(account) + "?secret=" + key + "&issuer=" + escape(issuer)
}

// step returns the time step, now or next to now, whose code this is, or 0 (RFC 6238).
func (s *Store) step(key, code string) int64 {
	now := s.Now().Unix() / stepSeconds
	for _, step := range []int64{now, now - 1, now + 1} {
		if hotp.Validate(code, uint64(step), key) {
			return step
		}
	}
	return 0
}

// tidy accepts a code in any case, with any spaces or dashes.
func tidy(code string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToUpper(r)
	}, code)
}

// AddApp adds an app that has shown, by a code, that it has the key.
func (s *Store) AddApp(ctx context.Context, held Held, key, code string) error {
	step := s.step(key, tidy(code))
	if step == 0 {
		return ErrWrong
	}
	return s.add(ctx, held, Factor{ID: secret.Hash(key), Kind: App, Label: "Authenticator app", counter: step}, []byte(key))
}

// CheckCode takes an app's code or a recovery code.
func (s *Store) CheckCode(ctx context.Context, held Held, code string) error {
	code = tidy(code)
	// Guesses from outside cannot use up the intranet's.
	key := fmt.Sprint("codes of ", held.Person, " ", trail.OriginOf(ctx).Inside)
	limits := []throttle.Limit{{Key: key, Max: guesses, Quiet: throttle.Window}}
	if apps := held.Of(App); len(code) == appDigits && len(apps) > 0 { // a new app starts a new count
		limits = append(limits, throttle.Limit{Key: key + apps[len(apps)-1].ID, Max: patientGuesses, Quiet: patience})
		if err := s.Throttle.Peek(ctx, limits[1]); errors.Is(err, throttle.ErrTooMany) {
			return errGuessed
		}
	}
	return s.attempt(ctx, limits, func() error {
		if len(code) != appDigits {
			return s.use(ctx, held.Person, Recovery, `DELETE FROM sts_factors WHERE person = $1 AND id = $2 AND (expires_at = 0 OR expires_at > $3)`,
				recovery(held.Person, code).ID, s.Now().UnixMilli())
		}
		for _, app := range held.Of(App) {
			key, err := s.Box.Open(label(held.Person), app.sealed)
			if err != nil {
				return err
			}
			if step := s.step(string(key), code); step != 0 {
				return s.use(ctx, held.Person, App, `UPDATE sts_factors SET counter = $3 WHERE person = $1 AND id = $2 AND counter < $3`, app.ID, step)
			}
		}
		return ErrWrong
	})
}

var errGuessed = identity.Refuse("someone has guessed at your app's codes too often. Use a passkey or a recovery code, set the app up again and change your password")

// attempt counts a guess before it is made.
func (s *Store) attempt(ctx context.Context, limits []throttle.Limit, check func() error) (verdict error) {
	err := s.Throttle.Attempt(ctx, limits, func() throttle.Outcome {
		if verdict = check(); verdict != nil {
			return throttle.Failed
		}
		return throttle.Succeeded
	})
	if errors.Is(err, throttle.ErrTooMany) {
		return ErrTooMany
	}
	return errors.Join(err, verdict)
}

// newRecoveryCode has 80 bits, and so needs no slow hash.
func newRecoveryCode() string {
	text := strings.ToLower(rand.Text())
	return strings.Join([]string{text[:4], text[4:8], text[8:12], text[12:16]}, "-")
}

func recovery(person, code string) Factor {
	// Base32 has neither digit, so whoever types one has misread a letter.
	code = strings.NewReplacer("0", "O", "1", "L").Replace(tidy(code))
	return Factor{ID: secret.Hash(person + " " + code), Kind: Recovery}
}

// NewRecoveryCodes replaces a person's recovery codes.
func (s *Store) NewRecoveryCodes(ctx context.Context, person string) ([]string, error) {
	codes := make([]string, recoveryCodes)
	return codes, s.Trail.Done(ctx, event("factor.add", person, Recovery), func(tx *database.Tx) error {
		_, err := tx.Exec(ctx, `DELETE FROM sts_factors WHERE person = $1 AND kind = $2`, person, Recovery)
		for i := 0; i < len(codes) && err == nil; i++ {
			codes[i] = newRecoveryCode()
			err = s.insert(ctx, tx, person, recovery(person, codes[i]), nil, 0)
		}
		return err
	})
}
