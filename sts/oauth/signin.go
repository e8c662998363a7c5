package oauth

import (
	"cmp"
	"context"
	"time"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/sts/identity"
	"hansa/sts/pipeline"
	"hansa/sts/secret"
	"hansa/sts/trail"
	"hansa/sts/trust"
)

const (
	signInIdle     = 7 * 24 * time.Hour
	signInLifetime = 30 * 24 * time.Hour

	// rotationGrace is how long a used refresh token still works, for a second
	// process that raced the first or a client that never heard the reply.
	rotationGrace = time.Minute
	// maxBehind bounds the rotations that such a token may have missed.
	maxBehind = 64
)

var errSignInEnded = identity.Refuse("the sign-in has expired or was ended")

// consent is what a person lets a client have.
type consent struct {
	Person   identity.Principal `json:"person"`
	Client   string             `json:"client"`
	Resource string             `json:"resource"` // the party when a request names none
	Scope    string             `json:"scope"`
	Session  string             `json:"session,omitempty"` // the key of the browser's
	// ByPassword marks a consent given with no page, which only parties that take passwords accept.
	ByPassword bool `json:"by_password,omitempty"`
}

// signIn is a consent that lasts, through a chain of refresh tokens.
type signIn struct {
	consent
	ID   string    `json:"id"`
	Ends time.Time `json:"ends"`
	// ChainKey turns each token into the next. Any node can so repeat an answer,
	// although the database holds no token.
	ChainKey string `json:"chain_key"`

	known identity.Person // as signInOf has just found them
}

func (in signIn) expiry(now time.Time) int64 {
	return min(now.Add(signInIdle).UnixMilli(), in.Ends.UnixMilli())
}

// beginSignIn issues a sign-in's first tokens, if consume can use up the code
// that pays for them. With no code, id is empty and consume is nil.
func (s *Server) beginSignIn(ctx context.Context, id string, given consent, request pipeline.Request, t target, consume func(*database.Tx) error) (tokenReply, error) {
	in := signIn{consent: given, ID: cmp.Or(id, secret.New()), Ends: s.Now().Add(signInLifetime), ChainKey: secret.New()}
	refreshToken, endsWith := secret.New(), given.Session
	if request.Client.Offline {
		endsWith = ""
	}
	request.SignIn = in.ID
	request.Commit = func(tx *database.Tx, _ pipeline.Tokens) error {
		if consume != nil {
			if err := consume(tx); err != nil {
				return err
			}
		}
		if _, err := tx.Exec(ctx, `INSERT INTO sts_sign_ins VALUES ($1, $2, $3, $4, $5)`, in.ID, jsonColumn{in}, in.expiry(s.Now()), endsWith, in.Person.ID()); err != nil {
			return err
		}
		return addRefreshToken(ctx, tx, in, refreshToken)
	}
	reply, err := s.issue(ctx, request, t)
	reply.Refresh = refreshToken
	return reply, err
}

func addRefreshToken(ctx context.Context, tx *database.Tx, in signIn, token string) error {
	_, err := tx.Exec(ctx, `INSERT INTO sts_refresh_tokens VALUES ($1, $2, 0)`, secret.Hash(token), in.ID)
	return err
}

func (s *Server) endSignIn(ctx context.Context, in signIn, reason string) error {
	ctx = context.WithoutCancel(ctx)
	event := audit.Event{Action: "signin.end", Actor: in.Person.ID(), Detail: map[string]string{"client": in.Client, "reason": reason}}
	return s.Trail.Done(ctx, event, func(tx *database.Tx) error {
		_, err := tx.Exec(ctx, `DELETE FROM sts_sign_ins WHERE id = $1`, in.ID)
		return err
	})
}

// findSignIn returns the live sign-in of one of client's refresh tokens, and
// when that token was used, or 0.
func (s *Server) findSignIn(ctx context.Context, client trust.Client, token string) (in signIn, usedAt int64, err error) {
	err = s.DB.QueryRow(ctx, `SELECT details, used_at FROM sts_refresh_tokens JOIN sts_sign_ins ON sign_in = id
		WHERE hash = $1 AND expires_at > $2`, secret.Hash(token), s.Now().UnixMilli()).Scan(jsonColumn{&in}, &usedAt)
	if err == nil && in.Client != client.ID {
		err = errSignInEnded
	}
	return in, usedAt, orRefusal(err, errSignInEnded)
}

func (s *Server) refresh(ctx context.Context, c call) (any, error) {
	token := c.Get("refresh_token")
	if isJobGrant(token) {
		return s.redeem(ctx, c, token)
	}
	in, usedAt, err := s.findSignIn(ctx, c.client, token)
	if err == nil && usedAt != 0 && s.Now().Sub(time.UnixMilli(usedAt)) > rotationGrace {
		reuse := identity.Refuse("an old refresh token was used again, so it may have been stolen")
		err = cmp.Or(s.endSignIn(ctx, in, reuse.Error()), reuse)
	}
	if err != nil {
		return nil, err
	}
	t, err := s.target(c, &in.consent)
	if err != nil {
		return nil, err
	}
	request := s.forPerson("refresh", c.client, in.consent, t)
	request.SignIn = in.ID
	request.Commit = func(tx *database.Tx, _ pipeline.Tokens) (err error) {
		// A laptop that has left the intranet must not keep its place there for the jobs that it submits.
		if now := trail.OriginOf(ctx).Place; c.client.Public() && now.Inside != in.Person.From.Inside {
			in.Person.From = now
			if _, err := tx.Exec(ctx, `UPDATE sts_sign_ins SET details = $2 WHERE id = $1`, in.ID, jsonColumn{in}); err != nil {
				return err
			}
		}
		token, err = s.rotate(ctx, tx, in, token)
		return err
	}
	reply, err := s.issue(ctx, request, t)
	reply.Refresh = token
	return reply, err
}

// rotate uses token up and returns the next. If it was used up already, rotate
// returns the current one, so that everyone who raced ends with the same token.
func (s *Server) rotate(ctx context.Context, tx *database.Tx, in signIn, token string) (string, error) {
	now := s.Now()
	// This also locks the sign-in, so its rotations happen one at a time.
	if err := mustChange(ctx, tx, errSignInEnded, `UPDATE sts_sign_ins SET expires_at = $2 WHERE id = $1`, in.ID, in.expiry(now)); err != nil {
		return "", err
	}
	first, err := database.Changed(ctx, tx, `UPDATE sts_refresh_tokens SET used_at = $2 WHERE hash = $1 AND used_at = 0`,
		secret.Hash(token), now.UnixMilli())
	if err != nil {
		return "", err
	}
	if first {
		token = secret.Next(in.ChainKey, token)
		return token, addRefreshToken(ctx, tx, in, token)
	}
	for range maxBehind {
		token = secret.Next(in.ChainKey, token)
		var usedAt int64
		err := tx.QueryRow(ctx, `SELECT used_at FROM sts_refresh_tokens WHERE hash = $1`, secret.Hash(token)).Scan(&usedAt)
		if err != nil || usedAt == 0 {
			return token, err
		}
	}
	return "", identity.Refuse("the refresh token has been replaced more than %d times", maxBehind)
}
