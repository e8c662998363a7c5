// Package openstack reaches Swift with a project's token from Keystone's federation.
package openstack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"hansa/adapters"
	"hansa/internal/network"
)

// Config is a site's "openstack" settings. URL and Project are needed.
type Config struct {
	URL      string `yaml:"url" json:"url"`                               // Keystone's, ending in /v3
	Project  string `yaml:"project" json:"project"`                       // by name
	Domain   string `yaml:"domain,omitempty" json:"domain,omitempty"`     // the project's, by name; default: Default
	Provider string `yaml:"provider,omitempty" json:"provider,omitempty"` // Hansa's name in Keystone; default: hansa, or hansa-saml
	Protocol string `yaml:"protocol,omitempty" json:"protocol,omitempty"` // default: openid, or saml2
	Audience string `yaml:"audience,omitempty" json:"audience,omitempty"` // default: keystone, or mod_auth_mellon's entity ID
	Token    string `yaml:"token,omitempty" json:"token,omitempty"`       // oidc, the default, or saml
	Reply    string `yaml:"reply,omitempty" json:"reply,omitempty"`       // takes SAML responses; default: mod_auth_mellon's
}

// Cloud is one project of an OpenStack.
type Cloud struct {
	Config Config
	Region string // chooses among Swift endpoints if the catalog has several
}

// Validate reports the first setting that is missing or wrong.
func (c Cloud) Validate() error {
	if err := network.CheckURL(c.Config.URL); err != nil {
		return fmt.Errorf("openstack.url: %w", err)
	}
	if err := network.CheckURL(c.ReplyURL()); err != nil {
		return fmt.Errorf("openstack.reply: %w", err)
	}
	if c.Config.Project == "" {
		return errors.New("openstack.project is missing")
	}
	return nil
}

// Audience returns the "aud" that Keystone's web server expects.
func (c Cloud) Audience() string {
	if c.Config.Token == "saml" {
		return cmp.Or(c.Config.Audience, c.LoginURL()+"/mellon/metadata")
	}
	return cmp.Or(c.Config.Audience, "keystone")
}

// Domain returns the name of the project's domain.
func (c Cloud) Domain() string { return cmp.Or(c.Config.Domain, "Default") }

// Provider returns Hansa's name in Keystone. Each kind of token has its own, since Keystone fails
// on a person who comes through one provider by two protocols.
func (c Cloud) Provider() string {
	if c.Config.Token == "saml" {
		return cmp.Or(c.Config.Provider, "hansa-saml")
	}
	return cmp.Or(c.Config.Provider, "hansa")
}

// Protocol returns the name of the provider's protocol in Keystone.
func (c Cloud) Protocol() string {
	if c.Config.Token == "saml" {
		return cmp.Or(c.Config.Protocol, "saml2")
	}
	return cmp.Or(c.Config.Protocol, "openid")
}

// LoginURL returns the address that Keystone's web server guards.
func (c Cloud) LoginURL() string {
	return c.IdentityURL() + "/OS-FEDERATION/identity_providers/" + url.PathEscape(c.Provider()) + "/protocols/" + url.PathEscape(c.Protocol()) + "/auth"
}

