package trust

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sync/errgroup"

	"hansa/sts/identity"
	"hansa/sts/metadata"
)

// RefreshEvery is how often metadata is fetched again.
const RefreshEvery = time.Hour

// A Source is where metadata comes from.
type Source struct {
	URL     string
	Signers []*x509.Certificate // one of whom must have signed it, if there are any

	file *document // in place of a URL
}

// FileSource returns the Source for a file that has been read.
func FileSource(entities []*metadata.Entity) *Source { return &Source{file: newDocument(entities, "")} }

// key tells apart what was checked against different signers.
func (s *Source) key() string {
	hash := sha256.New()
	for _, signer := range s.Signers {
		hash.Write(signer.Raw)
	}
	return fmt.Sprintf("%s %.8x", s.URL, hash.Sum(nil))
}

type document struct {
	entities map[string]*metadata.Entity
	digest   string
}

func newDocument(entities []*metadata.Entity, digest string) *document {
	d := &document{map[string]*metadata.Entity{}, digest}
	for _, e := range entities {
		if d.entities[e.ID] == nil { // of an entity from two sources, the first counts
			d.entities[e.ID] = e
		}
	}
	return d
}

func (r *Registry) document(s *Source) (*document, error) {
	if s.URL == "" {
		return s.file, nil
	}
	if d, ok := r.fetched.Load(s.key()); ok {
		return d.(*document), nil
	}
	return nil, fmt.Errorf("the metadata at %s has not been loaded", s.URL)
}

// Entities returns what a source describes now, by identifier. Do not change it.
func (r *Registry) Entities(s *Source) (map[string]*metadata.Entity, error) {
	d, err := r.document(s)
	if err != nil {
		return nil, err
	}
	return d.entities, nil
}

// XMLParty returns the open party that takes SAML tokens for an identifier, with its
// metadata as it is now. A configured party hides a federation's entity.
func (r *Registry) XMLParty(identifier string, now time.Time) (Party, error) {
	set := r.set.Load()
	party, err := set.Party(identifier)
	switch {
	case err != nil:
		party, err = r.member(set.federations, identifier, err)
	case party.Closed != "":
		err = party.CheckOpen()
	case party.XML == nil:
		err = identity.Refuse("%s does not take SAML tokens", party.Name)
	case party.XML.Source != nil:
		party, err = r.described(party)
	}
	if err == nil && !party.XML.ValidUntil.IsZero() && !now.Before(party.XML.ValidUntil) {
		err = identity.Refuse("the metadata of %s expired at %s", party.Name, party.XML.ValidUntil.Format(time.RFC3339))
	}
	return party, err
}

// described takes only the entity that the party was configured as, so that its
// metadata cannot claim another's identifier.
func (r *Registry) described(party Party) (Party, error) {
	d, err := r.document(party.XML.Source)
	if err != nil {
		return party, err
	}
	for _, identifier := range append([]string{party.Identifier}, party.Aliases...) {
		if e := d.entities[identifier]; e != nil {
			return withEntity(party, e)
		}
	}
	return party, identity.Refuse("the metadata of %s no longer describes it", party.Name)
}

func (r *Registry) member(federations []Party, identifier string, unknown error) (Party, error) {
	var unloaded error
	for _, party := range federations {
		d, err := r.document(party.XML.Source)
		if unloaded = cmp.Or(unloaded, err); unloaded == nil && d.entities[identifier] != nil {
			party.Name = cmp.Or(d.entities[identifier].Name, identifier)
			party.Identifier, party.Audience = identifier, identifier
			return withEntity(party, d.entities[identifier])
		}
	}
	return Party{}, cmp.Or(unloaded, unknown)
}

func withEntity(party Party, e *metadata.Entity) (Party, error) {
	if e.Problem != "" {
		return party, identity.Refuse("the metadata of %s cannot be used: %s", party.Name, e.Problem)
	}
	party.XML = party.XML.With(e)
	return party, nil
}

