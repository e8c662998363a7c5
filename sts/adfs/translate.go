package adfs

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml"

	"hansa/internal/config"
	"hansa/sts/accounts"
	"hansa/sts/claims"
	"hansa/sts/metadata"
	"hansa/sts/settings"
	"hansa/sts/stores"
)

// An Outcome says how one thing in an export fared.
type Outcome struct {
	Kind  string   `json:"kind"`
	Name  string   `json:"name"`
	State string   `json:"state"` // open, closed or skipped
	File  string   `json:"file,omitempty"`
	Notes []string `json:"notes"`
	// Pins is set for a party that holds a copy of the signing certificate.
	Pins bool `json:"pins_certificate,omitempty"`
}

// A Translation is the files for settings.Folder, and how they came about.
type Translation struct {
	Files    map[string][]byte
	Outcomes []Outcome

	export  *Export
	clients []string // the ids that were imported
	// blocked is why no party can be opened: rules for all of them could not be carried over.
	blocked string
}

// An item is one thing on its way.
type item struct {
	Outcome
	stem    string
	files   map[string][]byte
	reasons []string // for which it must be closed
}

func (i *item) note(format string, args ...any) {
	i.Notes = append(i.Notes, fmt.Sprintf(format, args...))
}
func (i *item) close(format string, args ...any) {
	i.reasons = append(i.reasons, fmt.Sprintf(format, args...))
}

// attach adds a file unless it would be empty, and returns its name.
func (i *item) attach(suffix string, content []byte) string {
	if len(content) == 0 {
		return ""
	}
	i.files[i.stem+suffix] = content
	return i.stem + suffix
}

var notName = regexp.MustCompile(`[^a-z0-9]+`)

// Slug makes a party's name from any text.
func Slug(text string) string {
	return cmp.Or(strings.Trim(fmt.Sprintf("%.50s", notName.ReplaceAllString(strings.ToLower(text), "-")), "-"), "party")
}

func (t *Translation) begin(kind, name, suffix string) *item {
	stem := Slug(name) + suffix
	for n := 2; t.Files[stem+".yaml"] != nil; n++ {
		stem = fmt.Sprintf("%s%s-%d", Slug(name), suffix, n)
	}
	return &item{Outcome: Outcome{Kind: kind, Name: name, State: "open", Notes: []string{}}, stem: stem, files: map[string][]byte{}}
}

// finish keeps an item's file. If that would not load, it is closed, or failing that, skipped.
func (t *Translation) finish(i *item, file settings.File, closed *string) {
	if err := settings.Check(file, i.files); err != nil {
		i.close("%v", err)
	}
	if len(i.reasons) > 0 {
		*closed, i.State, i.Notes = strings.Join(i.reasons, "; "), "closed", append(i.reasons, i.Notes...)
	}
	text, err := yaml.MarshalWithOptions(file, yaml.IndentSequence(true))
	if cmp.Or(err, settings.Check(file, i.files)) != nil {
		i.State = "skipped"
	} else {
		i.File = i.attach(".yaml", text)
		maps.Copy(t.Files, i.files)
	}
	t.Outcomes = append(t.Outcomes, i.Outcome)
}

func (t *Translation) skip(kind, name, why string) {
	t.Outcomes = append(t.Outcomes, Outcome{Kind: kind, Name: name, State: "skipped", Notes: []string{why}})
}

// Translate carries over all that it can. Nothing comes out more open than it was.
func Translate(e *Export) *Translation {
	t := &Translation{Files: map[string][]byte{}, export: e}
	t.service()
	for _, c := range e.Clients {
		t.client(c)
	}
	for _, p := range e.Parties {
		t.party(p)
	}
	for _, store := range e.Stores {
		if store.Name != accounts.Directory && store.Name != stores.PairwiseName {
			t.skip("store", store.Name, fmt.Sprintf("connection strings are not exported; add this %s store under attribute_stores", store.StoreClassification))
		}
	}
	return t
}

