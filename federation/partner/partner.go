// Package partner keeps the organisations that have asked to join a server, and establishes how far
// each is proven. It also does the asking, for a server that joins another.
//
// A request makes the server dial nothing. Only an operator's check or approval does.
package partner

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"hansa/federation"
	"hansa/internal/audit"
	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/internal/network"
)

//go:embed migrations
var migrations embed.FS

// The states of a Partner.
const (
	Asked    = "asked"
	Approved = "approved"
	Declined = "declined"
	Ended    = "ended"
)

const (
	// Anyone may ask, so what waits for an operator is bounded.
	maxWaiting  = 100
	requestLife = 30 * 24 * time.Hour
)

// ErrFull means that too many requests are waiting.
var ErrFull = fmt.Errorf("%d requests to join are waiting already; ask the server's operator to decline some", maxWaiting)

// Migrate creates or updates the tables.
func Migrate(ctx context.Context, db *database.DB) error {
	return db.Migrate(ctx, "partner", migrations)
}

// A Request asks to join.
type Request struct {
	Name    string   `json:"name" doc:"The organisation's"`
	URL     string   `json:"url" maxLength:"300" doc:"A host that it controls, such as https://sso.example.org"`
	Contact string   `json:"contact,omitempty" maxLength:"200"`
	Pins    []string `json:"pins,omitempty" maxItems:"4" doc:"Keys that the host may show, each as sha256: and the digest of its SubjectPublicKeyInfo in hexadecimal"`
}

// A Challenge is the answer to a Request.
type Challenge struct {
	ID     string `json:"id"`
	Answer string `json:"answer" doc:"Serve this at /.well-known/hansa-partner/ID, for as long as the partnership lasts"`
}

// A Partner is a Request as it stands.
type Partner struct {
	ID string `json:"id"`
	Request
	Standing
	Asked   time.Time `json:"asked"`
	Checked time.Time `json:"checked,omitzero"`

	answer   string
	answered time.Time
}

// Standing is what became of a Request.
type Standing struct {
	State string           `json:"state" enum:"asked,approved,declined,ended,replaced"`
	Proof federation.Proof `json:"proof"`
	Why   string           `json:"why,omitempty" doc:"What keeps it from the next level"`
}

// A Registry is a server's partners. Its methods' mistakes are *config.Error.
type Registry struct {
	DB     *database.DB
	HTTP   *http.Client
	Config *federation.Config
	// Actor is who acts, for the audit trail.
	Actor string
}

var pinForm = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

func (r *Request) check(c *federation.Config) error {
	r.URL = strings.TrimRight(r.URL, "/")
	if err := network.CheckURL(r.URL); err != nil {
		return config.Within("url", err)
	}
	// Operators judge a request by its host, so that must read as it resolves.
	switch u, _ := url.Parse(r.URL); {
	case r.URL != u.Scheme+"://"+u.Host || strings.ContainsFunc(u.Host, func(c rune) bool { return c > unicode.MaxASCII }):
		return config.Errorf("url", "should be a host in ASCII and nothing more, such as https://sso.example.org")
	case r.Name == c.Organisation || r.Name == "local" || c.Declared(r.Name).Internal:
		return config.Errorf("name", "%s is taken at this server; set another `organisation`", r.Name)
	case strings.ContainsFunc(r.Contact, func(c rune) bool { return unicode.Is(unicode.C, c) }):
		return config.Errorf("contact", "should be one line of text")
	case slices.ContainsFunc(r.Pins, func(pin string) bool { return !pinForm.MatchString(pin) }):
		return config.Errorf("pins", "each should be sha256: and 64 hexadecimal digits in lower case")
	}
	return config.Within("name", config.CheckName(r.Name))
}

// Receive takes a stranger's request, which changes nothing for a partner of the same name.
func (r Registry) Receive(ctx context.Context, req Request) (Challenge, error) {
	if err := req.check(r.Config); err != nil {
		return Challenge{}, err
	}
	c := Challenge{ID: strings.ToLower(rand.Text()[:16]), Answer: rand.Text()}
	return c, r.change(ctx, "partner.ask", Partner{ID: c.ID, Request: req}, func(tx *database.Tx) error {
		if _, err := tx.Exec(ctx, `DELETE FROM partners WHERE state IN ('asked', 'declined') AND asked < $1`, time.Now().Add(-requestLife).UnixMilli()); err != nil {
			return err
		}
		var waiting int
		if err := tx.QueryRow(ctx, `SELECT COUNT(*) FROM partners WHERE state = 'asked'`).Scan(&waiting); err != nil {
			return err
		} else if waiting >= maxWaiting {
			return ErrFull
		}
		_, err := tx.Exec(ctx, `INSERT INTO partners VALUES ($1, $2, $3, $4, $5, $6, $7, 'asked', 'permissive', 'it has not been checked', 0, 0)`,
			c.ID, req.Name, req.URL, req.Contact, strings.Join(req.Pins, " "), c.Answer, time.Now().UnixMilli())
		return err
	})
}

