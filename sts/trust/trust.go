// Package trust knows the token service's relying parties and clients: those
// in its configuration, and the clients that were registered while it ran.
package trust

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"hansa/internal/database"
	"hansa/sts/identity"
)

//go:embed migrations
var migrations embed.FS

// Set is a valid configuration of parties and clients. It never changes.
type Set struct {
	parties map[string]Party // by canonical identifier
	clients map[string]Client
	// listed has each configured party once, and federations those that stand for many.
	listed, federations []Party
	sources             []*Source
	passwords           bool
}

// Invalid is what is wrong with one of the parties or clients given to NewSet.
type Invalid struct {
	IsClient bool
	Index    int
	Name     string
	Err      error
}

func (e *Invalid) Error() string {
	return fmt.Sprintf("%s %q: %v", map[bool]string{true: "client", false: "party"}[e.IsClient], e.Name, e.Err)
}

func (e *Invalid) Unwrap() error { return e.Err }

// NewSet checks a configuration, fills in its defaults and adds the built-in parties.
// Metadata is kept fresh for the parties, and for any more sources.
func NewSet(parties []Party, clients []Client, more ...*Source) (*Set, error) {
	set := &Set{parties: map[string]Party{}, clients: map[string]Client{}, sources: slices.Clone(more)}
	admin := Party{Name: "the admin API", Identifier: AdminResource, Audience: AdminResource, Lifetime: 5 * time.Minute, Backdate: time.Minute}
	userinfo := Party{Name: "userinfo", Identifier: UserinfoResource, Audience: UserinfoResource, Lifetime: time.Hour, Backdate: time.Minute}
	for i, client := range clients {
		if err := set.addClient(client); err != nil {
			return nil, &Invalid{true, i, client.ID, err}
		}
		if client.Admin {
			admin.Clients = append(admin.Clients, client.ID)
		}
		if client.SignsPeopleIn() {
			userinfo.Clients = append(userinfo.Clients, client.ID)
		}
	}
	set.parties[AdminResource], set.parties[UserinfoResource] = admin, userinfo
	for i, party := range parties {
		party.Name = cmp.Or(party.Name, party.Identifier)
		if err := set.addParty(party); err != nil {
			return nil, &Invalid{false, i, party.Name, err}
		}
	}
	// An ID token is for its client's id, and a cloud would take it for an access token.
	for _, p := range parties {
		if p.Policy != nil {
			continue
		}
		if i := slices.IndexFunc(clients, func(c Client) bool { return c.ID == cmp.Or(p.Audience, p.Identifier) }); i >= 0 {
			return nil, &Invalid{true, i, clients[i].ID, errors.New("the id is the audience of a site or of the broker")}
		}
	}
	return set, nil
}

func (s *Set) addClient(client Client) error {
	if _, taken := s.clients[client.ID]; taken {
		return errors.New("it is listed twice")
	}
	client.Name = cmp.Or(client.Name, client.ID)
	client.RedirectURIs = slices.Clone(client.RedirectURIs)
	s.clients[client.ID] = client
	return client.check()
}

func (s *Set) addParty(party Party) error {
	party.Lifetime, party.Backdate = cmp.Or(party.Lifetime, time.Hour), cmp.Or(party.Backdate, time.Minute)
	party.Clients, party.Claims, party.Accounts = slices.Clone(party.Clients), maps.Clone(party.Claims), maps.Clone(party.Accounts)
	if s.listed = append(s.listed, party); party.XML != nil {
		s.sources, s.passwords = append(s.sources, party.XML.Source), s.passwords || party.Passwords
	}
	if party.Identifier == "" && party.XML != nil && party.XML.Source != nil {
		s.federations = append(s.federations, party)
		return party.check(s.clients)
	}
	for _, identifier := range append([]string{party.Identifier}, party.Aliases...) {
		if audience := party.as(identifier).Audience; party.PrefixAudience && audience != identifier {
			party.Aliases = append(slices.Clip(party.Aliases), audience) // by which its tokens are known when they come back
		}
	}
	own := map[string]bool{}
	for _, identifier := range append([]string{party.Identifier}, party.Aliases...) {
		key, _ := canonical(identifier)
		if key == "" {
			return fmt.Errorf("the identifier %q is not a URI", identifier)
		}
		if other, taken := s.parties[key]; taken && !own[key] {
			return fmt.Errorf("the identifier %s already belongs to %s", identifier, other.Name)
		} else if !taken {
			s.parties[key], own[key] = party.as(identifier), true
		}
	}
	return party.as(party.Identifier).check(s.clients)
}

