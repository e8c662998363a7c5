package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/internal/signin"
	"hansa/mapreduce"
	"hansa/test/idp"
)

// All of the history falls in this month, which is the worst case for a statement.
const (
	pastJobs     = 100_000
	pastRecords  = 1_000_000
	pastPeople   = 1000
	pastProjects = 50
)

var pastSites = []string{"a", "b", "c"}

func portalSettings(url, databases, roles string) string {
	text := new(strings.Builder)
	fmt.Fprintf(text, "url: %s\n%s\njurisdiction: eu\norganisations: [{name: home, %s}, {name: labs, internal: true}]\n", url, databases, roles)
	for _, section := range []struct{ name, entry string }{
		{"sites", `{name: @, cloud: directory, jurisdiction: eu, stores: [{url: "site://@/data/"}], prices: {egress: 0.09, compute: 0.004}}`},
		{"agreements", `{site: @, who: {group: analysts}, allow: [read, write, run], lease: {quota: {usd: 1000000}}}`},
		{"agents", `{site: @, programs: builtin, directories: {data: @}}`},
	} {
		fmt.Fprintf(text, "%s:\n", section.name)
		for _, site := range pastSites {
			fmt.Fprintln(text, "  -", strings.ReplaceAll(section.entry, "@", site))
		}
	}
	fmt.Fprintln(text, "projects:")
	for i := range pastProjects {
		fmt.Fprintf(text, "  - {name: p%d, organisation: %s, budget: 1000000, submitters: {organisation: home, group: %s}}\n", i, organisationOf(i), []string{"analysts", "others"}[min(i/5, 1)])
	}
	fmt.Fprintln(text, "parties:")
	for i := range 50 {
		fmt.Fprintf(text, "  - {name: app%d, type: saml, identifier: \"https://app%[1]d.example\", reply: \"https://app%[1]d.example/acs\", allow: staff}\n", i)
	}
	return text.String()
}

func organisationOf(project int) string { return []string{"home", "labs"}[project/40] }

// portal times every page and listing of a server with a long history, as an operator and as a member of five projects.
func portal(ctx context.Context, o options) (results []result, err error) {
	program, err := buildHansa(ctx, o)
	if err != nil {
		return nil, err
	}
	server, err := idp.New(ctx, program, o.dir, "http")
	if err != nil {
		return nil, err
	}
	sources, databases := []string{filepath.Join(o.dir, "state", "sts.db"), filepath.Join(o.dir, "state", "broker.db")}, ""
	if database.IsPostgres(o.data) {
		tokens, broker, _ := strings.Cut(o.data, ",")
		sources, databases = []string{tokens, broker}, fmt.Sprintf("database: {sts: %q, broker: %q}", tokens, broker)
	}
	for _, site := range pastSites {
		err = errors.Join(err, os.Mkdir(filepath.Join(o.dir, site), 0o755), server.Write(site+"/in", "salt herring "+site))
	}
	if err = errors.Join(err, server.Write("hansa.yaml", portalSettings(server.URL, databases, "admins: {group: staff}"))); err == nil && databases != "" {
		_, err = server.Operate(ctx, idp.Password, "users", "add", idp.User, "--group", "staff,analysts")
	}
	if err = errors.Join(err, server.Start(ctx)); err != nil {
		return nil, err
	}
	defer server.Stop()
	token, err := signin.Browser(ctx, server.HTTP, server.URL, func(page string) error { return signin.FillForm(ctx, server.HTTP, page, idp.User, idp.Password) })
	if err != nil {
		return nil, err
	}
	client := api.Client{Server: server.URL, HTTP: &http.Client{Transport: &oauth2.Transport{Source: oauth2.StaticTokenSource(token), Base: server.HTTP.Transport}}}
	model, me, err := runModelJob(ctx, client)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(os.Stderr, "writing %d jobs and %d audit records\n", pastJobs, pastRecords)
	total, err := writeHistory(ctx, sources, model, me.Subject, o.seed)
	if err != nil {
		return nil, err
	}
	if s, err := client.Usage(ctx, ledger.Request{Organisation: "home"}); err != nil || s.USD < total*0.999 || s.USD > total*1.001 {
		return nil, errors.Join(fmt.Errorf("the statement has $%g of $%g", s.USD, total), err)
	}
	browser := idp.NewBrowser(server.HTTP)
	// The sign-in ends at a file, since this browser would send a page's form, which signs out.
	if _, err := browser.Visit(ctx, server.URL+"/portal/usage.csv"); err != nil {
		return nil, err
	}

	measure := func(who string, paths [][2]string) error {
		for _, p := range paths {
			name, hc := fmt.Sprintf("portal: %s, %s", who, p[0]), browser.Client
			if !strings.Contains(name, o.only) {
				continue
			} else if strings.HasPrefix(p[0], api.Prefix) {
				hc = client.HTTP
			}
			times := make([]float64, 3*o.rounds)
			for i := range times {
				if times[i], err = timePage(ctx, hc, server.URL+strings.ReplaceAll(p[0], "JOB", model.ID), p[1]); err != nil {
					return err
				}
			}
			r := within(name, median(times), 100, "ms")
			r.Detail += fmt.Sprintf("; the first took %.3g, and the slowest %.3g", times[0], slices.Max(times))
			results = append(results, r)
		}
		return nil
	}
	if err := measure("operator", slices.Concat(everyonesPages, operatorsPages)); err != nil {
		return nil, err
	}
	if err := server.Change(ctx, func() error {
		return server.Write("hansa.yaml", portalSettings(server.URL, databases, "admins: {group: others}"))
	}); err != nil {
		return nil, err
	}
	err = measure("member", everyonesPages)
	return results, err
}

