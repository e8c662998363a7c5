package settings

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"hansa/internal/config"
	"hansa/sts/accounts"
	"hansa/sts/assertion"
	"hansa/sts/claims"
	"hansa/sts/rules"
	"hansa/sts/stores"
	"hansa/sts/trust"
)

// Pieces of rule text, from which the short settings are made into rules like any others.
const (
	// Permit is the action that lets someone in.
	Permit = `issue(Type = "` + claims.Permit + `", Value = "true");` + "\n"
	// Require is the action that demands a second factor.
	Require = `issue(Type = "` + claims.AuthMethod + `", Value = "` + claims.MultiFactor + `");` + "\n"
	// AddGroups makes a claim of the type "group" for each of the person's groups, by name or SID.
	AddGroups = `@RuleName = "groups by name"` + "\n" + subject + ` => add(store = "` + stores.PersonName + `", types = ("group"), query = "tokenGroups");` + "\n" +
		`@RuleName = "groups by SID"` + "\n" + `c:[Type == "` + claims.GroupSID + `"] => add(Type = "group", Value = c.Value);` + "\n"

	subject = `c:[Type == "` + claims.Subject + `"]`
)

// usual are the attributes that need no claim type: their type in XML, their name in a JWT,
// and the account's attribute that holds them.
var usual = map[string]struct{ xml, jwt, source string }{
	"email":       {claims.Email, "email", "mail"},
	"given_name":  {claims.GivenName, "given_name", "givenName"},
	"family_name": {claims.Surname, "family_name", "sn"},
	"name":        {claims.Name, "name", "displayName"},
	"upn":         {claims.UPN, "upn", "userPrincipalName"},
	"username":    {claims.AccountName, "preferred_username", "sAMAccountName"},
	"groups":      {claims.Group, "groups", "tokenGroups"},
}

var sourceForm = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

func (l *loader) policy(given Policy, partyType string) (*trust.Policy, error) {
	switch {
	case given.Allow != nil && given.Authorization != "":
		return nil, config.Errorf("allow", "cannot stand beside authorization rules")
	case given.Rules != "" && (given.NameID != "" || !given.Attributes.IsZero()):
		return nil, config.Errorf("rules", "cannot stand beside name_id or attributes")
	}
	p := &trust.Policy{IgnoreCase: given.IgnoreCase, Providers: given.Providers}
	for _, name := range given.Providers {
		if err := oneOf("providers", cmp.Or(name, "nothing"), l.Providers...); err != nil {
			return nil, err
		}
	}
	var errs [4]error
	if p.Authorization, errs[0] = l.ruleFile("authorization", given.Authorization); given.Authorization == "" {
		p.Authorization, errs[0] = l.shortRules("allow", allowRules(given.Allow), given.Allow...)
	}
	if p.Issuance, errs[1] = l.ruleFile("rules", given.Rules); given.Rules == "" {
		p.Issuance, errs[1] = l.attributeRules(given, partyType)
	}
	p.SecondFactor, errs[2] = l.demand(given.Demand)
	if given.PairwiseIDs != "" {
		p.Pairwise, errs[3] = l.pairwise(given.PairwiseIDs)
		errs[3] = config.Within("pairwise_ids", errs[3])
	}
	return p, cmp.Or(errs[:]...)
}

// demand returns the rules that ask for a second factor.
func (l *loader) demand(given Demand) (*rules.Set, error) {
	const setting = "second_factor_for"
	if given.SecondFactorFor == nil {
		return l.ruleFile("second_factor", given.SecondFactor)
	} else if given.SecondFactor != "" {
		return nil, config.Errorf(setting, "cannot stand beside second_factor rules")
	}
	var groups, text string
	for _, who := range given.SecondFactorFor {
		condition, known := map[string]string{
			"everyone":   "",
			"outside":    `NOT EXISTS([Type == "` + claims.Inside + `", Value == "true"])`,
			"new-device": `NOT EXISTS([Type == "` + claims.KnownDevice + `", Value == "true"])`,
		}[who]
		if group, ok := strings.CutPrefix(who, "group:"); ok && strings.TrimSpace(group) != "" { // in any case, so as to miss nobody
			groups, condition = AddGroups, `EXISTS([Type == "group", Value =~ "^(?i)`+regexp.QuoteMeta(strings.TrimSpace(group))+`$"])`
		} else if !known {
			return nil, config.Errorf(setting, "%q is not one of everyone, outside, new-device, group:NAME", who)
		}
		text += fmt.Sprintf(`@RuleName = "%s" %s => %s`, who, condition, Require)
	}
	return l.shortRules(setting, groups+text, given.SecondFactorFor...)
}

