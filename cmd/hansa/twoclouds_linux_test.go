//go:build lab

package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"hansa/test/lab"
)

func TestGuideTwoClouds(t *testing.T) {
	r := read(t, "docs/two-clouds.md", 0)
	ana, operator := r.analyst(), r.server("https://sso.example.org")
	ana.write("sample/a", sampleText)
	ana.follow(sampleCounts)

	// The lab's clouds need the server before they start, so its example comes early.
	withOwnKeys := r.take()
	operator.follow()
	issuer := lab.Issuer{URL: r.swap("https://sso.example.org/adfs"), CAFile: operator.path("cert.pem")}
	amazon, err := lab.StartAWS(t.Context(), t.TempDir(), issuer, "eu-logs", "eu-results", "hansa-eu")
	must(t, err)
	t.Cleanup(func() { _ = amazon.Close() })
	google, err := lab.StartGCP(t.Context(), "", issuer, "us-logs", "hansa-us")
	must(t, err)
	t.Cleanup(func() { _ = google.Close() })
	for bucket, cloud := range map[string]*lab.Cloud{"eu-logs": amazon, "us-logs": google} {
		store, err := cloud.Admin(t.Context(), bucket)
		must(t, err)
		must(t, store.Create(t.Context(), "2027/01", strings.NewReader(sampleText), int64(len(sampleText))))
	}
	const bothCounts = "herring\t2\nsalt\t4\n"

	key, err := amazon.AdminCredential(t.Context())
	must(t, err)
	token, err := google.AdminCredential(t.Context())
	must(t, err)
	keyless := slices.Clone(r.env)
	r.env = append(r.env, "AWS_ACCESS_KEY_ID="+key.KeyID, "AWS_SECRET_ACCESS_KEY="+key.Secret, "AWS_ENDPOINT_URL="+amazon.Config.AWS.Endpoint,
		"CLOUDSDK_AUTH_ACCESS_TOKEN="+token.Token, "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE="+google.Config.GCP.Endpoint+"/storage/v1/")
	ana.run(withOwnKeys.text+"hansa cat counts", bothCounts)
	r.env = keyless

	accounts, address, err := amazon.StartAccounts(t.Context(), r.http)
	must(t, err)
	r.swaps["--cloud aws"] = "--cloud aws --egress 0.09 --compute 0.001 --url " + address
	r.swaps["--cloud gcp"] = "--cloud gcp --egress 0.12 --compute 0.001 --url " + google.Config.GCP.Endpoint
	operator.follow()
	for _, name := range []string{"provider.json", "site.json"} {
		template, err := os.ReadFile(operator.path("sites/aws-eu/" + name))
		must(t, err, accounts.Deploy("111122223333", template))
	}
	must(t, google.TrustGoogle(t.Context(), operator.path("sites/gcp-us")))
	operator.settle()

	enrol, agent := r.take(), r.take()
	for _, site := range []string{"aws-eu", "gcp-us"} {
		r.swaps["SITE"] = site
		r.swaps["TOKEN"] = lastLine(operator.run(enrol.text))
		r.machine().run(agent.text)
	}
	ana.follow("<- chosen", "reduced at aws-eu", bothCounts)
}

func TestGuideNewStore(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", blocksOf(t, "docs/new-store.md")[1].text)
	cmd.Dir = repository
	if out, err := cmd.CombinedOutput(); err != nil || !strings.HasPrefix(string(out), "ok") {
		t.Fatalf("%v\n%s", err, out)
	}
}
