package saml

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/beevik/etree"

	"hansa/internal/database"
	"hansa/sts/assertion"
	"hansa/sts/claims"
	"hansa/sts/identity"
	"hansa/sts/login"
	"hansa/sts/metadata"
	"hansa/sts/once"
	"hansa/sts/pages"
	"hansa/sts/pipeline"
	"hansa/sts/trust"
	"hansa/sts/xmldoc"
)

// A signOn is a checked request that waits for its person.
type signOn struct {
	pipeline.SAMLRequest
	Binding string     `json:"binding"`
	State   string     `json:"state,omitempty"`
	Wish    login.Wish `json:"wish,omitzero"`
	Passive bool       `json:"passive,omitempty"`
	Once    once.Key   `json:"once,omitzero"` // of a signed request; anyone can make up another kind
}

func (s *Server) authenticate(w http.ResponseWriter, r *http.Request, m message) error {
	if m.party.XML.SignsRequests && !m.signed {
		return identity.Refuse("%s must sign its requests", m.party.Name)
	}
	reply, err := replyAddress(m.party, m.root)
	if err != nil {
		return err
	}
	request := signOn{Binding: reply.Binding, State: m.state, Passive: xmldoc.IsTrue(xmldoc.Attr(m.root, "IsPassive")), SAMLRequest: pipeline.SAMLRequest{
		Audience: m.issuer, Recipient: reply.URL, InResponseTo: m.id,
		NameFormat: xmldoc.Attr(xmldoc.Child(m.root, xmldoc.SAML2P, "NameIDPolicy"), "Format"),
		Name:       xmldoc.Value(xmldoc.Child(m.root, xmldoc.SAML2, "Subject"), xmldoc.SAML2, "NameID"),
	}}
	request.Wish = login.Hints(r.Form)
	if list := xmldoc.Child(xmldoc.Child(m.root, xmldoc.SAML2P, "Scoping"), xmldoc.SAML2P, "IDPList"); list != nil && request.Wish.Home == "" {
		request.Wish.Home = xmldoc.Attr(list.SelectElement("IDPEntry"), "ProviderID")
	}
	if m.signed {
		request.Once = m.key()
	}
	if xmldoc.IsTrue(xmldoc.Attr(m.root, "ForceAuthn")) {
		request.Wish.Since = s.Now()
	}
	switch request.Method, err = method(xmldoc.Child(m.root, xmldoc.SAML2P, "RequestedAuthnContext"), &request.Wish); {
	case err != nil:
		s.decline(w, r, m.party, request, noAuthnContext, err)
	case r.Method == http.MethodPost:
		http.Redirect(w, r, s.Login.Park(signInPath, request), http.StatusSeeOther)
	default:
		s.signOn(w, r, m.party, request, false)
	}
	return nil
}

// replyAddress returns the registered address that a request names, or else the party's usual one.
func replyAddress(party trust.Party, request *etree.Element) (metadata.Endpoint, error) {
	url, index := xmldoc.Attr(request, "AssertionConsumerServiceURL"), xmldoc.Attr(request, "AssertionConsumerServiceIndex")
	binding := xmldoc.Attr(request, "ProtocolBinding")
	fitting := slices.DeleteFunc(slices.Clone(party.XML.Replies), func(e metadata.Endpoint) bool {
		return url != "" && e.URL != url || index != "" && strconv.Itoa(e.Index) != index
	})
	if len(fitting) == 0 {
		return metadata.Endpoint{}, identity.Refuse("the reply address %.200q is not registered for %s", cmp.Or(url, index), party.Name)
	}
	rank := func(e metadata.Endpoint) int {
		return slices.Index([]bool{e.Binding == binding && e.Default, e.Binding == binding, e.Default, e.Binding == metadata.Post, true}, true)
	}
	return slices.MinFunc(fitting, func(a, b metadata.Endpoint) int { return rank(a) - rank(b) }), nil
}

const classes = "urn:oasis:names:tc:SAML:2.0:ac:classes:"

// passwordClasses are the names for a sign-in by password, weakest first.
var passwordClasses = []string{classes + "unspecified", classes + "Password", assertion.ByPassword, "urn:oasis:names:tc:SAML:1.0:am:password"}

var windowsClasses = []string{assertion.ByWindows, classes + "Kerberos"}

// method turns a request's demand into a wish, and returns what to call a sign-in that meets it.
// Of the classes that the request lists, the first that Hansa knows counts.
func method(demand *etree.Element, wish *login.Wish) (string, error) {
	if demand == nil {
		return "", nil
	}
	comparison := xmldoc.Attr(demand, "Comparison")
	for _, class := range demand.SelectElements("AuthnContextClassRef") {
		name := strings.TrimSpace(xmldoc.Text(class))
		switch strength := slices.Index(passwordClasses, name); {
		case comparison == "maximum" && strength < 0, comparison == "better" && (strength == 0 || strength == 1):
			return "", nil
		case comparison == "better" && strength > 0:
			wish.Factor = true
			return claims.MultiFactor, nil
		case comparison == "better":
		case claims.IsMultiFactor(name):
			wish.Factor = true
			return name, nil
		case strength == 0:
			return name, nil
		case strength > 0 && comparison == "minimum":
			return "", nil
		case strength > 0:
			wish.Method = claims.Password
			return name, nil
		case slices.Contains(windowsClasses, name) && len(demand.ChildElements()) == 1:
			wish.Method = claims.Windows
			return name, nil
		}
	}
	return "", identity.Refuse("the party asks for a kind of sign-in that this server does not have")
}