// ruleFile returns nil for no name, and an empty set for an empty file.
func (l *loader) ruleFile(setting, name string) (*rules.Set, error) {
	if name == "" {
		return nil, nil
	}
	text, err := l.text(name)
	if err != nil {
		return nil, config.Within(setting, err)
	}
	set, err := rules.Parse(text)
	if err != nil {
		return nil, config.Errorf(setting, "%s: %w", name, err)
	}
	for _, warning := range set.Warnings {
		l.Warnings = append(l.Warnings, fmt.Sprintf("%s: %v", name, warning))
	}
	for _, store := range set.Stores() {
		if l.Config.Common.Stores[strings.ToLower(store)] == nil &&
			!slices.ContainsFunc([]string{accounts.Directory, stores.PairwiseName, stores.PersonName}, func(own string) bool { return strings.EqualFold(store, own) }) {
			return nil, config.Errorf(setting, "%s queries %q, which is not among attribute_stores", name, store)
		}
	}
	return set, nil
}

// shortRules parses rules that were made from a setting's words.
func (l *loader) shortRules(setting, text string, words ...string) (*rules.Set, error) {
	if i := slices.IndexFunc(words, func(word string) bool { return word == "" || strings.Contains(word, `"`) }); i >= 0 {
		return nil, config.Errorf(setting, "%q is empty or has a quotation mark", words[i])
	}
	set, err := rules.Parse(text)
	return set, config.Within(setting, err)
}

// allowRules lets in everyone if there is no list, and no person if it is empty.
func allowRules(groups []string) string {
	if groups == nil {
		return `@RuleName = "everyone" => ` + Permit
	}
	text := []string{AddGroups, `@RuleName = "a listed client, for itself" NOT EXISTS([Type == "` + claims.Subject + `"]) => ` + Permit}
	for _, group := range groups {
		text = append(text, fmt.Sprintf(`@RuleName = "allow %s" EXISTS([Type == "group", Value == "%[1]s"]) => %s`, group, Permit))
	}
	return strings.Join(text, "")
}

func (l *loader) attributeRules(given Policy, partyType string) (*rules.Set, error) {
	var types, sources []string
	for _, name := range given.Attributes.Usual {
		if err := oneOf("attributes", cmp.Or(name, "nothing"), slices.Sorted(maps.Keys(usual))...); err != nil {
			return nil, err
		}
		types, sources = append(types, map[bool]string{true: usual[name].jwt, false: usual[name].xml}[partyType == OAuth]), append(sources, usual[name].source)
	}
	for _, claimType := range slices.Sorted(maps.Keys(given.Attributes.Named)) {
		source := given.Attributes.Named[claimType]
		if source = cmp.Or(usual[source].source, source); !sourceForm.MatchString(source) {
			return nil, config.Errorf("attributes", "%q is not the name of an account's attribute", source)
		}
		types, sources = append(types, claimType), append(sources, source)
	}
	text, err := nameRules(cmp.Or(given.NameID, map[string]string{SAML: "subject", WSFed: "subject", Federation: "pairwise"}[partyType]))
	if err != nil {
		return nil, err
	}
	if len(types) > 0 {
		text += `@RuleName = "attributes" ` + subject + ` => issue(` + query(types, sources)
	}
	return l.shortRules("attributes", text, types...)
}

func query(types, sources []string) string {
	return fmt.Sprintf(`store = "%s", types = ("%s"), query = "%s");`+"\n", stores.PersonName, strings.Join(types, `", "`), strings.Join(sources, ","))
}

func nameRules(name string) (string, error) {
	text, from, format := "", `c:[Type == "name_id"]`, assertion.Persistent
	switch name {
	case "":
		return "", nil
	case "subject":
		from = subject
	case "pairwise":
		text = subject + ` => add(store = "` + stores.PairwiseName + `", types = ("name_id"), query = "{0};{1}", param = "subject", param = c.Value);`
	case "email", "upn", "username":
		text = subject + ` => add(` + query([]string{"name_id"}, []string{usual[name].source})
		format = map[bool]string{true: assertion.Email, false: assertion.Unspecified}[name == "email"]
	default:
		return "", oneOf("name_id", name, "subject", "pairwise", "email", "upn", "username")
	}
	return text + fmt.Sprintf(`@RuleName = "name_id" %s => issue(Type = "%s", Value = c.Value, Properties["%s"] = "%s");`+"\n", from, claims.NameID, claims.Format, format), nil
}

// pairwise reads rows of an account and the identifier that the party has for it.
func (l *loader) pairwise(name string) (map[string]string, error) {
	text, err := l.text(name)
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.FieldsPerRecord, reader.Comment = -1, '#'
	if !strings.Contains(text, ",") {
		reader.Comma = map[bool]rune{true: '\t', false: ';'}[strings.Contains(text, "\t")]
	}
	rows, err := reader.ReadAll()
	known, owners := map[string]string{}, map[string]string{}
	for _, row := range rows {
		cells := slices.DeleteFunc(row, func(cell string) bool { return strings.TrimSpace(cell) == "" })
		if len(cells) == 0 {
			continue
		} else if len(cells) != 2 {
			return nil, fmt.Errorf("%s: the row %.100q is not an account and an identifier", name, cells)
		}
		who, id := strings.ToLower(strings.TrimSpace(cells[0])), strings.TrimSpace(cells[1])
		if cmp.Or(known[who], id) != id || cmp.Or(owners[id], who) != who {
			return nil, fmt.Errorf("%s: %s has two identifiers, or shares one", name, who)
		}
		known[who], owners[id] = id, who
	}
	return known, err
}
