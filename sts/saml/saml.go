// Package saml is the SAML 2.0 front end of the pipeline: sign-on that a party or a
// link starts, the artifact binding, and single logout.
//
// Every message passes one reader, in message.go. crewjam/saml's identity provider is
// not used, since its time limits are process globals, it has no artifact binding, and
// its logout knows no other protocol.
package saml

import (
	"net/http"
	"time"

	"github.com/beevik/etree"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/sts/identity"
	"hansa/sts/login"
	"hansa/sts/pipeline"
	"hansa/sts/trust"
	"hansa/sts/xmldoc"
)

// Protocol is this front end's name among a session's participants.
const Protocol = "saml"

// The paths that metadata names.
const (
	Path        = "/adfs/ls/"
	ResolvePath = "/adfs/services/trust/artifactresolution"
)

const (
	choosePath  = "/adfs/ls/idpinitiatedsignon.aspx"
	signInPath  = "/adfs/ls/saml"
	signOutPath = "/adfs/ls/saml/signout"
)

// Server serves the protocol. Set every field, then call Mount.
type Server struct {
	URL      string // of the host
	DB       *database.DB
	Trust    *trust.Registry
	Pipeline *pipeline.Pipeline
	Login    *login.Login
	Now      func() time.Time
	// Provider describes a token service at which people sign in, as a party to their sign-out.
	Provider func(identifier string) (trust.Party, bool)
}

// Mount adds the routes other than Path, which WS-Federation shares.
func (s *Server) Mount(mux *http.ServeMux) {
	for _, method := range []string{"GET ", "POST "} {
		mux.HandleFunc(method+choosePath, s.initiate)
		mux.HandleFunc(method+"/adfs/ls/idpinitiatedsignon", s.initiate)
		mux.HandleFunc(method+signInPath, s.signInPage)
	}
	mux.HandleFunc("GET "+signOutPath, s.signOutPage)
	mux.HandleFunc("POST "+ResolvePath, s.resolve)
}

// ServeHTTP takes a party's message at Path.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m, err := s.receive(r)
	if err == nil {
		switch m.root.Tag {
		case "AuthnRequest":
			err = s.authenticate(w, r, m)
		case "LogoutRequest":
			err = s.logout(w, r, m)
		case "LogoutResponse":
			err = s.loggedOut(w, r, m)
		default:
			err = identity.Refuse("this address takes no %.40s", m.root.Tag)
		}
	}
	if err != nil {
		about := event(m.party)
		if m.isLogout() {
			about.Action = "session.end"
		}
		s.Login.Problem(w, r, about, err)
	}
}

func event(party trust.Party) audit.Event {
	return audit.Event{Action: "token.issue", Target: party.Identifier, Detail: map[string]string{"flow": Protocol}}
}

func (s *Server) newMessage(tag string, attributes ...string) *etree.Element {
	return NewMessage(s.Pipeline.Entity, s.Now(), tag, attributes...)
}

// NewMessage starts a message in canonical form, with its issuer.
func NewMessage(issuer string, now time.Time, tag string, attributes ...string) *etree.Element {
	e := xmldoc.New("samlp:"+tag, append(attributes,
		"xmlns:samlp", xmldoc.SAML2P, "ID", xmldoc.NewID(), "Version", "2.0", "IssueInstant", xmldoc.Time(now))...)
	xmldoc.Add(e, "Issuer", "xmlns", xmldoc.SAML2).SetText(issuer)
	return e
}

// Success is the status of a request that was granted.
const Success = statusPrefix + "Success"

const (
	statusPrefix        = "urn:oasis:names:tc:SAML:2.0:status:"
	requester           = statusPrefix + "Requester"
	responder           = statusPrefix + "Responder"
	requestDenied       = statusPrefix + "RequestDenied"
	noAuthnContext      = statusPrefix + "NoAuthnContext"
	noPassive           = statusPrefix + "NoPassive"
	invalidNameIDPolicy = statusPrefix + "InvalidNameIDPolicy"
	unknownPrincipal    = statusPrefix + "UnknownPrincipal"
	partialLogout       = statusPrefix + "PartialLogout"
)

// A status is a response's outcome. Its detail and message may be empty.
type status struct{ code, detail, message string }

func (s *Server) newResponse(tag, destination, inResponseTo string, outcome status) *etree.Element {
	e := s.newMessage(tag, "Destination", destination, "InResponseTo", inResponseTo)
	holder := xmldoc.Add(e, "samlp:Status")
	code := xmldoc.Add(holder, "samlp:StatusCode", "Value", outcome.code)
	if outcome.detail != "" {
		xmldoc.Add(code, "samlp:StatusCode", "Value", outcome.detail)
	}
	if outcome.message != "" && xmldoc.CanHold(outcome.message) {
		xmldoc.Add(holder, "samlp:StatusMessage").SetText(outcome.message)
	}
	return e
}
