package settings

import (
	"bytes"
	"cmp"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"hansa/internal/config"
	"hansa/internal/network"
	"hansa/sts/assertion"
	"hansa/sts/keys"
	"hansa/sts/metadata"
	"hansa/sts/trust"
)

// oneOf checks a setting that may also be left out.
func oneOf(setting, value string, choices ...string) error {
	if value != "" && !slices.Contains(choices, value) {
		return config.Errorf(setting, "%q is not one of %s", value, strings.Join(choices, ", "))
	}
	return nil
}

// IsURL tells metadata that is fetched from metadata in a file.
func IsURL(source string) bool {
	return strings.HasPrefix(source, "https://") || strings.HasPrefix(source, "http://")
}

func (l *loader) addParty(given Party) (err error) {
	if err := cmp.Or(config.Within("name", config.CheckName(given.Name)),
		oneOf("type", cmp.Or(given.Type, "nothing"), SAML, WSFed, OAuth, Federation), oneOf("key", given.Key, string(keys.Rolling), string(keys.Pinned))); err != nil {
		return err
	}
	if l.names[given.Name] {
		return config.Errorf("name", "another party is called %s", given.Name)
	}
	l.names[given.Name] = true
	party := trust.Party{
		Name: cmp.Or(given.Title, given.Name), Closed: given.Closed, Passwords: given.Passwords, Policy: new(trust.Policy),
		Lifetime: time.Duration(given.Lifetime), Backdate: time.Duration(given.Backdate), Key: keys.Line(given.Key), DiscoveryIssuer: given.DiscoveryIssuer,
		PrefixAudience: given.PrefixAudience, Clients: slices.Concat(given.Clients, slices.Sorted(maps.Keys(given.Scopes))), Scopes: map[string][]string{},
	}
	for client, scopes := range given.Scopes {
		party.Scopes[client] = strings.Fields(strings.Join(scopes, " "))
	}
	switch {
	case given.Type == OAuth && !reflect.ValueOf(given.XML).IsZero():
		return config.Errorf("type", "an oauth party has no metadata, reply address or other setting of SAML")
	case given.Type == OAuth:
	case given.Closed != "": // the rest may be just what is wrong with it
		party.XML, err = new(trust.XML), l.useMetadata(&given, new(trust.XML))
		if len(given.Identifier) > 0 || given.Type == Federation {
			err = nil
		}
	default:
		party.XML, err = l.xml(&given)
	}
	if err == nil && given.Closed == "" {
		party.Policy, err = l.policy(given.Policy, given.Type)
	}
	switch {
	case err != nil:
		return err
	case given.Type == Federation && (len(given.Identifier) > 0 || given.Metadata == ""):
		return config.Errorf("type", "a federation has metadata, and no identifier")
	case given.Type != Federation && len(given.Identifier) == 0:
		return config.Errorf("identifier", "is missing")
	case given.Type != Federation:
		party.Identifier, party.Aliases = given.Identifier[0], given.Identifier[1:]
	case given.Closed != "":
		party.XML.Source = trust.FileSource(nil)
	}
	if given.Type == WSFed && given.Token != "saml2" {
		for _, claimType := range party.Policy.Issuance.IssuedTypes() {
			if _, _, err := assertion.SplitType(claimType); err != nil {
				return config.Errorf("rules", "%w; or set `token: saml2`", err)
			}
		}
	}
	l.Config.Parties, l.Listed = append(l.Config.Parties, party), append(l.Listed, given)
	return nil
}

func (l *loader) xml(given *Party) (*trust.XML, error) {
	x := &trust.XML{
		SignResponse: given.Sign == "response" || given.Sign == "both", SkipAssertion: given.Sign == "response",
		Plain: given.Unencrypted, SHA1Requests: given.SHA1Requests, PassiveSAML2: given.Token == "saml2",
	}
	x.SignsRequests, x.PassiveReplies = given.SignedRequests, given.PassiveReply
	var errs [7]error
	var signing []*x509.Certificate
	errs[0], errs[1] = oneOf("sign", given.Sign, "assertion", "response", "both"), oneOf("token", given.Token, "saml1", "saml2")
	x.Replies, errs[2] = endpoints("reply", given.Reply, "post", "artifact")
	x.Logouts, errs[3] = endpoints("logout", given.Logout, "redirect", "post")
	signing, errs[4] = l.certificates("signing_certificate", given.SigningCertificate...)
	x.Encryption, errs[5] = l.encryption(given.EncryptionCertificate)
	for _, address := range given.PassiveReply {
		errs[6] = cmp.Or(errs[6], config.Within("wsfed_reply", network.CheckURL(address)))
	}
	for _, certificate := range signing {
		x.Signing = append(x.Signing, certificate.Raw)
	}
	for ; given.Type == WSFed && len(x.Replies) > 0; x.Replies = x.Replies[1:] {
		x.PassiveReplies = append(x.PassiveReplies, x.Replies[0].URL)
	}
	if err := cmp.Or(cmp.Or(errs[:]...), l.useMetadata(given, x)); err != nil {
		return nil, err
	}
	switch {
	case x.Source != nil:
	case len(x.Replies)+len(x.PassiveReplies) == 0 && !given.Passwords:
		return nil, config.Errorf("reply", "is missing, and there is no metadata to give it")
	case x.SignsRequests && len(x.Signing) == 0:
		return nil, config.Errorf("signing_certificate", "is needed to check the party's signed requests")
	}
	return x, nil
}

