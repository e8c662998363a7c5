package broker_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"hansa/federation/api"
	"hansa/federation/broker"
	"hansa/federation/feed"
	"hansa/federation/job"
	"hansa/federation/portal"
	"hansa/internal/signin"
)

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

// with returns a client that follows no redirect, and sends a header.
func (h *hansa) with(header, value string) *http.Client {
	return &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: transport(func(r *http.Request) (*http.Response, error) {
			r.Header.Set(header, value)
			return h.http.Transport.RoundTrip(r)
		})}
}

// browser signs an account in to the portal.
func (h *hansa) browser(name string) *http.Client {
	var session string
	h.must(signin.FillForm(h.Context(), &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
		if c, err := r.Cookie("hansa-portal"); err == nil { // stop short of the page, whose first button signs out
			session = c.String()
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Request: r}, nil
		}
		return h.http.Transport.RoundTrip(r)
	})}, h.url+portal.Path, name, "a long password"))
	return h.with("Cookie", session)
}

func (h *hansa) send(client *http.Client, method, path, contentType, body string) (int, string) {
	req := get(http.NewRequestWithContext(h.Context(), method, h.url+path, strings.NewReader(body)))(h)
	req.Header.Set("Content-Type", contentType)
	req.Header.Set("Idempotency-Key", "k")
	resp, err := client.Do(req)
	h.must(err)
	defer resp.Body.Close()
	return resp.StatusCode, string(get(io.ReadAll(resp.Body))(h))
}

// A door is a route, and what it answers someone with no groups and a member of another project.
type door struct {
	stranger, neighbour int
	body                string
}

const (
	herringJob = `{"spec": {"inputs": ["site://a/data/in"], "output": "site://a/data/x/%F", "mapper": "builtin:words", "project": "herring"}`
	aLease     = `{"lease": {"job": "{id}", "task": "{task}", "attempt": 1}`
	aDigest    = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	jobForm    = "--b\r\nContent-Disposition: form-data; name=from\r\n\r\n{id}\r\n--b--\r\n"
)

var routes = map[string]door{
	"GET /me": {200, 200, ""}, "GET /rights": {403, 403, ""}, "GET /agreements": {403, 403, ""}, "GET /applications": {200, 200, ""},
	"GET /sites": {200, 200, ""}, "POST /sites/{site}/drain": {403, 403, ""}, "POST /sites/{site}/resume": {403, 403, ""}, "POST /sites/{site}/check": {403, 200, ""},
	"GET /credentials": {200, 200, ""}, "POST /credentials": {403, 403, `{"site": "a"}`},
	"GET /usage": {200, 200, ""}, "GET /audit": {403, 403, ""}, "GET /trusts": {403, 403, ""}, "POST /rules/try": {403, 403, "{}"},
	"GET /partners": {403, 403, ""}, "POST /partners/{partner}/check": {403, 403, ""}, "POST /partners/{partner}/approve": {403, 403, ""},
	"POST /partners/{partner}/decline": {403, 403, ""}, "POST /partners/{partner}/end": {403, 403, ""},
	"POST /uploads": {403, 200, `{"sha256": "` + aDigest + `", "size": 0}`}, "PUT /uploads/{sha256}/{offset}": {404, 404, "x"},
	"GET /jobs": {200, 200, ""}, "POST /jobs": {403, 403, herringJob + "}"}, "GET /jobs/{id}": {404, 404, ""}, "GET /jobs/{id}/logs": {404, 404, ""},
	"GET /jobs/{id}/submission": {404, 404, ""}, "POST /jobs/{id}/cancel": {404, 404, ""}, "POST /jobs/{id}/resume": {404, 404, "{}"},
	"GET /feeds": {200, 200, ""}, "POST /feeds": {403, 403, herringJob + `, "name": "x", "schedule": "daily"}`},
	"GET /feeds/{name}": {404, 404, ""}, "GET /feeds/{name}/history": {404, 404, ""},
	"POST /feeds/{name}/edit":  {404, 404, herringJob + `, "name": "x", "schedule": "daily"}`},
	"POST /feeds/{name}/pause": {404, 404, ""}, "POST /feeds/{name}/resume": {404, 404, ""}, "POST /feeds/{name}/remove": {404, 404, ""},
}

// agentRoutes give the body, and what another site's agent is answered. A poll gets only its own site's tasks.
var agentRoutes = map[string]struct {
	status int
	body   string
}{
	"POST /agent/poll": {200, `{"programs": false}`}, "POST /agent/beat": {409, aLease + `, "bytes": 0, "activity": 0}`},
	"POST /agent/chunk": {409, aLease + `, "sha256": "", "offset": 0}`}, "POST /agent/credential": {409, aLease + `, "site": "d"}`},
	"POST /agent/finish": {409, aLease + "}"}, "POST /agent/room": {409, aLease + "}"}, "POST /agent/closed": {200, `{"jobs": ["{finished}"]}`},
}