func (r Registry) change(ctx context.Context, action string, p Partner, do func(*database.Tx) error) error {
	return r.DB.Tx(ctx, func(tx *database.Tx) error {
		if err := tx.Lock(ctx, "partners"); err != nil {
			return err
		}
		if err := do(tx); err != nil {
			return err
		}
		return audit.Write(ctx, tx, audit.Event{Action: action, Actor: r.Actor, Target: p.Name,
			Detail: map[string]string{"request": p.ID, "url": p.URL, "proof": max(p.Proof, federation.Permissive).String(), "pins": strings.Join(p.Pins, " ")}})
	})
}

func (r Registry) where(ctx context.Context, condition string, args ...any) ([]Partner, error) {
	return database.All(ctx, r.DB, func(row database.Row) (p Partner, err error) {
		var pins string
		var proof []byte
		var asked, checked, answered int64
		if err := row.Scan(&p.ID, &p.Name, &p.URL, &p.Contact, &pins, &p.answer, &asked, &p.State, &proof, &p.Why, &checked, &answered); err != nil {
			return p, err
		}
		if p.Pins, p.Asked, p.answered = strings.Fields(pins), time.UnixMilli(asked).UTC(), time.UnixMilli(answered); checked > 0 {
			p.Checked = time.UnixMilli(checked).UTC()
		}
		return p, p.Proof.UnmarshalText(proof)
	}, `SELECT id, name, url, contact, pins, answer, asked, state, proof, why, checked, answered FROM partners WHERE `+condition+` ORDER BY name, asked`, args...)
}

// List returns the partners, past and present, and the requests that wait.
func (r Registry) List(ctx context.Context) ([]Partner, error) {
	return r.where(ctx, `state IN ('asked', 'approved', 'ended')`)
}

// Proofs returns federation.Config.Partners.
func (r Registry) Proofs(ctx context.Context) (map[string]federation.Proof, error) {
	all, err := r.where(ctx, `state IN ('approved', 'ended')`)
	proofs := map[string]federation.Proof{}
	for _, p := range all {
		if proofs[p.Name] = p.Proof; p.State == Ended {
			proofs[p.Name] = federation.NoPartner
		}
	}
	return proofs, err
}

// ErrUnknown means that no request has an id.
var ErrUnknown = errors.New("there is no such request to join; one that waits for 30 days is dropped")

// Standing tells whoever knows a request's id what became of it.
func (r Registry) Standing(ctx context.Context, id string) (Standing, error) {
	found, err := r.where(ctx, `id = $1`, id)
	if err == nil && len(found) == 0 {
		err = ErrUnknown
	}
	if err != nil {
		return Standing{}, err
	}
	return found[0].Standing, nil
}

// Find returns the one request in some states that has an id or a name.
func (r Registry) Find(ctx context.Context, key string, states ...string) (Partner, error) {
	found, err := r.where(ctx, `(id = $1 OR name = $1)`, key)
	switch found = slices.DeleteFunc(found, func(p Partner) bool { return !slices.Contains(states, p.State) }); {
	case err != nil:
		return Partner{}, err
	case len(found) == 0:
		return Partner{}, &config.Error{Err: fmt.Errorf("no partner %q is %s; `hansa partners list` shows them", key, strings.Join(states, " or "))}
	case len(found) > 1:
		return Partner{}, &config.Error{Err: fmt.Errorf("%d requests have the name %s, which anyone can claim; compare them in `hansa partners list`, and give an id", len(found), key)}
	}
	return found[0], nil
}

// Approve checks a request and accepts it, in place of any earlier one of that name.
func (r Registry) Approve(ctx context.Context, key string) (Partner, error) {
	p, err := r.Find(ctx, key, Asked)
	if err == nil {
		err = p.check(r.Config)
	}
	if err == nil {
		p, err = r.Check(ctx, p.ID)
	}
	if err != nil {
		return p, err
	}
	return r.move(ctx, "partner.approve", p, Approved)
}

// Decline turns a request down.
func (r Registry) Decline(ctx context.Context, key string) (Partner, error) {
	p, err := r.Find(ctx, key, Asked)
	if err != nil {
		return p, err
	}
	return r.move(ctx, "partner.decline", p, Declined)
}

// End ends a partnership. Every running broker acts on that within seconds.
func (r Registry) End(ctx context.Context, key string) (Partner, error) {
	p, err := r.Find(ctx, key, Approved)
	if err != nil {
		return p, err
	}
	return r.move(ctx, "partner.end", p, Ended)
}

func (r Registry) move(ctx context.Context, action string, p Partner, to string) (Partner, error) {
	err := r.change(ctx, action, p, func(tx *database.Tx) error {
		if to == Approved {
			if _, err := tx.Exec(ctx, `UPDATE partners SET state = 'replaced' WHERE name = $1 AND state IN ('approved', 'ended')`, p.Name); err != nil {
				return err
			}
		}
		moved, err := database.Changed(ctx, tx, `UPDATE partners SET state = $1 WHERE id = $2 AND state = $3`, to, p.ID, p.State)
		if err == nil && !moved {
			return &config.Error{Err: fmt.Errorf("someone else has just decided on %s", p.Name)}
		}
		return err
	})
	p.State = to
	return p, err
}
