// Package api is the broker's HTTP API: the messages, and a client for people's
// commands and for agents. The broker describes it at Prefix + "/openapi.json".
package api

import (
	"encoding/json"
	"time"

	"hansa/adapters"
	"hansa/adapters/clouds"
	"hansa/federation/job"
	"hansa/federation/shipping"
	"hansa/mapreduce/clusters"
)

// Prefix starts every path of the API.
const Prefix = "/api/v1"

// A Submission asks for a job.
type Submission struct {
	Spec     job.Spec        `json:"spec"`
	Files    []shipping.File `json:"files,omitempty" doc:"Upload each first, unless it has a url"`
	PlanOnly bool            `json:"plan_only,omitempty" doc:"Survey and plan, and then stop"`
	Slot     *job.Slot       `json:"-"` // only the broker's own feeds can set it
}

// A Job is a submitted job as it stands.
type Job struct {
	job.Report
	Owner        string    `json:"owner"`
	Organisation string    `json:"organisation"`
	Project      string    `json:"project"`
	PlanOnly     bool      `json:"plan_only,omitempty"`
	Created      time.Time `json:"created"`
	Ended        time.Time `json:"ended,omitzero"`
	Stopping     bool      `json:"stopping,omitempty" doc:"It has failed or been cancelled, and is cleaning up"`
	Paused       string    `json:"paused,omitempty" doc:"What it is waiting for, with its finished work kept"`
	Own          bool      `json:"own" doc:"The caller submitted it"`
	Manages      bool      `json:"manages" doc:"The caller may cancel it"`
	Hold         string    `json:"hold,omitempty" enum:"approval,budget" doc:"Set if it is paused until it is resumed"`
	WastedUSD    float64   `json:"wasted_usd,omitempty" doc:"What failed attempts cost, on top of cost_usd"`
	Work         []Work    `json:"work,omitempty" doc:"Left out of listings"`
}

// Work sums up a job's tasks of one kind at one site.
type Work struct {
	Site      string   `json:"site"`
	Kind      job.Kind `json:"kind"`
	Queued    int      `json:"queued"`
	Running   int      `json:"running"`
	Done      int      `json:"done"`
	Attempts  int      `json:"attempts"`
	Bytes     int64    `json:"bytes" doc:"0 if it is not known beforehand"`
	BytesDone int64    `json:"bytes_done"`
	Status    string   `json:"status,omitempty" doc:"How the work stands on the site's cluster"`
}

// A Log is the end of what one attempt's programs wrote to standard error.
type Log struct {
	Task    string `json:"task"`
	Attempt int    `json:"attempt"`
	Site    string `json:"site"`
	Text    string `json:"text"`
	Error   string `json:"error,omitempty" doc:"Why the attempt failed"`
}

const (
	// MaxLog is how many bytes of an attempt's log the broker keeps.
	MaxLog = 64 << 10
	// LogsPerPage bounds what one request holds of a job that has thousands of tasks.
	LogsPerPage = 50
)

// A Listing picks jobs, newest first.
type Listing struct {
	All     bool   `query:"all" doc:"Other people's too, in the projects where you have a role"`
	Project string `query:"project" pattern:"^[a-z0-9-]{0,63}$" doc:"Only this project's, whoever submitted them"`
	State   string `query:"state" enum:"running,succeeded,failed,cancelled"`
	Before  string `query:"before" pattern:"^[a-z0-9]{0,32}$" doc:"The id of the last job on the page before"`
	Limit   int    `query:"limit" default:"20" minimum:"1" maximum:"1000"`
}

// A TakeRequest asks for credentials that the caller will hold, for a whole site or for some URLs.
type TakeRequest struct {
	Site   string            `json:"site,omitempty" doc:"Needed unless access names it"`
	Role   string            `json:"role,omitempty" doc:"Chooses among the caller's AWS roles, by ARN, NAME or ACCOUNT/NAME"`
	Access []adapters.Access `json:"access,omitempty" maxItems:"100" doc:"Cuts the credentials down to these URLs, all at one site"`

	Unexchanged bool `json:"unexchanged,omitempty" doc:"For all of a Google site, asks for the token that Google's libraries exchange themselves"`
}