var openRoutes = []string{"POST /agent/enrol", "POST /join", "GET /join/{request}"}

var pages = map[string]door{
	"GET /{$}": {200, 200, ""}, "GET /jobs": {200, 200, ""}, "GET /jobs/new": {404, 404, ""}, "POST /jobs": {404, 404, jobForm},
	"GET /jobs/{id}": {404, 404, ""}, "GET /jobs/{id}/logs": {404, 404, ""}, "POST /jobs/{id}/run": {404, 404, ""},
	"POST /jobs/{id}/cancel": {404, 404, ""}, "POST /jobs/{id}/resume": {404, 404, ""}, "GET /feeds": {200, 200, ""}, "POST /feeds/{feed}/{verb}": {404, 404, ""},
	"GET /usage": {200, 200, ""}, "GET /usage.csv": {200, 200, ""}, "GET /access": {403, 403, ""},
	"GET /sites": {200, 200, ""}, "POST /sites/{site}/drain": {403, 403, ""}, "POST /sites/{site}/resume": {403, 403, ""},
	"GET /agreements": {403, 403, ""}, "GET /partners": {403, 403, ""}, "POST /partners/{partner}/{verb}": {403, 403, ""},
	"GET /trusts": {403, 403, ""}, "GET /rules": {403, 403, ""}, "POST /rules": {403, 403, ""}, "GET /audit": {403, 403, ""}, "GET /audit.csv": {403, 403, ""},
}

func (h *hansa) describedRoutes() (guarded, open []string) {
	_, text := h.fetch(h.http, api.Prefix+"/openapi.json")
	var description struct {
		Paths map[string]map[string]struct{ Security []any }
	}
	h.must(json.Unmarshal(text, &description))
	for path, methods := range description.Paths {
		for method, operation := range methods {
			if route := strings.ToUpper(method) + " " + strings.TrimPrefix(path, api.Prefix); len(operation.Security) > 0 {
				guarded = append(guarded, route)
			} else {
				open = append(open, route)
			}
		}
	}
	return guarded, open
}

func (h *hansa) wantAll(have []string, listed ...[]string) {
	h.Helper()
	if want := slices.Sorted(slices.Values(slices.Concat(listed...))); !slices.Equal(slices.Sorted(slices.Values(have)), want) {
		h.Errorf("the test's table has %q, and the server %q", want, slices.Sorted(slices.Values(have)))
	}
}

