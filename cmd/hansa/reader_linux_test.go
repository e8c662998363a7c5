package main

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"hansa/internal/network"
	"hansa/internal/signin"
	"hansa/test/idp"
	"hansa/test/lab"
)

// A reader follows a page's examples in order, as they are written but for its swaps.
type reader struct {
	*testing.T
	blocks []block
	swaps  map[string]string // a placeholder or example address, and what to type for it
	env    []string
	tls    string // a folder with cert.pem and key.pem, which every machine trusts
	http   *http.Client
}

// read opens a page. The test fails unless it follows every example but the last few.
func read(t *testing.T, page string, leaving int) *reader {
	t.Parallel()
	r := &reader{T: t, blocks: blocksOf(t, page), swaps: map[string]string{}, tls: t.TempDir()}
	cert, _, err := lab.WriteCertificate(r.tls)
	must(t, err)
	r.http, err = network.Loopback(cert)
	must(t, err)
	r.env = []string{"PATH=" + os.Getenv("PATH"), "SSL_CERT_FILE=" + cert, "HANSA_LOOPBACK_ONLY=1", "AWS_EC2_METADATA_DISABLED=true"}
	t.Cleanup(func() {
		if !t.Failed() && len(r.blocks) != leaving {
			t.Errorf("%d examples were not followed, want %d: %v", len(r.blocks), leaving, r.blocks)
		}
	})
	return r
}

// A machine is a working folder and an empty home.
type machine struct {
	*reader
	dir, home string
}

func (r *reader) machine() machine { return machine{r, r.TempDir(), r.TempDir()} }

// server returns a machine with a certificate, and has its address stand for an example's.
func (r *reader) server(example string) machine {
	m := r.machine()
	port, err := idp.FreePort()
	must(r.T, err, os.CopyFS(m.dir, os.DirFS(r.tls)))
	r.swaps[example] = "https://127.0.0.1:" + port
	return m
}

func (m machine) path(name string) string { return filepath.Join(m.dir, name) }

func (m machine) write(name, text string) {
	must(m.T, os.MkdirAll(filepath.Dir(m.path(name)), 0o755), os.WriteFile(m.path(name), []byte(text), 0o644))
}

func (r *reader) take() block {
	if len(r.blocks) == 0 {
		r.Fatal("the page has no more examples")
	}
	b := r.blocks[0]
	r.blocks = r.blocks[1:]
	return b
}

func (r *reader) swap(text string) string {
	var pairs []string
	for example, actual := range r.swaps {
		pairs = append(pairs, example, actual)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// follow takes the next example, and returns what its commands printed. A file starts with its name, in a comment.
func (m machine) follow(says ...string) string {
	m.Helper()
	b := m.take()
	if m.Log(b.where); b.language == "yaml" {
		name, _, _ := strings.Cut(strings.TrimPrefix(b.text, "# "), "\n")
		m.write(name, m.swap(b.text))
		return ""
	}
	return m.run(b.text, says...)
}

// run types a script's commands one by one, and wants each of says in what they print.
func (m machine) run(script string, says ...string) (stdout string) {
	m.Helper()
	script = m.swap(script)
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	must(m.T, err)
	var stderr strings.Builder
	for _, statement := range file.Stmts {
		line := script[statement.Pos().Offset():statement.End().Offset()]
		switch {
		case strings.HasPrefix(line, "hansa serve"), strings.HasPrefix(line, "hansa agent"):
			m.start(line, "msg=ready")
		case strings.HasPrefix(line, "hansa login"):
			m.signIn(line)
		default:
			cmd := m.command(line)
			cmd.Stdin, cmd.Stderr = strings.NewReader(idp.Password+"\n"), &stderr
			out, err := cmd.Output()
			if stdout += string(out); err != nil {
				m.Fatalf("%s: %v\n%s%s", line, err, out, &stderr)
			}
		}
	}
	for _, want := range says {
		if !strings.Contains(stdout+stderr.String(), want) {
			m.Fatalf("%s\nshould print %q, but printed:\n%s%s", script, want, stdout, &stderr)
		}
	}
	return stdout
}

func (m machine) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(m.Context(), "sh", "-c", line)
	cmd.Dir, cmd.Env = m.dir, append([]string{"HOME=" + m.home}, m.env...)
	return cmd
}

// start leaves a command running, once it has said something.
func (m machine) start(line, says string) *idp.Process {
	log := filepath.Join(m.TempDir(), "log")
	cmd := m.command("exec " + line)
	cmd.Cancel = nil // Stop lets it end in order
	p, err := idp.Start(m.Context(), cmd, log, func() bool {
		said, _ := os.ReadFile(log)
		return regexp.MustCompile(says).Match(said)
	})
	must(m.T, err)
	m.Cleanup(p.Stop)
	return p
}

// signIn opens the link that a login prints, as ana.
func (m machine) signIn(line string) {
	const link = `(http\S+user_code=\S+)\n`
	p := m.start(line, link)
	must(m.T, signin.FillForm(m.Context(), m.http, regexp.MustCompile(link).FindStringSubmatch(p.Log())[1], "ana", idp.Password))
	_ = p.Await(m.Context(), func() bool { return false }) // it ends by itself
	if !strings.Contains(p.Log(), "Signed in") {
		m.Fatal(p.Log())
	}
}

// settle waits until the running server has taken in its changed settings, as it has before a person's next step.
func (m machine) settle() {
	m.run("(for try in $(seq 600); do hansa doctor --config hansa.yaml && exit; sleep 0.2; done; exit 1)")
}

// lastLine is where a command prints a token.
func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndex(text, "\n")+1:]
}
