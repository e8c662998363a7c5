package factors

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"net/url"
	"time"

	"github.com/go-webauthn/webauthn/protocol"
	"github.com/go-webauthn/webauthn/webauthn"

	"hansa/sts/identity"
	"hansa/sts/once"
	"hansa/sts/secret"
)

// A Ceremony is what the server must remember between asking a browser for a passkey and its answer.
type Ceremony = webauthn.SessionData

// CeremonyLife is how long an answer may take. The caller enforces it.
const CeremonyLife = 15 * time.Minute

// TakesPasskeys reports whether the host has a name: browsers bind no passkey to an address.
func (s *Store) TakesPasskeys() bool {
	u, err := url.Parse(s.URL)
	if err != nil {
		return false
	}
	_, err = netip.ParseAddr(u.Hostname())
	return err != nil
}

type holder struct {
	id, name    string
	credentials webauthn.Credentials
}

func (h holder) WebAuthnID() []byte                         { return []byte(h.id) }
func (h holder) WebAuthnName() string                       { return h.name }
func (h holder) WebAuthnDisplayName() string                { return h.name }
func (h holder) WebAuthnCredentials() []webauthn.Credential { return h.credentials }

func (s *Store) relyingParty(held Held, title, name string) (*webauthn.WebAuthn, holder, error) {
	h := holder{id: held.Person, name: name}
	for _, f := range held.Of(Passkey) {
		var credential webauthn.Credential
		plain, err := s.Box.Open(label(held.Person), f.sealed)
		if err := errors.Join(err, json.Unmarshal(plain, &credential)); err != nil {
			return nil, h, err
		}
		credential.Authenticator.SignCount = uint32(f.counter)
		h.credentials = append(h.credentials, credential)
	}
	u, err := url.Parse(s.URL)
	if err != nil {
		return nil, h, err
	}
	party, err := webauthn.New(&webauthn.Config{
		RPID: u.Hostname(), RPDisplayName: title, RPOrigins: []string{s.URL}, AttestationPreference: protocol.PreferNoAttestation,
		// Beside a password, having the key is enough, and so a plain security key will do.
		AuthenticatorSelection: protocol.AuthenticatorSelection{UserVerification: protocol.VerificationDiscouraged, ResidentKey: protocol.ResidentKeyRequirementPreferred},
	})
	return party, h, err
}

// OfferPasskey returns the options for navigator.credentials.create, as JSON.
func (s *Store) OfferPasskey(held Held, title, name string) ([]byte, *Ceremony, error) {
	party, h, err := s.relyingParty(held, title, name)
	if err != nil {
		return nil, nil, err
	}
	creation, ceremony, err := party.BeginRegistration(h, webauthn.WithExclusions(h.credentials.CredentialDescriptors()))
	if err != nil {
		return nil, nil, err
	}
	options, err := json.Marshal(creation.Response)
	return options, ceremony, err
}

// AddPasskey takes the browser's answer to OfferPasskey.
func (s *Store) AddPasskey(ctx context.Context, held Held, ceremony Ceremony, answer, name string) error {
	party, h, err := s.relyingParty(held, "Hansa", "")
	if err != nil {
		return err
	}
	var credential *webauthn.Credential
	parsed, err := protocol.ParseCredentialCreationResponseBytes([]byte(answer))
	if err == nil {
		credential, err = party.CreateCredential(h, ceremony, parsed)
	}
	if err != nil {
		return identity.Refuse("the passkey was not accepted: %s", err)
	}
	credential.Attestation = webauthn.CredentialAttestation{}
	plain, err := json.Marshal(credential)
	if err != nil {
		return err
	}
	return s.add(ctx, held, Factor{ID: secret.Hash(string(credential.ID)), Kind: Passkey, Label: name, counter: int64(credential.Authenticator.SignCount)}, plain)
}

// AskPasskey returns the options for navigator.credentials.get, as JSON.
func (s *Store) AskPasskey(held Held) ([]byte, *Ceremony, error) {
	party, h, err := s.relyingParty(held, "Hansa", "")
	if err != nil {
		return nil, nil, err
	}
	request, ceremony, err := party.BeginLogin(h)
	if err != nil {
		return nil, nil, err
	}
	options, err := json.Marshal(request.Response)
	return options, ceremony, err
}

// CheckPasskey takes the browser's answer to AskPasskey.
func (s *Store) CheckPasskey(ctx context.Context, held Held, ceremony Ceremony, answer string) error {
	party, h, err := s.relyingParty(held, "Hansa", "")
	if err != nil {
		return err
	}
	var credential *webauthn.Credential
	parsed, err := protocol.ParseCredentialRequestResponseBytes([]byte(answer))
	if err == nil {
		credential, err = party.ValidateLogin(h, ceremony, parsed)
	}
	switch {
	case err != nil:
		return identity.Refuse("the passkey was not accepted: %s", err)
	case credential.Authenticator.CloneWarning:
		return identity.Refuse("the passkey's counter went back, so it may have been copied")
	}
	// A synced passkey does not count its signatures, so the challenge is what is used up.
	if err := once.Use(ctx, s.DB, once.Key{Kind: "passkey's answer", Party: held.Person, ID: ceremony.Challenge}, s.Now().Add(CeremonyLife)); err != nil {
		return err
	}
	return s.use(ctx, held.Person, Passkey, `UPDATE sts_factors SET counter = $3 WHERE person = $1 AND id = $2 AND counter <= $3`,
		secret.Hash(string(credential.ID)), int64(credential.Authenticator.SignCount))
}
