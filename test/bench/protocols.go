package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hansa/sts/claims"
	"hansa/test/idp"
)

// An estate is a server with much configured. At scale 1 it has 300 parties, a federation of 500 providers,
// a party with 50 rules, and a person with 100 groups and 300 entitlements.
type estate struct {
	*idp.Server
	scale   int
	browser *idp.Browser // which is signed in
}

// protocols times each protocol in an estate, and in one of ten times the size, by the server's own processor time.
func protocols(ctx context.Context, o options) (results []result, err error) {
	program, err := buildHansa(ctx, o)
	if err != nil {
		return nil, err
	}
	var estates [2]*estate
	var starts [2]float64
	for i, scale := range []int{1, 10} {
		if estates[i], err = newEstate(ctx, o, program, scale); err != nil {
			return nil, err
		}
		defer estates[i].Stop()
		if starts[i], err = cpuSeconds(estates[i].Process.Process.Pid); err != nil {
			return nil, err
		}
		if _, err = estates[i].browser.Visit(ctx, estates[i].initiate("plain")); err != nil {
			return nil, err
		}
	}
	signatures, err := bareGo(ctx)
	if err != nil {
		return nil, err
	}
	if o.wants("starting") {
		results = append(results, growth("starting", true, starts))
	}
	for _, c := range protocolCases {
		if !o.wants(c.name) {
			continue
		}
		seconds, err := c.time(ctx, o, estates)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		r := growth(c.name, c.grows, seconds)
		if c.signatures > 0 {
			r.Detail += fmt.Sprintf(", of which %.2f to sign", 1000*float64(c.signatures)/signatures)
		}
		results = append(results, r)
	}
	return results, nil
}

// growth allows ten times the time where there is ten times the work, and elsewhere half as much again.
func growth(name string, grows bool, seconds [2]float64) result {
	allowed := 1.5
	if grows {
		allowed = 10
	}
	r := within(name, seconds[1]/seconds[0], allowed, "times")
	r.Detail = fmt.Sprintf("%.2f ms, and %.2f at ten times the size", 1000*seconds[0], 1000*seconds[1])
	return r
}

func (c protocolCase) time(ctx context.Context, o options, estates [2]*estate) (seconds [2]float64, err error) {
	var rates [2][]float64
	for range o.rounds {
		for i, e := range estates {
			one, err := c.prepare(ctx, e)
			if err == nil {
				err = one(ctx) // which may make a key, or fill a cache
			}
			if err != nil {
				return seconds, err
			}
			measured, err := rate(ctx, e.Process.Process.Pid, time.Second, slices.Repeat([]call{one}, 4))
			if err != nil {
				return seconds, err
			}
			rates[i] = append(rates[i], measured)
		}
	}
	return [2]float64{1 / median(rates[0]), 1 / median(rates[1])}, nil
}

func newEstate(ctx context.Context, o options, program string, scale int) (*estate, error) {
	server, err := newHansa(ctx, o, program)
	if err != nil {
		return nil, err
	}
	e := &estate{server, scale, idp.NewBrowser(server.HTTP)}
	if err := makeCertificate(ctx, e.Dir, "party"); err != nil {
		return nil, err
	}
	pem, err := os.ReadFile(filepath.Join(e.Dir, "party.pem"))
	if err != nil {
		return nil, err
	}
	_, groupsErr := e.Operate(ctx, "", append([]string{"users", "groups", idp.User}, numbered(100*scale, "R&D <Team> %d")...)...)
	_, valuesErr := e.Operate(ctx, "", append([]string{"users", "set", idp.User}, numbered(300*scale, "entitlement=S-1-5-21-%d")...)...)
	if err := errors.Join(groupsErr, valuesErr, e.Write("trusts/estate.yaml", e.settings()), e.Write("trusts/many.rules", e.rules()),
		e.Write("trusts/federation.xml", e.federation(strings.Split(string(pem), "-----")[2]))); err != nil {
		return nil, err
	}
	return e, e.Start(ctx)
}

