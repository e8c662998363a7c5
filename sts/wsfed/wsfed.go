// Package wsfed is the WS-Federation front end of the pipeline, for browsers, and the
// federation metadata that describes all the XML protocols.
package wsfed

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/sts/assertion"
	"hansa/sts/claims"
	"hansa/sts/identity"
	"hansa/sts/login"
	"hansa/sts/metadata"
	"hansa/sts/pages"
	"hansa/sts/pipeline"
	"hansa/sts/trust"
	"hansa/sts/upstream"
	"hansa/sts/wstrust"
	"hansa/sts/xmldoc"
)

// Protocol is this front end's name among a session's participants.
const Protocol = "wsfed"

const (
	signInPath = "/adfs/ls/wsfed"
	maxContext = 8 << 10
)

// Server serves the protocol. Set every exported field, then call Mount.
type Server struct {
	URL      string // of the host
	Trust    *trust.Registry
	Pipeline *pipeline.Pipeline
	Login    *login.Login
	Upstream *upstream.Server
	Now      func() time.Time

	described atomic.Pointer[description]
}

// Mount adds the routes other than the one that SAML shares.
func (s *Server) Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET /federationmetadata/2007-06/federationmetadata.xml", s.serveMetadata)
	for _, method := range []string{"GET ", "POST "} {
		mux.HandleFunc(method+signInPath, func(w http.ResponseWriter, r *http.Request) {
			var request signIn
			if s.Login.Resume(w, r, &request) {
				s.signIn(w, r, request)
			}
		})
	}
}

// A signIn is a request that waits for its person.
type signIn struct {
	Realm   string     `json:"realm"`
	Reply   string     `json:"reply,omitempty"`
	Context string     `json:"context,omitempty"`
	Wish    login.Wish `json:"wish,omitzero"`
	Class   string     `json:"class,omitempty"` // of a second factor, as it was asked for
}

// methods are the values of wauth, other than for a second factor.
var methods = map[string]string{
	"": "", "urn:oasis:names:tc:SAML:1.0:am:unspecified": "",
	"urn:oasis:names:tc:SAML:1.0:am:password": claims.Password, claims.Password: claims.Password,
	assertion.ByWindows: claims.Windows, claims.Windows: claims.Windows,
}

func event(party trust.Party) audit.Event {
	return audit.Event{Action: "token.issue", Target: party.Identifier, Detail: map[string]string{"flow": Protocol}}
}

// ServeHTTP takes a request that has the parameter wa.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := signIn{Realm: r.Form.Get("wtrealm"), Reply: r.Form.Get("wreply"), Context: r.Form.Get("wctx"), Wish: login.Hints(r.Form)}
	var known bool
	if request.Wish.Method, known = methods[r.Form.Get("wauth")]; claims.IsMultiFactor(r.Form.Get("wauth")) {
		request.Wish.Factor, request.Class, known = true, r.Form.Get("wauth"), true
	}
	if minutes, err := strconv.ParseUint(r.Form.Get("wfresh"), 10, 20); err == nil {
		request.Wish.Since = s.Now().Add(-time.Duration(minutes) * time.Minute)
	}
	var err error
	switch action := r.Form.Get("wa"); {
	case len(request.Realm)+len(request.Reply)+len(request.Context) > maxContext || !xmldoc.CanHold(request.Realm):
		err = identity.Refuse("wtrealm, wreply and wctx must be text, of %d KiB in all", maxContext>>10)
	case action != "wsignin1.0" && action != "wsignout1.0" && action != "wsignoutcleanup1.0":
		err = identity.Refuse("there is no action %.40q", action)
	case action != "wsignin1.0" && r.Method == http.MethodPost: // which came without the cookie
		http.Redirect(w, r, pages.WithQuery(r.URL.Path, "wa", action, "wreply", request.Reply), http.StatusSeeOther)
	case action == "wsignoutcleanup1.0":
		s.Login.CleanUp(w, r, "", login.Leaving{Then: s.afterSignOut(request.Reply)})
	case action == "wsignout1.0":
		s.Login.SignOut(w, r, login.Leaving{Then: s.afterSignOut(request.Reply)})
	case !known:
		err = identity.Refuse("the party asks for a kind of sign-in that this server does not have")
	case r.Method == http.MethodPost:
		http.Redirect(w, r, s.Login.Park(signInPath, request), http.StatusSeeOther)
	default:
		s.signIn(w, r, request)
	}
	if err != nil {
		s.Login.Problem(w, r, event(trust.Party{}), err)
	}
}

