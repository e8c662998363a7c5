//go:build lab && linux

package fleet

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"hansa/federation/job"
	"hansa/internal/signin"
	"hansa/test/idp"
	"hansa/test/lab"
)

// withSite starts a fleet with an agent at site a, which has one file.
func withSite(t *testing.T, moreSites, moreAgreements string) (f *Fleet, shared string) {
	f, listen := newFleet(t), get(FreeAddress())(t)
	site, agreement := Site("a", listen)
	shared = "sites:" + site + moreSites + "\nagreements:" + agreement + moreAgreements
	must(t, f.Configure(shared), f.Write("a/in/1", "x y x\n"), f.Start(t.Context(), f.Nodes[:]...))
	get(f.Agent(t.Context(), "a", listen))(t)
	return f, shared
}

func wantJob(t *testing.T, f *Fleet, output string) {
	t.Helper()
	client := get(f.Client(t.Context(), idp.User))(t)
	j := get(await(t.Context(), client, get(submit(t.Context(), client, wordCount("site://a/data/"+output, "site://a/data/in")))(t).ID))(t)
	if got, _ := os.ReadFile(f.Path("a", output, "part-00000")); j.State != job.Succeeded || string(got) != "x\t2\ny\t1\n" {
		t.Errorf("the job %s (%s) and wrote %q", j.State, j.Error, got)
	}
}

// underLoad does something while people sign in and a relying party checks their tokens. None gets a second try.
func underLoad(t *testing.T, f *Fleet, do func()) {
	ctx, stop := context.WithCancel(t.Context())
	verifier := signin.NewVerifier(f.HTTP, f.URL, signin.BrokerResource)
	var people sync.WaitGroup
	var counts [3]int
	var slowest [3]time.Duration
	for i := range counts {
		people.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				started := time.Now()
				token, err := f.SignIn(t.Context(), f.HTTP, idp.User)
				if err == nil {
					_, err = verifier.Verify(t.Context(), token.AccessToken)
				}
				if err != nil {
					t.Errorf("a sign-in failed: %v", err)
					return
				}
				counts[i], slowest[i] = counts[i]+1, max(slowest[i], time.Since(started))
			}
		})
	}
	defer func() {
		stop()
		people.Wait()
		if t.Logf("%v sign-ins, of which the slowest took %v", counts, slowest); counts[0] < 3 {
			t.Error("that was no load")
		}
	}()
	do()
}

func TestFaultsFailNoSignIn(t *testing.T) {
	objects := 10_000_000
	if testing.Short() {
		objects = 300_000
	}
	store := httptest.NewServer(endless(objects))
	defer store.Close()
	f, _ := withSite(t, fmt.Sprintf("\n  - {name: huge, cloud: aws, region: eu-west-1, jurisdiction: eu, aws: {endpoint: %q, sts_endpoint: %[1]q}, stores: [{url: 's3://huge/'}], prices: {egress: 0}}", store.URL),
		"\n  - {site: huge, who: {group: analysts}, allow: [read], role: 'arn:aws:iam::111122223333:role/Analyst'}")

	t.Run("RollingRestart", func(t *testing.T) {
		underLoad(t, f, func() {
			for _, n := range f.Nodes {
				var meanwhile sync.WaitGroup
				meanwhile.Go(n.Stop)
				wantJob(t, f, "during-"+n.Name)
				if meanwhile.Wait(); !n.ProcessState.Success() || strings.Contains(n.Log(), "cutting off") {
					t.Errorf("node %s did not stop cleanly: %v", n.Name, n.ProcessState)
				}
				must(t, f.Start(t.Context(), n))
				time.Sleep(2 * time.Second) // for the load balancer to see it
			}
		})
	})
	t.Run("KeyRollover", func(t *testing.T) {
		header := func() string {
			header, _, _ := strings.Cut(get(f.SignIn(t.Context(), f.HTTP, idp.User))(t).AccessToken, ".")
			return header
		}
		underLoad(t, f, func() {
			old := header()
			get(f.Operate(t.Context(), "keys", "rotate", "--in", "8s"))(t)
			eventually(t, "the new key sign", func() bool { time.Sleep(time.Second); return header() != old })
			wantJob(t, f, "rolled")
			time.Sleep(2 * time.Second)
		})
	})
	t.Run("HugeSurvey", func(t *testing.T) {
		underLoad(t, f, func() {
			client, plan, started := get(f.Client(t.Context(), idp.User))(t), wordCount("site://a/data/huge", "s3://huge/in/"), time.Now()
			plan.PlanOnly = true
			j := get(await(t.Context(), client, get(submit(t.Context(), client, plan))(t).ID))(t)
			if t.Logf("%d objects in %v", j.Objects, time.Since(started)); j.State != job.Succeeded || j.Objects != int64(objects) {
				t.Errorf("the survey %s: %s", j.State, j.Error)
			}
			time.Sleep(time.Second)
		})
	})
}

