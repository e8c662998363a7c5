package oauth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/sts/claims"
	"hansa/sts/identity"
	"hansa/sts/login"
	"hansa/sts/pages"
	"hansa/sts/pipeline"
	"hansa/sts/secret"
	"hansa/sts/trust"
)

const maxEchoed = 2048 // bytes of state, and of nonce

var (
	challengeForm = regexp.MustCompile(`^[A-Za-z0-9_-]{43}$`)
	responseModes = []string{"query", "fragment", "form_post"}
)

// authorizationRequest is a checked request that waits for its person.
type authorizationRequest struct {
	Code      code       `json:"code"`
	Type      string     `json:"type"`
	Mode      string     `json:"mode"`
	State     string     `json:"state"`
	Silent    bool       `json:"silent"` // prompt=none
	Selecting bool       `json:"selecting"`
	Wish      login.Wish `json:"wish"`
}

// browserClient returns the client if a browser may be sent to redirectURI for it.
func (s *Server) browserClient(ctx context.Context, id, redirectURI string) (trust.Client, error) {
	client, err := s.Trust.Client(ctx, id)
	if err == nil && !client.AllowsRedirect(redirectURI) {
		err = identity.Refuse("the redirect_uri is not registered for %s", client.ID)
	}
	return client, err
}

func codeEvent(client trust.Client) audit.Event {
	return audit.Event{Action: "code.issue", Actor: client.ID}
}

func (s *Server) authorize(w http.ResponseWriter, r *http.Request) {
	err := parseForm(r)
	c := call{Values: r.Form}
	if err == nil {
		c.client, err = s.browserClient(r.Context(), c.Get("client_id"), c.Get("redirect_uri"))
	}
	if err != nil { // there is nowhere safe to send it
		s.Login.Problem(w, r, codeEvent(c.client), err)
		return
	}
	request, err := s.readAuthorization(c)
	if err != nil {
		s.sendError(w, r, c.client, request, err)
		return
	}
	http.Redirect(w, r, s.Login.Park(issuerPath+signInPath, request), http.StatusFound)
}

// readAuthorization returns enough of the request to answer it, even with an error.
func (s *Server) readAuthorization(c call) (authorizationRequest, error) {
	prompt, mode := strings.Fields(c.Get("prompt")), c.Get("response_mode")
	request := authorizationRequest{
		Code: code{RedirectURI: c.Get("redirect_uri"), Challenge: c.Get("code_challenge"), Nonce: c.Get("nonce")},
		Type: joinOnce(strings.Fields(c.Get("response_type"))), Mode: "query", State: c.Get("state"),
		Silent: slices.Contains(prompt, "none"), Selecting: slices.Contains(prompt, "select_account"), Wish: login.Hints(c.Values),
	}
	// Of acr_values, the first is the one that the application prefers.
	request.Wish.Factor = claims.IsMultiFactor(c.Get("amr_values")) || claims.IsMultiFactor(append(strings.Fields(c.Get("acr_values")), "")[0])
	hybrid := request.Type == "id_token" || request.Type == "code id_token"
	if hybrid {
		request.Mode = "fragment"
	}
	if mode != "" && (!slices.Contains(responseModes, mode) || hybrid && mode == "query") {
		return request, refuse("invalid_request", "the response_mode %.40q cannot be used", mode)
	}
	request.Mode = cmp.Or(mode, request.Mode)
	needsPKCE := request.Code.Challenge != "" || c.client.Public() && !c.client.NoPKCE && request.Type != "id_token"
	maxAge, badAge := strconv.ParseUint(cmp.Or(c.Get("max_age"), "0"), 10, 63)
	switch {
	case c.Has("request"), c.Has("request_uri"):
		return request, refuse("request_not_supported", "request objects are not supported")
	case request.Type != "code" && !hybrid:
		return request, refuse("unsupported_response_type", "the response_type is code, id_token or both")
	case hybrid && !c.client.Hybrid:
		return request, refuse("unauthorized_client", "client %s may ask only for a code", c.client.ID)
	case hybrid && request.Code.Nonce == "":
		return request, refuse("invalid_request", "an ID token through the browser needs a nonce")
	case needsPKCE && (c.Get("code_challenge_method") != "S256" || !challengeForm.MatchString(request.Code.Challenge)):
		return request, refuse("invalid_request", "PKCE with code_challenge_method S256 is required")
	case len(request.State) > maxEchoed || len(request.Code.Nonce) > maxEchoed:
		return request, refuse("invalid_request", "state and nonce may each have %d bytes", maxEchoed)
	case badAge != nil, request.Silent && len(prompt) > 1:
		return request, refuse("invalid_request", "max_age is a number of seconds, and prompt=none stands alone")
	case slices.Contains(prompt, "login"):
		request.Wish.Since = s.Now()
	case c.Get("max_age") != "":
		request.Wish.Since = s.Now().Add(-time.Duration(min(maxAge, 1<<30)) * time.Second)
	}
	t, err := s.target(c, new(consent))
	request.Code.consent = t.consent(c.client)
	return request, err
}