func (s *Server) signIn(w http.ResponseWriter, r *http.Request, request signIn) {
	ctx := r.Context()
	party, reply, err := s.party(request)
	if err != nil {
		s.Login.Problem(w, r, event(party), err)
		return
	}
	prompt := login.For(party, request.Wish)
	prompt.Action = func() string { return s.Login.Park(signInPath, request) }
	session, ok := s.Login.Require(w, r, prompt)
	if !ok {
		return
	}
	asked := session.Request(Protocol, pipeline.SAML1, party)
	asked.Factor, asked.SAML.Method = request.Wish.Factor, request.Class
	if asked.SAML.Audience = request.Realm; party.XML.PassiveSAML2 {
		asked.Format, asked.SAML.Recipient = pipeline.SAML2, reply
	}
	if p := (login.Participant{Protocol: Protocol, Party: party.Identifier, Reply: reply}); !session.Has(p) {
		asked.Commit = func(tx *database.Tx, _ pipeline.Tokens) error { return session.Join(ctx, tx, p) }
	}
	tokens, err := s.Pipeline.Issue(ctx, asked)
	if err != nil {
		s.Login.Problem(w, r, event(party), err)
		return
	}
	pages.Post(w, reply, "wa", "wsignin1.0", "wresult", signInResult(request.Realm, asked.Format, tokens), "wctx", request.Context)
}

// signInResult has no raw line end, which a browser would change on the way.
func signInResult(realm string, format pipeline.Format, tokens pipeline.Tokens) string {
	return strings.ReplaceAll(string(xmldoc.Bytes(wstrust.V2005.Response(realm, "", format, tokens))), "\n", "&#xA;")
}

// party returns a request's party, and the registered address that it names.
func (s *Server) party(request signIn) (party trust.Party, reply string, err error) {
	if party, err = s.Trust.XMLParty(request.Realm, s.Now()); err != nil {
		return party, "", err
	}
	for _, registered := range party.XML.PassiveReplies {
		if reply = cmp.Or(request.Reply, registered); strings.TrimSuffix(reply, "/") == strings.TrimSuffix(registered, "/") {
			return party, reply, nil
		}
	}
	return party, "", identity.Refuse("the reply address %.200q is not registered for %s", request.Reply, party.Name)
}

// afterSignOut returns wreply if it is on the host of some party's or provider's registered address.
func (s *Server) afterSignOut(wreply string) string {
	asked, err := url.Parse(wreply)
	if err != nil || asked.User != nil || asked.Host == "" {
		return ""
	}
	origin := asked.Scheme + "://" + asked.Host
	beside := func(address string) bool {
		return len(address) >= len(origin) && strings.EqualFold(address[:len(origin)], origin) && strings.ContainsAny((address + "/")[len(origin):][:1], "/?#")
	}
	known := slices.ContainsFunc(s.Trust.Parties(), func(party trust.Party) bool {
		if party.XML == nil || party.XML.Source == nil && !slices.ContainsFunc(party.XML.PassiveReplies, beside) {
			return false
		}
		party, err := s.Trust.XMLParty(party.Identifier, s.Now())
		return err == nil && slices.ContainsFunc(party.XML.PassiveReplies, beside)
	})
	s.Upstream.Each(func(_ *upstream.Provider, described *metadata.Provider, _ error) {
		known = known || described != nil && beside(described.Passive)
	})
	if !known {
		return ""
	}
	return asked.String()
}

// Tell is the protocol's login.Teller.
func (s *Server) Tell(_ context.Context, p login.Participant) (frame string, err error) {
	return pages.WithQuery(p.Reply, "wa", "wsignoutcleanup1.0"), nil
}
