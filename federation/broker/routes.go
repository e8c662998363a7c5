package broker

import (
	"context"
	"net/http"
	"path"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"hansa/federation/api"
	"hansa/internal/config"
	"hansa/mapreduce"
)

const (
	submitOperation = "submit-job"
	// maxBody has room for the longest submission or result.
	maxBody = 32 << 20
)

type body[T any] struct{ Body T }

// JobPath is exported only because the router fills it in by reflection.
type JobPath struct {
	ID string `path:"id" pattern:"^[a-z0-9]{1,32}$" patternDescription:"a job's id"`
}

// router registers operations on a broker.
type router struct {
	*Broker
	web huma.API
}

func handle[In, Out any](r router, scheme string, op huma.Operation, do func(context.Context, *In) (Out, error)) {
	op.Path = api.Prefix + op.Path
	if scheme != "" {
		op.Security, op.Tags = []map[string][]string{{scheme: {}}}, []string{scheme}
		op.MaxBodyBytes, op.BodyReadTimeout = maxBody, 2*time.Minute
	}
	huma.Register(r.web, op, func(ctx context.Context, in *In) (*body[Out], error) {
		out, err := do(ctx, in)
		if err != nil {
			return nil, r.answer(ctx, op.OperationID, err)
		}
		return &body[Out]{out}, nil
	})
}

func handleAgent[In, Out any](r router, name, summary string, do func(context.Context, Agent, In) (Out, error)) {
	handle(r, agentScheme, operation(http.MethodPost, "/agent/"+name, "agent-"+name, summary),
		func(ctx context.Context, in *body[In]) (Out, error) { return do(ctx, agentIn(ctx), in.Body) })
}

func operation(method, path, id, summary string) huma.Operation {
	return huma.Operation{Method: method, Path: path, OperationID: id, Summary: summary}
}

