package portal

import (
	"context"
	"net/http"

	"hansa/federation/api"
)

func (v *visit) feeds() error {
	feeds, err := v.broker.Feeds(v.ctx)
	if err != nil {
		return err
	}
	return v.show(page{Template: "feeds", Title: "Feeds", Live: len(feeds) > 0, Data: feeds})
}

func (v *visit) changeFeed() error {
	change := map[string]func(context.Context, string) (api.Feed, error){
		"pause": v.broker.PauseFeed, "resume": v.broker.ResumeFeed, "remove": v.broker.RemoveFeed,
	}[v.r.PathValue("verb")]
	if change == nil {
		return &api.Error{Status: http.StatusNotFound, Message: "A feed can be paused, resumed or removed."}
	}
	if _, err := change(v.ctx, v.r.PathValue("feed")); err != nil {
		return err
	}
	return v.redirect("feeds")
}
