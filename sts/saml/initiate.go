package saml

import (
	"cmp"
	"net/http"
	"net/url"

	"hansa/sts/identity"
	"hansa/sts/login"
	"hansa/sts/pages"
	"hansa/sts/pipeline"
)

// initiate signs a person in to the party that a link names, or lets them choose one.
func (s *Server) initiate(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	nested, _ := url.ParseQuery(query.Get("RelayState"))
	identifier, state := nested.Get("RPID"), nested.Get("RelayState")
	if identifier == "" {
		identifier, state = cmp.Or(query.Get("loginToRp"), query.Get("LoginToRP"), query.Get("logintorp")), query.Get("RelayState")
	}
	if identifier == "" {
		s.choose(w, r)
		return
	}
	party, err := s.Trust.XMLParty(identifier, s.Now())
	request := signOn{State: state, Wish: login.Hints(query), SAMLRequest: pipeline.SAMLRequest{Audience: party.Identifier}}
	if err == nil && len(state) > maxState {
		err = identity.Refuse("RelayState can have %d bytes", maxState)
	}
	if err == nil {
		reply, replyErr := replyAddress(party, nil)
		request.Recipient, request.Binding, err = reply.URL, reply.Binding, replyErr
	}
	if err != nil {
		s.Login.Problem(w, r, event(party), err)
		return
	}
	s.signOn(w, r, party, request, party.Passwords)
}

// choose lists the parties only to someone who has signed in.
func (s *Server) choose(w http.ResponseWriter, r *http.Request) {
	session, ok := s.Login.Require(w, r, login.Prompt{App: "your applications"})
	if !ok {
		return
	}
	page := pages.Page{Template: "choose", Title: "Your applications", User: session.Name}
	for _, listed := range s.Trust.Parties() {
		if party, err := s.Trust.XMLParty(listed.Identifier, s.Now()); err == nil && len(party.XML.Replies) > 0 && s.Pipeline.Common.Load().Admits(party, session.Provider) {
			page.Links = append(page.Links, pages.Link{Text: party.Name, URL: pages.WithQuery(choosePath, "loginToRp", party.Identifier)})
		}
	}
	s.Login.Show(w, r, http.StatusOK, page)
}
