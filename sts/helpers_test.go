package sts_test

import (
	"crypto/rand"
	"encoding/json"
	"html"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"

	"hansa/internal/database"
	"hansa/internal/database/dbtest"
	"hansa/internal/signin"
	"hansa/sts/ststest"
)

var check = ststest.Check

// rig is a server and raw access to its protocol.
type rig struct {
	*ststest.Server
	t *testing.T
}

func each(t *testing.T, test func(*testing.T, rig)) {
	t.Helper()
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *database.DB) { test(t, rig{ststest.On(t, db), t}) })
}

// fields makes a form of names and values. A later value replaces an earlier
// one, and an empty value removes it.
func fields(pairs ...string) url.Values {
	form := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if form.Set(pairs[i], pairs[i+1]); pairs[i+1] == "" {
			form.Del(pairs[i])
		}
	}
	return form
}

// reply is any endpoint's JSON answer.
type reply struct {
	status      int
	Error       string `json:"error"`
	Description string `json:"error_description"`
	Access      string `json:"access_token"`
	Refresh     string `json:"refresh_token"`
	ID          string `json:"id_token"`
	DeviceCode  string `json:"device_code"`
	UserCode    string `json:"user_code"`
	Page        string `json:"verification_uri"`
	FullPage    string `json:"verification_uri_complete"`
}

func (r rig) post(endpoint string, form url.Values) (answer reply) {
	resp, err := r.HTTP.PostForm(r.URL+"/adfs/oauth2/"+endpoint, form)
	if err != nil {
		return reply{Error: err.Error()}
	}
	defer resp.Body.Close()
	answer.status = resp.StatusCode
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
		answer.Error = err.Error()
	}
	return answer
}

// want checks a reply's error code, which is empty for success.
func (r rig) want(code string, answer reply) reply {
	r.t.Helper()
	status := map[string]int{"": http.StatusOK, "server_error": http.StatusServiceUnavailable, "slow_down": http.StatusTooManyRequests}[code]
	if status == 0 {
		status = http.StatusBadRequest
	}
	if answer.Error != code || answer.status != status {
		r.t.Fatalf("got %d %q (%s), want %d %q", answer.status, answer.Error, answer.Description, status, code)
	}
	return answer
}

func (r rig) refresh(token string, more ...string) reply {
	return r.post("token", fields(append([]string{"client_id", signin.CLIClient, "grant_type", "refresh_token", "refresh_token", token}, more...)...))
}

func (r rig) assertionClaims(client string) jwt.Claims {
	return jwt.Claims{Issuer: client, Subject: client, ID: rand.Text(),
		Audience: jwt.Audience{r.URL + "/adfs/oauth2/token"}, Expiry: jwt.NewNumericDate(r.Now().Add(time.Minute))}
}

func (r rig) withAssertion(key any, claims jwt.Claims, pairs ...string) url.Values {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, nil)
	check(r.t, err)
	assertion, err := jwt.Signed(signer).Claims(claims).Serialize()
	check(r.t, err)
	return fields(append(pairs, "client_assertion", assertion, "client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")...)
}

func (r rig) asBroker(endpoint string, pairs ...string) reply {
	return r.post(endpoint, r.withAssertion(r.BrokerKey, r.assertionClaims(signin.BrokerClient), pairs...))
}

func (r rig) claims(token string) (claims map[string]any) {
	r.t.Helper()
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.RS256})
	check(r.t, err)
	check(r.t, parsed.UnsafeClaimsWithoutVerification(&claims))
	return claims
}

func (r rig) count(from string) (n int) {
	r.t.Helper()
	check(r.t, r.DB.QueryRow(r.t.Context(), "SELECT COUNT(*) FROM "+from).Scan(&n))
	return n
}

// race makes eight requests at once and returns the replies that succeeded.
func race(request func() reply) (won []reply) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			answer := request()
			mu.Lock()
			defer mu.Unlock()
			if answer.status == http.StatusOK {
				won = append(won, answer)
			}
		})
	}
	wg.Wait()
	return won
}

