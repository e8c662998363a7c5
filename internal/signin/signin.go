// Package signin is the client side of the token service.
//
// A person signs in with [Browser] or [Device], and a [Keeper] holds the
// result between commands. A broker or agent proves itself as a [Service].
// Whoever receives a token checks it with a [Verifier]. All of them speak
// plain OAuth and OpenID Connect, and none links the token service in.
package signin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
)

// The names under which Hansa's own parts are known to the token service.
const (
	BrokerResource = "urn:hansa:broker"
	CLIClient      = "hansa-cli"
	BrokerClient   = "hansa-broker"
	PortalClient   = "hansa-portal"
)

// SiteResource names a site as a relying party.
func SiteResource(name string) string { return "urn:hansa:site:" + name }

var (
	// ErrRefused marks a definite no: asking again will not help. An outage
	// or any other failure to decide never matches it.
	ErrRefused = errors.New("refused by the token service")

	// ErrUnknownClient means that the token service did not accept the
	// caller's own identity: the client was removed, or its key or clock is
	// wrong. It says nothing about a person or a grant, so it is not ErrRefused.
	ErrUnknownClient = errors.New("the token service does not accept this client")
)

const (
	requestTimeout = 30 * time.Second
	maxReply       = 1 << 20
)

// server is a token service and the way to reach it.
type server struct {
	hc  *http.Client
	url string
}

func newServer(hc *http.Client, serverURL string) server {
	bounded := *hc
	bounded.Transport, bounded.Timeout = secureTransport(hc), requestTimeout
	// Following a redirect would post our secrets to wherever it points.
	bounded.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return server{hc: &bounded, url: strings.TrimRight(serverURL, "/")}
}

func (s server) issuer() string { return s.url + "/adfs" }

func (s server) endpoint(name string) string { return s.issuer() + "/oauth2/" + name }

// context makes x/oauth2 and go-oidc use the server's HTTP client.
func (s server) context(ctx context.Context) context.Context {
	return context.WithValue(ctx, oauth2.HTTPClient, s.hc)
}

// revoke ends a refresh token or grant. client holds the form fields that
// identify the caller.
func (s server) revoke(ctx context.Context, client url.Values, token string) error {
	client.Set("token", token)
	req, err := newFormRequest(ctx, s.endpoint("revoke"), client)
	if err != nil {
		return err
	}
	return send(s.hc, req)
}

func newFormRequest(ctx context.Context, target string, form url.Values) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return req, nil
}

// send makes a request whose reply matters only if it is an OAuth error.
func send(hc *http.Client, req *http.Request) error {
	resp, err := hc.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		return nil
	}
	return failure(resp)
}

// failure reads an error in OAuth's format.
func failure(resp *http.Response) error {
	var reply struct {
		Code        string `json:"error"`
		Description string `json:"error_description"`
	}
	// A proxy's error page is not JSON; its status then speaks alone.
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxReply)).Decode(&reply)
	return explain(&oauth2.RetrieveError{Response: resp, ErrorCode: reply.Code, ErrorDescription: reply.Description})
}

// explain sorts the token service's error replies into refusals and the rest.
// Other errors, and nil, pass unchanged.
func explain(err error) error {
	reply, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return err
	}
	reason := cmp.Or(reply.ErrorDescription, reply.ErrorCode)
	if reply.Response.StatusCode/100 == 4 {
		switch reply.ErrorCode {
		case "invalid_grant", "invalid_target", "invalid_scope", "unauthorized_client",
			"access_denied", "expired_token", "invalid_client_metadata":
			return fmt.Errorf("%w: %s", ErrRefused, reason)
		case "invalid_client":
			return fmt.Errorf("%w: %s", ErrUnknownClient, reason)
		}
	}
	if reason == "" {
		return fmt.Errorf("the token service answered %s", reply.Response.Status)
	}
	return fmt.Errorf("the token service answered %s: %s", reply.Response.Status, reason)
}
