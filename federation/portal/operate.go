package portal

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"hansa/internal/desk"
)

// expiresSoon is when a certificate needs an operator's attention.
const expiresSoon = 30 * 24 * time.Hour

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
		r := row{Trust: t, soonest: 1<<63 - 1}
		for _, c := range t.Certificates {
			r.soonest = min(r.soonest, time.Until(c.Expires))
		}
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
