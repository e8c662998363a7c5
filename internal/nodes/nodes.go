// Package nodes holds what the servers that share a database know of each other.
package nodes

import (
	"context"
	"embed"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"hansa/internal/database"
)

//go:embed migrations
var migrations embed.FS

const (
	// Pulse is how often a node should say that it is Present.
	Pulse = 10 * time.Second
	gone  = 6 * Pulse
)

// A Node is one running server.
type Node struct {
	ID      string `json:"id"`
	Name    string `json:"name"` // its host and port
	Version string `json:"version"`
	// Settings holds a digest of each thing that all nodes should have alike, by its name.
	Settings map[string]string `json:"-"`
	Seen     time.Time         `json:"seen"`
}

type stored struct {
	Node
	Settings map[string]string `json:"settings"`
}

// Migrate creates or updates the tables.
func Migrate(ctx context.Context, db *database.DB) error { return db.Migrate(ctx, "nodes", migrations) }

// Present records that n is running, and forgets those that have fallen silent.
func (n Node) Present(ctx context.Context, db *database.DB) error {
	details, err := json.Marshal(stored{n, n.Settings})
	if err != nil {
		return err
	}
	if _, err := db.Exec(ctx, `DELETE FROM nodes WHERE seen < $1`, time.Now().Add(-gone).UnixMilli()); err != nil {
		return err
	}
	_, err = db.Exec(ctx, `INSERT INTO nodes VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET details = $2, seen = $3`, n.ID, string(details), time.Now().UnixMilli())
	return err
}

// Leave records that n has stopped.
func (n Node) Leave(ctx context.Context, db *database.DB) error {
	_, err := db.Exec(ctx, `DELETE FROM nodes WHERE id = $1`, n.ID)
	return err
}

// List returns the nodes that were present lately.
func List(ctx context.Context, db *database.DB) ([]Node, error) {
	return database.All(ctx, db, func(row database.Row) (Node, error) {
		var details []byte
		var seen int64
		var s stored
		err := row.Scan(&details, &seen)
		if err == nil {
			err = json.Unmarshal(details, &s)
		}
		s.Node.Settings, s.Seen = s.Settings, time.UnixMilli(seen).UTC()
		return s.Node, err
	}, `SELECT details, seen FROM nodes WHERE seen >= $1 ORDER BY id`, time.Now().Add(-gone).UnixMilli())
}

// Differences names what n has otherwise than other.
func (n Node) Differences(other Node) (names []string) {
	all := maps.Clone(n.Settings)
	maps.Copy(all, other.Settings)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if n.Settings[name] != other.Settings[name] {
			names = append(names, name)
		}
	}
	if n.Version != other.Version {
		names = append(names, "the version, "+n.Version)
	}
	return names
}
