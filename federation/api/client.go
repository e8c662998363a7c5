package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"hansa/adapters"
)

// A Client calls a broker. HTTP adds the caller's token.
type Client struct {
	Server string
	HTTP   *http.Client
}

// An Error is the broker's refusal of a request.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Status returns the HTTP status with which the broker refused, or 0.
func Status(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return 0
}

// Submit starts a job. Repeating it with the same key returns the same job.
func (c Client) Submit(ctx context.Context, key string, s Submission) (Job, error) {
	return call[Job](ctx, c, http.MethodPost, "/jobs", s, http.Header{"Idempotency-Key": {key}})
}

// Job returns a job once it has ended, or after wait at the latest.
func (c Client) Job(ctx context.Context, id string, wait time.Duration) (Job, error) {
	return get[Job](ctx, c, fmt.Sprintf("/jobs/%s?wait_ms=%d", url.PathEscape(id), wait.Milliseconds()))
}

// List returns some of the jobs that the caller may see.
func (c Client) List(ctx context.Context, l Listing) ([]Job, error) {
	return get[[]Job](ctx, c, "/jobs?"+Query("all", fmt.Sprint(l.All), "project", l.Project, "state", l.State, "before", l.Before, "limit", fmt.Sprint(l.Limit)))
}

// Submission returns what the caller asked for in one of their own jobs.
func (c Client) Submission(ctx context.Context, id string) (Submission, error) {
	return get[Submission](ctx, c, "/jobs/"+url.PathEscape(id)+"/submission")
}

// Logs returns all of a job's logs.
func (c Client) Logs(ctx context.Context, id string) ([]Log, error) {
	for all := []Log{}; ; {
		page, err := c.LogPage(ctx, id, len(all))
		if all = append(all, page...); err != nil || len(page) < LogsPerPage {
			return all, err
		}
	}
}

// LogPage returns the logs that follow the first skip.
func (c Client) LogPage(ctx context.Context, id string, skip int) ([]Log, error) {
	return get[[]Log](ctx, c, fmt.Sprintf("/jobs/%s/logs?skip=%d", url.PathEscape(id), skip))
}

// Cancel asks a job to stop.
func (c Client) Cancel(ctx context.Context, id string) (Job, error) {
	return post[Job](ctx, c, "/jobs/"+url.PathEscape(id)+"/cancel", nil)
}

// Take returns credentials for the caller's own use.
func (c Client) Take(ctx context.Context, r TakeRequest) (Taken, error) {
	return post[Taken](ctx, c, "/credentials", r)
}

// Doors returns the sites and roles whose credentials the caller may take.
func (c Client) Doors(ctx context.Context) ([]Door, error) {
	return get[[]Door](ctx, c, "/credentials")
}

// Enrol needs no token but the one in e.
func (c Client) Enrol(ctx context.Context, e Enrolment) (Agent, error) {
	return post[Agent](ctx, c, "/agent/enrol", e)
}

// Poll waits a while for a task.
func (c Client) Poll(ctx context.Context, p Poll) (Offer, error) {
	return post[Offer](ctx, c, "/agent/poll", p)
}

// Beat renews a lease. This and the calls below fail with 409 once it is lost.
func (c Client) Beat(ctx context.Context, b Beat) (Pulse, error) {
	return post[Pulse](ctx, c, "/agent/beat", b)
}

// Credential returns a credential that is cut down to the leased task.
func (c Client) Credential(ctx context.Context, r CredentialRequest) (adapters.Credential, error) {
	return post[adapters.Credential](ctx, c, "/agent/credential", r)
}

// Room fails with 403 if a budget or a quota has none.
func (c Client) Room(ctx context.Context, r RoomRequest) (Room, error) {
	return post[Room](ctx, c, "/agent/room", r)
}

// Finish ends an attempt. Repeating the winner's call does no harm.
func (c Client) Finish(ctx context.Context, o Outcome) (struct{}, error) {
	return post[struct{}](ctx, c, "/agent/finish", o)
}

func get[T any](ctx context.Context, c Client, path string) (T, error) {
	return call[T](ctx, c, http.MethodGet, path, nil, http.Header{})
}

func post[T any](ctx context.Context, c Client, path string, body any) (T, error) {
	return call[T](ctx, c, http.MethodPost, path, body, http.Header{})
}

func call[T any](ctx context.Context, c Client, method, path string, body any, header http.Header) (reply T, err error) {
	encoded, raw := body.([]byte)
	if raw {
		header.Set("Content-Type", "application/octet-stream")
	} else if body != nil {
		if encoded, err = json.Marshal(body); err != nil {
			return reply, err
		}
		header.Set("Content-Type", "application/json")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, c.Server+Prefix+path, bytes.NewReader(encoded))
	if err != nil {
		return reply, err
	}
	req.Header = header
	resp, err := c.HTTP.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return reply, fmt.Errorf("%s: %w", c.Server, failed.Err)
	} else if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return reply, refusal(resp)
	}
	if raw, ok := any(&reply).(*[]byte); ok {
		*raw, err = io.ReadAll(io.LimitReader(resp.Body, ChunkSize))
		return reply, err
	}
	return reply, json.NewDecoder(resp.Body).Decode(&reply)
}

func refusal(resp *http.Response) error {
	var problem struct {
		Detail string
		Errors []struct{ Location, Message string }
	}
	_ = json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&problem) // a proxy's page is not JSON
	e := &Error{Status: resp.StatusCode, Message: cmp.Or(problem.Detail, "the server answered "+resp.Status)}
	if len(problem.Errors) > 0 {
		e.Message += ": " + problem.Errors[0].Location + ": " + problem.Errors[0].Message
	}
	return e
}