// A Door is a site, and a role there, whose credentials the caller may take.
type Door struct {
	Site  string        `json:"site"`
	Role  string        `json:"role,omitempty"`
	Cloud clouds.Config `json:"cloud" doc:"How to reach the site"`
}

// Taken is the answer to a TakeRequest.
type Taken struct {
	Door
	Unexchanged bool                `json:"unexchanged,omitempty" doc:"The credential is Hansa's token for Google, to be exchanged there"`
	Access      []adapters.Access   `json:"access,omitempty" doc:"What the credential was asked to cover; absent if it is not cut down"`
	Credential  adapters.Credential `json:"credential"`
}

// An Enrolment trades a one-time token for an agent's place at a site.
type Enrolment struct {
	Token    string          `json:"token" maxLength:"200"`
	Key      json.RawMessage `json:"key" doc:"The agent's public key, as a JWK"`
	Programs bool            `json:"programs" doc:"It has a sandbox for jobs' own programs"`
}

// An Agent is an enrolled agent.
type Agent struct {
	ID   string `json:"id" doc:"Its client id at the token service"`
	Site string `json:"site"`
}

// A Poll asks for a task.
type Poll struct {
	Programs bool `json:"programs"`
	Slots    int  `json:"slots,omitempty" minimum:"0" maximum:"100000" doc:"How many tasks the agent runs at once"`
}

// A Lease names one attempt at a task.
type Lease struct {
	Job     string `json:"job" pattern:"^[a-z0-9]{1,32}$"`
	Task    string `json:"task" pattern:"^[a-z0-9-]{1,100}$"`
	Attempt int    `json:"attempt"`
}

// An Assignment is a task for an agent.
type Assignment struct {
	Lease  Lease                    `json:"lease"`
	Task   job.Task                 `json:"task"`
	Sites  map[string]clouds.Config `json:"sites" doc:"How to reach the sites that the task names"`
	Engine *clusters.Config         `json:"engine,omitempty" doc:"The site's cluster, if the task uses it"`
	// BeatMillis is how often the agent must send a Beat.
	BeatMillis int64 `json:"beat_ms"`
}

// Offer is the answer to a Poll.
type Offer struct {
	Assignment *Assignment `json:"assignment,omitempty" doc:"Absent if no task came up in time"`
}

// A Beat renews a lease, as long as Activity keeps changing.
type Beat struct {
	Lease    Lease  `json:"lease"`
	Bytes    int64  `json:"bytes" minimum:"0"`
	Size     int64  `json:"size,omitempty" minimum:"0" doc:"Of a task that did not know it beforehand"`
	Activity int64  `json:"activity"`
	Status   string `json:"status,omitempty" doc:"How the work stands on the site's cluster; never quotes data"`
	Log      []byte `json:"log,omitempty" doc:"Replaces the attempt's log"`
}

// A Pulse is the answer to a Beat.
type Pulse struct {
	Stop bool `json:"stop" doc:"The job no longer wants the task: stop, and send an Outcome"`
}

// An Outcome ends an attempt. With neither Result nor Failure, it hands the task back.
type Outcome struct {
	Lease   Lease        `json:"lease"`
	Result  *job.Result  `json:"result,omitempty"`
	Failure *job.Failure `json:"failure,omitempty"`
	Log     []byte       `json:"log,omitempty"`
	// An attempt with no Result is charged for these.
	Bytes   int64        `json:"bytes,omitempty" minimum:"0" doc:"Its progress"`
	Traffic *job.Traffic `json:"traffic,omitempty"`
}

// A RoomRequest asks that the cost of what an attempt is about to move be set aside.
type RoomRequest struct {
	Lease Lease `json:"lease"`
	job.Need
}

// Room is the answer to a RoomRequest that fits.
type Room struct {
	Limited bool `json:"limited" doc:"If not, the attempt need not ask again"`
}

// A CredentialRequest asks for an attempt's access to one site.
type CredentialRequest struct {
	Lease   Lease  `json:"lease"`
	Site    string `json:"site"`
	Role    string `json:"role,omitempty"`
	Group   string `json:"group,omitempty" doc:"Asks for access to the places in this group instead"`
	Cluster bool   `json:"cluster,omitempty" doc:"Asks for the use of the site's cluster instead"`
}