func (t *Translation) service() {
	e, i := t.export, t.begin("service", "adfs", "")
	identity := &settings.Identity{EntityID: e.Identifier, Domain: cmp.Or(e.Domain, "DOMAIN")}
	identity.SecondFactor = i.attach(".second-factor.rules", []byte(e.AdditionalAuthenticationRules))
	if i.inspect(e.AdditionalAuthenticationRules, true); identity.SecondFactor != "" {
		i.note("whoever its rules ask for a second factor sets one up at their first sign-in; those in AD FS do not move")
	}
	for _, provider := range e.Providers {
		if provider.Identifier == claims.ADAuthority {
			identity.Acceptance = i.attach(".acceptance.rules", []byte(provider.AcceptanceTransformRules+"\n"))
		} else {
			t.skip("provider", provider.Name, "its keys and addresses are not exported; add it under providers")
		}
	}
	if err := settings.Check(settings.File{Identity: identity}, i.files); err != nil {
		i.close("%v", err)
		identity.Acceptance, identity.SecondFactor = "", ""
	}
	i.note("add the directory under providers; until then people sign in with local accounts, which rules see as %s\\NAME", identity.Domain)
	i.note("every address counts as outside the corporate network until identity.intranet lists it")
	i.note("WS-Trust and the password grant are off until a party sets `passwords: true`")
	t.finish(i, settings.File{Identity: identity}, &t.blocked)
}

func (t *Translation) client(c client) {
	if slices.Contains(t.clients, c.Identifier) {
		return
	}
	i := t.begin("client", c.Name, "-client")
	// AD FS allows all of these to every client.
	out := []settings.Client{{ID: c.Identifier, Title: c.Name, FrontLogout: c.LogoutURI, Hybrid: true, NoPKCE: !c.Confidential, ReusesAssertions: len(c.JWTSigningKey) > 0}}
	for n, certificate := range c.JWTSigningKey {
		out[0].Key = append(out[0].Key, i.attach(fmt.Sprintf(".key-%d.pem", n+1), settings.EncodeCertificates(certificate)))
	}
	if c.Confidential && len(c.JWTSigningKey) == 0 {
		// Nothing has this hash, so the client cannot become a public one by mistake.
		out[0].SecretSHA256 = strings.Repeat("f", 64)
		i.close("AD FS does not give out its secret; set key, or secret_sha256 to what `printf %%s SECRET | sha256sum` prints")
	}
	for _, uri := range c.RedirectURI {
		probe := settings.Client{ID: "probe", SecretSHA256: map[bool]string{true: strings.Repeat("f", 64)}[c.Confidential], Redirect: []string{uri}}
		if err := settings.Check(settings.File{Clients: []settings.Client{probe}}, nil); err != nil {
			i.note("a redirect URI was left out: %v", err)
		} else {
			out[0].Redirect = append(out[0].Redirect, uri)
		}
	}
	t.closeIfOff(i, c.Enabled)
	i.note("people get a new `sub` unless rules issue a name identifier; accounts kept by `sub` must be matched by another claim")
	if t.finish(i, settings.File{Clients: out}, &out[0].Closed); i.State != "skipped" {
		t.clients = append(t.clients, c.Identifier)
	}
}

func (t *Translation) closeIfOff(i *item, enabled bool) {
	if !enabled {
		i.close("it was disabled in AD FS")
	}
	if t.blocked != "" {
		i.close("the rules for all parties could not be carried over")
	}
}

