package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"hansa/federation/api"
	"hansa/internal/database/dbtest"
	"hansa/internal/network"
	"hansa/internal/signin"
	"hansa/test/idp"
	"hansa/test/lab"
)

// A Fleet is two nodes, their database and their load balancer.
type Fleet struct {
	Program, Dir, URL string
	HTTP              *http.Client
	Postgres          *dbtest.Postgres
	Nodes             [2]*Node
	Front             *Link // all who come to URL
	Daemons           []*Daemon
	// Direct has Configure lead the nodes to the database with no Link between.
	Direct bool

	stops []func()
}

// A Node is one `hansa serve`.
type Node struct {
	*Daemon
	Address, Metrics string
	Database         *Link
}

// A Daemon is a program that can be started again. It has a log for each start.
type Daemon struct {
	*idp.Process
	Name    string
	Wrapper []string // runs it
	fleet   *Fleet
	args    []string
	starts  int
}

// Start starts the daemon, and waits until it is ready.
func (d *Daemon) Start(ctx context.Context) error {
	d.starts++
	log := &idp.Process{LogFile: d.fleet.Path(fmt.Sprintf("%s.%d.log", d.Name, d.starts))}
	cmd := d.fleet.command(context.WithoutCancel(ctx), slices.Concat(d.Wrapper, []string{d.fleet.Program}, d.args))
	started, err := idp.Start(ctx, cmd, log.LogFile, func() bool { return strings.Contains(log.Log(), "msg=ready") })
	if err == nil {
		d.Process = started
	}
	return err
}

// Kill is kill -9.
func (d *Daemon) Kill() {
	if d.Process != nil {
		_ = d.Process.Process.Kill()
		d.Stop()
	}
}

// New sets a fleet up in dir, with one account, and starts all but the nodes. Call Close even after an error.
func New(ctx context.Context, program, dir string) (f *Fleet, err error) {
	f = &Fleet{Program: program, Dir: dir}
	cert, key, err := lab.WriteCertificate(dir)
	if err != nil {
		return f, err
	}
	if f.HTTP, err = network.Loopback(cert); err != nil {
		return f, err
	}
	if f.Postgres, err = dbtest.NewPostgres(ctx, "sts", "broker"); err != nil {
		return f, err
	}
	f.stops = append(f.stops, f.Postgres.Remove)
	for i, name := range []string{"one", "two"} {
		n := &Node{Daemon: f.Daemon(name, "serve", "-c", name+".yaml")}
		var errs [3]error
		n.Address, errs[0] = FreeAddress()
		n.Metrics, errs[1] = FreeAddress()
		n.Database, errs[2] = f.Link("unix", f.Postgres.Socket())
		if f.Nodes[i], err = n, errors.Join(errs[:]...); err != nil {
			return f, err
		}
	}
	if err := f.balance(ctx, cert, key); err != nil {
		return f, err
	}
	if err := f.Configure(""); err != nil {
		return f, err
	}
	if _, err := f.Operate(ctx, "init"); err != nil {
		return f, err
	}
	_, err = f.Operate(ctx, "users", "add", idp.User, "--group", "analysts")
	return f, err
}

// FreeAddress returns one on loopback that was free just now.
func FreeAddress() (string, error) {
	port, err := idp.FreePort()
	return "127.0.0.1:" + port, err
}

// balance starts HAProxy with the settings that Hansa ships.
func (f *Fleet) balance(ctx context.Context, cert, key string) error {
	address, err := FreeAddress()
	if err != nil {
		return err
	}
	root, err := Checkout(ctx)
	if err = errors.Join(err, os.Link(key, cert+".key")); err != nil {
		return err
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "/usr/sbin/haproxy", "-db", "-n", "4000", "-f", filepath.Join(root, "deploy", "haproxy.cfg"))
	cmd.Env = []string{"HANSA_BIND=" + address, "HANSA_PEM=" + cert, "HANSA_ONE=" + f.Nodes[0].Address, "HANSA_TWO=" + f.Nodes[1].Address}
	balancer, err := idp.Start(ctx, cmd, f.Path("haproxy.log"), idp.Listening(strings.TrimPrefix(address, "127.0.0.1:")))
	if err != nil {
		return err
	}
	f.stops = append(f.stops, balancer.Stop)
	if f.Front, err = f.Link("tcp", address); err == nil {
		f.URL = "https://" + f.Front.Addr().String()
	}
	return err
}

// Checkout returns the folder of Hansa's source.
func Checkout(ctx context.Context) (string, error) {
	root, err := idp.Output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}"))
	return strings.TrimSpace(root), err
}

// Link returns a link to a server, which lasts as long as the fleet.
func (f *Fleet) Link(network, address string) (*Link, error) {
	l, err := newLink(network, address)
	if err == nil {
		f.stops = append(f.stops, func() { _ = l.Close() })
	}
	return l, err
}

