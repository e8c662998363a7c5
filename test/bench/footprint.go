package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"hansa/internal/database"
	"hansa/sts/accounts"
	"hansa/sts/secret"
	"hansa/test/idp"
)

const (
	liveSessions      = 100_000
	aggregateEntities = 10_000
)

// within is the result for a figure that has a ceiling.
func within(name string, measured, ceiling float64, unit string) result {
	return result{name, ceiling / measured, 1, measured <= ceiling, fmt.Sprintf("%.3g of %.4g %s", measured, ceiling, unit)}
}

// resident returns a process's memory in MB: a field of its status, such as VmHWM for its peak.
func resident(p *idp.Process, field string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	_, line, _ := strings.Cut(string(status), field+":")
	var kilobytes float64
	_, scanErr := fmt.Sscan(line, &kilobytes)
	return kilobytes * 1024 / 1e6, errors.Join(err, scanErr)
}

// footprint measures all of `hansa serve`, with its broker and one agent.
func footprint(ctx context.Context, o options, program string) (results []result, err error) {
	for _, c := range []struct {
		name    string
		measure func(context.Context, *idp.Server) ([]result, error)
	}{{"idle", idle}, {"sessions", manySessions}, {"aggregate", bigAggregate}} {
		if !o.wants(c.name) {
			continue
		}
		server, err := newHansa(ctx, o, program)
		if err != nil {
			return nil, err
		}
		more, err := c.measure(ctx, server)
		if server.Process != nil {
			server.Stop()
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		results = append(results, more...)
	}
	return results, nil
}

func idle(ctx context.Context, server *idp.Server) ([]result, error) {
	started := time.Now()
	if err := server.Start(ctx); err != nil {
		return nil, err
	}
	ready := within("idle: ready, on the first start", time.Since(started).Seconds(), 1, "s")
	time.Sleep(5 * time.Second)
	megabytes, err := resident(server.Process, "VmRSS")
	memory := within("idle: memory", megabytes, 60, "MB")
	mapped, mappedErr := resident(server.Process, "RssFile")
	memory.Detail += fmt.Sprintf(", of which %.0f are pages of the program's file", mapped)
	return []result{ready, memory}, errors.Join(err, mappedErr)
}

// manySessions writes the sessions straight into the database, as so many passwords
// would take an hour to hash, and then uses each once.
func manySessions(ctx context.Context, server *idp.Server) ([]result, error) {
	if err := errors.Join(server.Start(ctx), addSessions(ctx, filepath.Join(server.Dir, "state", "sts.db"))); err != nil {
		return nil, err
	}
	for i := range liveSessions {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+"/adfs/ls/IdpInitiatedSignOn.aspx", nil)
		if err != nil {
			return nil, err
		}
		req.AddCookie(&http.Cookie{Name: "hansa-session", Value: fmt.Sprint(i)})
		if page, err := fetchBody(server.HTTP, req); err != nil || !strings.Contains(string(page), "You are signed in as") {
			return nil, errors.Join(err, fmt.Errorf("session %d does not count", i))
		}
	}
	megabytes, err := resident(server.Process, "VmHWM")
	return []result{within("100,000 sessions: peak memory", megabytes, 250, "MB")}, err
}

func addSessions(ctx context.Context, source string) error {
	db, err := database.Open(ctx, source)
	if err != nil {
		return err
	}
	defer db.Close()
	people, err := accounts.Open(ctx, db)
	if err != nil {
		return err
	}
	account, err := people.Find(ctx, idp.User)
	who := account.Principal
	who.AuthTime = time.Now()
	principal, _ := json.Marshal(who)
	return db.Tx(ctx, func(tx *database.Tx) error {
		for i := 0; i < liveSessions && err == nil; i++ {
			_, err = tx.Exec(ctx, `INSERT INTO sts_sessions VALUES ($1, $2, $3, '', $4, $1, '', '')`,
				fmt.Sprint(i), secret.Hash(fmt.Sprint(i)), string(principal), time.Now().Add(time.Hour).UnixMilli())
		}
		return err
	})
}