func (s *Server) signInPage(w http.ResponseWriter, r *http.Request) {
	var request signOn
	if !s.Login.Resume(w, r, &request) {
		return
	}
	party, err := s.Trust.XMLParty(request.Audience, s.Now())
	if err == nil && !slices.ContainsFunc(party.XML.Replies, func(e metadata.Endpoint) bool { return e.URL == request.Recipient }) {
		err = identity.Refuse("the reply address is no longer registered for %s", party.Name)
	}
	if err != nil {
		s.Login.Problem(w, r, event(party), err)
		return
	}
	s.signOn(w, r, party, request, false)
}

// signOn finds the person for a request, and answers it.
func (s *Server) signOn(w http.ResponseWriter, r *http.Request, party trust.Party, request signOn, scripted bool) {
	var session login.Session
	var err error
	if request.Passive {
		session, err = s.Login.Current(r, request.Wish)
	} else {
		prompt := login.For(party, request.Wish)
		prompt.Scripted, prompt.Action = scripted, func() string { return s.Login.Park(signInPath, request) }
		if request.Binding == metadata.Artifact {
			prompt.Onward = pages.Onward(request.Recipient)
		}
		var ok bool
		if session, ok = s.Login.Require(w, r, prompt); !ok {
			return
		}
	}
	if err == nil {
		err = s.grant(w, r, party, request, &session)
	}
	switch {
	case err == nil:
	case errors.Is(err, login.ErrNoSession), request.Passive && errors.Is(err, pipeline.ErrNoFactor):
		s.decline(w, r, party, request, noPassive, nil)
	case errors.Is(err, pipeline.ErrNameFormat):
		s.decline(w, r, party, request, invalidNameIDPolicy, err)
	case errors.Is(err, pipeline.ErrOtherPerson):
		s.decline(w, r, party, request, unknownPrincipal, err)
	case request.Passive && identity.IsRefusal(err):
		s.decline(w, r, party, request, requestDenied, err)
	default: // few parties would show the person why
		s.Login.Problem(w, r, event(party), err)
	}
}

func (s *Server) grant(w http.ResponseWriter, r *http.Request, party trust.Party, request signOn, session *login.Session) error {
	ctx := r.Context()
	asked := session.Request(Protocol, pipeline.SAML2, party)
	asked.SAML, asked.SAML.InResponse, asked.Factor = request.SAMLRequest, true, request.Wish.Factor
	participant := func(t pipeline.Tokens) login.Participant {
		return login.Participant{Protocol: Protocol, Party: party.Identifier, Index: asked.Session, Name: t.Name}
	}
	asked.Changes = func(t pipeline.Tokens) bool { return request.Once.ID != "" || !session.Has(participant(t)) }
	asked.Commit = func(tx *database.Tx, t pipeline.Tokens) error {
		if request.Once.ID != "" {
			if err := once.Use(ctx, tx, request.Once, s.Now().Add(useBy)); err != nil {
				return err
			}
		}
		return session.Join(ctx, tx, participant(t))
	}
	tokens, err := s.Pipeline.Issue(ctx, asked)
	if err != nil {
		return err
	}
	response := s.newResponse("Response", request.Recipient, request.InResponseTo, status{code: Success})
	response.AddChild(tokens.Assertion)
	return s.deliver(w, r, party, request, response, party.XML.SignResponse)
}

// decline tells the party that it gets no assertion.
func (s *Server) decline(w http.ResponseWriter, r *http.Request, party trust.Party, request signOn, detail string, reason error) {
	outcome := status{code: responder, detail: detail}
	if reason != nil {
		outcome.message = s.Login.Trail.Explain(r.Context(), event(party), reason)
	}
	if err := s.deliver(w, r, party, request, s.newResponse("Response", request.Recipient, request.InResponseTo, outcome), true); err != nil {
		s.Login.Problem(w, r, event(party), err)
	}
}

func (s *Server) deliver(w http.ResponseWriter, r *http.Request, party trust.Party, request signOn, response *etree.Element, signed bool) error {
	if signed {
		if err := s.sign(r.Context(), party, response); err != nil {
			return err
		}
	}
	if request.Binding == metadata.Artifact {
		return s.sendArtifact(w, r, party, request, response)
	}
	post(w, request.Recipient, "SAMLResponse", response, request.State)
	return nil
}