func (request authorizationRequest) send(w http.ResponseWriter, r *http.Request, fields ...string) {
	fields = append(fields, "state", request.State)
	switch to := request.Code.RedirectURI; request.Mode {
	case "form_post":
		pages.Post(w, to, fields...)
	case "fragment":
		http.Redirect(w, r, to+"#"+pages.Query(fields...), http.StatusSeeOther)
	default:
		http.Redirect(w, r, pages.WithQuery(to, fields...), http.StatusSeeOther)
	}
}

func (s *Server) sendError(w http.ResponseWriter, r *http.Request, client trust.Client, request authorizationRequest, err error) {
	code, description := s.describe(r.Context(), s.Trail.Record(r.Context(), codeEvent(client), err), "access_denied")
	request.send(w, r, "error", code, "error_description", description)
}

// signInPage finds the person for an authorization request, and sends them back
// to the application with its answer.
func (s *Server) signInPage(w http.ResponseWriter, r *http.Request) {
	var request authorizationRequest
	if !s.Login.Resume(w, r, &request) {
		return
	}
	to := request.Code.RedirectURI
	client, err := s.browserClient(r.Context(), request.Code.Client, to)
	if err != nil {
		s.Login.Problem(w, r, codeEvent(client), err)
		return
	}
	// Any program on the person's machine can listen on loopback or claim a
	// scheme, so a public client there gets no code without a click.
	confirm := client.Public() && !strings.HasPrefix(to, "https:") || request.Selecting

	prompt, err := s.prompt(r.Context(), client, request.Code.consent)
	if err != nil {
		s.sendError(w, r, client, request, err)
		return
	}
	prompt.Wish, prompt.Onward, prompt.Confirm = request.Wish, pages.Onward(to), confirm

	var session login.Session
	var ok bool
	if request.Silent {
		session, err = s.Login.Current(r, request.Wish)
	} else if session, ok = s.Login.Require(w, r, prompt); !ok {
		return
	}
	var issued, idToken string
	switch {
	case errors.Is(err, login.ErrNoSession):
		err = coded{err, "login_required"}
	case err == nil && request.Silent && confirm:
		err = coded{errors.New("the person must confirm"), "interaction_required"}
	case err == nil:
		issued, idToken, err = s.grantAuthorization(r.Context(), client, request, &session)
	}
	if errors.Is(err, pipeline.ErrNoFactor) {
		err = coded{err, "interaction_required"}
	}
	if err != nil {
		s.sendError(w, r, client, request, err)
		return
	}
	request.send(w, r, "code", issued, "id_token", idToken)
}

// prompt says what a sign-in is for. A token for the broker leads to tokens for the sites, which nobody
// fetches in a browser, so this is the time to ask for a second factor that one of those needs.
func (s *Server) prompt(ctx context.Context, client trust.Client, given consent) (login.Prompt, error) {
	t, err := s.target(call{client: client}, &given)
	requests := []pipeline.Request{{Client: client, Party: t.party, ID: s.idRequest(client)}}
	if t.party.Identifier == trust.BrokerResource {
		for _, party := range s.Trust.Parties() {
			for _, id := range party.Clients {
				if holder, err := s.Trust.Client(ctx, id); err == nil && holder.JobGrants {
					requests = append(requests, pipeline.Request{Client: holder, Party: party})
				}
			}
		}
	}
	return login.Prompt{App: client.Name, Party: cmp.Or(requests[0].ID.Own, &t.party), Requests: func(session *login.Session) []pipeline.Request {
		for i := range requests {
			requests[i].Person, requests[i].Known, requests[i].From = &session.Principal, &session.Person, &session.From
		}
		return requests
	}}, err
}

// grantAuthorization runs the rules now, so that someone whom they refuse is told at once.
func (s *Server) grantAuthorization(ctx context.Context, client trust.Client, request authorizationRequest, session *login.Session) (issued, idToken string, err error) {
	details := request.Code
	details.Person, details.Session = session.Principal, session.Key
	t, err := s.target(call{client: client}, &details.consent)
	if err != nil {
		return "", "", err
	}
	if request.Type != "id_token" {
		issued = secret.New()
	}
	asked := s.forPerson("authorize", client, details.consent, t)
	asked.Known, asked.ID, asked.Factor = &session.Person, s.idRequest(client), request.Wish.Factor
	asked.ID.Nonce, asked.ID.Code, asked.ID.Alone = details.Nonce, issued, true
	asked.Commit = func(tx *database.Tx, _ pipeline.Tokens) error {
		if issued != "" {
			if err := s.addCode(ctx, tx, issued, details); err != nil {
				return err
			}
		}
		if client.FrontLogout == "" && client.BackLogout == "" {
			return nil
		}
		return session.Join(ctx, tx, login.Participant{Protocol: Protocol, Party: client.ID, Index: asked.Session})
	}
	if request.Type != "code" {
		tokens, err := s.Pipeline.Issue(ctx, asked)
		return issued, tokens.ID, err
	}
	event := audit.Event{Action: "code.issue", Actor: session.ID(), Target: t.party.Identifier, Detail: map[string]string{"client": client.ID}}
	if _, err = s.Pipeline.Rehearse(ctx, asked, nil); err == nil {
		err = s.Trail.Done(ctx, event, func(tx *database.Tx) error { return asked.Commit(tx, pipeline.Tokens{}) })
	}
	return issued, "", s.Trail.Record(ctx, event, err)
}