// Each page, with words that it must hold.
var (
	everyonesPages = [][2]string{
		{"/portal/", "Recent jobs"}, {"/portal/jobs", "Older jobs"}, {"/portal/jobs?whose=mine", "Older jobs"}, {"/portal/jobs?project=p3&state=failed", "failed"},
		{"/portal/jobs?state=cancelled", "No jobs here"}, {"/portal/jobs?before=past00050000", "Older jobs"}, {"/portal/jobs/JOB", "What moves where"},
		{"/portal/jobs/JOB/logs", "nothing"}, {"/portal/jobs/new", "Preview"}, {"/portal/feeds", "schedule"}, {"/portal/sites", "directory"}, {"/portal/access", "of $1,000,000"},
		{"/portal/usage", "p3"}, {"/portal/usage?by=person", "person-"}, {"/portal/usage?by=site", "In all"}, {"/portal/usage.csv?by=person", "person-"},
		{api.Prefix + "/jobs?all=true", "past"}, {api.Prefix + "/jobs?all=true&limit=1000", "past"}, {api.Prefix + "/usage?by=job", "past"},
	}
	operatorsPages = [][2]string{
		{"/portal/partners", "Nobody"}, {"/portal/agreements", "analysts"}, {"/portal/trusts", "app49"}, {"/portal/rules", "app49"}, {"/portal/access?name=person-7", "person-7"},
		{"/portal/audit", "further back"}, {"/portal/audit?who=person-7", "token.issue"}, {"/portal/audit?store=site://b/data/&since=7d", "data.read"},
		{"/portal/audit?job=past00050000", "data.read"}, {"/portal/audit?reference=ASIA00050000", "credential.issue"}, {"/portal/audit?refused=true", "refused"},
		{"/portal/audit?action=token.issue", "token.issue"}, {"/portal/audit?text=nowhere", "so far"}, {"/portal/audit?store=site://b/data/&who=nobody", "so far"},
		{api.Prefix + "/audit?limit=1000", "token.issue"},
	}
)

func timePage(ctx context.Context, hc *http.Client, url, want string) (milliseconds float64, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	started := time.Now()
	resp, err := hc.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	if milliseconds = time.Since(started).Seconds() * 1000; err == nil && (resp.StatusCode != http.StatusOK || !strings.Contains(string(page), want)) {
		err = fmt.Errorf("%s gave %s and no %q: %.3000s", url, resp.Status, want, page)
	}
	return milliseconds, err
}

// runModelJob runs the job of which the history is made.
func runModelJob(ctx context.Context, client api.Client) (j api.Job, me api.Me, err error) {
	sum := mapreduce.ParseProgram("builtin:sum")
	j, err = client.Submit(ctx, "model", api.Submission{Spec: job.Spec{
		Inputs: []string{"site://a/data/in", "site://b/data/in", "site://c/data/in"}, Output: "site://a/data/out/",
		Job: mapreduce.Job{Mapper: mapreduce.ParseProgram("builtin:words"), Combiner: sum, Reducer: sum},
	}})
	if err == nil {
		j, err = client.Job(ctx, j.ID, 25*time.Second)
	}
	if err != nil || j.State != job.Succeeded {
		return j, me, errors.Join(fmt.Errorf("the first job is %s: %s", j.State, j.Error), err)
	}
	me, err = client.Me(ctx)
	return j, me, err
}

