package api

import "context"

// MaxFolders is how many one question may name.
const MaxFolders = 1000

// Folders are some jobs' and feeds' folders in a site's scratch.
type Folders struct {
	Jobs  []string `json:"jobs,omitempty" maxItems:"1000"`
	Feeds []string `json:"feeds,omitempty" maxItems:"1000"`
}

// Closed returns those of the jobs that have ended and cleaned up, and of the feeds that were removed.
func (c Client) Closed(ctx context.Context, f Folders) (Folders, error) {
	return post[Folders](ctx, c, "/agent/closed", f)
}
