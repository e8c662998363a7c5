package api

import (
	"context"
	"net/url"
	"time"

	"hansa/adapters"
	"hansa/federation"
	"hansa/federation/ledger"
	"hansa/federation/partner"
)

// Me is who someone is, and what they may do.
type Me struct {
	Subject      string       `json:"subject"`
	Name         string       `json:"name"`
	Organisation string       `json:"organisation"`
	Groups       []string     `json:"groups"`
	Operator     bool         `json:"operator" doc:"An admin of the organisation that runs the server"`
	Roles        []Membership `json:"roles"`
	Rights       []Right      `json:"rights"`
	Lapsed       []Right      `json:"lapsed,omitempty" doc:"Agreements that would cover them, but do not hold now"`

	Refused string    `json:"refused,omitempty" doc:"Why someone else may do nothing at all"`
	AsOf    time.Time `json:"as_of,omitzero" doc:"When someone else's groups were last seen, if their provider cannot be asked"`
}

// A Membership is a role in a project or, with no project, in a whole organisation.
type Membership struct {
	Organisation string   `json:"organisation"`
	Project      string   `json:"project,omitempty"`
	Role         string   `json:"role" enum:"viewer,submitter,admin"`
	BudgetUSD    *float64 `json:"budget_usd,omitempty" doc:"For a month"`
	UsedUSD      float64  `json:"used_usd,omitempty" doc:"Of the budget, with what running jobs hold"`
}

// A Right is one agreement.
type Right struct {
	Site         string         `json:"site"`
	Cloud        string         `json:"cloud"`
	Jurisdiction string         `json:"jurisdiction"`
	Who          federation.Who `json:"who"`
	Allow        []string       `json:"allow"`
	Stores       []adapters.URL `json:"stores"`
	Role         string         `json:"role,omitempty"`
	Unfederated  bool           `json:"unfederated,omitempty" doc:"The cloud does not know who you are: the site's agent holds its credential"`

	Needs federation.Proof  `json:"needs"`
	From  string            `json:"from,omitempty"`
	Until string            `json:"until,omitempty"`
	Lapse string            `json:"lapse,omitempty" doc:"Why it does not hold now"`
	Lease *federation.Lease `json:"lease,omitempty"`
	Used  ledger.Use        `json:"used,omitzero" doc:"Under the lease this month, with what running jobs hold"`
}

// Someone names a person, or else describes one.
type Someone struct {
	Name         string   `query:"name" maxLength:"300" doc:"Or their subject"`
	Organisation string   `query:"organisation" maxLength:"63"`
	Groups       []string `query:"group,explode" maxItems:"1000"`
}

// The states of a Site.
const (
	Up        = "up"
	Down      = "down"
	Drained   = "drained"
	NoAgent   = "no agent"
	NoPartner = "no partner"
)

// A Site is one site as it stands.
type Site struct {
	Name         string `json:"name"`
	Cloud        string `json:"cloud"`
	Region       string `json:"region,omitempty"`
	Organisation string `json:"organisation"`
	Jurisdiction string `json:"jurisdiction"`
	Health
	Allow   []string          `json:"allow" doc:"What the caller may do there"`
	Prices  federation.Prices `json:"prices" doc:"The caller's"`
	Manages bool              `json:"manages" doc:"The caller may drain it"`
}

// Health is what a site's agents are doing.
type Health struct {
	State   string    `json:"state" enum:"up,down,drained,no agent,no partner"`
	Agents  int       `json:"agents" doc:"Those that have called lately"`
	Slots   int       `json:"slots" doc:"The tasks that they can run at once"`
	Running int       `json:"running"`
	Queued  int       `json:"queued"`
	Seen    time.Time `json:"seen,omitzero"`
}

// Me returns the caller and their rights.
func (c Client) Me(ctx context.Context) (Me, error) { return get[Me](ctx, c, "/me") }

// Rights tells an admin what someone else could do.
func (c Client) Rights(ctx context.Context, s Someone) (Me, error) {
	return get[Me](ctx, c, "/rights?"+url.Values{"name": {s.Name}, "organisation": {s.Organisation}, "group": s.Groups}.Encode())
}

// Sites returns the sites that the caller may use or manages.
func (c Client) Sites(ctx context.Context) ([]Site, error) { return get[[]Site](ctx, c, "/sites") }

// Drain keeps new work off a site, or lets it back on.
func (c Client) Drain(ctx context.Context, site string, drained bool) (struct{}, error) {
	return post[struct{}](ctx, c, "/sites/"+url.PathEscape(site)+map[bool]string{true: "/drain", false: "/resume"}[drained], nil)
}

// Agreements returns those that concern the organisations of which the caller is an admin.
func (c Client) Agreements(ctx context.Context) ([]Right, error) {
	return get[[]Right](ctx, c, "/agreements")
}

// Usage returns a statement, or one page of it by job.
func (c Client) Usage(ctx context.Context, r ledger.Request) (ledger.Statement, error) {
	return get[ledger.Statement](ctx, c, "/usage?"+Query("month", r.Month, "by", r.By, "organisation", r.Organisation, "project", r.Project, "after", r.After))
}

// AskToJoin needs no token.
func (c Client) AskToJoin(ctx context.Context, r partner.Request) (partner.Challenge, error) {
	return post[partner.Challenge](ctx, c, "/join", r)
}

// Joined returns what became of a request to join, and needs no token.
func (c Client) Joined(ctx context.Context, id string) (partner.Standing, error) {
	return get[partner.Standing](ctx, c, "/join/"+url.PathEscape(id))
}

// Partners returns an operator's partners, and the requests that wait.
func (c Client) Partners(ctx context.Context) ([]partner.Partner, error) {
	return get[[]partner.Partner](ctx, c, "/partners")
}

// Decide does one of check, approve, decline and end to a partner with a name or an id.
func (c Client) Decide(ctx context.Context, key, decision string) (partner.Partner, error) {
	return post[partner.Partner](ctx, c, "/partners/"+url.PathEscape(key)+"/"+url.PathEscape(decision), nil)
}

// Query encodes names and values, less the pairs whose value is empty.
func Query(pairs ...string) string {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			values.Set(pairs[i], pairs[i+1])
		}
	}
	return values.Encode()
}
