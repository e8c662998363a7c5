package broker

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"hansa/federation/api"
)

// FeedPath is exported only because the router fills it in by reflection.
type FeedPath struct {
	Name string `path:"name" pattern:"^[a-z0-9-]{1,63}$" patternDescription:"a feed's name or id"`
}

func (r router) feedRoutes() {
	handle(r, personScheme, operation(http.MethodPost, "/jobs/{id}/resume", "resume-job", "Let a job go on that waits for an approval or a budget"),
		func(ctx context.Context, in *struct {
			JobPath
			Body *api.Resumption
		}) (api.Job, error) {
			return r.resumeJob(ctx, personIn(ctx), in.ID, *cmp.Or(in.Body, new(api.Resumption)))
		})
	handle(r, personScheme, operation(http.MethodPost, "/feeds", "add-feed", "Run a job on a schedule, on data that keeps arriving"),
		func(ctx context.Context, in *body[api.NewFeed]) (api.Feed, error) {
			return r.addFeed(ctx, personIn(ctx), in.Body)
		})
	handle(r, personScheme, operation(http.MethodGet, "/feeds", "list-feeds", "The feeds of you and your projects"),
		func(ctx context.Context, _ *struct{}) ([]api.Feed, error) { return r.listFeeds(ctx, personIn(ctx)) })
	handle(r, personScheme, operation(http.MethodGet, "/feeds/{name}", "show-feed", "A feed and its progress"),
		func(ctx context.Context, in *FeedPath) (api.Feed, error) {
			return r.showFeed(ctx, personIn(ctx), in.Name)
		})
	handle(r, personScheme, operation(http.MethodGet, "/feeds/{name}/history", "show-feed-history", "A feed's load and sites, to simulate"),
		func(ctx context.Context, in *FeedPath) (api.FeedHistory, error) {
			return r.feedHistory(ctx, personIn(ctx), in.Name)
		})
	handle(r, personScheme, operation(http.MethodPost, "/feeds/{name}/edit", "edit-feed", "Change a feed, and keep its record"),
		func(ctx context.Context, in *struct {
			FeedPath
			Body api.FeedEdit
		}) (api.Feed, error) {
			for {
				if f, err := r.editFeed(ctx, personIn(ctx), in.Name, in.Body); !errors.Is(err, errOvertaken) {
					return f, err
				}
			}
		})
	for action, summary := range map[string]string{
		"pause": "Start no more of a feed's jobs", "resume": "Let a feed catch up, or try again now", "remove": "End a feed, and delete what it holds",
	} {
		handle(r, personScheme, operation(http.MethodPost, "/feeds/{name}/"+action, action+"-feed", summary),
			func(ctx context.Context, in *FeedPath) (api.Feed, error) {
				return r.changeFeed(ctx, personIn(ctx), in.Name, action)
			})
	}
}
