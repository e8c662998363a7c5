package saml

import (
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"net/http"
	"slices"
	"time"

	"github.com/beevik/etree"

	"hansa/sts/identity"
	"hansa/sts/once"
	"hansa/sts/pages"
	"hansa/sts/soap"
	"hansa/sts/trust"
	"hansa/sts/xmldoc"
)

const artifactLifetime = 2 * time.Minute

func artifactKey(party trust.Party, artifact string) once.Key {
	return once.Key{Kind: "artifact", Party: party.Identifier, ID: artifact}
}

// sendArtifact keeps a response, sealed, for the party to fetch.
func (s *Server) sendArtifact(w http.ResponseWriter, r *http.Request, party trust.Party, request signOn, response *etree.Element) error {
	source, handle := sha1.Sum([]byte(s.Pipeline.Entity)), make([]byte, 20)
	_, _ = rand.Read(handle) // never fails
	// Type 4, at the resolution service with index 0.
	artifact := base64.StdEncoding.EncodeToString(slices.Concat([]byte{0, 4, 0, 0}, source[:], handle))
	sealed := s.Login.Box.Seal("artifact "+artifact, xmldoc.Bytes(response))
	err := once.Put(r.Context(), s.DB, artifactKey(party, artifact), sealed, s.Now().Add(artifactLifetime))
	if err == nil {
		http.Redirect(w, r, pages.WithQuery(request.Recipient, "SAMLart", artifact, "RelayState", request.State), http.StatusSeeOther)
	}
	return err
}

// resolve hands a response over once, and only to its party, which must sign for it.
func (s *Server) resolve(w http.ResponseWriter, r *http.Request) {
	var m message
	response, err := s.takeArtifact(r, &m)
	outcome := status{code: Success}
	if err != nil {
		outcome = status{requester, requestDenied, s.Login.Trail.Explain(r.Context(), event(m.party), err)}
	}
	reply := s.newResponse("ArtifactResponse", "", m.id, outcome)
	if err == nil {
		reply.AddChild(response)
		// The signature is made over the canonical form, in which the response repeats no namespace.
		response.RemoveAttr("xmlns:samlp")
		if err = s.sign(r.Context(), m.party, reply); err != nil {
			reply = s.newResponse("ArtifactResponse", "", m.id, status{code: responder, message: s.Login.Trail.Failed(r.Context(), err)})
		}
		response.CreateAttr("xmlns:samlp", xmldoc.SAML2P)
	}
	soap.V11.Write(w, http.StatusOK, reply)
}

func (s *Server) takeArtifact(r *http.Request, m *message) (_ *etree.Element, err error) {
	if _, m.root, err = soap.V11.Read(r.Body); err != nil {
		return nil, err
	}
	if err := s.check(m, ResolvePath, nil); err != nil {
		return nil, err
	}
	if m.root.Tag != "ArtifactResolve" || !m.signed {
		return nil, identity.Refuse("%s must send a signed ArtifactResolve", m.party.Name)
	}
	artifact := xmldoc.Value(m.root, xmldoc.SAML2P, "Artifact")
	var sealed []byte
	if err := once.Take(r.Context(), s.DB, artifactKey(m.party, artifact), s.Now(), &sealed); err != nil {
		return nil, err
	}
	text, err := s.Login.Box.Open("artifact "+artifact, sealed)
	if err != nil {
		return nil, err
	}
	return xmldoc.Read(text)
}
