package api

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"hansa/internal/audit"
	"hansa/internal/desk"
	"hansa/internal/sheet"
)

// A Search picks the records of the audit trail that meet all of its fields.
type Search struct {
	Who       string `query:"who" maxLength:"300" doc:"A person's name or subject, or a client's id"`
	Action    string `query:"action" maxLength:"100" doc:"Such as data.read"`
	Store     string `query:"store" maxLength:"2000" doc:"Any URL in the store"`
	Target    string `query:"target" maxLength:"2000" doc:"A site, a party's identifier or a partner"`
	Job       string `query:"job" maxLength:"128"`
	Reference string `query:"reference" maxLength:"200" doc:"An AWS access key id, a Keystone audit id, or a refusal's reference"`
	Text      string `query:"text" maxLength:"200" doc:"Anywhere in the target or the details"`
	Refused   bool   `query:"refused"`
	Since     string `query:"since" maxLength:"40" doc:"A date in UTC, a time, or how long ago, such as 7d or 90m"`
	Until     string `query:"until" maxLength:"40" doc:"Likewise; a day is included"`
	Before    string `query:"before" pattern:"^[0-9A-Za-z]{0,40}$" doc:"An earlier answer's next"`
	Limit     int    `query:"limit" minimum:"0" maximum:"1000" doc:"By default, 50"`
}

// A Trail is some records, newest first. It can be short, or empty, and still have a Next.
type Trail struct {
	Records []Record `json:"records"`
	Next    string   `json:"next,omitempty" doc:"Pass it as before, to search further back"`
}

// A Record is one event in the audit trail.
type Record struct {
	audit.Record
	Name string `json:"name,omitempty" doc:"The actor's, if it is known"`
}

// Details returns the record's details in one line, less those that are empty or shown apart.
func (r Record) Details() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(r.Detail)) {
		if value := r.Detail[key]; value != "" && (key != "name" || value != r.Name) {
			if strings.ContainsAny(value, " \"\n") {
				value = strconv.Quote(value)
			}
			pairs = append(pairs, key+"="+value)
		}
	}
	return strings.Join(pairs, " ")
}

// RecordHeading stands over Cells.
var RecordHeading = []string{"time", "action", "refused", "name", "actor", "target", "job", "details"}

// Cells returns the record for a spreadsheet.
func (r Record) Cells() []string {
	return []string{r.At.Format(time.RFC3339Nano), sheet.Text(r.Action), strconv.FormatBool(r.Refused),
		sheet.Text(r.Name), sheet.Text(r.Actor), sheet.Text(r.Target), sheet.Text(r.Job), sheet.Text(r.Details())}
}

// Encode returns the search as a URL's query.
func (s Search) Encode() string {
	var refused, limit string
	if s.Refused {
		refused = "true"
	}
	if s.Limit > 0 {
		limit = fmt.Sprint(s.Limit)
	}
	return Query("who", s.Who, "action", s.Action, "store", s.Store, "target", s.Target, "job", s.Job, "reference", s.Reference,
		"text", s.Text, "refused", refused, "since", s.Since, "until", s.Until, "before", s.Before, "limit", limit)
}

// Each gives do the records of one page after another, up to the search's Limit or, if that is 0, all.
// It reports whether it stopped short.
func (s Search) Each(page func(Search) (Trail, error), do func(Record) error) (more bool, err error) {
	for left := s.Limit; ; {
		if s.Limit = min(left, audit.MaxPage); left == 0 {
			s.Limit = audit.MaxPage
		}
		trail, err := page(s)
		for i := 0; i < len(trail.Records) && err == nil; i++ {
			err = do(trail.Records[i])
		}
		if err != nil || trail.Next == "" || left > 0 && len(trail.Records) == left {
			return trail.Next != "", err
		}
		s.Before, left = trail.Next, max(left-len(trail.Records), 0)
	}
}

// Audit returns the next page of a search.
func (c Client) Audit(ctx context.Context, s Search) (Trail, error) {
	return get[Trail](ctx, c, "/audit?"+s.Encode())
}

// Applications returns what the caller may open in a browser at an address.
func (c Client) Applications(ctx context.Context, address string) ([]desk.Application, error) {
	return get[[]desk.Application](ctx, c, "/applications?"+Query("address", address))
}

// Trusts returns the token service's trusts and keys, for an operator.
func (c Client) Trusts(ctx context.Context) ([]desk.Trust, error) {
	return get[[]desk.Trust](ctx, c, "/trusts")
}

// TryRules runs claim rules for an operator, and issues nothing.
func (c Client) TryRules(ctx context.Context, t desk.Trial) (desk.Trace, error) {
	return post[desk.Trace](ctx, c, "/rules/try", t)
}
