package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/internal/nodes"
	"hansa/internal/seal"
	"hansa/internal/wait"
)

// ownKeys are the settings in which nodes may differ.
var ownKeys = []string{"listen", "tls", "behind_proxy", "ca", "state", "master_key", "database", "agents", "serve", "metrics", "drain", "log"}

// release is set by deploy/release.sh.
var release string

// Version names this build of Hansa.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}

// digests returns one for each shared key of the main file, and one for each other file.
func (s *Settings) digests() map[string]string {
	digests := map[string]string{}
	var keys map[string]any
	if _, err := config.Load(s.Path, &keys); err == nil {
		for key, value := range keys {
			if text, _ := json.Marshal(value); !slices.Contains(ownKeys, key) {
				digests[key] = fmt.Sprintf("%.8x", sha256.Sum256(text))
			}
		}
	}
	main, _ := filepath.Abs(s.Path)
	for _, path := range s.Tokens.Paths {
		path, _ = filepath.Abs(path)
		name, _ := filepath.Rel(filepath.Dir(main), path)
		if text, err := os.ReadFile(path); err == nil && path != main && !slices.Contains(s.Tokens.Secrets, path) {
			digests[filepath.ToSlash(name)] = fmt.Sprintf("%.8x", sha256.Sum256(text))
		}
	}
	return digests
}

func describe(settings map[string]string, box *seal.Box) nodes.Node {
	settings = maps.Clone(settings)
	settings["the master key"] = box.Fingerprint()
	return nodes.Node{Version: Version(), Settings: settings}
}

// apply makes settings the node's own. Their digests are taken now, as their files may go on to change.
func (s *Server) apply(c *Settings) {
	c.digest = c.digests()
	s.applied.Store(c)
}

// announce keeps the node in its databases' lists, with the settings that it has applied.
func (s *Server) announce(ctx context.Context) {
	host, _ := os.Hostname() // only a label
	id := rand.Text()
	var node nodes.Node
	var told *Settings
	var last time.Time
	for ; ctx.Err() == nil; wait.Sleep(ctx, time.Second) {
		if applied := s.applied.Load(); applied != told || time.Since(last) >= nodes.Pulse {
			node, told, last = describe(applied.digest, s.box), applied, time.Now()
			node.ID, node.Name = id, fmt.Sprintf("%s (%s)", host, s.Listener.Addr())
			for _, db := range s.databases() {
				if err := node.Present(ctx, db); err != nil && ctx.Err() == nil {
					s.Log.Error("the database does not answer", "error", err)
				}
			}
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	for _, db := range s.databases() {
		_ = node.Leave(ctx, db) // failing that, it is forgotten in a minute
	}
}

// A Peer is a running node, with the names of whatever it has otherwise than these settings.
type Peer struct {
	nodes.Node
	Differs []string `json:"differs"`
}

// Peers lists the nodes that use this one's databases.
func (s *Settings) Peers(ctx context.Context) (peers []Peer, err error) {
	box, err := s.Box()
	if err != nil {
		return nil, err
	}
	own := describe(s.digests(), box)
	for _, source := range s.sources() {
		err := s.WithDatabase(ctx, source, func(db *database.DB) error {
			running, err := nodes.List(ctx, db)
			for _, n := range running {
				if !slices.ContainsFunc(peers, func(p Peer) bool { return p.ID == n.ID }) {
					peers = append(peers, Peer{n, n.Differences(own)})
				}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return peers, nil
}

// sources returns the databases that this node uses.
func (s *Settings) sources() []string {
	switch s.Serve {
	case onlyTokens:
		return []string{s.Database.STS}
	case onlyBroker:
		return []string{s.Database.Broker}
	}
	return []string{s.Database.STS, s.Database.Broker}
}
