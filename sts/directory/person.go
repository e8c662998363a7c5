package directory

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-ldap/ldap/v3"

	"hansa/sts/claims"
	"hansa/sts/identity"
	"hansa/sts/people"
)

var (
	// usual are read with every person, and so cost rules nothing more.
	usual = []string{"samaccountname", "uid", "mail", "displayname", "cn", "givenname", "sn", "userprincipalname", "objectguid", "objectsid"}
	// The state of an account, in Active Directory and elsewhere.
	domainState = []string{"userAccountControl", "accountExpires", "pwdLastSet", "primaryGroupID", "badPwdCount", "badPasswordTime"}
	plainState  = []string{"memberOf", "gidNumber", "entryUUID", "nsUniqueId", "nsAccountLock", "shadowExpire", "pwdAccountLockedTime", "pwdEndTime", "pwdChangedTime", "pwdFailureTime"}
)

// A person never changes once they are cached.
type person struct {
	directory  *Directory
	profile    *profile
	entry      *ldap.Entry
	groups     []*group
	groupNames []string // as a query of the directory gives them
	memberOf   []string // the same as they count here
}

// find returns the one person whom a filter matches, without their groups, or identity.ErrUnknown.
func (d *Directory) find(ctx context.Context, p *profile, filter string) (*person, error) {
	state := plainState
	if p.active {
		state = domainState
	}
	entries, err := d.search(ctx, p.base, ldap.ScopeWholeSubtree, "(&"+p.filter+filter+")", slices.Concat(usual, state, []string{p.name, cmp.Or(p.id, "1.1")})...)
	switch {
	case err != nil:
		return nil, d.fault(err)
	case len(entries) == 0:
		return nil, identity.ErrUnknown
	case len(entries) > 1:
		return nil, d.fault(fmt.Errorf("%s and %s go by one name", entries[0].DN, entries[1].DN))
	}
	w := &person{directory: d, profile: p, entry: entries[0]}
	if w.subject() == "" || w.account() == "" {
		return nil, d.fault(fmt.Errorf("%s has no lasting identifier or no %s; set id_attribute or name_attribute", w.entry.DN, p.name))
	}
	return w, nil
}

func (w *person) first(attribute string) string { return w.entry.GetEqualFoldAttributeValue(attribute) }
func (w *person) account() string               { return w.first(w.profile.name) }

// subject is an attribute and its value, which survives a new name and is never given to another.
func (w *person) subject() string {
	for _, attribute := range []string{cmp.Or(w.profile.id, "entryUUID"), cmp.Or(w.profile.id, "nsUniqueId")} {
		if value := w.first(attribute); value != "" {
			return strings.ToLower(attribute) + "=" + hex.EncodeToString([]byte(value))
		}
	}
	return ""
}

func (w *person) name() string {
	if w.directory.Qualify {
		return w.account() + "@" + w.directory.Name
	}
	return w.account()
}

func (w *person) principal() identity.Principal {
	epoch := number(w.entry, "pwdLastSet")
	if changed := generalizedTime(w.first("pwdChangedTime")); !changed.IsZero() {
		epoch = changed.Unix()
	}
	return identity.Principal{Provider: w.directory.Name, Subject: w.subject(), Epoch: epoch}
}

const fileTimeUnit = 100 * time.Nanosecond

// fileTime reads Windows's count from 1601.
func fileTime(n int64) time.Time { return time.Unix(n/1e7-11_644_473_600, 0) }

func generalizedTime(text string) time.Time {
	t, _ := time.Parse("20060102150405Z0700", text)
	return t
}

var errExpired = identity.Refuse("the account has expired")

// closed refuses an account that an administrator has ended. One that is locked by wrong
// passwords is not closed, or a stranger could cancel someone's jobs.
func (w *person) closed(now time.Time) error {
	const disabledFlag, lockedForGood = 2, "000001010000Z"
	expires, days, ends := number(w.entry, "accountExpires"), number(w.entry, "shadowExpire"), generalizedTime(w.first("pwdEndTime"))
	switch {
	case w.profile.active && w.first("userAccountControl") == "":
		return w.directory.fault(errors.New("userAccountControl cannot be read, so a disabled account would pass"))
	case number(w.entry, "userAccountControl")&disabledFlag != 0, strings.EqualFold(w.first("nsAccountLock"), "true"), w.first("pwdAccountLockedTime") == lockedForGood:
		return identity.ErrDisabled
	case expires > 0 && now.After(fileTime(expires)), days > 0 && now.Unix()/86400 >= days, !ends.IsZero() && now.After(ends):
		return errExpired
	}
	return nil
}

