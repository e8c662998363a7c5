// Package wstrust is the WS-Trust front end of the pipeline. It has no page and no second factor. It
// takes a password only for the parties that ask for that, and a Kerberos ticket only on the intranet.
package wstrust

import (
	"context"
	"net/http"
	"time"

	"github.com/beevik/etree"

	"hansa/internal/audit"
	"hansa/sts/identity"
	"hansa/sts/kerberos"
	"hansa/sts/login"
	"hansa/sts/pipeline"
	"hansa/sts/soap"
	"hansa/sts/trail"
	"hansa/sts/trust"
	"hansa/sts/xmldoc"
)

// Server serves the protocol. Set every field, then call Mount.
type Server struct {
	URL      string // of the host
	Trust    *trust.Registry
	Pipeline *pipeline.Pipeline
	Login    *login.Login
	Now      func() time.Time
}

// Mount adds the routes.
func (s *Server) Mount(mux *http.ServeMux) {
	when := func(open func(*http.Request) bool, pattern string, handler http.HandlerFunc) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if !open(r) {
				http.Error(w, "WS-Trust takes a password once a relying party sets `passwords: true`, and Kerberos on the intranet once a provider has a keytab.", http.StatusNotFound)
				return
			}
			handler(w, r)
		})
	}
	for _, v := range []Version{V13, V2005} {
		when(s.takesPasswords, "POST "+v.Path, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, v, false) })
		when(s.takesTickets, "POST "+v.windowsPath, func(w http.ResponseWriter, r *http.Request) {
			if !kerberos.Offered(r) {
				w.Header().Set("WWW-Authenticate", kerberos.Scheme)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			s.serve(w, r, v, true)
		})
	}
	for _, method := range []string{"GET ", "POST "} {
		when(func(r *http.Request) bool { return s.takesPasswords(r) || s.takesTickets(r) }, method+MexPath, s.describe)
	}
}

func (s *Server) takesPasswords(*http.Request) bool { return s.Trust.TakesPasswords() }

func (s *Server) takesTickets(r *http.Request) bool {
	return len(s.Login.Options.Load().Realms) > 0 && trail.OriginOf(r.Context()).Inside
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, v Version, byTicket bool) {
	asked, err := v.read(r.Body, s.Now())
	var party trust.Party
	if err == nil {
		party, err = s.Trust.XMLParty(asked.realm, s.Now())
	}
	switch {
	case err != nil || byTicket:
	case !asked.hasPassword:
		err = identity.Refuse("the request needs one UsernameToken with its password as text")
	case !party.Passwords:
		err = identity.Refuse("%s does not take passwords without the sign-in page", party.Name)
	}
	if err != nil {
		s.fault(r.Context(), w, asked, party, v.namespace, "InvalidRequest", err)
		return
	}
	var who identity.Principal
	if byTicket {
		who, err = s.Login.CheckTicket(r, "token.issue")
	} else {
		who, err = s.Login.Check(r.Context(), "token.issue", asked.user, asked.password)
	}
	if err != nil {
		s.fault(r.Context(), w, asked, party, security, "FailedAuthentication", err)
		return
	}
	tokens, err := s.Pipeline.Issue(r.Context(), pipeline.Request{
		Flow: "wstrust", Format: asked.format, Party: party, Person: &who, SAML: pipeline.SAMLRequest{Audience: asked.realm},
	})
	if err != nil {
		s.fault(r.Context(), w, asked, party, v.namespace, "RequestFailed", err)
		return
	}
	response := v.Response(asked.realm, asked.context, asked.format, tokens)
	if v == V13 {
		collection := xmldoc.New("trust:RequestSecurityTokenResponseCollection", "xmlns:trust", v.namespace)
		collection.AddChild(response)
		response = collection
	}
	proof := xmldoc.New("o:Security", "xmlns:o", security, "s:mustUnderstand", "1")
	stamp := xmldoc.Add(proof, "u:Timestamp", "xmlns:u", utility, "u:Id", "_0")
	xmldoc.Add(stamp, "u:Created").SetText(xmldoc.Time(tokens.Issued))
	xmldoc.Add(stamp, "u:Expires").SetText(xmldoc.Time(tokens.Issued.Add(5 * time.Minute)))
	soap.V12.Write(w, http.StatusOK, response, append(addressed(v.namespace+v.replyAction, asked.id), proof)...)
}

func addressed(action, relatesTo string) []*etree.Element {
	headers := []*etree.Element{xmldoc.New("a:Action", "s:mustUnderstand", "1"), xmldoc.New("a:RelatesTo")}
	headers[0].SetText(action)
	if headers[1].SetText(relatesTo); relatesTo == "" {
		return headers[:1]
	}
	return headers
}

// fault has status 500 whoever is to blame, as clients expect of AD FS.
func (s *Server) fault(ctx context.Context, w http.ResponseWriter, asked request, party trust.Party, namespace, subcode string, err error) {
	blame := "s:Sender"
	if !identity.IsRefusal(err) {
		blame, namespace, subcode = "s:Receiver", V13.namespace, "RequestFailed"
	}
	fault := xmldoc.New("s:Fault")
	code := xmldoc.Add(fault, "s:Code")
	xmldoc.Add(code, "s:Value").SetText(blame)
	xmldoc.Add(xmldoc.Add(code, "s:Subcode"), "s:Value", "xmlns:a", namespace).SetText("a:" + subcode)
	about := audit.Event{Action: "token.issue", Target: party.Identifier, Detail: map[string]string{"flow": "wstrust"}}
	xmldoc.Add(xmldoc.Add(fault, "s:Reason"), "s:Text", "xml:lang", "en-US").SetText(s.Login.Trail.Explain(ctx, about, err))
	soap.V12.Write(w, http.StatusInternalServerError, fault, addressed(xmldoc.Addressing+"/soap/fault", asked.id)...)
}
