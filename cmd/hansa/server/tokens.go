package server

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"log/slog"
	"slices"
	"time"

	"hansa/deploy"
	"hansa/federation"
	"hansa/federation/broker"
	"hansa/internal/database"
	"hansa/internal/seal"
	"hansa/internal/signin"
	"hansa/sts"
	"hansa/sts/keys"
)

// builtIn returns the token service's settings for Hansa's own parties and clients. The
// broker's key is only a stand-in, since it is not known until the server runs.
func (s *Settings) builtIn() sts.Config {
	return sts.Config{URL: s.URL, Parties: s.parties(), Clients: []sts.Client{
		{ID: signin.BrokerClient, Key: make(ed25519.PublicKey, ed25519.PublicKeySize), JobGrants: true, Admin: true},
		s.portalClient(),
		{ID: signin.CLIClient, Name: "the hansa command", RedirectURIs: []string{"http://127.0.0.1/callback"}, Offline: true},
	}}
}

func (s *Server) tokenSettings(c *Settings) sts.Config {
	cfg := c.Tokens.Config
	cfg.URL, cfg.BehindProxy, cfg.HTTP = s.Settings.URL, s.Settings.BehindProxy, s.HTTP
	cfg.Clients = slices.Clone(cfg.Clients)
	cfg.Clients[0].Key = broker.Key(s.box).Public()
	cfg.Clients[1].Key = cfg.Clients[0].Key
	return cfg
}

// parties returns the token service's view of the broker and the sites.
func (s *Settings) parties() []sts.Party {
	parties := []sts.Party{{
		Name: "Hansa", Identifier: signin.BrokerResource, DiscoveryIssuer: true,
		Clients: []string{signin.CLIClient, signin.BrokerClient, signin.PortalClient}, Agents: true,
	}}
	for _, site := range s.Sites {
		if !site.SAML() {
			parties = append(parties, siteParty(site))
		}
	}
	return parties
}

// hadoopTokenLife is short because the token cannot be narrowed, and Hadoop logs one that it refuses.
const hadoopTokenLife = 10 * time.Minute

func siteParty(site federation.Site) sts.Party {
	party := sts.Party{
		Name: "Site " + site.Name, Identifier: signin.SiteResource(site.Name), Audience: site.Audience(),
		DiscoveryIssuer: true, Clients: []string{signin.BrokerClient},
	}
	if site.CopiedKeys {
		party.Key = keys.Pinned
	}
	switch site.Cloud {
	case federation.AWS:
		party.Claims = map[string]string{"amr": "groups"} // the one list that a trust policy can test
	case federation.Hadoop:
		party.Pinned, party.Accounts, party.Lifetime = true, site.Hadoop.Users, hadoopTokenLife
	}
	return party
}

// PinnedCertificate returns the certificate of the key that signs a Hadoop site's tokens.
func (s *Settings) PinnedCertificate(ctx context.Context, site string) (certificate []byte, err error) {
	err = s.WithDatabase(ctx, s.Database.STS, func(db *database.DB) error {
		box, err := seal.Load(s.MasterKey)
		if err == nil {
			certificate, err = sts.PinnedCertificate(ctx, sts.Config{URL: s.URL}, db, box, signin.SiteResource(site))
		}
		return err
	})
	return certificate, err
}

// Issuer returns the server as a site's cloud sees it. The key that signs now comes first.
func (s *Settings) Issuer(ctx context.Context, site *federation.Site) (issuer deploy.Issuer, err error) {
	err = s.WithTokenService(ctx, func(service *sts.Server) error {
		identifier := signin.SiteResource(site.Name)
		if site.SAML() {
			identifier = site.Audience()
		}
		party, err := service.Trust.Party(identifier)
		if err != nil {
			return err
		}
		line := cmp.Or(party.Key, keys.Pinned) // a cloud that fetches the rolling keys needs no copy
		if party.Pinned {
			line = keys.Own(identifier)
		}
		if _, err := service.Pipeline.Keys.Signer(ctx, line); err != nil { // which makes the first
			return err
		}
		inUse, err := service.Pipeline.Keys.Published(ctx, line)
		issuer = deploy.Issuer{URL: s.URL, Entity: service.Pipeline.Entity, Keys: keys.JWKS(inUse).Keys}
		return err
	})
	return issuer, err
}

// OwnKeyParty returns the identifier of a site that has a signing key of its own.
func (s *Settings) OwnKeyParty(name string) (identifier string, ok bool) {
	site := s.Site(name)
	return signin.SiteResource(name), site != nil && siteParty(*site).Pinned
}

// WithTokenService gives use a token service that does not serve, whether or not the server is running.
func (s *Settings) WithTokenService(ctx context.Context, use func(*sts.Server) error) error {
	return s.WithDatabase(ctx, s.Database.STS, func(db *database.DB) error {
		box, err := seal.Load(s.MasterKey)
		if err != nil {
			return err
		}
		service, err := sts.New(ctx, s.Tokens.Config, db, box, slog.New(slog.DiscardHandler))
		if err != nil {
			return err
		}
		return use(service)
	})
}
