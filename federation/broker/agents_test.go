package broker_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"hansa/federation/api"
	"hansa/federation/broker"
	"hansa/federation/job"
	"hansa/internal/signin"
)

func TestEnrolmentTokensWorkOnce(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		token, old := get(broker.Invite(h.Context(), h.db, "c"))(h), get(broker.Invite(h.Context(), h.db, "old"))(h)
		get(h.db.Exec(h.Context(), `UPDATE enrolments SET expires = 1 WHERE site = 'old'`))(h)
		agent := get(h.enrol(token))(h)
		for _, token := range []string{token, old, "made up"} {
			if got := status(h.enrol(token)); got != http.StatusUnauthorized {
				h.Errorf("a bad token gave %d", got)
			}
		}
		get(broker.Dismiss(h.Context(), h.db, "c"))(h)
		if got := status(agent.Poll(h.Context(), api.Poll{})); got != http.StatusForbidden {
			h.Errorf("a dismissed agent got %d", got)
		}
	})
}

func TestOnlyTheLatestAttemptCounts(t *testing.T) {
	each(t, 2*time.Second, func(h *hansa) {
		ctx := h.Context()
		analyst, slow, quick := h.person("analyst", "analysts"), h.agent(), h.agent()
		h.submit(analyst, stuck("out"))
		lost := h.take(slow).Lease
		won := h.take(quick).Lease // once the first lease has run out
		if won.Task != lost.Task || won.Attempt != lost.Attempt+1 {
			h.Fatalf("the leases are %+v and %+v", lost, won)
		}
		refused := func(l api.Lease) {
			h.Helper()
			if got := []int{
				status(slow.Beat(ctx, api.Beat{Lease: l})),
				status(slow.Chunk(ctx, api.ChunkRequest{Lease: l})),
				status(slow.Credential(ctx, api.CredentialRequest{Lease: l, Site: "c"})),
				status(slow.Finish(ctx, api.Outcome{Lease: l, Result: &job.Result{}})),
				status(slow.Finish(ctx, api.Outcome{Lease: l, Failure: &job.Failure{}})),
			}; slices.ContainsFunc(got, func(s int) bool { return s != http.StatusConflict }) {
				h.Errorf("a lease that it does not hold gave an agent %v", got)
			}
		}
		refused(lost)
		refused(won)
		for range 2 { // as if the first reply were lost
			get(quick.Finish(ctx, api.Outcome{Lease: won, Result: &job.Result{}}))(h)
		}
		refused(lost)
	})
}

func TestCredentialsCoverOneTask(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		analyst, agent := h.person("analyst", "analysts"), h.agent()
		id := h.submit(analyst, wordCount("", "site://c/data/in/"))
		lease := h.take(agent).Lease
		token := get(agent.Credential(h.Context(), api.CredentialRequest{Lease: lease, Site: "c"}))(h).Token
		claims := get(signin.NewVerifier(h.http, h.url, signin.SiteResource("c")).Verify(h.Context(), token))(h)
		scopes := strings.ReplaceAll(strings.Join(claims.Scopes, " "), "%2F", "/")
		if want := "read:data/in/ write:scratch/job-" + id + "/survey-0.1/"; scopes != want {
			h.Errorf("the scopes are %q, want %q", scopes, want)
		}
		if got := status(agent.Credential(h.Context(), api.CredentialRequest{Lease: lease, Site: "a"})); got != http.StatusForbidden {
			h.Errorf("asking for another site gave %d", got)
		}
		if got := status(agent.Credential(h.Context(), api.CredentialRequest{Lease: lease, Site: "c", Cluster: true})); got != http.StatusForbidden {
			h.Errorf("asking for a cluster that the task does not use gave %d", got)
		}
		if got := status(h.client(token).List(h.Context(), api.Listing{Limit: 1})); got != http.StatusUnauthorized {
			h.Errorf("the agent's use of the token at the broker gave %d", got)
		}
	})
}

func TestRetriesAreBounded(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		analyst, agent := h.person("analyst", "analysts"), h.agent()
		id := h.submit(analyst, stuck("out"))
		get(agent.Finish(h.Context(), api.Outcome{Lease: h.take(agent).Lease}))(h) // handing back is no failure
		for range 4 {
			get(agent.Finish(h.Context(), api.Outcome{
				Lease: h.take(agent).Lease, Failure: &job.Failure{Message: "flaky \x00", Retry: true}, Log: []byte("said \x00\xff"),
			}))(h)
			get(h.db.Exec(h.Context(), `UPDATE tasks SET due = 0 WHERE state = 'queued'`))(h) // skip the pause
		}
		if j := h.wait(analyst, id, job.Failed); !strings.Contains(j.Error, "at site c, check failed 4 times: flaky") {
			h.Error(j.Error)
		}
		if logs := get(analyst.Logs(h.Context(), id))(h); len(logs) != 4 || logs[3].Attempt != 5 || !strings.HasPrefix(logs[3].Text, "said") {
			h.Errorf("the logs are %+v", logs)
		}
	})
}

func TestALeaseNeedsProgress(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		analyst, agent := h.person("analyst", "analysts"), h.agent()
		h.submit(analyst, stuck("out"))
		lease := h.take(agent).Lease
		for _, want := range []int{http.StatusOK, http.StatusConflict} { // the second beat shows nothing new
			get(h.db.Exec(h.Context(), `UPDATE tasks SET active = 1`))(h)
			if got := status(agent.Beat(h.Context(), api.Beat{Lease: lease, Activity: 7})); got != want {
				h.Errorf("the beat gave %d, want %d", got, want)
			}
		}
	})
}

func TestCancellingWaitsForRunningTasks(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		analyst, agent := h.person("analyst", "analysts"), h.agent()
		id := h.submit(analyst, stuck("out"))
		lease := h.take(agent).Lease
		if j := get(analyst.Cancel(h.Context(), id))(h); !j.Stopping || j.State != job.Running {
			h.Errorf("the job is %+v", j)
		}
		h.restart()
		if !get(agent.Beat(h.Context(), api.Beat{Lease: lease, Status: "in\x00a\nqueue"}))(h).Stop {
			h.Error("the agent was not told to stop")
		}
		if work := get(analyst.Job(h.Context(), id, 0))(h).Work; len(work) != 1 || work[0].Status != "in a queue" {
			h.Errorf("the work is %+v", work)
		}
		get(agent.Finish(h.Context(), api.Outcome{Lease: lease}))(h)
		h.wait(analyst, id, job.Cancelled)
	})
}

func TestAJobEndsWithItsOwnersRights(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		agent := h.agent()
		for name, revoke := range map[string]func() error{
			"disabled": func() error { return h.accounts.SetDisabled(h.Context(), "disabled", true) },
			"moved":    func() error { return h.accounts.SetGroups(h.Context(), "moved", nil) },
		} {
			owner := h.person(name, "analysts")
			id := h.submit(owner, stuck(name))
			lease := h.take(agent).Lease
			h.must(revoke())
			if got := status(agent.Credential(h.Context(), api.CredentialRequest{Lease: lease, Site: "c"})); got != http.StatusForbidden {
				h.Errorf("the credential of a person who was %s gave %d", name, got)
			}
			get(agent.Finish(h.Context(), api.Outcome{Lease: lease}))(h)
			if j := h.wait(owner, id, job.Cancelled); len(j.Warnings) > 0 {
				h.Errorf("the sites did not clean up: %v", j.Warnings)
			}
		}
	})
}

func TestAnOutageOfTheTokenServicePausesAJob(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		analyst, agent := h.person("analyst", "analysts"), h.agent()
		id := h.submit(analyst, stuck("out"))
		request := api.CredentialRequest{Lease: h.take(agent).Lease, Site: "c"}
		for _, c := range []struct {
			statement string
			status    int
		}{{`ALTER TABLE sts_accounts RENAME TO away`, 503}, {`ALTER TABLE away RENAME TO sts_accounts`, 200}} {
			get(h.people.Exec(h.Context(), c.statement))(h)
			got := status(agent.Credential(h.Context(), request))
			if j := get(analyst.Job(h.Context(), id, 0))(h); got != c.status || j.Stopping || (j.Paused != "") != (got == 503) {
				h.Errorf("the credential gave %d, and the job is %+v", got, j)
			}
		}
	})
}
