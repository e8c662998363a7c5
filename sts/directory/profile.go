package directory

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/go-ldap/ldap/v3"
)

const profileFresh = 10 * time.Minute

// A profile is the configuration with what the directory says of itself.
type profile struct {
	active          bool // Active Directory
	root            string
	base, groupBase string
	domain, dns     string
	name, id        string // attributes
	filter          string
	lockoutAfter    int
	lockoutWindow   time.Duration
	read            time.Time
}

const activeDirectoryCapability = "1.2.840.113556.1.4.800"

func (d *Directory) profile(ctx context.Context) (*profile, error) {
	if p := d.known.Load(); p != nil {
		if d.Now().Sub(p.read) < profileFresh || !d.refreshing.TryLock() {
			return p, nil
		}
		defer d.refreshing.Unlock()
	}
	// A server that hides its root entry is not Active Directory.
	entries, err := d.search(ctx, "", ldap.ScopeBaseObject, "(objectClass=*)", "supportedCapabilities", "defaultNamingContext", "configurationNamingContext", "namingContexts")
	if err != nil && !isAbsent(err) {
		return nil, err
	}
	root := append(entries, new(ldap.Entry))[0]
	p := &profile{root: cmp.Or(root.GetEqualFoldAttributeValue("defaultNamingContext"), d.Base), read: d.Now()}
	for _, capability := range root.GetEqualFoldAttributeValues("supportedCapabilities") {
		p.active = p.active || capability == activeDirectoryCapability
	}
	if contexts := root.GetEqualFoldAttributeValues("namingContexts"); len(contexts) == 1 {
		p.root = contexts[0]
	}
	if p.root == "" {
		return nil, d.fault(errors.New("it does not name one tree as its own; set base"))
	}
	p.base, p.groupBase = cmp.Or(d.Base, p.root), cmp.Or(d.GroupBase, p.root)
	if p.active {
		err = d.describeDomain(ctx, p, root.GetEqualFoldAttributeValue("configurationNamingContext"))
	} else {
		p.domain, p.name, p.id, p.filter = cmp.Or(d.Domain, strings.ToUpper(d.Name)), cmp.Or(d.NameAttribute, "uid"), d.IDAttribute, "(objectClass=*)"
		err = d.readPolicies(ctx, p, "(&(objectClass=pwdPolicy)(pwdLockout=TRUE))", "pwdMaxFailure", "pwdFailureCountInterval", time.Second)
		p.lockoutAfter = cmp.Or(p.lockoutAfter, assumedLockout)
	}
	if err != nil {
		return nil, err
	}
	p.filter, p.lockoutAfter = p.filter+d.Filter, *cmp.Or(d.LockoutAfter, &p.lockoutAfter)
	d.known.Store(p)
	return p, nil
}

// assumedLockout is for a plain directory whose policy cannot be read.
const assumedLockout = 6

func (d *Directory) describeDomain(ctx context.Context, p *profile, configuration string) error {
	p.name, p.id, p.filter = cmp.Or(d.NameAttribute, "sAMAccountName"), cmp.Or(d.IDAttribute, "objectGUID"), "(sAMAccountType=805306368)"
	references, err := d.search(ctx, "CN=Partitions,"+configuration, ldap.ScopeSingleLevel, equals("nCName", p.root), "nETBIOSName", "dnsRoot")
	if err != nil {
		return err
	} else if len(references) == 0 {
		return d.fault(errors.New("the domain's name cannot be read; check bind_dn"))
	}
	p.domain, p.dns = cmp.Or(d.Domain, references[0].GetEqualFoldAttributeValue("nETBIOSName")), references[0].GetEqualFoldAttributeValue("dnsRoot")
	return cmp.Or(
		d.readPolicies(ctx, p, "(objectClass=domainDNS)", "lockoutThreshold", "lockOutObservationWindow", -fileTimeUnit),
		d.readPolicies(ctx, p, "(objectClass=msDS-PasswordSettings)", "msDS-LockoutThreshold", "msDS-LockoutObservationWindow", -fileTimeUnit))
}

// readPolicies keeps the strictest of the password policies that it may read.
func (d *Directory) readPolicies(ctx context.Context, p *profile, filter, count, window string, unit time.Duration) error {
	policies, err := d.search(ctx, p.root, ldap.ScopeWholeSubtree, filter, count, window)
	for _, policy := range policies {
		if after := int(number(policy, count)); after > 0 {
			remembered := time.Duration(number(policy, window)) * unit
			if remembered <= 0 || remembered > 24*time.Hour { // for ever
				remembered = 24 * time.Hour
			}
			p.lockoutAfter, p.lockoutWindow = min(cmp.Or(p.lockoutAfter, after), after), max(p.lockoutWindow, remembered)
		}
	}
	if isAbsent(err) {
		return nil
	}
	return err
}

// IsDomain reports whether the part of a name before its backslash means this directory.
func (d *Directory) IsDomain(ctx context.Context, name string) (bool, error) {
	if strings.EqualFold(name, d.Domain) || strings.EqualFold(name, d.Name) {
		return true, nil
	}
	p := d.known.Load()
	if p == nil && d.Domain == "" {
		var err error
		if p, err = d.profile(ctx); err != nil {
			return false, err
		}
	}
	return p != nil && name != "" && (strings.EqualFold(name, p.domain) || strings.EqualFold(name, p.dns)), nil
}