// bigAggregate adds a federation to a server at which someone keeps signing on.
func bigAggregate(ctx context.Context, server *idp.Server) ([]result, error) {
	size, err := writeAggregate(ctx, server.Dir)
	if err = errors.Join(err, server.Start(ctx)); err != nil {
		return nil, err
	}
	asked := make(chan time.Time, 1)
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- time.Now()
		http.ServeFile(w, r, filepath.Join(server.Dir, "signed.xml"))
	}))
	defer origin.Close()
	known, err := newSignOn(ctx, server.URL+"/adfs/ls/", samlParty)
	if err = errors.Join(err, server.Write("trusts/federation.yaml",
		`parties: [{name: research, type: federation, metadata: "`+origin.URL+`", signer: ../signer.pem, attributes: email}]`)); err != nil {
		return nil, err
	}
	member := server.URL + fmt.Sprintf("/adfs/ls/IdpInitiatedSignOn.aspx?loginToRp=https://sp%d.example", aggregateEntities-1)
	var slowest time.Duration
	var loaded time.Time
	// It goes on for a second more, while the server stores its copy.
	for deadline := time.Now().Add(time.Minute); loaded.IsZero() || time.Since(loaded) < time.Second; time.Sleep(100 * time.Millisecond) {
		started := time.Now()
		if _, err := known(ctx); err != nil || started.After(deadline) {
			return nil, errors.Join(err, errors.New(server.Log()))
		}
		if slowest = max(slowest, time.Since(started)); loaded.IsZero() && len(asked) > 0 {
			if page, _ := idp.NewBrowser(server.HTTP).Visit(ctx, member); page.Fields.Has("SAMLResponse") {
				loaded = time.Now()
			}
		}
	}
	megabytes, err := resident(server.Process, "VmHWM")
	name := fmt.Sprintf("aggregate of 10,000 entities, %d MB: ", size/1e6)
	return []result{within(name+"load", loaded.Sub(<-asked).Seconds(), 10, "s"), within(name+"peak memory", megabytes, 500, "MB"),
		within(name+"slowest sign-on meanwhile", slowest.Seconds(), 0.5, "s")}, err
}

// writeAggregate has xmlsec1 sign entities of about the size of a research federation's.
func writeAggregate(ctx context.Context, dir string) (size int64, err error) {
	if err := makeCertificate(ctx, dir, "signer"); err != nil {
		return 0, err
	}
	pem, err := os.ReadFile(filepath.Join(dir, "signer.pem"))
	file, createErr := os.Create(filepath.Join(dir, "aggregate.xml"))
	if err = errors.Join(err, createErr); err != nil {
		return 0, err
	}
	const w3, exclusive = "http://www.w3.org/", "http://www.w3.org/2001/10/xml-exc-c14n#"
	out := bufio.NewWriter(file)
	fmt.Fprint(out, `<EntitiesDescriptor xmlns="urn:oasis:names:tc:SAML:2.0:metadata" xmlns:ds="`+w3+`2000/09/xmldsig#" xmlns:ui="urn:oasis:names:tc:SAML:metadata:ui">`+
		`<ds:Signature><ds:SignedInfo><ds:CanonicalizationMethod Algorithm="`+exclusive+`"/><ds:SignatureMethod Algorithm="`+w3+`2001/04/xmldsig-more#rsa-sha256"/>`+
		`<ds:Reference URI=""><ds:Transforms><ds:Transform Algorithm="`+w3+`2000/09/xmldsig#enveloped-signature"/><ds:Transform Algorithm="`+exclusive+`"/></ds:Transforms>`+
		`<ds:DigestMethod Algorithm="`+w3+`2001/04/xmlenc#sha256"/><ds:DigestValue/></ds:Reference></ds:SignedInfo><ds:SignatureValue/></ds:Signature>`)
	key := `<KeyDescriptor use="%s"><ds:KeyInfo><ds:X509Data><ds:X509Certificate>` + strings.Split(string(pem), "-----")[2] + "</ds:X509Certificate></ds:X509Data></ds:KeyInfo></KeyDescriptor>\n"
	for i := range aggregateEntities {
		host := fmt.Sprintf("https://sp%d.example", i)
		fmt.Fprintf(out, "\n<EntityDescriptor entityID=%q><SPSSODescriptor protocolSupportEnumeration=\"urn:oasis:names:tc:SAML:2.0:protocol\"><Extensions><ui:UIInfo>\n", host)
		for language := range strings.FieldsSeq("en de fr it es") {
			fmt.Fprintf(out, "<ui:DisplayName xml:lang=%q>Service %d</ui:DisplayName><ui:Description xml:lang=%[1]q>%[3]s</ui:Description>\n", language, i, strings.Repeat("Research &amp; teaching. ", 8))
		}
		fmt.Fprintf(out, "</ui:UIInfo></Extensions>"+key+key, "signing", "encryption")
		for n, binding := range strings.Fields("HTTP-POST HTTP-Artifact HTTP-POST-SimpleSign PAOS HTTP-Redirect SOAP") {
			fmt.Fprintf(out, "<SingleLogoutService Binding=\"urn:oasis:names:tc:SAML:2.0:bindings:%s\" Location=\"%s/Shibboleth.sso/SLO/%[1]s\"/>\n"+
				"<AssertionConsumerService Binding=\"urn:oasis:names:tc:SAML:2.0:bindings:%[1]s\" Location=\"%[2]s/Shibboleth.sso/SAML2/%[1]s\" index=\"%[3]d\"/>\n", binding, host, n)
		}
		fmt.Fprint(out, "</SPSSODescriptor></EntityDescriptor>")
	}
	fmt.Fprint(out, "</EntitiesDescriptor>")
	if err := errors.Join(out.Flush(), file.Close()); err != nil {
		return 0, err
	}
	sign := exec.CommandContext(ctx, "xmlsec1", "--sign", "--privkey-pem", "signer.key", "--output", "signed.xml", "aggregate.xml")
	sign.Dir = dir
	if _, err := idp.Output(sign); err != nil {
		return 0, err
	}
	info, err := os.Stat(filepath.Join(dir, "signed.xml"))
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
