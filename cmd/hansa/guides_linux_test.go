package main

import (
	"crypto/sha1" //nolint:gosec // AD FS names a certificate by its SHA-1
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"hansa/test/idp"
)

const (
	sampleText   = "salt herring salt\n"
	sampleCounts = "herring\t1\nsalt\t2\n"
)

// analyst returns a machine with the example's programs.
func (r *reader) analyst() machine {
	m := r.machine()
	must(r.T, os.CopyFS(m.dir, os.DirFS(filepath.Join(repository, "examples/wordcount"))))
	return m
}

func TestGuideReadme(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("the example's programs need python3")
	}
	r := read(t, "README.md", 1)
	r.take() // building and testing; TestScripts runs the demo
	m := r.analyst()
	m.write("docs/a", sampleText)
	m.write("logs/2027-01", sampleText)
	m.follow()
	m.run("hansa cat counts out", sampleCounts+sampleCounts)
}

func TestGuideFirstServer(t *testing.T) {
	r := read(t, "docs/server.md", 3)
	port, err := idp.FreePort()
	must(t, err)
	r.swaps = map[string]string{"hansa init ": "hansa init --url http://127.0.0.1:" + port, "http://127.0.0.1:8400": "http://127.0.0.1:" + port, "add NAME": "add ana"}
	m := r.machine()
	m.follow()
	m.write("data/in", sampleText)
	m.run("hansa run --input site://home/data/in --mapper builtin:words --reducer builtin:sum --output site://home/data/out; cat data/out/part-*", sampleCounts)

	// A refusal names the path as this machine sees it.
	m.run("mkdir away && cd away && ! hansa run --input in --mapper cat --output site://home/data/no", "/away/in is a path on your machine")
}

func TestGuidePartners(t *testing.T) {
	r := read(t, "docs/partners.md", 1)
	league, guild, cellar := r.server("https://sso.league.example"), r.server("https://sso.guild.example"), r.machine()
	league.run("hansa init --url https://sso.league.example --organisation league; hansa users add ana --group analysts,hansa-admins; hansa serve")
	guild.run("hansa init --url https://sso.guild.example --organisation guild; hansa serve")

	guild.follow("as a partner")
	r.swaps["approve ID"] = "approve " + strings.Fields(lastLine(guild.run("hansa partners list")))[1]
	league.follow("approved, trusted")

	r.swaps["TOKEN"] = lastLine(league.follow("directories: {data: PATH}"))
	league.settle()
	r.swaps["/srv/shared"] = cellar.path("shared")
	cellar.write("shared/books/a", sampleText)
	cellar.follow()
	cellar.follow()
	ana := r.machine()
	ana.follow()
	cellar.run("cat shared/counts/part-*", sampleCounts)

	league.follow()
	league.follow()
	league.follow("2 sites and 4 agreements")
	guild.follow()
	guild.run("hansa check")
	league.settle()
	ana.run("hansa whoami --organisation guild --group physics", "site://cellar/data/", "25%")
}

func TestGuideADFS(t *testing.T) {
	r := read(t, "docs/adfs.md", 0)
	m := r.server("https://fs.example.org")
	r.take() // PowerShell, which runs the script in test/parties
	key, certificate := signingKey(t)
	pfx, err := pkcs12.Modern.Encode(key, certificate, nil, idp.Password)
	must(t, err)
	m.write("token-signing.pfx", string(pfx))
	m.write("adfs.json", strings.Replace(readPage(t, "cmd/hansa/testdata/saved/adfs.json"), "THUMBPRINT", fmt.Sprintf("%X", sha1.Sum(certificate.Raw)), 1)) //nolint:gosec
	m.follow(`open     party "Wiki"`, `open     party "Intranet"`, `open     party "Orders"`, `open     client "Desktop"`)

	r.swaps["dc1.example.org"] = "127.0.0.1:1"
	m.write("trusts/ldap.secret", "secret\r\n")
	m.follow()
	m.follow("Relying parties: 3")
	// A local account stands in for the directory, which test/signin runs.
	m.run("rm trusts/directory.yaml; hansa users add ana; hansa users set ana mail=ana@example.org")

	m.write("captured.txt", base64.StdEncoding.EncodeToString([]byte(`<Response><Assertion><Subject><NameID>ana@example.org</NameID></Subject>
<Audience>https://wiki.example</Audience></Assertion></Response>`)))
	m.follow("both")
	m.follow()
	browser := idp.NewBrowser(r.http)
	for query, field := range map[string]string{
		"ls/IdpInitiatedSignOn.aspx?loginToRp=https://wiki.example":                                                          "SAMLResponse",
		"ls/?wa=wsignin1.0&wtrealm=urn:intranet":                                                                             "wresult",
		"oauth2/authorize/?client_id=desktop&response_type=code&resource=api://orders&redirect_uri=https://desktop.example/": "code",
	} {
		if page, err := browser.Visit(t.Context(), r.swap("https://fs.example.org/adfs/")+query); err != nil || page.Fields.Get(field) == "" {
			t.Errorf("%s gave no %s: %v, %v", query, field, page, err)
		}
	}
}
