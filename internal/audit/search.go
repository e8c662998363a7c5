package audit

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"hansa/internal/database"
)

const (
	// MaxPage is the most records that one search returns.
	MaxPage = 1000
	// maxScan is how many rows one search reads, however few of them match.
	maxScan = 10_000
)

// A Record is an Event that has been written.
type Record struct {
	ID string    `json:"id"`
	At time.Time `json:"at"`
	Event
}

// A Query picks the records that meet all of its fields that are set.
type Query struct {
	Actor     string    `json:"actor,omitempty"`
	Action    string    `json:"action,omitempty"`
	Target    string    `json:"target,omitempty"`
	Job       string    `json:"job,omitempty"`
	Reference string    `json:"reference,omitempty"`
	Text      string    `json:"text,omitempty"` // anywhere in the target or the details, in any case
	Refused   bool      `json:"refused,omitempty"`
	Since     time.Time `json:"since,omitzero"`
	Until     time.Time `json:"until,omitzero"`
	Before    string    `json:"before,omitempty"` // an earlier Page's Next
	Limit     int       `json:"limit,omitempty"`
}

// A Page is some records, newest first. It can be short, or empty, and still have a Next.
type Page struct {
	Records []Record `json:"records"`
	Next    string   `json:"next,omitempty" doc:"Pass it as before, to search further back"`
}

func (q Query) limit() int { return min(max(cmp.Or(q.Limit, 50), 1), MaxPage) }

// conditions returns the one that an index serves, and the others. Those are
// spelled so that no index does, which leaves the database no choice to get wrong.
func (q Query) conditions() (lead string, leadArgs []any, others []string, args []any) {
	lead = "1 = 1"
	if q.Refused && cmp.Or(q.Reference, q.Job) == "" {
		lead = "refused = 1"
	} else if q.Refused {
		others = append(others, "refused + 0 = 1")
	}
	for _, f := range []struct{ column, value, partial string }{
		{"reference", q.Reference, " AND reference <> ''"}, {"job", q.Job, " AND job <> ''"},
		{"target", q.Target, ""}, {"actor", q.Actor, ""}, {"action", q.Action, " AND action <> 'token.issue'"},
	} {
		switch {
		case f.value == "":
		case lead == "1 = 1" && (f.column != "action" || f.value != "token.issue"):
			lead, leadArgs = f.column+" = $3"+f.partial, []any{indexable(f.value)}
		default:
			others, args = append(others, f.column+" || '' = ?"), append(args, indexable(f.value))
		}
	}
	if q.Text != "" {
		literal := strings.NewReplacer("!", "!!", "%", "!%", "_", "!_").Replace(storable(q.Text))
		others, args = append(others, "LOWER(target || ' ' || detail) LIKE LOWER(?) ESCAPE '!'"), append(args, "%"+literal+"%")
	}
	return lead, leadArgs, others, args
}

// Search returns the next page. Its work is bounded, whatever the size of the trail.
func Search(ctx context.Context, db *database.DB, q Query) (Page, error) {
	return search(ctx, db, q, maxScan)
}

func search(ctx context.Context, db *database.DB, q Query, scan int) (page Page, err error) {
	floor, ceiling := idAt(q.Since), "g"
	if !q.Until.IsZero() {
		ceiling = idAt(q.Until)
	}
	if q.Before != "" {
		ceiling = min(ceiling, storable(q.Before))
	}
	lead, leadArgs, others, args := q.conditions()
	where := ` FROM audit WHERE id >= $1 AND id < $2 AND ` + lead
	if len(others) > 0 {
		err := db.QueryRow(ctx, fmt.Sprintf(`SELECT id%s ORDER BY id DESC LIMIT 1 OFFSET %d`, where, scan), append([]any{floor, ceiling}, leadArgs...)...).Scan(&page.Next)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return page, err
		}
	}
	args = slices.Concat([]any{cmp.Or(page.Next, floor), ceiling}, leadArgs, args)
	n := 2 + len(leadArgs)
	for _, condition := range others {
		if strings.Contains(condition, "?") {
			n++
		}
		where += " AND " + strings.Replace(condition, "?", fmt.Sprint("$", n), 1)
	}
	page.Records, err = database.All(ctx, db, scanRecord,
		fmt.Sprintf(`SELECT id, at, action, refused, actor, target, job, detail%s ORDER BY id DESC LIMIT %d`, where, q.limit()+1), args...)
	return page.cut(q.limit()), err
}

func scanRecord(row database.Row) (r Record, err error) {
	var at int64
	var detail []byte
	if err := row.Scan(&r.ID, &at, &r.Action, &r.Refused, &r.Actor, &r.Target, &r.Job, &detail); err != nil {
		return r, err
	}
	if err = json.Unmarshal(detail, &r.Detail); r.Detail == nil {
		r.Detail = map[string]string{}
	}
	r.At = time.UnixMilli(at).UTC()
	return r, err
}

func (p Page) cut(limit int) Page {
	if len(p.Records) > limit {
		p.Records, p.Next = p.Records[:limit], p.Records[limit-1].ID
	}
	return p
}

// Merge makes one page of two trails' answers to a query. They may be the same trail.
func Merge(q Query, a, b Page) Page {
	merged := Page{Records: append(append([]Record{}, a.Records...), b.Records...), Next: max(a.Next, b.Next)}
	// What is older than where either search stopped must wait, or the other's records would be skipped.
	merged.Records = slices.DeleteFunc(merged.Records, func(r Record) bool { return r.ID < merged.Next })
	slices.SortFunc(merged.Records, func(a, b Record) int { return cmp.Compare(b.ID, a.ID) })
	merged.Records = slices.CompactFunc(merged.Records, func(a, b Record) bool { return a.ID == b.ID })
	return merged.cut(q.limit())
}
