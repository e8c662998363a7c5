package server

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hansa/adapters/aws"
	"hansa/sts"
	"hansa/sts/claims"
	"hansa/sts/rules"
)

func TestOnlyALastingAgreementOpensTheConsoleAndOnlyToItsOrganisation(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hansa.yaml")
	if err := os.WriteFile(path, []byte(`
url: https://sso.example.org
behind_proxy: true
organisations: [{name: guild}]
providers: [{name: guild, type: oidc, url: "https://guild.example/adfs", client_id: league, groups: [staff]}]
sites: [{name: aws, cloud: aws, region: eu-west-1, aws: {token: saml}, jurisdiction: eu, prices: {egress: 0}}]
agreements:
  - {site: aws, who: {group: staff}, allow: credentials, role: "arn:aws:iam::111122223333:role/Staff"}
  - {site: aws, who: {group: staff}, allow: credentials, role: "arn:aws:iam::111122223333:role/Summer", until: 2020-09-01}
`), 0o644); err != nil {
		t.Fatal(err)
	}
	s, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	parties := s.Tokens.Config.Parties
	party := parties[slices.IndexFunc(parties, func(p sts.Party) bool { return p.Name == "AWS" })]
	for provider, want := range map[string]string{"local": "Staff", "guild": ""} {
		issued, err := party.Policy.Issuance.Run(t.Context(), claims.List{claims.New("group", "staff"), claims.New(claims.Provider, provider)}, rules.Options{})
		var roles []string
		for _, c := range issued {
			if role, _, _ := strings.Cut(c.Value, ","); c.Type == aws.RoleAttribute {
				roles = append(roles, filepath.Base(role))
			}
		}
		if err != nil || strings.Join(roles, " ") != want {
			t.Errorf("the console gives staff from %s the roles %q, want %q: %v", provider, roles, want, err)
		}
	}
}
