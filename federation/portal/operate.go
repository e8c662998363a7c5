package portal

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"hansa/federation/api"
	"hansa/federation/partner"
	"hansa/internal/desk"
)

// expiresSoon is when a certificate needs an operator's attention.
const expiresSoon = 30 * 24 * time.Hour

// alerts returns what an operator should look at, and where.
func (v *visit) alerts() (all []entry, _ error) {
	if !v.me.Operator {
		return nil, nil
	}
	add := func(section, format string, names []string) {
		if more := len(names) - 5; more > 0 {
			names = append(names[:5], fmt.Sprint(more, " more"))
		}
		if len(names) > 0 {
			all = append(all, entry{section, fmt.Sprintf(format, strings.Join(names, ", "))})
		}
	}
	sites, sitesErr := v.broker.Sites(v.ctx)
	partners, partnersErr := v.broker.Partners(v.ctx)
	trusts, _ := v.broker.Trusts(v.ctx) // the overview says so if the token service is away
	var down, asking, expiring []string
	for _, s := range sites {
		if s.State == api.Down {
			down = append(down, s.Name)
		}
	}
	for _, p := range partners {
		if p.State == partner.Asked {
			asking = append(asking, p.Name)
		}
	}
	for _, t := range trusts {
		if lifeLeft(t) < expiresSoon {
			expiring = append(expiring, t.Name)
		}
	}
	add("sites", "No agent answers at %s.", down)
	add("partners", "A request to join waits from %s.", asking)
	add("trusts", "A certificate has expired, or soon will, for %s.", expiring)
	return all, errors.Join(sitesErr, partnersErr)
}

// lifeLeft is that of a trust's certificate that expires first.
func lifeLeft(t desk.Trust) time.Duration {
	left := time.Duration(math.MaxInt64)
	for _, c := range t.Certificates {
		left = min(left, time.Until(c.Expires))
	}
	return left
}

func (v *visit) sites() error {
	sites, err := v.broker.Sites(v.ctx)
	if err != nil {
		return err
	}
	return v.show(page{Template: "sites", Title: "Sites", Live: true, Data: sites})
}

func (v *visit) drain(drained bool) error {
	if _, err := v.broker.Drain(v.ctx, v.r.PathValue("site"), drained); err != nil {
		return err
	}
	return v.redirect("sites")
}

func (v *visit) agreements() error {
	agreements, err := v.broker.Agreements(v.ctx)
	if err != nil {
		return err
	}
	return v.show(page{Template: "agreements", Title: "Agreements", Data: agreements})
}

func (v *visit) partners() error {
	partners, err := v.broker.Partners(v.ctx)
	if err != nil {
		return err
	}
	return v.show(page{Template: "partners", Title: "Partners", Data: data{"Partners": partners, "URL": v.URL}})
}

func (v *visit) decide() error {
	if _, err := v.broker.Decide(v.ctx, v.r.PathValue("partner"), v.r.PathValue("verb")); err != nil {
		return err
	}
	return v.redirect("partners")
}

func (v *visit) trusts() error {
	trusts, err := v.broker.Trusts(v.ctx)
	if err != nil {
		return err
	}
	type row struct {
		desk.Trust
		State   string
		soonest time.Duration
	}
	rows, due := make([]row, len(trusts)), 0
	for i, t := range trusts {
		r := row{Trust: t, soonest: lifeLeft(t)}
		if r.soonest < expiresSoon {
			r.State, due = map[bool]string{true: "expired", false: "expiring"}[r.soonest < 0], due+1
		}
		rows[i] = r
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.soonest, b.soonest) })
	return v.show(page{Template: "trusts", Title: "Trusts", Data: data{"Trusts": rows, "Due": due}})
}

func (v *visit) rules() error {
	trusts, err := v.broker.Trusts(v.ctx)
	if err = cmp.Or(err, v.form()); err != nil {
		return err
	}
	f := v.r.Form
	d := data{"Form": f, "Parties": slices.DeleteFunc(trusts, func(t desk.Trust) bool { return !t.HasRules })}
	if v.r.Method == http.MethodPost {
		trial := desk.Trial{Party: f.Get("party"), User: strings.TrimSpace(f.Get("user")), Address: strings.TrimSpace(f.Get("address")), Rules: f.Get("rules")}
		var trace desk.Trace
		if trial.Claims, err = parseClaims(f.Get("claims")); err == nil {
			trace, err = v.broker.TryRules(v.ctx, trial)
		}
		if err == nil {
			d["Trace"] = &trace
		}
	}
	return v.showWith(page{Template: "rules", Title: "Rule tester", Data: d}, err)
}

// parseClaims reads lines of TYPE = VALUE, each with an ISSUER: before it if need be.
func parseClaims(text string) (claims []desk.Claim, err error) {
	for i, line := range strings.Split(text, "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		kind, value, ok := strings.Cut(line, "=")
		c := desk.Claim{Type: strings.TrimSpace(kind), Value: strings.TrimSpace(value)}
		if issuer, kind, named := strings.Cut(c.Type, ": "); named {
			c.Issuer, c.Type = issuer, strings.TrimSpace(kind)
		}
		if !ok || c.Type == "" {
			return nil, mistake("Line %d of the claims should look like TYPE = VALUE.", i+1)
		}
		claims = append(claims, c)
	}
	return claims, nil
}
