package dbtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"hansa/internal/database"
)

// Postgres is a real server of a test's own, on a Unix socket.
type Postgres struct {
	dir, bin string
	attr     *syscall.SysProcAttr
	server   *exec.Cmd
}

// NewPostgres starts a server with these databases, beside the one called postgres.
func NewPostgres(ctx context.Context, databases ...string) (p *Postgres, err error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(found) == 0 {
		return nil, errors.New("PostgreSQL is not installed; run test/lab/install.sh")
	}
	p = &Postgres{bin: found[len(found)-1], attr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}}
	// A test's own folder is closed to other users, and too long for a socket.
	if p.dir, err = os.MkdirTemp("", "hansa-pg"); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		const nobody = 65534
		p.attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		err = os.Chown(p.dir, nobody, nobody)
	}
	if err = errors.Join(err, p.run("initdb", "-D", "data", "-U", "hansa", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")); err == nil {
		err = p.Start(ctx)
	}
	for i := 0; i < len(databases) && err == nil; i++ {
		err = p.run("createdb", "-h", p.dir, "-U", "hansa", databases[i])
	}
	if err != nil {
		p.Remove()
		return nil, err
	}
	return p, nil
}

func (p *Postgres) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), filepath.Join(p.bin, name), args...)
	cmd.Dir, cmd.SysProcAttr = p.dir, p.attr
	return cmd
}

func (p *Postgres) run(name string, args ...string) error {
	if out, err := p.command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, out)
	}
	return nil
}

// Socket returns the path on which it listens.
func (p *Postgres) Socket() string { return filepath.Join(p.dir, ".s.PGSQL.5432") }

// Source returns the URL of one of its databases.
func (p *Postgres) Source(name string) string { return "postgres://hansa@/" + name + "?host=" + p.dir }

// Start starts it again after a Crash.
func (p *Postgres) Start(ctx context.Context) error {
	p.server = p.command("postgres", "-D", "data", "-F", "-k", p.dir, "-h", "", "-N", "200")
	if err := p.server.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		db, err := database.Open(ctx, p.Source("postgres"))
		if err == nil {
			return db.Close()
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("PostgreSQL did not start: %w", err)
		}
	}
}

// Crash stops it with no checkpoint, so that it has to recover.
func (p *Postgres) Crash() {
	if p.server != nil && p.server.Process != nil {
		_ = p.server.Process.Signal(syscall.SIGQUIT)
		_ = p.server.Wait()
	}
}

// Remove stops it for good.
func (p *Postgres) Remove() {
	p.Crash()
	_ = os.RemoveAll(p.dir)
}
