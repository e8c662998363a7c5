// Package trail writes the token service's audit rows, each with the address
// that the request came from.
package trail

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/sts/identity"
	"hansa/sts/secret"
	"hansa/sts/throttle"
)

// refusalsKept bounds the rows that one sender can cause in a throttle window,
// so that a stranger cannot fill the disk.
const refusalsKept = 200

// An Origin is what is known of a request apart from what it asks.
type Origin struct {
	identity.Place
	Path, UserAgent string
}

type originKey struct{}

// WithOrigin notes where the request under ctx came from.
func WithOrigin(ctx context.Context, o Origin) context.Context {
	return context.WithValue(ctx, originKey{}, o)
}

// OriginOf returns what WithOrigin noted.
func OriginOf(ctx context.Context) Origin {
	o, _ := ctx.Value(originKey{}).(Origin)
	return o
}

// Address returns the address of the request's Origin.
func Address(ctx context.Context) netip.Addr { return OriginOf(ctx).Address }

// Trail records outcomes.
type Trail struct {
	db       *database.DB
	throttle *throttle.Throttle
	log      *slog.Logger
}

// Open migrates the audit table.
func Open(ctx context.Context, db *database.DB, limits *throttle.Throttle, log *slog.Logger) (*Trail, error) {
	return &Trail{db, limits, log}, audit.Migrate(ctx, db)
}

// Done runs change, which may be nil, and records the event in the same
// transaction: what is not recorded did not happen.
func (t *Trail) Done(ctx context.Context, e audit.Event, change func(*database.Tx) error) error {
	e = withAddress(ctx, e)
	if change == nil {
		return t.db.Append(ctx, func(tx *database.Tx) error { return audit.Write(ctx, tx, e) })
	}
	return t.db.Together(ctx, func(tx *database.Tx) error {
		if err := change(tx); err != nil {
			return err
		}
		return audit.Write(ctx, tx, e)
	})
}

// Expect is database.DB.Expect for a call of Done.
func (t *Trail) Expect() (done func()) { return t.db.Expect() }

// Refused records a refusal, and returns the reference by which the log and the
// audit trail know it. It stands even if it cannot be recorded. Only an actor that
// exists may be named, or made-up names would get round the bound.
func (t *Trail) Refused(ctx context.Context, e audit.Event, reason error) (reference string) {
	ctx = context.WithoutCancel(ctx) // hanging up must not hide an attempt
	e = withAddress(ctx, e)
	e.Refused, reference = true, newReference()
	e.Detail["reason"], e.Detail["reference"] = fmt.Sprintf("%.300s", reason), reference
	limit := throttle.Limit{Key: "refusals " + throttle.Source(Address(ctx)) + " " + e.Actor, Max: refusalsKept}
	err := t.throttle.Peek(ctx, limit) // so that a flood does not queue for the writer
	if err == nil {
		err = t.throttle.Take(ctx, limit)
	}
	if err == nil {
		err = t.Done(ctx, e, nil)
	}
	about := []any{"reference", reference, "action", e.Action, "actor", e.Actor, "target", e.Target, "detail", e.Detail}
	switch {
	case err == nil:
		t.log.InfoContext(ctx, "refused", about...)
	case errors.Is(err, throttle.ErrTooMany):
		t.log.InfoContext(ctx, "refusal left out of the audit trail", about...)
	default:
		t.log.ErrorContext(ctx, "refusal left out of the audit trail", append(about, "error", err)...)
	}
	return reference
}

// recorded is a refusal that has its reference.
type recorded struct {
	error
	reference string
}

func (r recorded) Unwrap() error { return r.error }

// Record is Refused for an error that will be passed on. It leaves alone one that
// is no refusal, or was recorded before.
func (t *Trail) Record(ctx context.Context, e audit.Event, err error) error {
	if !identity.IsRefusal(err) || errors.As(err, new(recorded)) {
		return err
	}
	return recorded{err, t.Refused(ctx, e, err)}
}

// Explain records any error as it should be, and returns the words for the caller.
func (t *Trail) Explain(ctx context.Context, e audit.Event, err error) string {
	if r, ok := errors.AsType[recorded](t.Record(ctx, e, err)); ok {
		return fmt.Sprintf("The request was refused: %.300s. Reference: %s", r.error, r.reference)
	}
	return t.Failed(ctx, err)
}

// Warn logs what went wrong beside a request that succeeded.
func (t *Trail) Warn(ctx context.Context, message string, args ...any) {
	t.log.WarnContext(ctx, message, args...)
}

func newReference() string { return secret.Hash(secret.New())[:8] }

// Failed logs a fault of the server's own. It returns the words for the
// caller, which give a reference to the log line and nothing of a private cause.
func (t *Trail) Failed(ctx context.Context, err error) string {
	reference := newReference()
	if ctx.Err() == nil {
		t.log.ErrorContext(ctx, "the token service could not answer", "reference", reference, "error", err)
	}
	reason := "The server cannot do this at the moment"
	if known, ok := errors.AsType[identity.Unavailable](err); ok {
		reason = known.Reason
	}
	return reason + ". Try again shortly. Reference: " + reference
}

func withAddress(ctx context.Context, e audit.Event) audit.Event {
	detail := map[string]string{"address": Address(ctx).String()}
	if proxy := OriginOf(ctx).Proxy; proxy != "" {
		detail["proxy"] = proxy
	}
	for name, value := range e.Detail {
		if value != "" {
			detail[name] = value
		}
	}
	e.Detail = detail
	return e
}