// Daemon returns one that is not started.
func (f *Fleet) Daemon(name string, args ...string) *Daemon {
	d := &Daemon{Name: name, fleet: f, args: args}
	f.Daemons = append(f.Daemons, d)
	return d
}

// Close stops everything.
func (f *Fleet) Close() {
	for _, d := range f.Daemons {
		d.Kill()
	}
	for _, stop := range slices.Backward(f.stops) {
		stop()
	}
}

// Path returns that of a file in the fleet's folder.
func (f *Fleet) Path(names ...string) string { return filepath.Join(f.Dir, filepath.Join(names...)) }

// Write puts a file there.
func (f *Fleet) Write(name, text string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(f.Path(name)), 0o755), os.WriteFile(f.Path(name), []byte(text), 0o644))
}

// Configure writes the nodes' settings, and hansa.yaml for the operator, around what they share.
func (f *Fleet) Configure(shared string) error {
	shared = fmt.Sprintf("url: %q\nbehind_proxy: true\nca: cert.pem\njurisdiction: eu\n%s\n", f.URL, shared)
	databases := fmt.Sprintf("database: {sts: %q, broker: %q}\n", f.Postgres.Source("sts"), f.Postgres.Source("broker"))
	err := f.Write("hansa.yaml", shared+databases)
	for _, n := range f.Nodes {
		if !f.Direct {
			databases = fmt.Sprintf("database: {sts: '%[1]ssts%[2]s', broker: '%[1]sbroker%[2]s'}\n", "postgres://hansa@"+n.Database.Addr().String()+"/", "?sslmode=disable")
		}
		err = errors.Join(err, f.Write(n.Name+".yaml", shared+fmt.Sprintf("listen: %q\nmetrics: %q\n", n.Address, n.Metrics)+databases))
	}
	return err
}

// Start starts some nodes, and waits until the load balancer leads to both services.
func (f *Fleet) Start(ctx context.Context, nodes ...*Node) error {
	for _, n := range nodes {
		if err := n.Start(ctx); err != nil {
			return err
		}
	}
	return nodes[0].Await(ctx, func() bool {
		return f.Status(ctx, f.URL+"/readyz") == http.StatusOK && f.Status(ctx, f.URL+api.Prefix+"/openapi.json") == http.StatusOK
	})
}

// Status returns that of a GET, or 0.
func (f *Fleet) Status(ctx context.Context, url string) int {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0
	}
	resp, err := f.HTTP.Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func (f *Fleet) command(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env = f.Dir, []string{"PATH=/usr/bin:/bin", "HANSA_LOOPBACK_ONLY=1", "HANSA_HOME=" + f.Path("home")}
	return cmd
}

// Operate runs an operator's command, and gives it the account's password if it asks.
func (f *Fleet) Operate(ctx context.Context, args ...string) (string, error) {
	cmd := f.command(ctx, append([]string{f.Program}, args...))
	cmd.Stdin = strings.NewReader(idp.Password + "\n")
	said, err := idp.Output(cmd)
	return strings.TrimSpace(said), err
}

// SignIn goes through the pages and the exchange of a code, with no second try.
func (f *Fleet) SignIn(ctx context.Context, hc *http.Client, user string) (*oauth2.Token, error) {
	return signin.Browser(ctx, hc, f.URL, func(page string) error { return signin.FillForm(ctx, hc, page, user, idp.Password) })
}

// Client signs someone in to the broker's API.
func (f *Fleet) Client(ctx context.Context, user string) (api.Client, error) {
	token, err := f.SignIn(ctx, f.HTTP, user)
	return api.Client{Server: f.URL, HTTP: &http.Client{Transport: &oauth2.Transport{Source: oauth2.StaticTokenSource(token), Base: f.HTTP.Transport}}}, err
}

// Agent enrols and starts one for a directory site, whose data is in the folder of its name.
func (f *Fleet) Agent(ctx context.Context, site, listen string, wrapper ...string) (*Daemon, error) {
	token, err := f.Operate(ctx, "sites", "enrol", site)
	if err = errors.Join(err, os.MkdirAll(f.Path(site), 0o755), f.Write(site+".yaml",
		fmt.Sprintf("{server: %q, ca: cert.pem, state: %s-state, listen: %q, programs: builtin, directories: {data: %[2]s}}", f.URL, site, listen))); err != nil {
		return nil, err
	}
	d := f.Daemon(site, "agent", "-c", site+".yaml", "--token", token)
	d.Wrapper = wrapper
	err = d.Start(ctx)
	d.args = d.args[:3]
	return d, err
}

// Site returns the settings of a directory site at an address, for the lists of sites and of agreements.
func Site(name, address string) (site, agreement string) {
	return fmt.Sprintf("\n  - {name: %s, cloud: directory, jurisdiction: eu, address: 'http://%s', stores: [{url: 'site://%[1]s/data/'}], prices: {egress: 0.09, compute: 0.01, storage: 0}}", name, address),
		fmt.Sprintf("\n  - {site: %s, who: {group: analysts}, allow: [read, write, run]}", name)
}
