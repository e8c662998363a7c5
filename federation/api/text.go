package api

import (
	"fmt"
	"strings"
	"time"

	"hansa/federation/job"
	"hansa/internal/words"
)

// BudgetText says how much of the budget is used, if there is one.
func (m Membership) BudgetText() string {
	if m.BudgetUSD == nil {
		return ""
	}
	return words.Dollars(m.UsedUSD) + " of " + words.Dollars(*m.BudgetUSD)
}

// QuotaText says how much of a lease's quota is used.
func (r Right) QuotaText() string {
	var parts []string
	if usd := r.Lease.Quota.USD; usd != nil {
		parts = append(parts, words.Dollars(r.Used.USD)+" of "+words.Dollars(*usd))
	}
	if bytes := r.Lease.Quota.Compute; bytes != nil {
		parts = append(parts, words.Size(r.Used.Computed)+" of "+words.Size(int64(*bytes))+" computed")
	}
	if parts == nil {
		return words.Dollars(r.Used.USD) + ", no quota"
	}
	return strings.Join(parts, ", ")
}

// LoadText says what a site's agents are doing.
func (h Health) LoadText() string {
	switch {
	case h.Queued > 0:
		return fmt.Sprintf("%d of %d, %d waiting", h.Running, h.Slots, h.Queued)
	case h.Slots > 0:
		return fmt.Sprintf("%d of %d", h.Running, h.Slots)
	}
	return "-"
}

// Elapsed is how long the job took, or has been running.
func (j Job) Elapsed() time.Duration {
	if j.Ended.IsZero() {
		return max(time.Since(j.Created), 0)
	}
	return j.Ended.Sub(j.Created)
}

// Phase is the job's state, and for one that runs, whether it is stopping or paused.
func (j Job) Phase() string {
	switch {
	case j.State == job.Running && j.Stopping:
		return "stopping"
	case j.State == job.Running && j.Paused != "":
		return "paused"
	}
	return string(j.State)
}
