package portal

import (
	"encoding/csv"
	"net/http"
	"strings"
	"time"

	"hansa/federation/api"
	"hansa/federation/ledger"
)

// maxLines is how many of a statement's lines a page shows. Its CSV has them all.
const maxLines = 100

func (v *visit) statementRequest() ledger.Request {
	query := v.r.URL.Query()
	return ledger.Request{Month: query.Get("month"), By: query.Get("by")}
}

func (v *visit) usage() error {
	s, err := v.broker.Usage(v.ctx, v.statementRequest())
	if err != nil {
		return err
	}
	month, _ := time.Parse(ledger.MonthFormat, s.Month) // the broker has checked it
	d := data{
		"Statement": s, "Chart": chartOf(s), "Lines": s.Lines[:min(len(s.Lines), maxLines)], "Ways": []string{ledger.ByProject, ledger.ByPerson, ledger.BySite},
		"Earlier": month.AddDate(0, -1, 0).Format(ledger.MonthFormat),
	}
	if later := month.AddDate(0, 1, 0); later.Before(time.Now()) {
		d["Later"] = later.Format(ledger.MonthFormat)
	}
	return v.show(page{Template: "usage", Title: "Usage in " + month.Format("January 2006"), Data: d})
}

func (v *visit) usageCSV() error {
	s, err := ledger.Whole(v.statementRequest(), func(r ledger.Request) (ledger.Statement, error) { return v.broker.Usage(v.ctx, r) })
	if err != nil {
		return err
	}
	_ = v.download("usage-" + s.Month + "-by-" + s.By).WriteAll(s.Cells()) // the browser may have left
	return nil
}

// download starts a CSV file, with the mark by which a spreadsheet knows it for UTF-8.
func (v *visit) download(name string) *csv.Writer {
	v.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	v.w.Header().Set("Content-Disposition", `attachment; filename="`+name+`.csv"`)
	_, _ = v.w.Write([]byte("\uFEFF"))
	return csv.NewWriter(v.w)
}

func (v *visit) access() error {
	query := v.r.URL.Query()
	other := api.Someone{Name: strings.TrimSpace(query.Get("name")), Organisation: strings.TrimSpace(query.Get("organisation"))}
	for group := range strings.SplitSeq(query.Get("groups"), ",") {
		if group = strings.TrimSpace(group); group != "" {
			other.Groups = append(other.Groups, group)
		}
	}
	person, asking := v.me, other.Name+other.Organisation != "" || other.Groups != nil
	var err error
	if asking {
		person, err = v.broker.Rights(v.ctx, other)
	}
	return v.showWith(page{Template: "access", Title: "Access", Data: data{"Person": person, "Query": query}}, err)
}

func (v *visit) search() api.Search {
	field := func(name string) string { return strings.TrimSpace(v.r.URL.Query().Get(name)) }
	return api.Search{
		Who: field("who"), Action: field("action"), Store: field("store"), Target: field("target"), Job: field("job"), Reference: field("reference"),
		Text: field("text"), Refused: field("refused") != "", Since: field("since"), Until: field("until"), Before: field("before"),
	}
}

func (v *visit) audit() error {
	s := v.search()
	trail, err := v.broker.Audit(v.ctx, s)
	s.Before = ""
	d := data{"Search": s, "Trail": trail, "Export": "audit.csv?" + s.Encode()}
	if s.Before = trail.Next; trail.Next != "" {
		d["Older"] = "?" + s.Encode()
	}
	return v.showWith(page{Template: "audit", Title: "Audit", Data: d}, err)
}

func (v *visit) auditCSV() error {
	var out *csv.Writer
	_, err := v.search().Each(func(s api.Search) (api.Trail, error) {
		trail, err := v.broker.Audit(v.ctx, s)
		if err == nil && out == nil {
			out = v.download("audit")
			err = out.Write(api.RecordHeading)
		}
		return trail, err
	}, func(r api.Record) error { return out.Write(r.Cells()) })
	if out == nil {
		return err
	} else if err != nil {
		panic(http.ErrAbortHandler) // so that the browser does not keep half a trail for the whole
	}
	out.Flush()
	return nil
}