func TestFaultsNodesApart(t *testing.T) {
	f, shared := withSite(t, "", "")
	edit := func(n *Node, old, text string) {
		settings := string(get(os.ReadFile(f.Path(n.Name + ".yaml")))(t))
		must(t, f.Write(n.Name+".yaml", strings.Replace(settings, old, text, 1)))
	}
	t.Run("DoctorNamesWhatDiffers", func(t *testing.T) {
		if said := get(f.Operate(t.Context(), "doctor", "-c", "hansa.yaml"))(t); strings.Count(said, "the same") != 2 {
			t.Errorf("got %s", said)
		}
		edit(f.Nodes[1], "[read, write, run]", "[read]")
		eventually(t, "doctor fail", func() bool {
			said, err := f.Operate(t.Context(), "doctor", "-c", "hansa.yaml")
			return err != nil && strings.Contains(said, f.Nodes[1].Address) && strings.Count(said, "the same") == 1 && strings.Contains(said, "differ in agreements")
		})
		must(t, f.Configure(shared))
	})
	t.Run("EachServesOneThing", func(t *testing.T) {
		for i, only := range []struct{ serve, unused string }{{"tokens", "/broker?"}, {"broker", "/sts?"}} {
			f.Nodes[i].Kill()
			edit(f.Nodes[i], "listen:", "serve: "+only.serve+"\nlisten:")
			edit(f.Nodes[i], only.unused, "/none?")
		}
		must(t, f.Start(t.Context(), f.Nodes[:]...))
		time.Sleep(3 * time.Second) // for the load balancer to see who has what
		wantJob(t, f, "apart")
		if status := f.Status(t.Context(), "http://"+f.Nodes[1].Address+idp.MetadataPath); status != http.StatusServiceUnavailable {
			t.Errorf("the broker's node answers for the token service with %d", status)
		}
	})
	t.Run("Metrics", func(t *testing.T) {
		_, text := fetch(t, f.HTTP, "http://"+f.Nodes[1].Metrics+"/metrics")
		for _, want := range []string{`hansa_agents_live{site="a"} 1`, `hansa_requests_total{service="broker",code="200"}`, "hansa_database_up 1", "process_resident_memory_bytes"} {
			if !strings.Contains(text, want) {
				t.Errorf("no %s in\n%s", want, text)
			}
		}
		check := exec.CommandContext(t.Context(), lab.Cached("deploy/debian/usr/bin/promtool"), "check", "metrics")
		check.Stdin = strings.NewReader(text)
		const onlyAdvice = 3
		if said, err := check.CombinedOutput(); err != nil && check.ProcessState.ExitCode() != onlyAdvice {
			t.Errorf("promtool: %v\n%s", err, said)
		}
		if status, _ := fetch(t, f.HTTP, f.URL+"/metrics"); status != http.StatusNotFound {
			t.Errorf("the public gets %d for the metrics", status)
		}
	})
	t.Run("ReadyOnlyWithADatabase", func(t *testing.T) {
		f.Postgres.Crash()
		node := "http://" + f.Nodes[0].Address
		if ready, alive := f.Status(t.Context(), node+"/readyz"), f.Status(t.Context(), node+"/healthz"); ready != http.StatusServiceUnavailable || alive != http.StatusOK {
			t.Errorf("ready %d, alive %d", ready, alive)
		}
	})
}