// Party returns the party with the longest identifier that covers resource,
// or a refusal.
func (s *Set) Party(resource string) (Party, error) {
	key, delimiter := canonical(resource)
	for key != "" {
		if party, ok := s.parties[key]; ok {
			return party, nil
		}
		key = key[:max(strings.LastIndex(key, delimiter), 0)]
	}
	return Party{}, identity.Refuse("no relying party has the identifier %.200q", resource)
}

// Parties returns the configured parties, in order.
func (s *Set) Parties() []Party { return s.listed }

// Registry is the current Set and the registered clients. It is safe for
// concurrent use.
type Registry struct {
	db  *database.DB
	set atomic.Pointer[Set]

	fetched sync.Map // a *document by Source.key
	changed chan struct{}
}

// Open migrates the table of registered clients.
func Open(ctx context.Context, db *database.DB, set *Set) (*Registry, error) {
	r := &Registry{db: db, changed: make(chan struct{}, 1)}
	r.Use(set)
	return r, db.Migrate(ctx, "sts/trust", migrations)
}

// Use replaces the configuration.
func (r *Registry) Use(set *Set) {
	r.set.Store(set)
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// Party is Set.Party for the current configuration.
func (r *Registry) Party(resource string) (Party, error) { return r.set.Load().Party(resource) }

// Parties is Set.Parties for the current configuration.
func (r *Registry) Parties() []Party { return r.set.Load().listed }

// TakesPasswords reports whether some party asks for WS-Trust by password.
func (r *Registry) TakesPasswords() bool { return r.set.Load().passwords }

// Clients returns the configured clients, by id.
func (r *Registry) Clients() []Client {
	return slices.SortedFunc(maps.Values(r.set.Load().clients), func(a, b Client) int { return cmp.Compare(a.ID, b.ID) })
}

// Own returns the party that has a client's id among its identifiers. Its rules
// decide who may sign in to the client, and what ID tokens say.
func (r *Registry) Own(client Client) (party Party, ok bool) {
	key, _ := canonical(client.ID)
	party, ok = r.set.Load().parties[key]
	return party, ok && party.Policy != nil && party.Is(client.ID)
}

// Client returns the client with that id, or a refusal. A configured client
// hides a registered one.
func (r *Registry) Client(ctx context.Context, id string) (Client, error) {
	if client, ok := r.set.Load().clients[id]; ok {
		return client, nil
	}
	// A stranger's text is neither sent to the database nor repeated on a page.
	if !idForm.MatchString(id) {
		return Client{}, identity.Refuse("the client id is missing or malformed")
	}
	client := Client{ID: id, registered: true}
	var der []byte
	err := r.db.QueryRow(ctx, `SELECT name, public_key FROM sts_clients WHERE id = $1`, id).Scan(&client.Name, &der)
	if errors.Is(err, sql.ErrNoRows) {
		return Client{}, identity.Refuse("there is no client %q", id)
	}
	if err == nil {
		client.Key, err = x509.ParsePKIXPublicKey(der)
	}
	return client, err
}

// Register adds or replaces a client that acts only for itself. It returns a
// refusal for a client that is invalid or configured.
func (r *Registry) Register(ctx context.Context, tx *database.Tx, id, name string, key crypto.PublicKey) error {
	if err := r.checkRegistrable(id); err != nil {
		return err
	}
	client := Client{ID: id, Name: cmp.Or(name, id), Key: key}
	if err := client.check(); err != nil {
		return identity.Refuse("client %s: %s", id, err)
	}
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return identity.Refuse("client %s needs a public key", id)
	}
	_, err = tx.Exec(ctx, `INSERT INTO sts_clients VALUES ($1, $2, $3)
		ON CONFLICT (id) DO UPDATE SET name = $2, public_key = $3`, id, client.Name, der)
	return err
}

// Remove deletes a registered client, if there is one.
func (r *Registry) Remove(ctx context.Context, tx *database.Tx, id string) error {
	if err := r.checkRegistrable(id); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `DELETE FROM sts_clients WHERE id = $1`, id)
	return err
}

func (r *Registry) checkRegistrable(id string) error {
	if _, ok := r.set.Load().clients[id]; ok {
		return identity.Refuse("client %s belongs to the configuration", id)
	}
	if err := (Client{ID: id, Name: id}).check(); err != nil {
		return identity.Refuse("client %.128q: %s", id, err)
	}
	return nil
}
