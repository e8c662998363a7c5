// Package idp runs the hansa binary as a token service, with other programs beside it,
// for the tests of real relying parties and for the benchmark.
package idp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"hansa/internal/network"
	"hansa/test/lab"
)

// The account that a Server starts with, and the path of its metadata.
const (
	User         = "ana"
	Password     = "correct horse"
	Email        = "ana@example.org"
	MetadataPath = "/FederationMetadata/2007-06/FederationMetadata.xml"
)

// Build compiles a package of this module into dir, and returns the program.
func Build(ctx context.Context, dir, pkg, tags string) (string, error) {
	program := filepath.Join(dir, filepath.Base(pkg)+tags)
	_, err := Output(exec.CommandContext(ctx, "go", "build", "-tags", tags, "-o", program, "hansa/"+pkg))
	return program, err
}

// Output runs a command and returns its standard output, or an error with all that it said.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%v: %w\n%s%s", cmd.Args, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// FreePort returns a port on loopback that was free just now.
func FreePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

// A Process is a server that is running.
type Process struct {
	*exec.Cmd
	LogFile string
	exited  chan struct{}
}

// Start starts cmd, and waits until ready.
func Start(ctx context.Context, cmd *exec.Cmd, logFile string, ready func() bool) (*Process, error) {
	log, err := os.Create(logFile)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{cmd, logFile, make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, lab.EndWithParent(syscall.SIGTERM)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // the log says more than the status
		close(p.exited)
	}()
	if err := p.Await(ctx, ready); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

// Await waits until done, for as long as the process lives and up to three minutes.
func (p *Process) Await(ctx context.Context, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for !done() {
		select {
		case <-time.After(5 * time.Millisecond):
			continue
		case <-p.exited:
		case <-ctx.Done():
		}
		log := p.Log()
		return fmt.Errorf("%s ended or is not ready; its log ends:\n%s", p.Path, log[max(0, len(log)-3000):])
	}
	return nil
}

// Log returns all that the process has said.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.LogFile)
	return string(text)
}

// Stop ends the process and waits for it.
func (p *Process) Stop() {
	_ = p.Process.Signal(syscall.SIGTERM)
	defer time.AfterFunc(20*time.Second, func() { _ = p.Process.Kill() }).Stop()
	<-p.exited
}

// Listening returns a test of whether something listens on a port of loopback.
func Listening(port string) func() bool {
	return func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	}
}

// A Server is `hansa serve` with one account.
type Server struct {
	*Process
	Program, Dir, URL string
	CAFile            string
	HTTP              *http.Client // trusts it, and dials only loopback
}

// New sets a server up in dir, at a URL with the scheme http or https, and does not start it.
func New(ctx context.Context, program, dir, scheme string) (*Server, error) {
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	s := &Server{Program: program, Dir: dir, URL: scheme + "://127.0.0.1:" + port}
	if s.CAFile, _, err = lab.WriteCertificate(dir); err != nil {
		return nil, err
	}
	if s.HTTP, err = network.Loopback(s.CAFile); err != nil {
		return nil, err
	}
	for _, args := range [][]string{
		{"init", "--url", s.URL}, {"users", "add", User, "--group", "staff,analysts"}, {"users", "set", User, "mail=" + Email, "displayName=Ana <Ñ> & Co"},
	} {
		if _, err := s.Operate(ctx, Password, args...); err != nil {
			return nil, err
		}
	}
	settings, err := os.ReadFile(filepath.Join(dir, "hansa.yaml"))
	return s, errors.Join(err, s.Write("hansa.yaml", string(settings)+"ca: cert.pem\n"), os.Mkdir(filepath.Join(dir, "trusts"), 0o755))
}

// Write puts a file in the server's folder.
func (s *Server) Write(name, text string) error {
	return os.WriteFile(filepath.Join(s.Dir, name), []byte(text), 0o644)
}

// Command returns hansa with some arguments, to be run in the server's folder.
func (s *Server) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.Program, args...)
	cmd.Dir, cmd.Env = s.Dir, []string{"PATH=/usr/bin:/bin", "HANSA_LOOPBACK_ONLY=1", "HANSA_HOME=" + filepath.Join(s.Dir, "home")}
	return cmd
}

// Operate runs an operator's command.
func (s *Server) Operate(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := s.Command(ctx, args...)
	cmd.Stdin = strings.NewReader(stdin + "\n")
	return Output(cmd)
}

// Start serves until Stop.
func (s *Server) Start(ctx context.Context) (err error) {
	log := &Process{LogFile: filepath.Join(s.Dir, "hansa.log")}
	s.Process, err = Start(ctx, s.Command(context.WithoutCancel(ctx), "serve"), log.LogFile, func() bool { return strings.Contains(log.Log(), "msg=ready") })
	return err
}

// Change does something to the settings, and waits until the server has taken them up.
func (s *Server) Change(ctx context.Context, do func() error) error {
	const reloaded = "reloaded the settings"
	before := strings.Count(s.Log(), reloaded)
	if err := do(); err != nil {
		return err
	}
	if _, err := s.Operate(ctx, "", "check"); err != nil {
		return err
	}
	return s.Await(ctx, func() bool { return strings.Count(s.Log(), reloaded) > before })
}