// Exchange signs in with id.Token and scopes the result to the project. Keystone cannot narrow a
// token any further, so it covers whatever the person's groups may do in the project.
func (c Cloud) Exchange(ctx context.Context, hc *http.Client, id adapters.Identity, _ []adapters.Access) (adapters.Credential, error) {
	keystone := c.keystone(hc)
	proof := map[string]string{"Authorization": "Bearer " + id.Token}
	if c.Config.Token == "saml" {
		cookies, err := c.postResponse(ctx, hc, id.Token)
		if err != nil {
			return adapters.Credential{}, fmt.Errorf("sign in to Keystone: %w", err)
		}
		proof = map[string]string{"Cookie": cookies}
	}
	_, header, err := gophercloud.ParseResponse(keystone.Post(ctx, c.LoginURL(), nil, nil, //nolint:bodyclose // gophercloud closes it
		&gophercloud.RequestOpts{MoreHeaders: proof}))
	if err != nil {
		return adapters.Credential{}, fmt.Errorf("sign in to Keystone: %w", keystoneError(err))
	}
	credential, err := c.scoped(tokens.Create(ctx, keystone, &tokens.AuthOptions{
		TokenID: header.Get("X-Subject-Token"),
		Scope:   tokens.Scope{ProjectName: c.Config.Project, DomainName: c.Domain()},
	}))
	if err != nil {
		err = fmt.Errorf("enter Keystone project %s: %w", c.Config.Project, err)
	}
	return credential, err
}

// IdentityURL returns the address of Keystone's API.
func (c Cloud) IdentityURL() string {
	return strings.TrimSuffix(strings.TrimSuffix(c.Config.URL, "/"), "/v3") + "/v3"
}

func (c Cloud) keystone(hc *http.Client) *gophercloud.ServiceClient {
	return &gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{HTTPClient: *hc}, Endpoint: c.IdentityURL() + "/"}
}

// scoped reads Keystone's answer to a request for a project's token.
func (c Cloud) scoped(scoped tokens.CreateResult) (adapters.Credential, error) {
	token, err := scoped.ExtractToken()
	if err != nil {
		return adapters.Credential{}, keystoneError(err)
	}
	catalog, err := scoped.ExtractServiceCatalog()
	if err != nil {
		return adapters.Credential{}, fmt.Errorf("read Keystone's catalog: %w", err)
	}
	account, err := c.swiftAccount(catalog)
	if err != nil {
		return adapters.Credential{}, err
	}
	credential := adapters.Credential{Token: token.ID, Endpoint: account, Expires: token.ExpiresAt}
	var logged struct {
		IDs []string `json:"audit_ids"`
	}
	if scoped.ExtractInto(&logged) == nil && len(logged.IDs) > 0 {
		credential.AuditID = logged.IDs[0]
	}
	return credential, nil
}

func (c Cloud) swiftAccount(catalog *tokens.ServiceCatalog) (string, error) {
	var regions, accounts []string
	for _, service := range catalog.Entries {
		for _, endpoint := range service.Endpoints {
			if service.Type == "object-store" && endpoint.Interface == "public" {
				regions, accounts = append(regions, cmp.Or(endpoint.RegionID, endpoint.Region)), append(accounts, endpoint.URL)
			}
		}
	}
	chosen := slices.Index(regions, c.Region)
	if len(accounts) == 1 {
		chosen = 0
	}
	if chosen < 0 {
		return "", adapters.Errorf(adapters.ErrInvalid, "Keystone lists no public Swift in region %q; it has %q", c.Region, regions)
	}
	if err := network.CheckURL(accounts[chosen]); err != nil {
		return "", adapters.Errorf(adapters.ErrInvalid, "Swift's address in Keystone's catalog: %w", err)
	}
	return strings.TrimSuffix(accounts[chosen], "/"), nil
}

// keystoneError keeps the words of Keystone, which answers in JSON, or of the web server before it,
// which says why it refuses a token in a header.
func keystoneError(err error) error {
	refusal, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !ok {
		return err
	}
	var body struct{ Error struct{ Message string } }
	_ = json.Unmarshal(refusal.Body, &body) // the status alone will do
	kind := adapters.StatusKind(refusal.Actual)
	if refusal.Actual == http.StatusUnauthorized {
		kind = adapters.ErrDenied
	}
	words := cmp.Or(body.Error.Message, refusal.ResponseHeader.Get("WWW-Authenticate"))
	return adapters.Errorf(kind, "%s", adapters.Words(fmt.Sprintf("%d %s %s", refusal.Actual, http.StatusText(refusal.Actual), words)))
}