// Watch keeps all metadata up to date until ctx ends. After a failure the
// last good copy stays, for as long as it says that it is valid.
func (r *Registry) Watch(ctx context.Context, hc *http.Client, now func() time.Time, log *slog.Logger) {
	for {
		wanted := map[string]*Source{}
		for _, source := range r.set.Load().sources {
			if source != nil && source.URL != "" {
				wanted[source.key()] = source
			}
		}
		for key := range r.fetched.Range {
			if wanted[key.(string)] == nil {
				r.fetched.Delete(key)
			}
		}
		// One source that is slow must not hold up the rest.
		var group errgroup.Group
		group.SetLimit(8)
		for _, source := range wanted {
			group.Go(func() error {
				if err := r.refresh(ctx, hc, source, now()); err != nil && ctx.Err() == nil {
					log.ErrorContext(ctx, "cannot refresh metadata; will try again", "url", source.URL, "error", err)
				}
				return nil
			})
		}
		_ = group.Wait()
		select {
		case <-ctx.Done():
			return
		case <-r.changed:
		case <-time.After(time.Minute):
		}
	}
}

// refresh takes up what any node has stored, and fetches again if that is old.
func (r *Registry) refresh(ctx context.Context, hc *http.Client, s *Source, now time.Time) error {
	var digest, etag string
	var checked int64
	err := r.db.QueryRow(ctx, `SELECT digest, etag, checked_at FROM sts_metadata WHERE source = $1`, s.key()).Scan(&digest, &etag, &checked)
	if errors.Is(err, sql.ErrNoRows) {
		return r.fetch(ctx, hc, s, "", now)
	}
	if held, _ := r.document(s); err == nil && (held == nil || held.digest != digest) {
		err = r.loadStored(ctx, s)
	}
	if err != nil || now.Sub(time.UnixMilli(checked)) < RefreshEvery {
		return err
	}
	return r.fetch(ctx, hc, s, etag, now)
}

func (r *Registry) loadStored(ctx context.Context, s *Source) error {
	var digest string
	var body []byte
	if err := r.db.QueryRow(ctx, `SELECT digest, body FROM sts_metadata WHERE source = $1`, s.key()).Scan(&digest, &body); err != nil {
		return err
	}
	text, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return err
	}
	entities, err := metadata.Read(text, s.Signers)
	if err == nil {
		r.fetched.Store(s.key(), newDocument(entities, digest))
	}
	return err
}

func (r *Registry) fetch(ctx context.Context, hc *http.Client, s *Source, etag string, now time.Time) error {
	var body bytes.Buffer
	packer, hash := gzip.NewWriter(&body), sha256.New()
	entities, etag, err := metadata.Fetch(ctx, hc, s.URL, etag, s.Signers, io.MultiWriter(packer, hash))
	if errors.Is(err, metadata.ErrUnchanged) {
		_, err = r.db.Exec(ctx, `UPDATE sts_metadata SET checked_at = $2 WHERE source = $1`, s.key(), now.UnixMilli())
		return err
	}
	if err := cmp.Or(err, packer.Close()); err != nil {
		return err
	}
	if !slices.ContainsFunc(entities, func(e *metadata.Entity) bool { return e.ValidUntil.IsZero() || now.Before(e.ValidUntil) }) {
		return errors.New("the metadata there has expired")
	}
	digest := fmt.Sprintf("%x", hash.Sum(nil))
	defer r.fetched.Store(s.key(), newDocument(entities, digest)) // once the other nodes can have it too, and even if they cannot
	_, err = r.db.Exec(ctx, `INSERT INTO sts_metadata VALUES ($1, $2, $3, $4, $5) ON CONFLICT (source)
		DO UPDATE SET digest = $2, etag = $3, checked_at = $4, body = $5`, s.key(), digest, etag, now.UnixMilli(), body.Bytes())
	return err
}
