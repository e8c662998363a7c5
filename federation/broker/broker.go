// Package broker takes jobs from people, keeps them in the database, leases their
// tasks to agents, and gets those agents narrow credentials. It never sees data
// and signs no token.
package broker

import (
	"context"
	"crypto/ed25519"
	"embed"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"hansa/federation"
	"hansa/federation/ledger"
	"hansa/federation/partner"
	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/internal/seal"
	"hansa/internal/signin"
)

//go:embed migrations
var migrations embed.FS

// Options are what a Broker is built from.
type Options struct {
	URL    string // of the token service
	Config *federation.Config
	DB     *database.DB // with the table of package backup
	Box    *seal.Box
	HTTP   *http.Client // to the token service and the clouds' exchanges
	Log    *slog.Logger
}

// A Broker serves the API. Jobs move only while Run runs.
type Broker struct {
	http.Handler

	config   atomic.Pointer[federation.Config]
	policy   policy
	url      string
	db       *database.DB
	box      *seal.Box
	http     *http.Client
	log      *slog.Logger
	key      ed25519.PrivateKey
	tokens   *signin.Service
	verifier *signin.Verifier
	bell     bell
	records  sync.Map     // of the jobs that this node runs, by id
	atWork   atomic.Int64 // tasks, as last counted
	restored atomic.Bool  // and not yet released
}

// Migrate creates or updates the broker's tables.
func Migrate(ctx context.Context, db *database.DB) error {
	if err := audit.Migrate(ctx, db); err != nil {
		return err
	}
	if err := ledger.Migrate(ctx, db); err != nil {
		return err
	}
	if err := partner.Migrate(ctx, db); err != nil {
		return err
	}
	return db.Migrate(ctx, "broker", migrations)
}

// New returns a broker. The token service need not be up yet.
func New(ctx context.Context, o Options) (*Broker, error) {
	if err := Migrate(ctx, o.DB); err != nil {
		return nil, err
	}
	b := &Broker{url: o.URL, db: o.DB, box: o.Box, http: o.HTTP, log: o.Log, key: Key(o.Box)}
	b.policy.settings = o.Config
	if err := b.refresh(ctx); err != nil {
		return nil, err
	}
	if err := b.noteHold(ctx); err != nil {
		return nil, err
	}
	if o.DB.Shared() {
		b.bell.outbox = make(chan topic, 1024)
	}
	b.tokens = signin.NewService(o.HTTP, o.URL, signin.BrokerClient, b.key)
	b.verifier = signin.NewVerifier(o.HTTP, o.URL, signin.BrokerResource)
	b.Handler = b.routes()
	return b, nil
}

// Key returns what the broker proves itself with. It follows from the master key, so that a node
// of the token service knows it without the broker's database.
func Key(box *seal.Box) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(box.Derive("the broker's client key"))
}

// Service returns a client of the token service that proves itself with the broker's key.
func (b *Broker) Service(id string) *signin.Service {
	return signin.NewService(b.http, b.url, id, b.key)
}

// Policy returns the settings that are in force.
func (b *Broker) Policy() *federation.Config { return b.config.Load() }

func (b *Broker) lease() time.Duration { return time.Duration(b.config.Load().Lease) }

func now() int64 { return time.Now().UnixMilli() }

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}
