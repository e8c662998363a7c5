package broker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"hansa/adapters"
	"hansa/federation"
	"hansa/federation/feed"
	"hansa/federation/job"
)

const (
	webhookPatience = 10 * time.Second
	webhookTries    = 5
)

// An alert is a call to a feed's webhook that has yet to get through.
type alert struct {
	Notice notice    `json:"notice"`
	Tries  int       `json:"tries"`
	Due    time.Time `json:"due"`
}

// A notice is what a webhook is sent. It leaves out the error, which can quote data.
type notice struct {
	Text     string    `json:"text"` // which chat services show
	Feed     string    `json:"feed"`
	Period   string    `json:"period,omitempty"`
	Job      string    `json:"job,omitempty"`
	Cause    job.Cause `json:"cause,omitempty"`
	Failures int       `json:"failures"`
}

func (f *feedRow) alert(what, id string, cause job.Cause) *alert {
	n := notice{
		Text: fmt.Sprintf("Hansa's feed %s %s. `hansa feeds show %[1]s` says more.", f.Name, what),
		Feed: f.Name, Job: id, Cause: cause, Failures: f.progress.Failures,
	}
	if step := f.progress.Step; step.Kind == feed.Slot || step.Kind == feed.Rewrite {
		n.Period = f.Label(step.Period)
	}
	return &alert{Notice: n}
}

// mayCall reports whether the operator has listed a URL. Otherwise anyone could aim the server at what only it can reach.
func mayCall(c *federation.Config, hook string) bool {
	u, err := url.Parse(hook)
	if err != nil || slices.Contains(strings.FieldsFunc(u.Path, func(r rune) bool { return r == '/' || r == '\\' }), "..") {
		return false
	}
	return slices.ContainsFunc(c.Webhooks, func(listed string) bool {
		start, err := url.Parse(listed)
		return err == nil && start.Scheme == u.Scheme && strings.EqualFold(start.Host, u.Host) && strings.HasPrefix(u.Path+"/", strings.TrimSuffix(start.Path, "/")+"/")
	})
}

// callWebhook sends a feed's alert, and clears it or sets its next try.
func (b *Broker) callWebhook(ctx context.Context, f *feedRow) {
	a := f.progress.Alert
	hook, err := b.box.Open(webhookLabel(f.id), f.webhook)
	if err == nil && len(hook) > 0 {
		err = b.post(ctx, string(hook), a.Notice)
	}
	if err != nil {
		b.log.Warn("cannot call a feed's webhook", "feed", f.id, "error", err)
	}
	if a.Tries++; err == nil || a.Tries == webhookTries {
		f.progress.Alert = nil
	}
	a.Due = time.Now().Add(time.Second << (2 * a.Tries))
}

func (b *Broker) post(ctx context.Context, hook string, n notice) error {
	if !mayCall(b.config.Load(), hook) {
		return errors.New("it is no longer listed under `webhooks`")
	}
	ctx, cancel := context.WithTimeout(ctx, webhookPatience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, hook, strings.NewReader(encode(n)))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := adapters.WithoutRedirects(b.http).Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // the URL is a secret
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d", resp.StatusCode)
	}
	return nil
}
