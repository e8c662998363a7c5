package server

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"hansa/adapters/aws"
	"hansa/adapters/openstack"
	"hansa/federation"
	"hansa/internal/config"
	"hansa/internal/signin"
	"hansa/sts"
	"hansa/sts/assertion"
	"hansa/sts/claims"
	"hansa/sts/metadata"
	"hansa/sts/rules"
	"hansa/sts/settings"
	"hansa/sts/trust"
)

const (
	byBroker  = `EXISTS([Type == "` + claims.ClientAppID + `", Value == "` + signin.BrokerClient + `"])`
	bySubject = `c:[Type == "` + claims.Subject + `"] => `
)

// addSAMLParties gives each site that takes SAML its party: the operator's own with that audience,
// such as one imported from AD FS, or else one made from the agreements.
func (s *Settings) addSAMLParties() error {
	tokens := &s.Tokens.Config
	configured := len(tokens.Parties)
	for i := range s.Sites {
		site := &s.Sites[i]
		if !site.SAML() {
			continue
		}
		var err error
		switch at := slices.IndexFunc(tokens.Parties, func(p sts.Party) bool { return p.Is(site.Audience()) }); {
		case at < 0:
			var party sts.Party
			party, err = s.samlParty(site)
			tokens.Parties = append(tokens.Parties, party)
		case at < configured:
			err = lendToBroker(&tokens.Parties[at])
		}
		if err != nil {
			return config.Within(fmt.Sprintf("sites[%d]", i), err)
		}
	}
	return tokens.Check()
}

func lendToBroker(party *sts.Party) error {
	if party.XML == nil {
		return fmt.Errorf("its audience is that of %s, which does not take SAML", party.Name)
	}
	party.Clients = append(slices.Clip(party.Clients), signin.BrokerClient)
	return nil
}

// samlParty serves every site that shares an audience. Only the broker gets its assertions, except
// that those who may take a whole AWS role may also open the console with it.
func (s *Settings) samlParty(site *federation.Site) (party sts.Party, err error) {
	party = sts.Party{Name: "Site " + site.Name, Identifier: site.Audience(), Clients: []string{signin.BrokerClient}, XML: new(trust.XML), Policy: new(trust.Policy)}
	authorization := settings.AddGroups + byBroker + " => " + settings.Permit
	issuance := settings.AddGroups + bySubject +
		fmt.Sprintf(`issue(Type = "%s", Value = c.Value, Properties["%s"] = "%s");`, claims.NameID, claims.Format, assertion.Persistent)
	if site.Cloud == federation.AWS {
		party.Name, party.XML.Replies = "AWS", []metadata.Endpoint{{URL: aws.SignInURL, Binding: metadata.Post}}
		console, roles, err := s.roleRules(site.Audience())
		if err != nil {
			return party, err
		}
		authorization += console
		issuance += roles + bySubject + `issue(Type = "` + aws.NameAttribute + `", Value = c.Value);`
	} else {
		issuance += `c:[Type == "group"] => issue(Type = "groups", Value = c.Value);`
	}
	if site.Cloud == federation.OpenStack {
		party.XML.Replies = []metadata.Endpoint{{URL: openstack.Cloud{Config: *site.OpenStack}.ReplyURL(), Binding: metadata.Post}}
	}
	party.Policy.Providers = s.Tokens.Providers // guests too, since the agreements decide
	if party.Policy.Authorization, err = rules.Parse(authorization); err == nil {
		party.Policy.Issuance, err = rules.Parse(issuance)
	}
	return party, err
}

// consoleProviders returns those whose people an agreement lets open the console. One that can lapse
// lets nobody, since only the broker knows whether it holds.
func (s *Settings) consoleProviders(a federation.Agreement) (providers []string) {
	organisation := cmp.Or(a.Who.Organisation, s.Organisation)
	if !slices.Contains(a.Allow, federation.Credentials) || len(a.Stores) > 0 || s.CanLapse(&a) {
		return nil
	}
	for _, provider := range s.Tokens.Providers {
		if s.OrganisationOf(federation.Person{Provider: provider}) == organisation {
			providers = append(providers, regexp.QuoteMeta(provider))
		}
	}
	return providers
}

func (s *Settings) roleRules(audience string) (console, roles string, err error) {
	for _, a := range s.Agreements {
		site := s.Site(a.Site)
		if !site.SAML() || site.Audience() != audience {
			continue
		}
		if a.Role == "" {
			return "", "", fmt.Errorf("an agreement at %s names no role, and there is no party %s whose rules could give one", a.Site, audience)
		}
		pair := a.Role + "," + site.AWS.SAMLProvider(a.Role)
		if words := a.Who.Group + a.Who.Subject + pair; strings.ContainsAny(words, "\"\n") {
			return "", "", fmt.Errorf("an agreement at %s has a quotation mark or a line break in its group or role, which a rule cannot hold", a.Site)
		}
		who := `EXISTS([Type == "group", Value == "` + a.Who.Group + `"])`
		if a.Who.Group == "" {
			who = `EXISTS([Type == "` + claims.Subject + `", Value == "` + a.Who.Subject + `"])`
		}
		if providers := s.consoleProviders(a); providers != nil {
			who += ` && EXISTS([Type == "` + claims.Provider + `", Value =~ "^(` + strings.Join(providers, "|") + `)$"])`
			console += who + " => " + settings.Permit
		} else {
			who += " && " + byBroker
		}
		roles += who + ` => issue(Type = "` + aws.RoleAttribute + `", Value = "` + pair + `");` + "\n"
	}
	return console, roles, nil
}