func (b *Broker) routes() http.Handler {
	mux := http.NewServeMux()
	r := router{b, humago.New(mux, description())}
	r.web.UseMiddleware(b.authenticate(r.web))

	r.accountRoutes()
	r.feedRoutes()
	r.operatorRoutes()
	handle(r, personScheme, operation(http.MethodPost, "/credentials", "take-credentials", "A site's credentials, for your own tools"),
		func(ctx context.Context, in *body[api.TakeRequest]) (api.Taken, error) {
			return during(ctx, b, personIn(ctx), func(v *visit) (api.Taken, error) { return v.handOut(ctx, in.Body) })
		})
	handle(r, personScheme, operation(http.MethodGet, "/credentials", "list-credentials", "The sites and roles whose credentials you may take"),
		func(ctx context.Context, _ *struct{}) ([]api.Door, error) {
			return during(ctx, b, personIn(ctx), func(v *visit) ([]api.Door, error) { return v.doors(ctx) })
		})
	handle(r, personScheme, operation(http.MethodPost, "/sites/{site}/check", "check-site", "Try a site as you, and say why it refuses"),
		func(ctx context.Context, in *sitePath) ([]api.Finding, error) {
			return during(ctx, b, personIn(ctx), func(v *visit) ([]api.Finding, error) { return v.examine(ctx, in.Site) })
		})
	handle(r, personScheme, operation(http.MethodPost, "/jobs", submitOperation, "Start a job, or only plan it"),
		func(ctx context.Context, in *struct {
			Key  string `header:"Idempotency-Key" required:"true" pattern:"^[!-~]{1,200}$" doc:"Repeating a key returns the same job"`
			Body api.Submission
		}) (api.Job, error) {
			id, err := b.submit(ctx, personIn(ctx), in.Key, in.Body)
			if err != nil {
				return api.Job{}, err
			}
			return b.findJob(ctx, personIn(ctx), id)
		})
	handle(r, personScheme, operation(http.MethodPost, "/uploads", "start-upload", "Announce a file for your jobs, and learn how much of it to send"),
		func(ctx context.Context, in *body[api.Upload]) (api.Received, error) {
			return b.startUpload(ctx, personIn(ctx), in.Body)
		})
	handle(r, personScheme, operation(http.MethodPut, "/uploads/{sha256}/{offset}", "send-chunk", "Send a file's next 2 MiB, or its end"),
		func(ctx context.Context, in *struct {
			SHA256  string `path:"sha256" pattern:"^[0-9a-f]{64}$"`
			Offset  int64  `path:"offset"`
			RawBody []byte
		}) (api.Received, error) {
			return b.addChunk(ctx, personIn(ctx), in.SHA256, in.Offset, in.RawBody)
		})
	handle(r, personScheme, operation(http.MethodGet, "/jobs", "list-jobs", "Your jobs, or your projects', newest first"),
		func(ctx context.Context, in *api.Listing) ([]api.Job, error) {
			return b.listJobs(ctx, personIn(ctx), *in)
		})
	handle(r, personScheme, operation(http.MethodGet, "/jobs/{id}/submission", "show-submission", "What you asked for in a job, to submit it again"),
		func(ctx context.Context, in *JobPath) (api.Submission, error) {
			return b.submission(ctx, personIn(ctx), in.ID)
		})
	handle(r, personScheme, operation(http.MethodGet, "/jobs/{id}", "show-job", "A job and its progress"),
		func(ctx context.Context, in *struct {
			JobPath
			Wait int `query:"wait_ms" minimum:"0" maximum:"25000" doc:"How long to wait for the job to end"`
		}) (api.Job, error) {
			return b.showJob(ctx, personIn(ctx), in.ID, time.Duration(in.Wait)*time.Millisecond)
		})
	handle(r, personScheme, operation(http.MethodGet, "/jobs/{id}/logs", "show-logs", "What a job's programs wrote to standard error"),
		func(ctx context.Context, in *struct {
			JobPath
			Skip int `query:"skip" minimum:"0" doc:"A page has 50 attempts' logs; this many come before it"`
		}) ([]api.Log, error) {
			return b.jobLogs(ctx, personIn(ctx), in.ID, in.Skip)
		})
	handle(r, personScheme, operation(http.MethodPost, "/jobs/{id}/cancel", "cancel-job", "Stop a job and remove what it wrote"),
		func(ctx context.Context, in *JobPath) (api.Job, error) { return b.cancelJob(ctx, personIn(ctx), in.ID) })

	handle(r, "", operation(http.MethodPost, "/agent/enrol", "agent-enrol", "Join a site with a one-time token"),
		func(ctx context.Context, in *body[api.Enrolment]) (api.Agent, error) { return b.enrol(ctx, in.Body) })
	handleAgent(r, "poll", "Wait for a task", b.poll)
	handleAgent(r, "beat", "Renew a lease", b.beat)
	handleAgent(r, "chunk", "Part of one of a leased task's files, as raw bytes", b.chunk)
	handleAgent(r, "credential", "A credential cut down to a leased task", b.credential)
	handleAgent(r, "room", "Set aside the cost of what an attempt is about to move", b.setAside)
	handleAgent(r, "finish", "End an attempt", b.finish)
	handleAgent(r, "closed", "Which of the jobs and feeds in a site's scratch have ended", b.closedFolders)
	return mux
}

func description() huma.Config {
	c := huma.DefaultConfig("Hansa broker", "1")
	c.OpenAPIPath = api.Prefix + "/openapi"
	c.DocsPath, c.SchemasPath, c.CreateHooks = "", "", nil // the docs page would load scripts from a CDN
	c.Components.SecuritySchemes = map[string]*huma.SecurityScheme{
		personScheme: {Type: "http", Scheme: "bearer", BearerFormat: "JWT", Description: "A person's access token, as `hansa token` prints it"},
		agentScheme:  {Type: "http", Scheme: "bearer", BearerFormat: "JWT", Description: "An agent's token, by client credentials"},
	}
	// Several packages have a Job, a Site or a Result.
	c.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", func(t reflect.Type, hint string) string {
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		name := huma.DefaultSchemaNamer(t, hint)
		if pkg := path.Base(t.PkgPath()); strings.HasPrefix(t.PkgPath(), "hansa/") && pkg != "api" {
			return pkg + "." + name
		}
		return name
	})
	c.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[mapreduce.Program](), reflect.TypeFor[programSchema]())
	c.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[config.Duration](), reflect.TypeFor[string]())
	c.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[config.Bytes](), reflect.TypeFor[string]())
	return c
}

type programSchema struct{}

func (programSchema) Schema(huma.Registry) *huma.Schema {
	text := &huma.Schema{Type: huma.TypeString}
	return &huma.Schema{
		Description: "builtin:NAME, a line for sh -c, or an argument vector",
		OneOf:       []*huma.Schema{text, {Type: huma.TypeArray, Items: text}},
	}
}