const callback = "http://127.0.0.1:53117/callback"

var verifier = oauth2.GenerateVerifier()

func (r rig) authorizeURL(more ...string) string {
	return r.URL + "/adfs/oauth2/authorize?" + fields(append([]string{
		"client_id", signin.CLIClient, "response_type", "code", "redirect_uri", callback, "state", "s t&=", "resource", signin.BrokerResource,
		"code_challenge", oauth2.S256ChallengeFromVerifier(verifier), "code_challenge_method", "S256"}, more...)...).Encode()
}

func (r rig) exchange(code string, more ...string) reply {
	return r.post("token", fields(append([]string{"client_id", signin.CLIClient, "grant_type", "authorization_code",
		"code", code, "redirect_uri", callback, "code_verifier", verifier}, more...)...))
}

// tab is a browser that stops at the first redirect that leaves the server.
type tab struct {
	rig
	hc     *http.Client
	header http.Header // added to each request

	status int
	reply  http.Header
	body   string
}

func (r rig) newTab() *tab {
	jar, err := cookiejar.New(nil)
	check(r.t, err)
	return &tab{rig: r, header: http.Header{}, hc: &http.Client{Transport: r.HTTP.Transport, Jar: jar,
		CheckRedirect: func(next *http.Request, _ []*http.Request) error {
			if !strings.HasPrefix(next.URL.String(), r.URL+"/") {
				return http.ErrUseLastResponse
			}
			return nil
		}}}
}

func (b *tab) do(method, target, body string) *tab {
	b.t.Helper()
	req, err := http.NewRequestWithContext(b.t.Context(), method, target, strings.NewReader(body))
	check(b.t, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	maps.Copy(req.Header, b.header)
	resp, err := b.hc.Do(req)
	check(b.t, err)
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	check(b.t, err)
	b.status, b.reply, b.body = resp.StatusCode, resp.Header, string(page)
	return b
}

func (b *tab) open(target string) *tab { return b.do(http.MethodGet, target, "") }

func (b *tab) find(pattern string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(b.body); match != nil {
		return html.UnescapeString(match[1])
	}
	return ""
}

func (b *tab) form() string      { return b.find(`<form id="(\w+)"`) }
func (b *tab) errorText() string { return b.find(`id="errorText"[^>]*>([^<]*)`) }

func (b *tab) submit(pairs ...string) *tab {
	b.t.Helper()
	if b.form() == "" {
		b.t.Fatalf("no form to submit: %d %s", b.status, b.errorText())
	}
	form := fields(append([]string{"FormKey", b.find(`name="FormKey" value="([^"]*)"`), "user_code", b.find(`name="user_code" value="([^"]*)"`),
		"Question", b.find(`name="Question" value="([^"]*)"`)}, pairs...)...)
	return b.do(http.MethodPost, b.URL+b.find(`action="([^"]*)"`), form.Encode())
}

func (b *tab) signIn() *tab { return b.submit("UserName", ststest.User, "Password", ststest.Password) }

// sentBack returns a parameter of the redirect to the application.
func (b *tab) sentBack(name string) string {
	target, err := url.Parse(b.reply.Get("Location"))
	check(b.t, err)
	return target.Query().Get(name)
}

func (b *tab) wantForm(id string) *tab {
	b.t.Helper()
	if b.form() != id || b.reply.Get("Location") != "" {
		b.t.Fatalf("got %d, form %q, error %q, location %q; want form %q", b.status, b.form(), b.errorText(), b.reply.Get("Location"), id)
	}
	return b
}

func (b *tab) wantError(status int, text string) *tab {
	b.t.Helper()
	if b.status != status || !strings.Contains(b.errorText(), text) || b.reply.Get("Location") != "" {
		b.t.Fatalf("got %d %q, want %d %q", b.status, b.errorText(), status, text)
	}
	return b
}
