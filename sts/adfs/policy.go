package adfs

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"hansa/sts/claims"
	"hansa/sts/settings"
	"hansa/sts/stores"
)

const (
	demand  = settings.Require
	inside  = `EXISTS([Type == "` + claims.Inside + `", Value == "true"])`
	outside = "NOT " + inside
	always  = " "
	member  = "in one of the policy's groups"
)

// builtIn gives the conditions on which each of AD FS's own policies lets someone in, and
// demands a second factor. Hansa registers no devices, so all are unauthenticated.
var builtIn = map[string]struct{ permit, secondFactor string }{
	"Permit everyone":                                                      {always, ""},
	"Permit everyone and require MFA":                                      {always, always},
	"Permit everyone and require MFA for specific group":                   {always, member},
	"Permit everyone and require MFA from extranet access":                 {always, outside},
	"Permit everyone and require MFA from unauthenticated devices":         {always, always},
	"Permit everyone and require MFA, allow automatic device registration": {always, always},
	"Permit everyone for intranet access":                                  {inside, ""},
	"Permit specific group":                                                {member, ""},
}

// policy always names an authorization file, so that a party lets nobody in if it is merely reopened.
func (t *Translation) policy(i *item, p party, out *settings.Policy) {
	authorization, secondFactor := p.IssuanceAuthorizationRules, p.AdditionalAuthenticationRules
	if name := p.AccessControlPolicyName; name == "" {
		i.inspect(authorization+secondFactor, true)
		// Accounts' names are in lower case here, and a rule that keeps CORP\Bob out must still find him.
		if out.IgnoreCase = keepsOut.MatchString(authorization + secondFactor); out.IgnoreCase {
			i.note("its rules keep some people out, so == ignores case in them; check any pattern that tests a name")
		}
	} else if known, ok := builtIn[name]; ok && slices.Contains(t.export.Policies, policy{name, true}) {
		authorization = t.ruleFor(i, p, known.permit, settings.Permit)
		secondFactor = t.ruleFor(i, p, known.secondFactor, demand)
	} else {
		authorization, secondFactor = "", ""
		i.close("its access control policy %q is not a built-in one; write its authorization rules", name)
	}
	i.inspect(p.IssuanceTransformRules, false)
	out.Authorization = i.attach(".authorization.rules", []byte(authorization+"\n"))
	out.Rules = i.attach(".rules", []byte(p.IssuanceTransformRules+"\n"))
	if strings.TrimSpace(secondFactor) != "" {
		out.SecondFactor = i.attach(".second-factor.rules", []byte(secondFactor))
		i.note("whoever its rules ask for a second factor sets one up at their first sign-in; those in AD FS do not move")
	}
}

func (t *Translation) ruleFor(i *item, p party, condition, action string) string {
	text := ""
	switch condition {
	case "":
		return ""
	case member:
		var names []string
		for _, g := range p.PolicyGroups {
			name := g.Name
			if domain, rest, ok := strings.Cut(name, `\`); ok && strings.EqualFold(domain, t.export.Domain) {
				name = rest
			}
			for _, text := range []string{name, g.SID} {
				if text != "" {
					names = append(names, strings.ReplaceAll(regexp.QuoteMeta(text), `"`, `\x22`))
				}
			}
		}
		if len(names) == 0 {
			i.close("the export names no group for its access control policy")
			return map[string]string{demand: "=> " + demand}[action]
		}
		text, condition = settings.AddGroups, `EXISTS([Type == "group", Value =~ "^(?i)(`+strings.Join(names, "|")+`)$"])`
	}
	return text + fmt.Sprintf("@RuleName = \"%s\"\n%s => %s", p.AccessControlPolicyName, strings.TrimSpace(condition), action)
}

// unknowable matches the claims of AD FS's that Hansa never sets.
var unknowable = regexp.MustCompile(`(?i)devicecontext|certificatecontext|x-ms-client-application|claims/userip|client-request-id|denyonly\w*sid|2014/03/psso`)

// inspect looks for what would make rules act otherwise here. In rules that decide, a
// test that never matches could let someone in.
func (i *item) inspect(text string, deciding bool) {
	lower := strings.ToLower(text)
	if found := unknowable.FindString(text); found != "" && deciding {
		i.close("its rules decide by a claim that Hansa does not set (%s)", found)
	} else if found != "" {
		i.note("its rules use a claim that Hansa does not set (%s)", found)
	}
	switch bySID := strings.Contains(lower, "claims/groupsid"); {
	case bySID && deciding && keepsOut.MatchString(text):
		i.close("its rules may keep people out by group SID; reopen it once people sign in with the directory")
	case bySID:
		i.note("its rules test group SIDs; a directory gives those, and a local account needs them as groups")
	}
	if strings.Contains(lower, strings.ToLower(stores.PairwiseName)) && strings.Contains(text, `"ppid"`) {
		i.close("it knows people by pairwise identifiers of AD FS's; list them under pairwise_ids")
	}
}

var keepsOut = regexp.MustCompile(`(?i)/claims/deny|/multipleauthn|\bnot\s+exists|\bcount\s*\(|!=|!~`)
