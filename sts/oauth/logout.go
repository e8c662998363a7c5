package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"hansa/internal/audit"
	"hansa/sts/identity"
	"hansa/sts/login"
	"hansa/sts/pages"
)

// logoutRequest is a checked request to end the browser's session.
type logoutRequest struct {
	Client string `json:"client"`
	Index  string `json:"index"` // of the session that the client means
	Then   string `json:"then"`
}

func (s *Server) logout(w http.ResponseWriter, r *http.Request) {
	request, err := s.readLogout(r)
	if err != nil {
		s.Login.Problem(w, r, audit.Event{Action: "session.end"}, err)
		return
	}
	http.Redirect(w, r, s.Login.Park(issuerPath+signOutPath, request), http.StatusSeeOther)
}

func (s *Server) readLogout(r *http.Request) (request logoutRequest, err error) {
	if err := parseForm(r); err != nil {
		return request, err
	}
	request.Client = r.Form.Get("client_id")
	// A hint that has expired still counts, and one whose key has gone is merely no hint.
	if token, err := s.Pipeline.Read(r.Context(), r.Form.Get("id_token_hint")); err == nil && token.Kind == "" {
		if cmp.Or(request.Client, token.Audience) != token.Audience {
			return request, identity.Refuse("the id_token_hint is another client's")
		}
		request.Client, request.Index = token.Audience, token.SID
	}
	to, state := r.Form.Get("post_logout_redirect_uri"), r.Form.Get("state")
	if to == "" || request.Client == "" {
		return request, nil
	}
	client, err := s.Trust.Client(r.Context(), request.Client)
	if err == nil && len(state) <= maxEchoed && (client.AllowsRedirect(to) || slices.Contains(client.AfterLogout, to)) {
		request.Then = pages.WithQuery(to, "state", state)
	} else { // the person is signed out all the same
		s.Trail.Refused(r.Context(), audit.Event{Action: "session.end", Actor: client.ID}, errors.New("the post_logout_redirect_uri is not registered"))
	}
	return request, nil
}

// signOutPage asks first, unless the client has shown that it belongs to this session.
func (s *Server) signOutPage(w http.ResponseWriter, r *http.Request) {
	var request logoutRequest
	if !s.Login.Resume(w, r, &request) {
		return
	}
	session, err := s.Login.Stored(r)
	if err == nil && request.Index != login.Index(session.Key, request.Client) && (r.Method != http.MethodPost || !s.Login.Genuine(r)) {
		page := pages.Page{Template: "signout", Title: "Sign out?"}
		if request.Then != "" {
			page.Onward = pages.Onward(request.Then)
		}
		s.Login.Show(w, r, http.StatusOK, page)
		return
	}
	s.Login.SignOut(w, r, login.Leaving{Then: request.Then})
}

// Tell is the protocol's login.Teller.
func (s *Server) Tell(ctx context.Context, p login.Participant) (frame string, err error) {
	client, err := s.Trust.Client(ctx, p.Party)
	if client.FrontLogout != "" {
		frame = pages.WithQuery(client.FrontLogout, "iss", s.Pipeline.Issuer, "sid", p.Index)
	}
	if client.BackLogout == "" {
		return frame, err
	}
	token, err := s.Pipeline.SignForClient(ctx, client, map[string]any{
		"sid": p.Index, "jti": rand.Text(), "events": map[string]any{"http://schemas.openid.net/event/backchannel-logout": struct{}{}},
	}, 2*time.Minute)
	if err != nil {
		return frame, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, client.BackLogout, strings.NewReader(pages.Query("logout_token", token)))
	if err != nil {
		return frame, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	hc := *s.HTTP
	hc.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := hc.Do(req)
	if err != nil {
		return frame, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusNoContent {
		return frame, fmt.Errorf("%s answered %s", client.BackLogout, resp.Status)
	}
	return frame, nil
}
