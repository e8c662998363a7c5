package federation

import (
	"cmp"
	"slices"
	"strings"

	"hansa/adapters"
	"hansa/internal/config"
)

// A Taking is policy's answer to a person who may hold a site's credentials.
type Taking struct {
	Site   *Site
	Role   string
	Access []adapters.Access // nil for all that the cloud lets the person do
}

// Take decides which credentials p may hold. With access, they are for those URLs, and one role
// must cover them all. Without, they are for the whole site, less what its agreements' stores leave out.
func (c *Config) Take(p Person, siteName, role string, access []adapters.Access) (Taking, error) {
	for _, a := range access {
		g, err := c.Permit(p, verbOf(a), a.URL)
		if err != nil {
			return Taking{}, err
		}
		if siteName = cmp.Or(siteName, g.Site.Name); siteName != g.Site.Name {
			return Taking{}, config.Errorf("access", "%s is not at site %s; ask for each site's credentials apart", a.URL, siteName)
		}
	}
	held := slices.DeleteFunc(c.AgreementsOf(p), func(a Agreement) bool { return a.Site != siteName || !slices.Contains(a.Allow, Credentials) })
	if len(held) == 0 {
		return Taking{}, Refuse("no agreement lets %s take the credentials of site %q; %s", p.Name, siteName, c.Missing(p, siteName, Credentials))
	}
	var roles []string
	for _, a := range held {
		roles = append(roles, a.Role)
	}
	if role != "" || len(access) == 0 {
		chosen, err := ChooseRole(roles, role)
		if err != nil {
			return Taking{}, err
		}
		roles = []string{chosen}
	}
	for _, role := range roles {
		t := Taking{Site: c.Site(siteName), Role: role}
		if t.fit(c, p, slices.DeleteFunc(slices.Clone(held), func(a Agreement) bool { return a.Role != role }), access) {
			return t, nil
		}
	}
	return Taking{}, Refuse("no one agreement at site %s lets %s both take credentials and read or write all that was asked; ask its operator", siteName, p.Name)
}

// fit sets t.Access from the agreements of its role, and reports whether they cover what is asked.
func (t *Taking) fit(c *Config, p Person, held []Agreement, asked []adapters.Access) bool {
	only := *c
	only.Agreements = held
	for _, a := range asked {
		g, err := only.Permit(p, verbOf(a), a.URL)
		if err != nil {
			return false
		}
		t.Access = append(t.Access, adapters.Access{URL: g.URL, Write: a.Write})
	}
	// A directory site has no rights of its own to fall back on.
	if len(asked) > 0 || t.Site.Cloud != Directory && slices.ContainsFunc(held, func(a Agreement) bool { return len(a.Stores) == 0 }) {
		return true
	}
	for _, a := range held {
		if write := slices.Contains(a.Allow, Write); write || slices.Contains(a.Allow, Read) {
			for _, u := range c.StoresOf(a) {
				t.Access = append(t.Access, adapters.Access{URL: u.Folder(), Write: write})
			}
		}
	}
	return len(t.Access) > 0
}

func verbOf(a adapters.Access) string {
	if a.Write {
		return Write
	}
	return Read
}

// ChooseRole returns the one of roles that wanted names, as an ARN, a NAME or ACCOUNT/NAME. If
// wanted is empty, there must be only one.
func ChooseRole(roles []string, wanted string) (string, error) {
	roles = slices.Compact(slices.Sorted(slices.Values(roles)))
	matching := slices.DeleteFunc(slices.Clone(roles), func(role string) bool {
		account, name := SplitRole(role)
		return wanted != "" && wanted != role && !strings.EqualFold(wanted, name) && !strings.EqualFold(wanted, account+"/"+name)
	})
	switch {
	case len(matching) == 1:
		return matching[0], nil
	case len(matching) > 1:
		return "", config.Errorf("role", "choose one with --role: %s", strings.Join(matching, ", "))
	}
	return "", Refuse("you have no role %q at this site; you have %s", wanted, cmp.Or(strings.Join(roles, ", "), "none"))
}

// SplitRole returns the account and the name in a role's ARN, without its path.
func SplitRole(role string) (account, name string) {
	before, path, _ := strings.Cut(role, ":role/")
	return before[strings.LastIndexByte(before, ':')+1:], path[strings.LastIndexByte(path, '/')+1:]
}
