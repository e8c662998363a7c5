package saml

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"hansa/internal/audit"
	"hansa/sts/identity"
	"hansa/sts/login"
	"hansa/sts/once"
	"hansa/sts/trust"
	"hansa/sts/xmldoc"
)

// A logoutRequest is a party's checked request to end a session.
type logoutRequest struct {
	Party   string   `json:"party"`
	Home    string   `json:"home,omitempty"` // set if the party is one
	ID      string   `json:"id"`
	State   string   `json:"state,omitempty"`
	Name    string   `json:"name,omitempty"`
	Indexes []string `json:"indexes,omitempty"`
}

func (m *message) mustBeSigned() error {
	if !m.signed && len(m.party.XML.Signing) > 0 {
		return identity.Refuse("%s has a certificate, and so must sign its logout messages", m.party.Name)
	}
	return nil
}

func (s *Server) logout(w http.ResponseWriter, r *http.Request, m message) error {
	if err := m.mustBeSigned(); err != nil {
		return err
	}
	if text := xmldoc.Attr(m.root, "NotOnOrAfter"); text != "" {
		if until, err := xmldoc.ParseTime(text); err != nil || !s.Now().Before(until.Add(once.Skew)) {
			return identity.Refuse("the logout request has expired")
		}
	}
	request := logoutRequest{Party: m.party.Identifier, ID: m.id, State: m.state, Name: xmldoc.Value(m.root, xmldoc.SAML2, "NameID")}
	if m.fromHome {
		request.Home = m.party.Name
	}
	for _, index := range m.root.SelectElements("SessionIndex") {
		request.Indexes = append(request.Indexes, strings.TrimSpace(xmldoc.Text(index)))
	}
	if request.Name == "" && len(request.Indexes) == 0 {
		return identity.Refuse("a logout request needs a NameID or a SessionIndex")
	}
	if m.signed {
		if err := once.Use(r.Context(), s.DB, m.key(), s.Now().Add(useBy)); err != nil {
			return err
		}
	}
	if r.Method == http.MethodPost {
		http.Redirect(w, r, s.Login.Park(signOutPath, request), http.StatusSeeOther)
	} else {
		s.signOut(w, r, request)
	}
	return nil
}

func (s *Server) signOutPage(w http.ResponseWriter, r *http.Request) {
	var request logoutRequest
	if s.Login.Resume(w, r, &request) {
		s.signOut(w, r, request)
	}
}

// signOut ends the browser's session if that is the one that the party means.
func (s *Server) signOut(w http.ResponseWriter, r *http.Request, request logoutRequest) {
	leaving := login.Leaving{Asker: login.Participant{Party: request.Party, Home: request.Home}, RequestID: request.ID, State: request.State}
	session, err := s.Login.Stored(r)
	if err != nil && !errors.Is(err, login.ErrNoSession) {
		s.Login.Problem(w, r, audit.Event{Action: "session.end"}, err)
		return
	}
	for _, p := range session.Participants() {
		if p.Protocol == Protocol && p.Party == request.Party && cmp.Or(request.Name, p.Name.Value) == p.Name.Value &&
			(len(request.Indexes) == 0 || slices.Contains(request.Indexes, p.Index)) {
			leaving.Asker = p
			s.Login.SignOut(w, r, leaving)
			return
		}
	}
	leaving.Partial = err == nil // the party must not say that this browser is signed out
	s.Login.Leave(w, r, leaving)
}

func visitKey(party trust.Party, id string) once.Key {
	return once.Key{Kind: "sign-out", Party: party.Identifier, ID: id}
}

func (s *Server) logoutParty(p login.Participant) (party trust.Party, err error) {
	var trusted bool
	if p.Home == "" {
		party, err = s.Trust.XMLParty(p.Party, s.Now())
	} else if party, trusted = s.Provider(p.Party); !trusted {
		err = errors.New("it is no longer trusted")
	}
	if err == nil && len(party.XML.Logouts) == 0 {
		err = errors.New("it has no logout address")
	}
	return party, err
}

// Visit implements login.Tour.
func (s *Server) Visit(w http.ResponseWriter, r *http.Request, p login.Participant, leaving login.Leaving) error {
	party, err := s.logoutParty(p)
	if err != nil || p.Name.Value == "" {
		return cmp.Or(err, errors.New("it was given no name identifier"))
	}
	to, until := party.XML.Logouts[0], s.Now().Add(login.LeavingTime)
	request := s.newMessage("LogoutRequest", "Destination", to.URL, "NotOnOrAfter", xmldoc.Time(until))
	request.AddChild(p.Name.Element("xmlns", xmldoc.SAML2))
	if p.Index != "" {
		xmldoc.Add(request, "samlp:SessionIndex").SetText(p.Index)
	}
	if err := once.Put(r.Context(), s.DB, visitKey(party, xmldoc.Attr(request, "ID")), leaving, until); err != nil {
		return err
	}
	return s.send(w, r, party, to.Binding, "SAMLRequest", request, "")
}

// loggedOut takes the answer to a Visit. Only the party has seen the id that it
// repeats, so an unsigned answer is no reason to leave the other parties signed in.
func (s *Server) loggedOut(w http.ResponseWriter, r *http.Request, m message) error {
	var leaving login.Leaving
	if err := once.Take(r.Context(), s.DB, visitKey(m.party, xmldoc.Attr(m.root, "InResponseTo")), s.Now(), &leaving); err != nil {
		return err
	}
	err := m.mustBeSigned()
	if code := xmldoc.Attr(xmldoc.Child(xmldoc.Child(m.root, xmldoc.SAML2P, "Status"), xmldoc.SAML2P, "StatusCode"), "Value"); code != Success {
		err = fmt.Errorf("it answered %.100q", code)
	}
	if err != nil {
		s.Login.Missed(r.Context(), login.Participant{Party: m.party.Identifier}, err)
		leaving.Partial = true
	}
	s.Login.Leave(w, r, leaving)
	return nil
}

// Answer implements login.Tour.
func (s *Server) Answer(w http.ResponseWriter, r *http.Request, leaving login.Leaving) error {
	party, err := s.logoutParty(leaving.Asker)
	if err != nil {
		return err
	}
	to, outcome := party.XML.Logouts[0], status{code: Success}
	if leaving.Partial {
		outcome.detail = partialLogout
	}
	response := s.newResponse("LogoutResponse", cmp.Or(to.ResponseURL, to.URL), leaving.RequestID, outcome)
	return s.send(w, r, party, to.Binding, "SAMLResponse", response, leaving.State)
}
