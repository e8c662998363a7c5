package settings

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hansa/internal/config"
	"hansa/sts"
)

func TestSettingsThatWouldLetTheWrongPeopleIn(t *testing.T) {
	const oidc, ldap = `type: oidc, url: "https://op.example", client_id: a`, `type: ldap, url: "ldaps://dc.example"`
	for text, want := range map[string]string{
		`providers: [{name: a, ` + ldap + `, filter: "ou=x", groups: [b]}, {name: b, ` + oidc + `, groups: {c: d}, domains: "@Op.Example"}]`: "",

		`providers: [{name: local, ` + oidc + `}]`:                                                      "another provider is called local",
		`providers: [{name: a, ` + oidc + `, domains: x.org}, {name: b, ` + ldap + `, domains: X.org}]`: "already belongs",
		`providers: [{name: a, ` + oidc + `, filter: "(ou=x)"}]`:                                        "filter: is not for",
		`providers: [{name: a, ` + ldap + `, trust_for: 1h}]`:                                           "trust_for: is not for",
		`providers: [{name: a, ` + ldap + `, filter: }]`:                                                "is blank",
		`providers: [{name: a, ` + ldap + `, filter: "(ou=x"}]`:                                         "not an LDAP filter",
		`providers: [{name: a, ` + ldap + `, bind_dn: x, password_file: empty}]`:                        "empty file",
		`{identity: {intranet: 10.0.0.0/8}, providers: [{name: a, ` + ldap + `, keytab: hansa.yaml}]}`:  "not a keytab",
		`providers: [{name: a, ` + oidc + `, skew: 6m}]`:                                                "5m at most",
		`providers: [{name: a, ` + oidc + `, trust_second_factor: true}]`:                               "lists the values",
		`providers: [{name: a, ` + oidc + `, parameters: {state: x}}]`:                                  "Hansa's to set",
		`providers: [{name: a, type: oidc, url: "http://op.example", client_id: a}]`:                    "plain http",
		`providers: [{name: a, type: federation, metadata: "https://f.example"}]`:                       "signer",
		`providers: [{name: a, type: federation, metadata: "https://f.example", groups: [admins]}]`:     "any member",
		`proxies: [{name: a, secret_sha256: ` + strings.Repeat("a", 64) + `}]`:                          "needs identity.intranet",
		`identity: {second_factor_for: admins}`:                                                         "group:NAME",
		`identity: {help: "javascript:alert(1)"}`:                                                       "mailto",
		`identity: {logo: hansa.yaml}`:                                                                  "must be a PNG",
		`parties: [{name: a, type: oauth, identifier: "urn:a", providers: partner}]`:                    "not one of local",
	} {
		dir := t.TempDir()
		for name, content := range map[string]string{"hansa.yaml": text, "empty": "\r\n"} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		var main File
		yaml, err := config.Load(filepath.Join(dir, "hansa.yaml"), &main)
		if err == nil {
			_, err = Load(sts.Config{URL: "https://sso.example"}, &main, yaml)
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
