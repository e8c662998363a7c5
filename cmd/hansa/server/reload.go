package server

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"strings"
	"time"

	"hansa/internal/wait"
)

const (
	watchEvery = 500 * time.Millisecond
	// retryEvery is for settings that are wrong, which a file that was never read might put right.
	retryEvery = 5 * time.Second
)

// stamp changes whenever one of the files that the settings came from does.
func (s *Settings) stamp() string {
	var stamp strings.Builder
	for _, path := range append([]string{s.Path}, s.Tokens.Paths...) {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&stamp, path, info.Size(), info.ModTime())
		}
	}
	return stamp.String()
}

// changedSince reports whether a file may be newer than what was read of it.
func (s *Settings) changedSince(read time.Time) bool {
	for _, path := range append([]string{s.Path}, s.Tokens.Paths...) {
		if info, err := os.Stat(path); err == nil && info.ModTime().After(read) && info.ModTime().Before(time.Now()) {
			return true
		}
	}
	return false
}

// watch applies changes to the settings' files, and keeps the last good version.
func (s *Server) watch(ctx context.Context) {
	applied := s.Settings
	var seen, complaint string
	var failed time.Time
	tried := applied.loadedStamp
	for wait.Sleep(ctx, watchEvery) {
		stamp := applied.stamp()
		settled := stamp == seen // half a file can be valid, so wait for the writer to finish
		if seen = stamp; !settled || stamp == tried && (complaint == "" || time.Since(failed) < retryEvery) {
			continue
		}
		next, err := Load(s.Settings.Path)
		if err == nil && s.sts != nil {
			err = s.sts.Reload(s.tokenSettings(next))
		}
		if err != nil {
			if stamp != tried || err.Error() != complaint {
				s.Log.Error("the changed settings are wrong; keeping the last good ones", "error", err)
			}
			tried, complaint, failed = stamp, err.Error(), time.Now()
			continue
		}
		if s.apply(next); s.broker != nil {
			s.broker.Reload(&next.Config)
		}
		applied, tried, complaint = next, next.loadedStamp, ""
		s.Log.Info("reloaded the settings")
		s.warn(next)
		if !reflect.DeepEqual(next.Node, s.Settings.Node) {
			s.Log.Warn("changes to the node's own settings, such as url, listen and database, take a restart")
		}
	}
}

func (s *Server) warn(c *Settings) {
	for _, warning := range c.Tokens.Warnings {
		s.Log.Warn(warning)
	}
}
