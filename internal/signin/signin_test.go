package signin_test

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/zalando/go-keyring"
	"golang.org/x/oauth2"

	"hansa/internal/signin"
	"hansa/sts/ststest"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // the OAuth library logs there
	keyring.MockInit()                             // never touch the developer's own
	os.Exit(m.Run())
}

var check = ststest.Check

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func wantUndecided(t *testing.T, err error) {
	t.Helper()
	if err == nil || errors.Is(err, signin.ErrRefused) || errors.Is(err, signin.ErrExpired) {
		t.Fatalf("got %v, want an error that is not a refusal", err)
	}
}

func get(ctx context.Context, hc *http.Client, target string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return "", err
	}
	resp, err := hc.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func TestBrowser(t *testing.T) {
	t.Parallel()
	s, ctx := ststest.New(t), t.Context()
	token, err := signin.Browser(ctx, s.HTTP, s.URL+"/", func(page string) error {
		parsed, err := url.Parse(page)
		if err != nil {
			return err
		}
		stray, err := get(ctx, s.HTTP, parsed.Query().Get("redirect_uri")+"?state=guess&error=access_denied")
		if !strings.Contains(stray, "Not signed in") {
			t.Errorf("a stray callback got %q, %v", stray, err)
		}
		return signin.FillForm(ctx, s.HTTP, page, ststest.User, ststest.Password)
	})
	check(t, err)
	got, err := signin.NewVerifier(s.HTTP, s.URL, signin.BrokerResource).Verify(ctx, token.AccessToken)
	check(t, err)
	want := signin.Claims{Subject: s.Account.Subject, Name: "ana", Provider: "local", ClientID: "hansa-cli",
		Groups: []string{"analysts", "staff"}, Scopes: []string{"offline_access"}, ID: got.ID, Expires: got.Expires}
	if !reflect.DeepEqual(got, want) || time.Until(got.Expires).Round(10*time.Minute) != time.Hour {
		t.Errorf("got %+v, want %+v", got, want)
	}

	if _, err := s.SignInAs(t, ststest.User, "wrong"); err == nil || err.Error() != "The user name or password is wrong." {
		t.Errorf("a wrong password: %v", err)
	}
	abandoned, cancel := context.WithCancel(ctx)
	_, err = signin.Browser(abandoned, s.HTTP, s.URL, func(string) error { cancel(); return nil })
	wantError(t, err, context.Canceled)

	s.Config.Parties[0].Clients = nil
	s.Reload(t)
	_, err = s.SignInAs(t, ststest.User, ststest.Password)
	wantError(t, err, signin.ErrRefused)
}

func TestDevice(t *testing.T) {
	t.Parallel()
	s := ststest.New(t)
	token, err := signin.Device(t.Context(), s.HTTP, s.URL, func(asked *oauth2.DeviceAuthResponse) {
		check(t, signin.FillForm(t.Context(), s.HTTP, asked.VerificationURIComplete, ststest.User, ststest.Password))
	})
	check(t, err)
	if claims, err := signin.Inspect(token.AccessToken); err != nil || claims.Name != "ana" || token.RefreshToken == "" {
		t.Errorf("claims %+v, %v", claims, err)
	}
}

