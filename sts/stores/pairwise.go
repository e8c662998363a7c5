package stores

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"strings"

	"hansa/internal/database"
	"hansa/internal/seal"
	"hansa/sts/secret"
	"hansa/sts/trust"
)

//go:embed migrations
var migrations embed.FS

// PairwiseName is what rules call the Pairwise store.
const PairwiseName = "_OpaqueIdStore"

// Pairwise gives each party an identifier for a person that no other party can link to theirs.
type Pairwise struct{ key string }

// OpenPairwise loads the store's key, or makes it.
func OpenPairwise(ctx context.Context, db *database.DB, box *seal.Box) (*Pairwise, error) {
	const label = "pairwise key"
	if err := db.Migrate(ctx, "sts/stores", migrations); err != nil {
		return nil, err
	}
	var sealed []byte
	if err := db.QueryRow(ctx, `INSERT INTO sts_pairwise VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET id = 1 RETURNING key`,
		box.Seal(label, []byte(secret.New()))).Scan(&sealed); err != nil {
		return nil, err
	}
	key, err := box.Open(label, sealed)
	return &Pairwise{string(key)}, err
}

// Query implements rules.Store. The params are a kind, such as ppid, an account, and anything else that it should depend on.
func (p *Pairwise) Query(ctx context.Context, _ string, params []string) ([][]string, error) {
	party := trust.PartyOf(ctx)
	if party == nil || party.Policy == nil || len(params) < 2 || params[1] == "" {
		return nil, errors.New("a pairwise identifier needs a relying party and an account")
	}
	if known, ok := party.Policy.Pairwise[strings.ToLower(params[1])]; ok && params[0] == "ppid" {
		return [][]string{{known}}, nil
	}
	return [][]string{{secret.Next(p.key, fmt.Sprintf("%q %q", party.Primary(), params))}}, nil
}
