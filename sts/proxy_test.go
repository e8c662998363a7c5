package sts_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"hansa/sts/claims"
	"hansa/sts/proxy"
	"hansa/sts/secret"
	"hansa/sts/ststest"
)

func TestTheProxyMarksRequestsAsExternal(t *testing.T) {
	t.Parallel()
	r := rig{ststest.New(t), t}
	r.configure(`
identity: {intranet: 127.0.0.0/8}
proxies: [{name: dmz, secret_sha256: `+secret.Hash("the secret")+`}]
parties: [{name: a, type: wsfed, identifier: "urn:a", reply: "https://a.example/", rules: a.rules}]`,
		"a.rules", `c:[Type == "`+claims.Inside+`"] => issue(claim = c); c:[Type == "`+claims.Proxy+`"] => issue(claim = c); c:[Type == "`+claims.ClientIP+`"] => issue(claim = c);`)
	server, err := url.Parse(r.URL)
	check(t, err)
	dmz := &proxy.Proxy{URL: server, Server: server, Secret: "a guess", Publish: []string{"/"}, HTTP: r.HTTP, Log: slog.New(slog.DiscardHandler)}
	if err := dmz.Check(t.Context()); !errors.Is(err, proxy.ErrUnknown) {
		t.Errorf("with a wrong secret: %v", err)
	}
	dmz.Secret, dmz.Publish = "the secret", []string{"/adfs", "/api"}
	check(t, dmz.Check(t.Context()))
	front := httptest.NewTLSServer(dmz.Handler())
	defer front.Close()
	far := rig{&ststest.Server{URL: front.URL, HTTP: r.HTTP}, t}

	told := func(b *tab) (values []string) {
		for _, value := range r.verified(b.open(b.passiveURL("wtrealm", "urn:a")).signIn().onward("https://a.example").Form.Get("wresult")).FindElements("//AttributeValue") {
			values = append(values, value.Text())
		}
		return values
	}
	b := far.newTab()
	b.header = http.Header{"Hansa-Client": {"127.1.1.1"}, "Hansa-Proxy": {""}, "X-Forwarded-For": {"127.1.1.1"}, "Connection": {"Hansa-Proxy, Hansa-Client"}}
	if inside, outside := fmt.Sprint(told(r.newTab())), fmt.Sprint(told(b)); inside != "[true 127.0.0.1]" || outside != "[false dmz 127.0.0.1]" {
		t.Errorf("inside: %s; outside: %s", inside, outside)
	}
	direct := r.newTab()
	if direct.header.Set("Hansa-Proxy", "a guess"); direct.open(r.authorizeURL()).status != http.StatusForbidden {
		t.Errorf("a request that poses as the proxy's got %d", direct.status)
	}

	direct.header.Set("Hansa-Proxy", "the secret")
	for _, path := range []string{"/adfs/admin/clients/a", "/ADFS/Admin/clients/a", "/adfs/ls/../admin/clients/a", "/adfs/ls/%2e%2e/admin/clients/a", "/adfs/services/trust/13/windowstransport", "/sites/a"} {
		before := r.Requests.Load()
		if b.do(http.MethodPut, front.URL+path, "").status != http.StatusNotFound || r.Requests.Load() != before {
			t.Errorf("%s is forwarded", path)
		}
		if direct.do(http.MethodPut, r.URL+path, "").status != http.StatusNotFound {
			t.Errorf("the server answers the proxy's %s with %d", path, direct.status)
		}
	}
	if !strings.Contains(b.open(front.URL+metadataPath).body, r.entity()) {
		t.Errorf("the metadata is not forwarded: %d", b.status)
	}

	b = far.newTab().open(far.authorizeURL())
	for range 10 {
		b.submit("UserName", "ana", "Password", strings.Repeat("x", 2000)).wantError(http.StatusOK, "wrong")
	}
	b.signIn().wantError(http.StatusTooManyRequests, "Too many")
	r.newTab().open(r.authorizeURL()).signIn().onward(callback)
}