func TestJobGrant(t *testing.T) {
	t.Parallel()
	s, ctx := ststest.New(t), t.Context()
	grant, err := s.Broker.JobGrant(ctx, s.SignIn(t).AccessToken, "j1")
	check(t, err)
	scopes := []string{"read:/a\u00a0b", "write:/c"}
	token, err := s.Broker.Redeem(ctx, grant, signin.SiteResource("aws-eu"), scopes)
	check(t, err)
	claims, err := signin.NewVerifier(s.HTTP, s.URL, ststest.Audience).Verify(ctx, token.AccessToken)
	if err != nil || claims.Job != "j1" || !reflect.DeepEqual(claims.Scopes, scopes) || claims.Service || token.RefreshToken != "" {
		t.Errorf("claims %+v, refresh token %q, %v", claims, token.RefreshToken, err)
	}
	_, err = s.Broker.Redeem(ctx, grant, ststest.Site, []string{"read:/a write:/"})
	wantError(t, err, signin.ErrRefused)

	s.Down.Store(true)
	_, err = s.Broker.Redeem(ctx, grant, ststest.Site, nil)
	wantUndecided(t, err)
	wantUndecided(t, s.Broker.Revoke(ctx, grant))
	s.Down.Store(false)
	_, err = signin.NewService(s.HTTP, s.URL, signin.BrokerClient, ststest.NewKey(t)).Redeem(ctx, grant, ststest.Site, nil)
	wantUndecided(t, err)
	wantError(t, err, signin.ErrUnknownClient)

	check(t, s.Broker.Revoke(ctx, grant))
	_, err = s.Broker.Redeem(ctx, grant, ststest.Site, nil)
	wantError(t, err, signin.ErrRefused)
}

func TestRegisteredServices(t *testing.T) {
	t.Parallel()
	s, ctx := ststest.New(t), t.Context()
	verifier := signin.NewVerifier(s.HTTP, s.URL, signin.BrokerResource)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if claims, err := verifier.Verify(r.Context(), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")); err == nil && claims.Service {
			_, _ = io.WriteString(w, claims.Subject)
		}
	}))
	defer api.Close()

	_, edKey, err := ed25519.GenerateKey(nil)
	check(t, err)
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	for id, key := range map[string]crypto.Signer{"agent:ec": ststest.NewKey(t), "agent-ed": edKey, "agent.rsa": rsaKey} {
		if s.Broker.RegisterClient(ctx, id, "an agent", jose.JSONWebKey{Key: key}) == nil {
			t.Errorf("%s: registered a private key", id)
		}
		check(t, s.Broker.RegisterClient(ctx, id, "an agent", jose.JSONWebKey{Key: key.Public()}))
		agent := signin.NewService(s.HTTP, s.URL, id, key)
		if seen, err := get(ctx, agent.Client(signin.BrokerResource), api.URL); seen != id {
			t.Errorf("%s was seen as %q: %v", id, seen, err)
		}
		wantError(t, agent.RemoveClient(ctx, id), signin.ErrRefused)
		check(t, s.Broker.RemoveClient(ctx, id))
		_, err := get(ctx, signin.NewService(s.HTTP, s.URL, id, key).Client(signin.BrokerResource), api.URL)
		wantError(t, err, signin.ErrUnknownClient)
	}
	wantError(t, s.Broker.RegisterClient(ctx, signin.CLIClient, "", jose.JSONWebKey{Key: edKey.Public()}), signin.ErrRefused)
}

func TestServiceClient(t *testing.T) {
	t.Parallel()
	s, ctx := ststest.New(t), t.Context()
	echo := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(w, io.MultiReader(r.Body, strings.NewReader(r.Header.Get("Authorization"))))
	}
	other := httptest.NewServer(http.HandlerFunc(echo))
	defer other.Close()
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/away":
			http.Redirect(w, r, other.URL, http.StatusFound)
		case r.URL.Path == "/never" || r.URL.Query().Get("reject") == r.Header.Get("Authorization"):
			w.WriteHeader(http.StatusUnauthorized)
		default:
			echo(w, r)
		}
	}))
	defer api.Close()
	hc := s.Broker.Client(signin.BrokerResource)

	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { _, _ = get(ctx, s.Broker.Client(signin.BrokerResource), api.URL) })
	}
	wg.Wait()
	token, err := get(ctx, hc, api.URL)
	if check(t, err); s.Requests.Load() != 1 {
		t.Errorf("nine requests fetched %d tokens", s.Requests.Load())
	}

	post := func(body io.Reader) string {
		resp, err := hc.Post(api.URL+"?reject="+url.QueryEscape(token), "text/plain", body)
		check(t, err)
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		check(t, err)
		return resp.Status + " " + string(text)
	}
	if got := post(strings.NewReader("body ")); !strings.HasPrefix(got, "200 OK body Bearer ") {
		t.Errorf("after a 401: %.40s", got)
	}
	token, _ = get(ctx, hc, api.URL)
	if got := post(io.MultiReader(strings.NewReader("stream "))); !strings.HasPrefix(got, "401") {
		t.Errorf("a spent stream was sent again: %.40s", got)
	}
	if got := post(io.MultiReader(strings.NewReader("stream "))); !strings.HasPrefix(got, "200 OK stream Bearer ") {
		t.Errorf("the next stream: %.40s", got)
	}
	before := s.Requests.Load()
	if _, err := get(ctx, hc, api.URL+"/never"); err != nil || s.Requests.Load() != before+1 {
		t.Errorf("a lasting 401 fetched %d tokens, %v", s.Requests.Load()-before, err)
	}
	if seen, err := get(ctx, hc, api.URL+"/away"); seen != "" || err != nil {
		t.Errorf("the token followed a redirect to another server: %.20s, %v", seen, err)
	}
}