func (l *loader) encryption(name string) (metadata.Certificate, error) {
	if name == "" {
		return nil, nil
	}
	certificates, err := l.certificates("encryption_certificate", name)
	if err != nil {
		return nil, err
	}
	if _, ok := certificates[0].PublicKey.(*rsa.PublicKey); !ok {
		return nil, config.Errorf("encryption_certificate", "must be for an RSA key")
	}
	return certificates[0].Raw, nil
}

var bindings = map[string]string{"post": metadata.Post, "redirect": metadata.Redirect, "artifact": metadata.Artifact}

// endpoints gives the first of the allowed bindings to one that names none.
func endpoints(setting string, given Endpoints, allowed ...string) (all []metadata.Endpoint, err error) {
	for i, e := range given {
		err := cmp.Or(network.CheckURL(e.URL), network.CheckURL(cmp.Or(e.ResponseURL, e.URL)), oneOf("binding", e.Binding, allowed...))
		if err != nil {
			return nil, config.Within(setting, err)
		}
		all = append(all, metadata.Endpoint{
			URL: e.URL, ResponseURL: e.ResponseURL, Binding: bindings[cmp.Or(e.Binding, allowed[0])], Index: *cmp.Or(e.Index, &i), Default: e.Default,
		})
	}
	return all, nil
}

// useMetadata adds what a file says to x, or notes where to fetch it. It fills in a missing identifier.
func (l *loader) useMetadata(given *Party, x *trust.XML) error {
	signers, err := l.certificates("signer", given.Signer...)
	switch {
	case err != nil || given.Metadata == "":
		return err
	case IsURL(given.Metadata) && given.Type == Federation && len(signers) == 0:
		return config.Errorf("signer", "is missing: a federation's metadata is trusted by its signature")
	case IsURL(given.Metadata):
		x.Source = &trust.Source{URL: given.Metadata, Signers: signers}
		return config.Within("metadata", metadata.CheckURL(given.Metadata, signers))
	}
	file, err := l.file(given.Metadata)
	var entities []*metadata.Entity
	if err == nil {
		entities, err = metadata.Read(bytes.NewReader(file), signers)
	}
	if err == nil && given.Type == Federation {
		x.Source = trust.FileSource(entities)
		return nil
	}
	var e *metadata.Entity
	if err == nil {
		e, err = Choose(entities, given.Identifier)
	}
	if err != nil {
		return config.Within("metadata", err)
	}
	if len(given.Identifier) == 0 {
		given.Identifier = append([]string{e.ID}, e.Realms...)
	}
	*x = *x.With(e)
	if !e.ValidUntil.IsZero() && time.Now().After(e.ValidUntil) {
		l.Warnings = append(l.Warnings, fmt.Sprintf("the metadata of %s expired on %s, so it gets no token", given.Name, e.ValidUntil.Format(time.DateOnly)))
	}
	for _, certificate := range metadata.Parse(append(slices.Clip(e.Signing), e.Encryption)...) {
		if time.Now().After(certificate.NotAfter) {
			l.Warnings = append(l.Warnings, fmt.Sprintf("a certificate of %s has expired; its key is still used", given.Name))
			break
		}
	}
	return nil
}

// Choose returns the entity that has one of some identifiers, or with none given, the only one.
func Choose(entities []*metadata.Entity, identifiers []string) (*metadata.Entity, error) {
	i := slices.IndexFunc(entities, func(e *metadata.Entity) bool { return slices.Contains(identifiers, e.ID) })
	switch {
	case len(identifiers) == 0 && len(entities) == 1:
		i = 0
	case len(identifiers) == 0:
		return nil, fmt.Errorf("it describes %d entities: name one by its identifier, or trust them all as a federation", len(entities))
	case i < 0:
		return nil, fmt.Errorf("it does not describe %s", identifiers[0])
	}
	if entities[i].Problem != "" {
		return nil, fmt.Errorf("%s cannot be a relying party: %s", entities[i].ID, entities[i].Problem)
	}
	return entities[i], nil
}

var hashForm = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (l *loader) addClient(given Client) error {
	client := trust.Client{
		ID: given.ID, Name: given.Title, Closed: given.Closed, RedirectURIs: given.Redirect, SecretHash: strings.ToLower(given.SecretSHA256),
		FrontLogout: given.FrontLogout, BackLogout: given.BackLogout, AfterLogout: given.AfterLogout,
		NoPKCE: given.NoPKCE, Hybrid: given.Hybrid, Offline: given.Offline, ReusesAssertions: given.ReusesAssertions,
	}
	if client.SecretHash != "" && !hashForm.MatchString(client.SecretHash) {
		return config.Errorf("secret_sha256", "must be the secret's SHA-256, as 64 hexadecimal digits")
	}
	for _, name := range given.Key {
		key, err := l.publicKey(name)
		if err != nil {
			return config.Within("key", err)
		}
		client.MoreKeys = append(client.MoreKeys, key)
	}
	if len(client.MoreKeys) > 0 {
		client.Key, client.MoreKeys = client.MoreKeys[0], client.MoreKeys[1:]
	}
	l.Config.Clients = append(l.Config.Clients, client)
	if reflect.ValueOf(given.Policy).IsZero() {
		return nil
	}
	policy, err := l.policy(given.Policy, OAuth)
	l.Config.Parties = append(l.Config.Parties, trust.Party{
		Name: cmp.Or(given.Title, given.ID), Identifier: given.ID, Clients: []string{given.ID}, Passwords: given.Passwords, Policy: policy,
	})
	return err
}