func (t *Translation) party(p party) {
	i := t.begin("party", p.Name, "")
	parties := []settings.Party{{
		Name: i.stem, Title: p.Name, Type: settings.OAuth, Identifier: config.List(p.Identifier),
		Lifetime: config.Duration(time.Duration(min(p.TokenLifetime, 24*60)) * time.Minute), Backdate: config.Duration(time.Duration(p.NotBeforeSkew) * time.Minute),
	}}
	out := &parties[0]
	if p.TokenLifetime > 24*60 {
		i.note("its tokens last 24 hours, not %d minutes", p.TokenLifetime)
	}
	i.endpoints(p, out)
	for _, permission := range t.export.Permissions {
		for _, id := range t.clients {
			if slices.Contains(p.Identifier, permission.ServerRoleIdentifier) && (permission.ClientRoleIdentifier == id || permission.ClientRoleIdentifier == "AllRegisteredClients") {
				if out.Scopes == nil {
					out.Scopes = map[string]config.List{}
				}
				out.Scopes[id] = append(append(config.List{}, out.Scopes[id]...), permission.ScopeNames...)
			}
		}
	}
	out.PrefixAudience = out.Scopes != nil && slices.ContainsFunc(p.Identifier, func(id string) bool { return !strings.Contains(id, ":") })
	if out.Type == settings.OAuth && out.Scopes == nil {
		i.note("it has no address and no client; for WS-Trust, give it `type: wsfed` and `passwords: true`")
	}
	t.closeIfOff(i, p.Enabled)
	t.policy(i, p, &out.Policy)
	for _, lacking := range []struct {
		wanted bool
		what   string
	}{
		{p.EncryptedNameIDRequired, "an encrypted name identifier"},
		{p.AlwaysRequireAuthentication, "a password at every visit"},
		{p.EnableJWT && p.WSFedEndpoint != "", "JWTs over WS-Federation"},
		{len(p.ClaimsProviderName) > 0 && !slices.Contains(p.ClaimsProviderName, accounts.Directory), "another claims provider than the directory"},
	} {
		if lacking.wanted {
			i.close("it needs %s", lacking.what)
		}
	}
	if len(p.ClaimsProviderName) > 0 {
		i.note("it was offered only %s; list those under its providers once you have added others", strings.Join(p.ClaimsProviderName, ", "))
	}
	if strings.TrimSpace(p.DelegationAuthorizationRules+p.ImpersonationAuthorizationRules) != "" {
		i.note("its delegation and impersonation rules were left out: WS-Trust issues no token for someone else")
	}
	t.finish(i, settings.File{Parties: parties}, &out.Closed)
}

func (i *item) endpoints(p party, out *settings.Party) {
	names := map[string]string{metadata.Post: "post", metadata.Redirect: "redirect", metadata.Artifact: "artifact"}
	for _, e := range p.SamlEndpoints {
		endpoint := settings.Endpoint{URL: e.Location, Binding: names[e.Binding]}
		switch {
		case e.Protocol == "SAMLAssertionConsumer" && (e.Binding == metadata.Post || e.Binding == metadata.Artifact):
			endpoint.Index, endpoint.Default = &e.Index, e.IsDefault
			out.Reply = append(out.Reply, endpoint)
		case e.Protocol == "SAMLLogout" && (e.Binding == metadata.Post || e.Binding == metadata.Redirect):
			endpoint.ResponseURL = e.ResponseLocation
			out.Logout = append(out.Logout, endpoint)
		default:
			i.note("the %s endpoint %s was left out: its binding is not supported", e.Protocol, e.Location)
		}
	}
	out.PassiveReply = slices.DeleteFunc(append([]string{p.WSFedEndpoint}, p.AdditionalWSFedEndpoint...), func(address string) bool { return address == "" })
	switch {
	case len(out.Reply) > 0:
		out.Type = settings.SAML
	case len(out.PassiveReply) > 0:
		out.Type = settings.WSFed
	default:
		out.XML = settings.XML{}
		return
	}
	i.Pins = true
	out.Sign = map[string]string{"MessageOnly": "response", "MessageAndAssertion": "both"}[p.SamlResponseSignature]
	out.SignedRequests, out.Unencrypted = p.SignedSamlRequestsRequired, !p.EncryptClaims
	if len(p.RequestSigningCertificate) > 0 {
		out.SigningCertificate = config.List{i.attach(".signing.pem", settings.EncodeCertificates(p.RequestSigningCertificate...))}
	}
	if len(p.EncryptionCertificate) > 0 {
		out.EncryptionCertificate = i.attach(".encryption.pem", settings.EncodeCertificates(p.EncryptionCertificate))
	}
	if out.SHA1Requests = strings.HasSuffix(p.SignatureAlgorithm, "sha1"); out.SHA1Requests {
		i.note("its tokens will be signed with SHA-256, not SHA-1")
	}
	// Keeping both would go on trusting a key or an address after the party has dropped it.
	if p.AutoUpdateEnabled && strings.HasPrefix(p.MetadataURL, "https://") {
		out.Metadata = p.MetadataURL
		out.Reply, out.PassiveReply, out.Logout, out.SigningCertificate, out.EncryptionCertificate = nil, nil, nil, nil, ""
		maps.DeleteFunc(i.files, func(name string, _ []byte) bool { return strings.HasSuffix(name, ".pem") })
		i.note("its addresses and certificates are fetched from %s", p.MetadataURL)
	}
}