func TestServiceClientGivesUpWithItsRequest(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	release := make(chan struct{})
	stuck := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { cancel(); <-release }))
	defer stuck.Close()
	defer close(release)
	_, err := get(ctx, signin.NewService(stuck.Client(), stuck.URL, "agent", ststest.NewKey(t)).Client("urn:x"), stuck.URL)
	wantError(t, err, context.Canceled)
}

func TestNoSecretTravelsInTheClear(t *testing.T) {
	t.Parallel()
	s, ctx := ststest.New(t), t.Context()
	const plain = "http://sso.example"
	hc := &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		if r.URL.Scheme == "http" {
			return nil, errors.New("it was sent")
		}
		return s.HTTP.Transport.RoundTrip(r)
	})}
	_, bearerErr := get(ctx, signin.NewService(hc, s.URL, signin.BrokerClient, s.BrokerKey).Client(signin.BrokerResource), plain)
	for _, err := range []error{
		bearerErr,
		signin.FillForm(ctx, hc, plain, ststest.User, ststest.Password),
		signin.NewService(hc, plain, signin.BrokerClient, s.BrokerKey).Revoke(ctx, "grant"),
	} {
		if err == nil || !strings.Contains(err.Error(), "only for loopback") {
			t.Errorf("got %v", err)
		}
	}
}

func TestVerifier(t *testing.T) {
	t.Parallel()
	s, ctx := ststest.New(t), t.Context()
	verifier := signin.NewVerifier(s.HTTP, s.URL, signin.BrokerResource)
	good, foreign := s.SignIn(t).AccessToken, ststest.New(t).SignIn(t).AccessToken
	verify := func(raw string) error { _, err := verifier.Verify(ctx, raw); return err }

	s.Down.Store(true)
	wantError(t, verify(good), signin.ErrUnavailable)
	s.Down.Store(false)
	check(t, verify(good))

	grant, err := s.Broker.JobGrant(ctx, good, "j1")
	check(t, err)
	forSite, err := s.Broker.Redeem(ctx, grant, ststest.Site, nil)
	check(t, err)
	s.Advance(-2 * time.Hour)
	for name, raw := range map[string]string{
		"empty":            "",
		"unsigned":         "eyJhbGciOiJub25lIn0." + strings.Split(good, ".")[1] + ".",
		"forged":           good[:strings.LastIndex(good, ".")] + foreign[strings.LastIndex(foreign, "."):],
		"another server's": foreign,
		"another audience": forSite.AccessToken,
		"expired":          s.SignIn(t).AccessToken,
	} {
		if err := verify(raw); err == nil || errors.Is(err, signin.ErrUnavailable) {
			t.Errorf("%s: %v", name, err)
		}
	}

	s.Down.Store(true)
	check(t, verify(good))                               // its key is known
	wantError(t, verify(foreign), signin.ErrUnavailable) // its key might be new
}
