package broker

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"hansa/federation"
	"hansa/internal/config"
	"hansa/internal/signin"
)

// The kinds of problem.
var (
	errInvalid     = errors.New("invalid")
	errUnknown     = errors.New("unknown caller")
	errNotFound    = errors.New("not found")
	errConflict    = errors.New("conflict")
	errUnasked     = errors.New("not agreed to")
	errTooMany     = errors.New("too many")
	errUnavailable = errors.New("unavailable")
)

var statuses = map[error]int{
	errInvalid:     http.StatusUnprocessableEntity,
	errUnknown:     http.StatusUnauthorized,
	errNotFound:    http.StatusNotFound,
	errConflict:    http.StatusConflict,
	errUnasked:     http.StatusPreconditionFailed,
	errTooMany:     http.StatusTooManyRequests,
	errUnavailable: http.StatusServiceUnavailable,
}

// A problem is an error whose words the caller may see.
type problem struct {
	kind    error
	message string
}

func (p *problem) Error() string { return p.message }

func problemf(kind error, format string, args ...any) error {
	return &problem{kind, fmt.Sprintf(format, args...)}
}

// answer turns any error into what the caller is told, and logs what they are not.
func (b *Broker) answer(ctx context.Context, operation string, err error) huma.StatusError {
	if p, ok := errors.AsType[*problem](err); ok {
		return huma.NewError(statuses[p.kind], p.message)
	}
	if refusal, ok := errors.AsType[*federation.Refusal](err); ok {
		return huma.Error403Forbidden(refusal.Reason)
	}
	if mistake, ok := errors.AsType[*config.Error](err); ok {
		return huma.Error422UnprocessableEntity(mistake.Error())
	}
	if errors.Is(err, signin.ErrRefused) && operation == submitOperation {
		return huma.Error401Unauthorized("the token service no longer accepts your sign-in")
	}
	if ctx.Err() != nil || errors.Is(err, signin.ErrUnavailable) {
		return huma.Error503ServiceUnavailable("the server cannot answer just now")
	}
	b.log.ErrorContext(ctx, "a request failed", "operation", operation, "error", err)
	return huma.Error500InternalServerError("the server failed; its log says why")
}