// Lookup implements identity.Provider.
func (d *Directory) Lookup(ctx context.Context, who identity.Principal, forJob bool) (identity.Person, error) {
	w, fresh := d.people.get(who.Subject, d.Now())
	if !fresh {
		p, err := d.profile(ctx)
		if err != nil {
			return identity.Person{}, err
		}
		attribute, encoded, _ := strings.Cut(who.Subject, "=")
		value, _ := hex.DecodeString(encoded)
		if w, err = d.find(ctx, p, equals(attribute, string(value))); errors.Is(err, identity.ErrUnknown) {
			return identity.Person{}, identity.Refuse("the account is no longer in the directory %s", d.Title)
		} else if err != nil {
			return identity.Person{}, err
		}
		if err := w.remember(ctx); identity.IsRefusal(err) {
			return identity.Person{}, people.HasLeft(err)
		} else if err != nil {
			return identity.Person{}, err
		}
	}
	// A server that is behind has an older mark than the sign-in, which is no change.
	if !forJob && (w.principal().Epoch > who.Epoch || w.first("pwdLastSet") == "0" && who.Epoch != 0) {
		return identity.Person{}, identity.Refuse("the password of %s was changed", w.name())
	}
	return identity.Person{Name: w.name(), Groups: w.memberOf, Claims: w.claims, Attributes: w.attributes, Record: Record{d, w}}, nil
}

// remember completes and caches a person whose account is open.
func (w *person) remember(ctx context.Context) error {
	now := w.directory.Now()
	if err := w.closed(now); err != nil {
		return err
	}
	if err := w.loadGroups(ctx); err != nil {
		return err
	}
	// The values share one message's memory, which memberOf can make large.
	kept := &ldap.Entry{DN: strings.Clone(w.entry.DN)}
	for _, a := range w.entry.Attributes {
		if !strings.EqualFold(a.Name, "memberOf") {
			for i, value := range a.Values {
				a.Values[i] = strings.Clone(value)
			}
			kept.Attributes = append(kept.Attributes, &ldap.EntryAttribute{Name: strings.Clone(a.Name), Values: a.Values})
		}
	}
	w.entry = kept
	w.directory.people.put(w.subject(), w, now.Add(personFresh))
	return nil
}

// A Record is the identity.Person.Record of a directory's person.
type Record struct {
	*Directory
	person *person
}

// Is reports whether an account name, with or without its domain, is this person's.
func (r Record) Is(account string) bool {
	return strings.EqualFold(account, r.person.profile.domain+`\`+r.person.account()) || strings.EqualFold(account, r.person.account())
}

func (w *person) claims() claims.List {
	room := len(w.groupNames) + 32 // also for the claims that the pipeline adds
	if w.profile.active {
		room += len(w.groups)
	}
	list := make(claims.List, 0, room)
	add := func(claimType string, values ...string) {
		for _, value := range values {
			if value != "" {
				list = append(list, claims.Claim{Type: claimType, Value: value, Issuer: claims.ADAuthority, OriginalIssuer: claims.ADAuthority, ValueType: claims.String})
			}
		}
	}
	add(claims.AccountName, w.profile.domain+`\`+w.account())
	add(claims.Name, w.profile.domain+`\`+w.account())
	add(claims.UPN, w.values("userprincipalname")...)
	if sid := FormatSID([]byte(w.first("objectSid"))); sid != "" && w.profile.active {
		add(claims.PrimarySID, sid)
		add(claims.PrimaryGroupSID, sid[:strings.LastIndex(sid, "-")+1]+w.first("primaryGroupID"))
		add(claims.GroupSID, "S-1-1-0", "S-1-5-11") // Everyone and Authenticated Users, as Windows adds
	}
	for _, g := range w.groups {
		add(claims.GroupSID, g.sid)
	}
	add(claims.Group, w.memberOf...)
	return list
}

func (w *person) attributes(ctx context.Context, names []string) ([][]string, error) {
	others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return isGroups(name) || slices.Contains(usual, name) })
	more := new(ldap.Entry)
	if len(others) > 0 {
		entries, err := w.directory.search(ctx, w.entry.DN, ldap.ScopeBaseObject, "(objectClass=*)", others...)
		if err != nil || len(entries) != 1 {
			return nil, w.directory.fault(cmp.Or(err, errors.New("the entry has gone")))
		}
		more = entries[0]
	}
	columns := make([][]string, len(names))
	for i, name := range names {
		if columns[i] = w.values(name); slices.Contains(others, name) {
			columns[i] = values(more, name)
		}
	}
	return columns, nil
}

// values answers in Active Directory's names for any directory.
func (w *person) values(attribute string) []string {
	found, prefix := values(w.entry, attribute), ""
	switch {
	case len(found) > 0:
		return found
	case attribute == "samaccountname":
		return values(w.entry, w.profile.name)
	case attribute == "displayname" && !w.profile.active:
		return values(w.entry, "cn")
	case attribute == "userprincipalname" && w.profile.dns != "" && w.account() != "": // which Windows implies
		return []string{w.account() + "@" + w.profile.dns}
	case attribute == "tokengroups":
		return w.groupNames
	case attribute == "tokengroups(sid)":
		for _, g := range w.groups {
			if g.sid != "" {
				found = append(found, g.sid)
			}
		}
		return found
	case attribute == "tokengroups(domainqualifiedname)":
		prefix = w.profile.domain + `\`
	case attribute == "tokengroups(longdomainqualifiedname)":
		prefix = cmp.Or(w.profile.dns, w.profile.domain) + `\`
	default:
		return nil
	}
	for _, name := range w.groupNames {
		found = append(found, prefix+name)
	}
	return found
}
