package metadata

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"hansa/internal/network"
	"hansa/sts/xmldoc"
)

// A Provider is where and how an entity signs people in.
type Provider struct {
	Name           string
	SignOn         []Endpoint // for SAML 2.0
	Logouts        []Endpoint
	Passive        string // for WS-Federation
	Signing        []Certificate
	WantsSignature bool
	ValidUntil     time.Time // or zero

	Scopes []string // the domains of its people, in lower case
	Words  string   // all that it may be searched by, folded
	Hidden bool     // it asks not to be listed
}

// ValidAt reports whether its description still holds.
func (p *Provider) ValidAt(now time.Time) bool {
	return p.ValidUntil.IsZero() || now.Before(p.ValidUntil)
}

type localised struct {
	Language string `xml:"lang,attr"`
	Text     string `xml:",chardata"`
}

type scope struct {
	Regexp string `xml:"regexp,attr"`
	Text   string `xml:",chardata"`
}

// english returns the name in the pages' own language if there is one, and otherwise the first.
func english(names []localised) string {
	if len(names) == 0 {
		return ""
	}
	i := slices.IndexFunc(names, func(name localised) bool { return strings.HasPrefix(name.Language, "en") })
	return strings.Join(strings.Fields(names[max(i, 0)].Text), " ")
}

// Fold returns text in lower case and without accents.
func Fold(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKD.String(text))
}

// provider returns nil for an entity that cannot be one.
func (d *descriptor) provider(ends time.Time) *Provider {
	p, keys := new(Provider), new(Party)
	var names []localised
	var words []string
	var err error
	scopes := d.Scopes
	p.ValidUntil, err = sooner(ends, d.ValidUntil)
	for i, r := range slices.Concat(d.IDP, d.Other) {
		switch {
		case i < len(d.IDP) && slices.Contains(strings.Fields(r.Protocols), xmldoc.SAML2P):
			p.SignOn = append(p.SignOn, endpoints(r.SignOn, Redirect, Post)...)
			p.Logouts = append(p.Logouts, endpoints(r.Logouts, Redirect, Post)...)
			p.WantsSignature = p.WantsSignature || xmldoc.IsTrue(r.WantsSignature)
		case strings.HasSuffix(r.Type, "SecurityTokenServiceType") && len(r.Passive) > 0 && network.CheckURL(strings.TrimSpace(r.Passive[0])) == nil:
			p.Passive = strings.TrimSpace(r.Passive[0])
		default:
			continue
		}
		keys.addKeys(r)
		names, scopes, words = append(names, r.Names...), append(scopes, r.Scopes...), append(words, r.Keywords...)
		if err == nil {
			p.ValidUntil, err = sooner(p.ValidUntil, r.ValidUntil)
		}
	}
	if p.Signing = keys.Signing; err != nil || len(p.Signing) == 0 || len(p.SignOn) == 0 && p.Passive == "" {
		return nil
	}
	for _, s := range scopes {
		if domain := strings.ToLower(strings.TrimSpace(s.Text)); !xmldoc.IsTrue(s.Regexp) && strings.Contains(domain, ".") && !slices.Contains(p.Scopes, domain) {
			p.Scopes = append(p.Scopes, domain)
		}
	}
	for _, name := range slices.Concat(names, d.Organisation) {
		words = append(words, name.Text)
	}
	p.Name = cmp.Or(english(names), english(d.Organisation))
	p.Words = Fold(strings.Join(slices.Concat([]string{cmp.Or(p.Name, d.ID)}, p.Scopes, slices.Compact(words)), " "))
	p.Hidden = slices.ContainsFunc(d.Categories, func(c string) bool { return strings.TrimSpace(c) == "http://refeds.org/category/hide-from-discovery" })
	return p
}