// writeHistory copies the model's row, and writes the ledger and the trails as the broker does. It returns the dollars.
func writeHistory(ctx context.Context, sources []string, model api.Job, subject string, seed uint64) (usd float64, err error) {
	var tokens, broker *database.DB
	for i, db := range []**database.DB{&tokens, &broker} {
		if *db, err = database.Open(ctx, sources[i]); err != nil {
			return 0, err
		}
		defer (*db).Close()
	}
	end, random := time.Now().UTC(), rand.New(rand.NewPCG(seed, 0))
	start := time.Date(end.Year(), end.Month(), 1, 0, 0, 0, 0, time.UTC)
	const batch = 2000
	for first := 0; first < pastJobs && err == nil; first += batch {
		jobs := make([]pastJob, batch)
		for i := range jobs {
			n, person := first+i, random.IntN(pastPeople)
			project := (person + random.IntN(2)) % pastProjects
			j := pastJob{ledger.Account{Job: fmt.Sprintf("past%08d", n), Person: fmt.Sprintf("u_%040x", person)}, fmt.Sprint("person-", person), n,
				start.Add(end.Sub(start) / pastJobs * time.Duration(n)), random.Float64()}
			if n%20 == 0 {
				j.Person, j.name, project = subject, idp.User, 3
			}
			j.Organisation, j.Project = organisationOf(project), fmt.Sprint("p", project)
			jobs[i], usd = j, usd+j.usd*float64(len(pastSites))
		}
		inBatch := func(db *database.DB, write func(pastJob, *database.Tx) error) error {
			return db.Together(ctx, func(tx *database.Tx) (err error) {
				for i := 0; i < batch && err == nil; i++ {
					err = write(jobs[i], tx)
				}
				return err
			})
		}
		err = errors.Join(
			inBatch(broker, func(j pastJob, tx *database.Tx) error { return j.inBroker(ctx, tx, model) }),
			inBatch(tokens, func(j pastJob, tx *database.Tx) error { return j.inTokenService(ctx, tx) }))
	}
	for _, db := range []*database.DB{tokens, broker} {
		if err == nil && db.Shared() {
			_, err = db.Exec(ctx, `VACUUM ANALYZE`) // as PostgreSQL's daemon would have by now
		}
	}
	return usd, err
}

type pastJob struct {
	ledger.Account
	name string
	n    int
	at   time.Time
	usd  float64 // at each site
}

func (j pastJob) inBroker(ctx context.Context, tx *database.Tx, model api.Job) error {
	report := model.Report
	if report.ID = j.Job; j.n%100 == 0 {
		report.State = job.Failed
	}
	text, err := json.Marshal(report)
	_, personErr := tx.Exec(ctx, `INSERT INTO people VALUES ($1, $2, $2, 'local', '[]', 1) ON CONFLICT DO NOTHING`, j.Person, j.name)
	_, jobErr := tx.Exec(ctx, `INSERT INTO jobs (id, owner, owner_name, organisation, project, request_key, state, report, created, ended, closed, request_hash, plan_only, leases, output, sealed_order)
		SELECT $1, $2, $3, $4, $5, $1, $6, $7, $8, $8, 1, request_hash, 0, leases, output, sealed_order FROM jobs WHERE id = $9`,
		j.Job, j.Person, j.name, j.Organisation, j.Project, string(report.State), string(text), j.at.UnixMilli(), model.ID)
	var charges []job.Charge
	for i, site := range pastSites {
		charges = append(charges, job.Charge{Key: site, Kind: []string{job.ComputeCharge, job.TransferCharge}[min(i, 1)], Site: site, Provider: "home", Bytes: 1e9, USD: j.usd})
		store := "site://" + site + "/data/"
		err = errors.Join(err, j.record(ctx, tx, "data.read", store, false, map[string]string{"path": store + "in", "at": site, "to": "a", "task": "map-0-0", "output": model.Output}))
	}
	return errors.Join(err, personErr, jobErr, ledger.WriteAt(ctx, tx, j.at, j.Account, charges),
		j.record(ctx, tx, "job.submit", model.Output, false, map[string]string{"project": j.Project, "programs": model.Programs}),
		j.record(ctx, tx, "credential.issue", "a", false, map[string]string{"key_id": fmt.Sprintf("ASIA%08d", j.n), "task": "map-0-0", "session": j.name}))
}

func (j pastJob) inTokenService(ctx context.Context, tx *database.Tx) (err error) {
	for i := range pastRecords/pastJobs - len(pastSites) - 2 {
		err = errors.Join(err, j.record(ctx, tx, "token.issue", signin.SiteResource(pastSites[i%len(pastSites)]), i == 0 && j.n%50 == 0,
			map[string]string{"address": "192.0.2.7", "client": signin.BrokerClient, "flow": "job_grant", "jti": fmt.Sprintf("%026d", j.n), "name": j.name}))
	}
	return err
}

func (j pastJob) record(ctx context.Context, tx *database.Tx, action, target string, refused bool, detail map[string]string) error {
	return audit.WriteAt(ctx, tx, j.at, audit.Event{Action: action, Refused: refused, Actor: j.Person, Target: target, Job: j.Job, Detail: detail})
}
