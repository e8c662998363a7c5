package nodes

import (
	"context"
	"database/sql"
	"errors"

	"golang.org/x/crypto/acme/autocert"

	"hansa/internal/database"
	"hansa/internal/seal"
)

// ACME is an autocert.Cache that all nodes see, so that any of them can answer a challenge.
type ACME struct {
	DB  *database.DB
	Box *seal.Box
}

// Get implements autocert.Cache.
func (a ACME) Get(ctx context.Context, name string) ([]byte, error) {
	var sealed []byte
	if err := a.DB.QueryRow(ctx, `SELECT sealed FROM acme WHERE name = $1`, name).Scan(&sealed); errors.Is(err, sql.ErrNoRows) {
		return nil, autocert.ErrCacheMiss
	} else if err != nil {
		return nil, err
	}
	return a.Box.Open("ACME's "+name, sealed)
}

// Put implements autocert.Cache.
func (a ACME) Put(ctx context.Context, name string, data []byte) error {
	_, err := a.DB.Exec(ctx, `INSERT INTO acme VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET sealed = $2`, name, a.Box.Seal("ACME's "+name, data))
	return err
}

// Delete implements autocert.Cache.
func (a ACME) Delete(ctx context.Context, name string) error {
	_, err := a.DB.Exec(ctx, `DELETE FROM acme WHERE name = $1`, name)
	return err
}
