package api

import (
	"context"
	"net/url"
	"time"

	"hansa/federation/feed"
	"hansa/federation/job"
)

// Why a job is held.
const (
	ForApproval = "approval"
	ForBudget   = "budget"
)

// A Resumption lets a job that is held go on.
type Resumption struct {
	Budget float64 `json:"budget,omitempty" doc:"In dollars, with what it has spent; by default, twice that"`
}

// Resume lets a job that is held go on.
func (c Client) Resume(ctx context.Context, id string, r Resumption) (Job, error) {
	return post[Job](ctx, c, "/jobs/"+url.PathEscape(id)+"/resume", r)
}

// A NewFeed asks for a feed. If its backfill costs more than its spec's ask_above, or finds nothing
// in an input, it pauses once that is priced.
type NewFeed struct {
	feed.Definition
	Paused       bool   `json:"paused,omitempty" doc:"Price the backfill, and then wait to be resumed"`
	AccountToken string `json:"account_token,omitempty" doc:"An access token of the account that it runs as; by default it runs as the caller"`
}

// A FeedEdit replaces a feed's definition. Unless it is accepted, one that bears on what the feed holds is refused with 412.
type FeedEdit struct {
	feed.Definition
	Accept       bool   `json:"accept,omitempty" doc:"Go on whatever becomes of what the feed holds"`
	AccountToken string `json:"account_token,omitempty" doc:"An access token of the account that it runs as, if that is not the caller"`
}

// The states of a feed.
const (
	FeedPricing  = "pricing"
	FeedWaiting  = "waiting"
	FeedRunning  = "running"
	FeedFailing  = "failing"
	FeedPaused   = "paused"
	FeedRemoving = "removing"
)

// A Feed is one as it stands.
type Feed struct {
	ID string `json:"id"`
	feed.Settings
	Inputs []string `json:"inputs"`
	Output string   `json:"output"`

	Owner        string `json:"owner"`
	Account      string `json:"account" doc:"Whose rights its jobs have"`
	Organisation string `json:"organisation"`
	Project      string `json:"project"`
	Manages      bool   `json:"manages" doc:"The caller may pause, resume and remove it"`

	State   string `json:"state" enum:"pricing,waiting,running,failing,paused,removing"`
	Reason  string `json:"reason,omitempty" doc:"Why it is paused, or failing"`
	Job     string `json:"job,omitempty" doc:"Its latest"`
	Editing bool   `json:"editing,omitempty" doc:"An edit waits for a job, or for outputs to be written again"`

	Slots      int       `json:"slots" doc:"How many it has run"`
	NextPeriod string    `json:"next_period"`
	NextRun    time.Time `json:"next_run"`
	Stale      []string  `json:"stale,omitempty" doc:"Periods whose outputs it has yet to write again"`

	Site        string         `json:"site,omitempty" doc:"Where it holds its data"`
	HeldPeriods int            `json:"held_periods"`
	HeldBytes   int64          `json:"held_bytes"`
	Backfill    *feed.Backfill `json:"backfill,omitempty"`
	Totals      feed.Totals    `json:"totals"`
}

// A FeedHistory is a feed's slots, as an instance for `hansa simulate` at the latest prices.
type FeedHistory struct {
	job.Market
	Chosen []string `json:"chosen" doc:"The site that each slot had"`
}

func feedPath(name, action string) string { return "/feeds/" + url.PathEscape(name) + action }

// AddFeed starts a feed, which first prices its backfill.
func (c Client) AddFeed(ctx context.Context, f NewFeed) (Feed, error) {
	return post[Feed](ctx, c, "/feeds", f)
}

// EditFeed changes one of the caller's feeds, from its next job on.
func (c Client) EditFeed(ctx context.Context, e FeedEdit) (Feed, error) {
	return post[Feed](ctx, c, feedPath(e.Name, "/edit"), e)
}

// Feeds returns the feeds of the caller and of their projects.
func (c Client) Feeds(ctx context.Context) ([]Feed, error) { return get[[]Feed](ctx, c, "/feeds") }

// Feed returns the one with a name or an id.
func (c Client) Feed(ctx context.Context, name string) (Feed, error) {
	return get[Feed](ctx, c, feedPath(name, ""))
}

// FeedHistory returns a feed's slots.
func (c Client) FeedHistory(ctx context.Context, name string) (FeedHistory, error) {
	return get[FeedHistory](ctx, c, feedPath(name, "/history"))
}

// PauseFeed stops a feed from starting jobs. One that is running finishes.
func (c Client) PauseFeed(ctx context.Context, name string) (Feed, error) {
	return post[Feed](ctx, c, feedPath(name, "/pause"), nil)
}

// ResumeFeed lets a feed catch up, and makes one that is failing try again at once.
func (c Client) ResumeFeed(ctx context.Context, name string) (Feed, error) {
	return post[Feed](ctx, c, feedPath(name, "/resume"), nil)
}

// RemoveFeed ends a feed and deletes what it holds. Its inputs and outputs stay.
func (c Client) RemoveFeed(ctx context.Context, name string) (Feed, error) {
	return post[Feed](ctx, c, feedPath(name, "/remove"), nil)
}