func TestPartnersStrangersAndNeighboursAtEveryRouteAndPage(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		ctx := h.Context()
		h.edit(append(guildsSite, "", roles,
			"sites:", "sites:\n  - {name: d, cloud: directory, jurisdiction: eu, stores: [{url: \"site://d/private/\"}], prices: {egress: 9, compute: 9, start: 9, storage: 0}}",
			"agreements:", "agreements:\n  - {site: d, who: {group: fishers}, allow: [read, write, run]}\n  - {site: a, who: {group: fishers}, allow: [read, write, run]}")...)
		owner, operator := h.person("privateowner", "fishers"), h.person("operator", "operators")
		stranger, neighbour := h.person("stranger"), h.person("neighbour", "analysts", "jewellers")
		h.admit(operator)
		theirs, ours := h.agent(), get(h.enrol(get(broker.Invite(ctx, h.db, "d"))(h)))(h)
		finished := h.wait(owner, h.submit(owner, inProject("herring", wordCount("site://a/data/private", "site://a/data/in"))), job.Succeeded).ID
		s := inProject("herring", wordCount("site://d/private/out", "site://d/private/in"))
		id := h.submit(owner, s)
		task := h.take(ours).Lease.Task
		s.Spec.Output += "2/%F"
		feedID := get(owner.AddFeed(ctx, api.NewFeed{Definition: feed.Definition{Settings: feed.Settings{Name: "privatefeed", Schedule: "daily"}, Spec: s.Spec}}))(h).ID
		h.submit(neighbour, wordCount("site://c/data/out", "site://c/data/in")) // for the poll

		fill := strings.NewReplacer("{id}", id, "{finished}", finished, "{task}", task, "{site}", "a", "{partner}", "guild", "{name}", feedID, "{feed}", feedID,
			"{sha256}", strings.Repeat("0", 64), "{offset}", "0", "{$}", "", "{verb}", "pause")
		try := func(who string, client *http.Client, prefix, route, body string, want int) string {
			h.Helper()
			method, path, _ := strings.Cut(strings.Replace(route, "{partner}/{verb}", "guild/end", 1), " ")
			contentType := map[bool]string{true: "multipart/form-data; boundary=b", false: "application/json"}[body == jobForm]
			// The query asks each listing for all that it might give.
			got, answer := h.send(client, method, prefix+fill.Replace(path)+"?all=true&by=person&name=operator&from="+id, contentType, fill.Replace(body))
			if got != want {
				h.Errorf("%s as %s gave %d, want %d: %.100q", route, who, got, want, answer)
			}
			return answer
		}
		keepsSecrets := func(who string, client *http.Client, prefix, route, body string, want int) {
			h.Helper()
			answer := try(who, client, prefix, route, body, want)
			secrets := []string{"private", finished}
			if want == http.StatusOK {
				secrets = append(secrets, id, "herring") // a refusal may repeat what was asked for
			}
			for _, secret := range secrets {
				if strings.Contains(answer, secret) {
					h.Errorf("%s tells %s of %q: %.100q", route, who, secret, answer)
				}
			}
		}

		guarded, open := h.describedRoutes()
		h.wantAll(open, openRoutes)
		h.wantAll(guarded, slices.Collect(maps.Keys(routes)), slices.Collect(maps.Keys(agentRoutes)))
		for _, route := range guarded {
			d, forPeople := routes[route]
			agentGets, body := cmp.Or(agentRoutes[route].status, 403), cmp.Or(d.body, agentRoutes[route].body)
			if !forPeople {
				d = door{403, 403, ""}
			}
			keepsSecrets("nobody", h.http, api.Prefix, route, body, 401)
			keepsSecrets("a forger", h.client("nonsense").HTTP, api.Prefix, route, body, 401)
			keepsSecrets("a stranger", stranger.HTTP, api.Prefix, route, body, d.stranger)
			keepsSecrets("a neighbour", neighbour.HTTP, api.Prefix, route, body, d.neighbour)
			keepsSecrets("a partner's agent", theirs.HTTP, api.Prefix, route, body, agentGets)
		}

		var served []string
		for _, pattern := range portal.Pages() {
			served = append(served, strings.Replace(pattern, portal.Path, "/", 1))
		}
		h.wantAll(served, slices.Collect(maps.Keys(pages)))
		theirs.HTTP.CheckRedirect = h.with("", "").CheckRedirect
		strangers, neighbours, owners, operators := h.browser("stranger"), h.browser("neighbour"), h.browser("privateowner"), h.browser("operator")
		for route, d := range pages {
			signIn := map[bool]int{true: http.StatusSeeOther, false: http.StatusUnauthorized}[strings.HasPrefix(route, "GET")]
			keepsSecrets("nobody", h.with("Cookie", "hansa-portal=nonsense"), "/portal", route, d.body, signIn)
			keepsSecrets("a partner's agent", theirs.HTTP, "/portal", route, d.body, signIn)
			keepsSecrets("a stranger", strangers, "/portal", route, d.body, d.stranger)
			keepsSecrets("a neighbour", neighbours, "/portal", route, d.body, d.neighbour)
			if strings.HasPrefix(route, "GET") && route != "GET /jobs/new" {
				try("an operator", operators, "/portal", route, "", http.StatusOK)
			}
		}

		// Those who may see the secrets do, and nothing above has changed anything.
		for _, route := range []string{"GET /jobs", "GET /jobs/new", "GET /feeds", "GET /usage", "GET /usage.csv"} {
			if answer := try("the owner", owners, "/portal", route, "", http.StatusOK); strings.Count(answer, "private") < map[bool]int{true: 1, false: 2}[strings.HasSuffix(route, "csv")] {
				h.Errorf("%s shows the owner only %s", route, answer)
			}
		}
		fromElsewhere := &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
			r.Header.Set("Sec-Fetch-Site", "cross-site")
			return owners.Transport.RoundTrip(r)
		})}
		try("another site's page", fromElsewhere, "/portal", "POST /jobs/{id}/cancel", "", http.StatusForbidden)
		if j, f := get(owner.Job(ctx, id, 0))(h), get(owner.Feed(ctx, feedID))(h); j.Stopping || j.Work[0].Running != 1 || f.State == api.FeedPaused {
			h.Errorf("the job is %+v, and the feed %+v", j, f)
		}
	})
}

func TestAPortalSessionEndsWithItsSignIn(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		h.person("ana", "analysts")
		browser := h.browser("ana")
		h.restart()
		aMinuteLater := func(status int, says string) {
			h.Helper()
			get(h.db.Exec(h.Context(), `UPDATE portal_sessions SET renewed = 0`))(h)
			if got, page := h.fetch(browser, "/portal/access"); got != status || !bytes.Contains(page, []byte(says)) {
				h.Errorf("want %d and %q, got %d: %s", status, says, got, page)
			}
		}
		aMinuteLater(http.StatusOK, "analysts")
		h.must(h.accounts.SetGroups(h.Context(), "ana", []string{"<coopers>"}))
		aMinuteLater(http.StatusOK, "&lt;coopers&gt;")
		h.must(h.accounts.SetDisabled(h.Context(), "ana", true))
		aMinuteLater(http.StatusSeeOther, "")
		h.wantRows(nil, `SELECT hash FROM portal_sessions`)
		if got, page := h.fetch(h.http, portal.CallbackPath+"?code=x&state=y"); got != http.StatusUnauthorized {
			h.Errorf("a sign-in that another browser started gave %d: %s", got, page)
		}
	})
}