// makeCertificate writes NAME.key and NAME.pem.
func makeCertificate(ctx context.Context, dir, name string) error {
	cmd := exec.CommandContext(ctx, "openssl", "req", "-x509", "-newkey", "rsa:3072", "-nodes", "-subj", "/CN="+name, "-keyout", name+".key", "-out", name+".pem")
	cmd.Dir = dir
	_, err := idp.Output(cmd)
	return err
}

func numbered(count int, format string) []string {
	all := make([]string, count)
	for i := range all {
		all[i] = fmt.Sprintf(format, i)
	}
	return all
}

func repeated(count int, format string) string { return strings.Join(numbered(count, format), "\n") }

// settings puts the parties that are timed behind all the others.
func (e *estate) settings() string {
	party := func(name, more string) string {
		return fmt.Sprintf("\n  - {name: %s, identifier: %q, %s}", name, "https://"+name+".example", more)
	}
	const told = "attributes: [email, groups]"
	return fmt.Sprintf(`providers: [{name: research, type: federation, metadata: federation.xml}]
clients:
  - {id: shop, redirect: "https://shop.example/cb", secret_sha256: "%x", %s}
parties:
`, sha256.Sum256([]byte(clientSecret)), told) +
		repeated(150*e.scale, `  - {name: s%d, type: saml, identifier: "https://s%[1]d.example/a/b", reply: "https://s%[1]d.example/acs", allow: [staff, team%[1]d], attributes: [email, name]}
  - {name: w%[1]d, type: wsfed, identifier: ["urn:w:%[1]d", "https://w%[1]d.example"], reply: "https://w%[1]d.example/", name_id: upn}`) +
		party("plain", `type: saml, reply: "https://plain.example/", `+told) +
		party("sealed", `type: saml, reply: "https://sealed.example/", encryption_certificate: ../party.pem, `+told) +
		party("fetcher", `type: saml, reply: {url: "https://fetcher.example/", binding: artifact}, signing_certificate: ../party.pem, `+told) +
		party("passive", `type: wsfed, reply: "https://passive.example/", passwords: true, `+told) +
		party("ruled", `type: saml, reply: "https://ruled.example/", rules: many.rules`) +
		party("orders", `type: oauth, clients: shop, `+told)
}

// rules has both forms in which AD FS's wizards test for a group.
func (e *estate) rules() string {
	const test = `c:[Type == "` + claims.GroupSID + `", Value `
	return `c:[Type == "` + claims.Subject + `"] => add(store = "_Person", types = ("` + claims.GroupSID + `"), query = "entitlement");` +
		repeated(25*e.scale, test+`== "S-1-5-21-%d1", Issuer == "LOCAL AUTHORITY"] => issue(Type = "role", Value = "one%[1]d");`+"\n"+
			test+`=~ "^(?i)S-1-5-21-%[1]d2$"] => issue(Type = "role", Value = "two%[1]d");`)
}

func (e *estate) federation(certificate string) string {
	return `<EntitiesDescriptor xmlns="urn:oasis:names:tc:SAML:2.0:metadata">` + repeated(500*e.scale,
		`<EntityDescriptor entityID="https://u%d.example"><IDPSSODescriptor protocolSupportEnumeration="urn:oasis:names:tc:SAML:2.0:protocol">`+
			`<Extensions><Scope>u%[1]d.example</Scope><UIInfo><DisplayName xml:lang="en">University of Place %[1]d</DisplayName>`+
			`<DisplayName xml:lang="de">Universität Ort %[1]d</DisplayName></UIInfo></Extensions>`+
			`<KeyDescriptor><KeyInfo><X509Data><X509Certificate>`+certificate+`</X509Certificate></X509Data></KeyInfo></KeyDescriptor>`+
			`<SingleSignOnService Binding="urn:oasis:names:tc:SAML:2.0:bindings:HTTP-Redirect" Location="https://u%[1]d.example/sso"/></IDPSSODescriptor></EntityDescriptor>`) +
		`</EntitiesDescriptor>`
}
