package admin

import (
	"cmp"
	"context"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"hansa/internal/desk"
	"hansa/sts/claims"
	"hansa/sts/identity"
	"hansa/sts/keys"
	"hansa/sts/metadata"
	"hansa/sts/pages"
	"hansa/sts/pipeline"
	"hansa/sts/rules"
	"hansa/sts/trail"
	"hansa/sts/trust"
	"hansa/sts/upstream"
)

// from is the context of a browser at an address. One that is not given is outside.
func (d *Desk) from(ctx context.Context, address string) (context.Context, error) {
	addr, err := netip.ParseAddr(cmp.Or(address, "192.0.2.1"))
	if err != nil {
		return ctx, identity.Refuse("%.50q is not an IP address", address)
	}
	return trail.WithOrigin(ctx, trail.Origin{Place: d.Pipeline.Common.Load().Place(addr.Unmap()), Path: "/adfs/ls/"}), nil
}

// applications lists the parties and clients whose authorization rules would let someone in.
func (d *Desk) applications(ctx context.Context, v desk.Visitor) ([]desk.Application, error) {
	who, err := d.Bearer(ctx, v.Token)
	if err != nil {
		return nil, err
	}
	person, err := d.Pipeline.Accept(ctx, who, false)
	if err != nil {
		return nil, err
	}
	if ctx, err = d.from(ctx, v.Address); err != nil {
		return nil, err
	}
	all, here := []desk.Application{}, trail.OriginOf(ctx).Place
	who.Factor = d.Pipeline.Now() // it is asked for at the door
	add := func(party trust.Party, client trust.Client, a desk.Application) {
		// Issuance would cost look-ups.
		party.Policy = &trust.Policy{Authorization: party.Policy.Authorization, IgnoreCase: party.Policy.IgnoreCase, Providers: party.Policy.Providers}
		if _, err := d.Pipeline.Rehearse(ctx, pipeline.Request{Party: party, Client: client, Person: &who, Known: &person, From: &here}, nil); err == nil {
			all = append(all, a)
		}
	}
	for _, listed := range d.Trust.Parties() {
		switch party, err := d.Trust.XMLParty(listed.Identifier, d.Pipeline.Now()); {
		case err != nil:
		case len(party.XML.Replies) > 0:
			add(party, trust.Client{}, desk.Application{Name: party.Name, Kind: kindOf(party.XML.Replies[0].URL),
				URL: pages.WithQuery("/adfs/ls/idpinitiatedsignon.aspx", "loginToRp", party.Identifier)})
		case len(party.XML.PassiveReplies) > 0:
			add(party, trust.Client{}, desk.Application{Name: party.Name, Kind: "application",
				URL: pages.WithQuery("/adfs/ls/", "wa", "wsignin1.0", "wtrealm", party.Identifier)})
		}
	}
	for _, client := range d.Trust.Clients() {
		// An OpenID Connect sign-in starts at the application, so its tile leads to its front door.
		if own, ok := d.Trust.Own(client); ok && len(client.RedirectURIs) > 0 {
			if u, err := url.Parse(client.RedirectURIs[0]); err == nil && (u.Scheme == "https" || u.Scheme == "http" && !client.Public()) {
				add(own, client, desk.Application{Name: client.Name, Kind: "application", URL: u.Scheme + "://" + u.Host + "/"})
			}
		}
	}
	slices.SortFunc(all, func(a, b desk.Application) int { return cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	return all, nil
}

func kindOf(reply string) string {
	for _, sign := range []string{"signin.aws.amazon.com/", "//auth.cloud.google/", "//www.google.com/a/", "/OS-FEDERATION/"} {
		if strings.Contains(reply, sign) {
			return "console"
		}
	}
	return "application"
}

func (d *Desk) trusts(ctx context.Context, _ struct{}) ([]desk.Trust, error) {
	all, now := []desk.Trust{}, d.Pipeline.Now()
	for _, party := range d.Trust.Parties() {
		if party.Policy == nil {
			continue // the broker's and the sites'
		}
		t := desk.Trust{Name: party.Name, Kind: "OAuth", Identifier: party.Identifier, Closed: party.Closed, HasRules: party.Identifier != "", Certificates: []desk.Certificate{}}
		if party.XML != nil {
			fetched, err := d.Trust.XMLParty(party.Identifier, now)
			if fetched.XML != nil {
				party.XML = fetched.XML
			}
			if err != nil && party.Identifier != "" {
				t.Closed = cmp.Or(t.Closed, err.Error())
			}
			if t.Kind = "SAML"; len(party.XML.Replies) == 0 && len(party.XML.PassiveReplies) > 0 {
				t.Kind = "WS-Federation"
			}
			t.Certificates = certificatesOf(party.XML.Signing, party.XML.Encryption, party.XML.ValidUntil)
		}
		all = append(all, t)
	}
	d.Upstream.Each(func(p *upstream.Provider, described *metadata.Provider, err error) {
		t := desk.Trust{Name: cmp.Or(p.Title, p.Name), Kind: "Provider", Identifier: cmp.Or(p.Identifier, p.URL), Certificates: []desk.Certificate{}}
		if err != nil {
			t.Closed = err.Error()
		} else if described != nil {
			t.Certificates = certificatesOf(described.Signing, nil, described.ValidUntil)
		}
		all = append(all, t)
	})
	entries, err := d.Pipeline.Keys.Entries(ctx)
	for _, e := range entries {
		if state := e.State(now); state == keys.Signing || state == keys.Next {
			all = append(all, desk.Trust{Name: "Hansa's key, " + string(e.Line), Kind: "Signing key", Identifier: e.ID,
				Certificates: []desk.Certificate{{Use: string(state), Subject: e.Certificate.Subject.CommonName, Expires: e.Certificate.NotAfter}}})
		}
	}
	return all, err
}

func certificatesOf(signing []metadata.Certificate, encryption metadata.Certificate, validUntil time.Time) []desk.Certificate {
	all := []desk.Certificate{}
	add := func(use string, der []byte) {
		for _, c := range metadata.Parse(der) {
			all = append(all, desk.Certificate{Use: use, Subject: c.Subject.CommonName, Expires: c.NotAfter})
		}
	}
	for _, der := range signing {
		add("signing", der)
	}
	if add("encryption", encryption); !validUntil.IsZero() {
		all = append(all, desk.Certificate{Use: "metadata", Expires: validUntil})
	}
	return all
}

func (d *Desk) tryRules(ctx context.Context, t desk.Trial) (desk.Trace, error) {
	trace := desk.Trace{Steps: []desk.Step{}}
	note := func(stage string, s rules.Step) {
		trace.Steps = append(trace.Steps, desk.Step{Stage: stage, Line: s.Line, Rule: s.Rule, Issued: plain(s.Issued), Added: plain(s.Added), Why: s.Why, CaseOnly: s.CaseOnly})
	}
	var issued claims.List
	var failure error
	if t.Party == "" {
		issued, failure = runText(ctx, t, note)
	} else {
		request, err := d.rehearsal(ctx, t)
		if err == nil {
			ctx, err = d.from(ctx, t.Address)
		}
		if err != nil {
			return trace, err
		}
		issued, failure = d.Pipeline.Rehearse(ctx, request, note)
	}
	if trace.Issued = plain(issued); failure != nil {
		trace.Error = failure.Error()
	}
	return trace, nil
}

// runText has no attribute stores, or an operator's browser could send any query to the directory.
func runText(ctx context.Context, t desk.Trial, note pipeline.Tracer) (claims.List, error) {
	set, err := rules.Parse(t.Rules)
	if err != nil {
		return nil, err
	}
	var input claims.List
	for _, c := range t.Claims {
		input = append(input, claims.Claim{Type: c.Type, Value: c.Value, Issuer: c.Issuer}.WithDefaults())
	}
	return set.Run(ctx, input, rules.Options{Trace: func(s rules.Step) { note("", s) }})
}

func (d *Desk) rehearsal(ctx context.Context, t desk.Trial) (pipeline.Request, error) {
	party, err := d.Trust.Party(t.Party)
	if err != nil {
		return pipeline.Request{}, err
	}
	who, err := d.Find(ctx, t.User)
	if err != nil {
		return pipeline.Request{}, err
	}
	return d.Pipeline.Rehearsal(party, who)
}

func plain(list claims.List) []desk.Claim {
	all := make([]desk.Claim, len(list))
	for i, c := range list {
		all[i] = desk.Claim{Type: c.Type, Value: c.Value, Issuer: c.Issuer}
	}
	return all
}
