//go:build lab

package dbtest

import "testing"

func init() { engines = append(engines, engine{"postgres", startPostgres}) }

func startPostgres(t *testing.T) string {
	t.Helper()
	server, err := NewPostgres(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Remove)
	return server.Source("postgres")
}
