package oauth

import (
	"cmp"
	"context"

	"hansa/internal/database"
	"hansa/sts/login"
)

// Of implements login.SignIns. A sign-in that hangs on a browser's session is left out while that lasts, and ends with it.
func (s *Server) Of(ctx context.Context, person string) (all []login.SignIn, err error) {
	held, err := database.All(ctx, s.DB, func(row database.Row) (in signIn, err error) {
		err = row.Scan(jsonColumn{&in})
		return in, err
	}, `SELECT details FROM sts_sign_ins WHERE person = $1 AND expires_at > $2 AND NOT `+login.Lasts("session", "$2")+` ORDER BY expires_at DESC LIMIT $3`,
		person, s.Now().UnixMilli(), login.MaxListed)
	for _, in := range held {
		client, _ := s.Trust.Client(ctx, in.Client) // one that has been removed goes by its id
		all = append(all, login.SignIn{ID: in.ID, Application: cmp.Or(client.Name, in.Client), Principal: in.Person})
	}
	return all, err
}

// End implements login.SignIns.
func (s *Server) End(ctx context.Context, person, id string) error {
	var in signIn
	err := s.DB.QueryRow(ctx, `SELECT details FROM sts_sign_ins WHERE id = $1 AND person = $2`, id, person).Scan(jsonColumn{&in})
	if err != nil {
		return orRefusal(err, nil)
	}
	return s.endSignIn(ctx, in, "ended by the person")
}

// Ended implements login.SignIns.
func (s *Server) Ended(ctx context.Context, tx *database.Tx, session string) error {
	_, err := tx.Exec(ctx, `DELETE FROM sts_sign_ins WHERE session = $1`, session)
	return err
}
