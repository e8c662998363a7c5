package directory

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-ldap/ldap/v3"
)

// filterTerms is how many groups one search asks about.
const filterTerms = 200

// A group never changes once it is cached.
type group struct {
	name    string   // or empty, for a SID of another domain
	sid     string   // in Active Directory
	parents []string // elsewhere: the names of the entries that it is a member of
}

func (w *person) loadGroups(ctx context.Context) (err error) {
	if w.profile.active {
		w.groups, err = w.tokenGroups(ctx)
	} else {
		w.groups, err = w.nestedGroups(ctx)
	}
	w.groupNames = make([]string, 0, len(w.groups))
	for _, g := range w.groups {
		name := g.name
		if w.directory.Groups != nil {
			name = w.directory.Groups[strings.ToLower(name)]
		}
		if name != "" {
			w.groupNames = append(w.groupNames, name)
		}
	}
	slices.Sort(w.groupNames)
	w.groupNames = slices.Compact(w.groupNames)
	if w.memberOf = w.groupNames; w.directory.Qualify && w.directory.Groups == nil {
		w.memberOf = make([]string, len(w.groupNames))
		for i, name := range w.groupNames {
			w.memberOf[i] = name + "@" + w.directory.Name
		}
	}
	return w.directory.fault(err)
}

// tokenGroups asks a domain controller, which works out nested and primary groups itself.
func (w *person) tokenGroups(ctx context.Context) (all []*group, err error) {
	d, now := w.directory, w.directory.Now()
	entries, err := d.search(ctx, w.entry.DN, ldap.ScopeBaseObject, "(objectClass=*)", "tokenGroups")
	if err != nil {
		return nil, err
	}
	sids := append(entries, new(ldap.Entry))[0].GetEqualFoldAttributeValues("tokenGroups")
	if len(sids) == 0 { // everyone has a primary group
		return nil, errors.New("tokenGroups cannot be read; add bind_dn to the Windows Authorization Access Group")
	}
	var unknown []string
	for _, sid := range sids {
		if g, ok := d.groups.get(sid, now); ok {
			all = append(all, g)
		} else {
			unknown = append(unknown, sid)
		}
	}
	for chunk := range slices.Chunk(unknown, filterTerms) {
		found, err := d.search(ctx, w.profile.groupBase, ldap.ScopeWholeSubtree, anyOf(chunk, "objectSid"), "objectSid", "sAMAccountName")
		if err != nil {
			return nil, err
		}
		names := make(map[string]string, len(found))
		for _, e := range found {
			names[e.GetEqualFoldAttributeValue("objectSid")] = e.GetEqualFoldAttributeValue("sAMAccountName")
		}
		for _, sid := range chunk {
			g := &group{name: names[sid], sid: FormatSID([]byte(sid))}
			d.groups.put(strings.Clone(sid), g, now.Add(groupFresh))
			all = append(all, g)
		}
	}
	return all, nil
}

func anyOf(values []string, attributes ...string) string {
	var filter strings.Builder
	for _, value := range values {
		for _, attribute := range attributes {
			filter.WriteString(equals(attribute, value))
		}
	}
	return "(|" + filter.String() + ")"
}

// FormatSID returns a binary security identifier as S-1-5-21-….
func FormatSID(sid []byte) string {
	if len(sid) < 8 {
		return ""
	}
	text := fmt.Appendf(nil, "S-%d-%d", sid[0], binary.BigEndian.Uint64(sid)&(1<<48-1))
	for sid = sid[8:]; len(sid) >= 4; sid = sid[4:] {
		text = strconv.AppendUint(append(text, '-'), uint64(binary.LittleEndian.Uint32(sid)), 10)
	}
	return string(text)
}

var memberAttributes = []string{"member", "uniqueMember"}

// nestedGroups follows every usual way of storing membership, upwards, until it meets no new group.
func (w *person) nestedGroups(ctx context.Context) (all []*group, err error) {
	d, filter := w.directory, anyOf([]string{w.entry.DN}, memberAttributes...)+anyOf(w.entry.GetEqualFoldAttributeValues("uid"), "memberUid")
	if gid := w.entry.GetEqualFoldAttributeValue("gidNumber"); gid != "" {
		filter += "(&(objectClass=posixGroup)" + equals("gidNumber", gid) + ")"
	}
	level, err := w.containers(ctx, "(|"+strings.ReplaceAll(filter, "(|)", "")+")")
	if err != nil {
		return nil, err
	}
	level = append(level, w.listedGroups(w.entry)...)
	now, seen := d.Now(), make(map[string]bool, len(level))
	all = make([]*group, 0, len(level))
	for len(level) > 0 {
		var above, unknown []string
		for _, dn := range level {
			if seen[dn] {
				continue
			}
			seen[dn] = true
			if g, ok := d.groups.get(dn, now); ok {
				all, above = append(all, g), append(above, g.parents...)
			} else {
				unknown = append(unknown, dn)
			}
		}
		if len(seen) > MaxValues {
			return nil, errTooMany
		}
		for chunk := range slices.Chunk(unknown, filterTerms) {
			parents := map[string][]string{}
			if err := w.findParents(ctx, chunk, parents); err != nil {
				return nil, err
			}
			for _, dn := range chunk {
				parsed, err := ldap.ParseDN(dn)
				if err != nil || len(parsed.RDNs) == 0 {
					return nil, fmt.Errorf("%q is not the name of a group", dn)
				}
				g := &group{name: parsed.RDNs[0].Attributes[0].Value, parents: parents[dn]}
				d.groups.put(strings.Clone(dn), g, now.Add(groupFresh))
				all, above = append(all, g), append(above, g.parents...)
			}
		}
		level = above
	}
	return all, nil
}

// findParents halves the groups until it knows which have which parents. Most have none, and so cost
// one search together; reading the parents' members instead could bring a whole company.
func (w *person) findParents(ctx context.Context, groups []string, parents map[string][]string) error {
	found, err := w.containers(ctx, anyOf(groups, memberAttributes...))
	if err != nil || len(found) == 0 {
		return err
	}
	if len(groups) == 1 {
		parents[groups[0]] = found
		return nil
	}
	half := len(groups) / 2
	if err := w.findParents(ctx, groups[:half], parents); err != nil {
		return err
	}
	return w.findParents(ctx, groups[half:], parents)
}

func (w *person) containers(ctx context.Context, filter string) (names []string, err error) {
	found, err := w.directory.search(ctx, w.profile.groupBase, ldap.ScopeWholeSubtree, filter, "1.1")
	names = make([]string, 0, len(found))
	for _, e := range found {
		names = append(names, e.DN)
	}
	return names, err
}

// listedGroups returns what an entry's own memberOf names, which is all there is of a dynamic group.
func (w *person) listedGroups(e *ldap.Entry) []string {
	names := e.GetEqualFoldAttributeValues("memberOf")
	if w.directory.GroupBase == "" {
		return names
	}
	base, _ := ldap.ParseDN(w.directory.GroupBase)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		dn, err := ldap.ParseDN(name)
		return err == nil && base != nil && !base.AncestorOfFold(dn)
	})
}
