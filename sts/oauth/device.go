package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"math/big"
	"time"

	"hansa/internal/database"
	"hansa/sts/identity"
	"hansa/sts/secret"
	"hansa/sts/throttle"
	"hansa/sts/trail"
)

const (
	deviceGrant    = "urn:ietf:params:oauth:grant-type:device_code"
	deviceLifetime = 10 * time.Minute
	// A poll costs one indexed read, so clients may ask often and are never told to slow down.
	pollSeconds = 1
	// devicesPerAddress bounds the rows that a stranger can add in a throttle window.
	devicesPerAddress = 200
)

var errBadDeviceCode = identity.Refuse("the device code is unknown or was already used")

// device is what a device code stands for. Its consent has a person once approved.
type device struct {
	consent
	From     identity.Place `json:"from"`
	Approved bool           `json:"approved"`
}

func (s *Server) beginDevice(ctx context.Context, c call) (any, error) {
	if !c.client.SignsPeopleIn() {
		return nil, refuse("unauthorized_client", "client %s may not sign people in", c.client.ID)
	}
	t, err := s.target(c, new(consent))
	if err != nil {
		return nil, err
	}
	from := trail.OriginOf(ctx).Place
	err = s.Throttle.Take(ctx, throttle.Limit{Key: "devices from " + throttle.Source(from.Address), Max: devicesPerAddress})
	if errors.Is(err, throttle.ErrTooMany) {
		return nil, errSlowDown
	} else if err != nil {
		return nil, err
	}
	deviceCode, userCode, err := s.newDevice(ctx, device{consent: t.consent(c.client), From: from})
	page := s.Pipeline.Issuer + devicePagePath
	return map[string]any{
		"device_code": deviceCode, "user_code": userCode, "verification_uri": page, "verification_uri_complete": page + "?user_code=" + userCode,
		"expires_in": int(deviceLifetime.Seconds()), "interval": pollSeconds,
		"message": "To sign in, open " + page + " and enter the code " + userCode + ".", // which MSAL's callers print
	}, err
}

// newUserCode has no vowels, so it spells no word (RFC 8628).
func newUserCode() string {
	const letters = "BCDFGHJKLMNPQRSTVWXZ"
	var code [8]byte
	for i := range code {
		n, _ := rand.Int(rand.Reader, big.NewInt(int64(len(letters)))) // never fails
		code[i] = letters[n.Int64()]
	}
	return tidyUserCode(string(code[:]))
}

func (s *Server) newDevice(ctx context.Context, details device) (deviceCode, userCode string, err error) {
	for range 3 { // two live user codes can, rarely, be equal
		deviceCode, userCode = secret.New(), newUserCode()
		_, err = s.DB.Exec(ctx, `INSERT INTO sts_device_codes VALUES ($1, $2, $3, 0, $4)`,
			secret.Hash(deviceCode), secret.Hash(userCode), jsonColumn{details}, s.Now().Add(deviceLifetime).UnixMilli())
		if !database.IsDuplicate(err) {
			break
		}
	}
	return deviceCode, userCode, err
}

func (s *Server) pollDevice(ctx context.Context, c call) (any, error) {
	hash := secret.Hash(cmp.Or(c.Get("device_code"), c.Get("code")))
	var details device
	var decided bool
	var expires int64
	err := s.DB.QueryRow(ctx, `SELECT details, decided, expires_at FROM sts_device_codes WHERE hash = $1`, hash).
		Scan(jsonColumn{&details}, &decided, &expires)
	if err == nil && details.Client != c.client.ID {
		err = errBadDeviceCode
	}
	switch {
	case err != nil:
		return nil, orRefusal(err, errBadDeviceCode)
	case expires <= s.Now().UnixMilli():
		return nil, refuse("expired_token", "the code has expired")
	case !decided:
		return nil, errPending
	case !details.Approved:
		return nil, refuse("access_denied", "the sign-in was denied in the browser")
	}
	t, err := s.target(c, &details.consent)
	if err != nil {
		return nil, err
	}
	return s.beginSignIn(ctx, hash, details.consent, s.forPerson("device", c.client, details.consent, t), t, func(tx *database.Tx) error {
		return mustChange(ctx, tx, errBadDeviceCode, `DELETE FROM sts_device_codes WHERE hash = $1`, hash)
	})
}
