// Package job carries a job from its description to its committed output.
//
// Authorise (or Standalone) turns a Spec into an Order. Run takes the Order
// through survey, plan, gather, reduce and commit by handing Tasks to a
// Dispatcher, and a Worker at some site does each Task.
//
// Run is deterministic: the same Order and the same results give the same
// tasks under the same names. So a Dispatcher that remembers results makes a job
// durable, and to resume one is simply to Run it again.
package job

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"hansa/placement"
)

// State says whether a job has ended, and how.
type State string

// The states of a job.
const (
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// A Report is what is known about a job so far.
type Report struct {
	ID    string `json:"id"`
	State State  `json:"state" enum:"running,succeeded,failed,cancelled"`
	Step  string `json:"step,omitempty" doc:"survey, gather, reduce, commit or copy, while the job runs"`
	Error string `json:"error,omitempty"`
	Cause Cause  `json:"cause,omitempty" doc:"missing-input, missing-file, output-exists, archived, over-budget or over-quota, if that is why it failed"`

	Output   string `json:"output"`
	Programs string `json:"programs" doc:"The digest of the job's commands, settings and files"`

	Objects       int64            `json:"objects" doc:"Input objects"`
	Skipped       int64            `json:"skipped" doc:"Objects left out because a name starts with _ or ."`
	BytesInput    int64            `json:"bytes_input" doc:"The stored size of the input"`
	BytesRead     int64            `json:"bytes_read" doc:"The stored size of the input mapped so far"`
	BytesMoved    int64            `json:"bytes_moved" doc:"Bytes measured between sites"`
	BytesWritten  int64            `json:"bytes_written" doc:"The size of the part files"`
	InputRecords  int64            `json:"input_records"`
	OutputRecords int64            `json:"output_records"`
	CostUSD       float64          `json:"cost_usd" doc:"Measured bytes at the sites' prices"`
	Costs         placement.Costs  `json:"costs" doc:"The same, by kind"`
	CeilingUSD    float64          `json:"ceiling_usd,omitempty" doc:"The job pauses past this, unless its owner has allowed more"`
	Counters      map[string]int64 `json:"counters,omitempty"`

	Plan      *placement.Plan `json:"plan,omitempty" doc:"The first plan, which is the estimate"`
	Revisions []Revision      `json:"revisions,omitempty" doc:"Plans made later, for what was left to do"`
	Site      string          `json:"site,omitempty" doc:"Where it reduces, by the latest plan"`
	Engine    string          `json:"engine,omitempty"`
	Measured  *Experience     `json:"measured,omitempty" doc:"What later plans learn from it"`
	Slot      *SlotReport     `json:"slot,omitempty" hidden:"true"` // for a feed's job whose work stands
	Mirrored  *Mirrored       `json:"mirrored,omitempty" doc:"For a job that copies or removes"`
	Warnings  []string        `json:"warnings,omitempty"`
}

// A Revision is a change of plan.
type Revision struct {
	Why  string         `json:"why"`
	Plan placement.Plan `json:"plan"`
}

// A Verdict is the decision that a job's output stands, or does not.
type Verdict struct {
	State  State
	Reason string
	Cause  Cause
}

// A Cause names a kind of failure that a calling program may act on.
type Cause string

// The causes.
const (
	MissingInput Cause = "missing-input"
	MissingFile  Cause = "missing-file"
	OutputExists Cause = "output-exists"
	OverBudget   Cause = "over-budget"
	OverQuota    Cause = "over-quota" // a lease, a project or an organisation had no room for it
	Archived     Cause = "archived"
	SiteLost     Cause = "site-lost" // of a task, and never of a job
)

func (c Cause) failf(format string, args ...any) error {
	return &Failure{Message: fmt.Sprintf(format, args...), Cause: c}
}

// A Failure is the end of a task or a job, in words for its owner.
type Failure struct {
	Message string `json:"message"`
	Cause   Cause  `json:"cause,omitempty"`
	// Retry is set if another attempt could turn out better.
	Retry bool   `json:"retry,omitempty"`
	Site  string `json:"site,omitempty"` // that is lost
}

// Lost returns the end of a task that needs one of its Avoidable sites, which makes the job plan again.
func Lost(site, why string) *Failure {
	return &Failure{Message: why, Cause: SiteLost, Site: site}
}

func (f *Failure) Error() string { return f.Message }

func (f *Failure) verdict() Verdict { return Verdict{State: Failed, Reason: f.Message, Cause: f.Cause} }

// A Dispatcher gets tasks done.
type Dispatcher interface {
	// Do returns the result of the task's one winning attempt, or a *Failure
	// once no attempt is running and none will be made. Any other error
	// interrupts Run without ending the job. Calls overlap.
	Do(ctx context.Context, task Task) (Result, error)
}

// A Journal keeps a job's progress and its fate.
type Journal interface {
	// Note keeps the report, unless the job has already ended.
	Note(ctx context.Context, report Report) error
	// Decide offers a verdict and returns the first that was ever offered. From
	// then on the Dispatcher fails every unfinished task that is not Closing.
	Decide(ctx context.Context, verdict Verdict) (Verdict, error)
}

// NewID returns a name for a job.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }
