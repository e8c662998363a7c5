//go:build lab && linux

package parties

import (
	"os"
	"strings"
	"testing"

	"hansa/test/idp"
	"hansa/test/lab/browser"
)

// apache serves mod_auth_mellon at /mellon-app/, and Shibboleth's SP at /saml/ and /artifact/.
// Each page lists its variables. Their site, localhost, is another than Hansa's, 127.0.0.1.
func (w world) apache() (site string) {
	port := w.port()
	site = "http://localhost:" + port
	entity := "http" + strings.TrimPrefix(w.URL, "https") + "/adfs/services/trust"
	for _, dir := range []string{"run", "www", "www/mellon-app", "www/saml", "www/artifact"} {
		check(w.t, os.Mkdir(w.path(dir), 0o777), os.Chmod(w.path(dir), 0o777), w.Write(dir+"/index.html", "<pre><!--#printenv --></pre>"))
	}
	config := w.fill("shibboleth2.xml", "@SITE@", site, "@ENTITY@", entity)
	w.serve("shibd", func() bool { return os.Chmod(w.path("run/shibd.sock"), 0o777) == nil }, "/usr/sbin/shibd", "-F", "-f", "-c", config, "-p", w.path("run/shibd.pid"))
	// Unlike FOREGROUND, NO_DETACH gives Apache a process group of its own, which it signals as it stops.
	w.serve("apache", idp.Listening(port), "/usr/sbin/apache2", "-DNO_DETACH", "-f", w.fill("httpd.conf", "@PORT@", port))

	check(w.t, w.Write("shibboleth.xml", w.visit(idp.NewBrowser(w.HTTP), site+"/Shibboleth.sso/Metadata").Body))
	w.operate("trust", "add", "shibboleth.xml", "--name", "shibboleth", "--attributes", "email,groups")
	w.trust(site+"/mellon/metadata", "--name", "mellon", "--attributes", "email,name")
	return site
}

func TestRelyingPartiesInApacheNodeAndChromium(t *testing.T) {
	w := prepare(t)
	port := w.port()
	passport := "http://localhost:" + port + "/"
	w.start(`parties: [{name: passport, type: wsfed, identifier: "urn:passport", reply: "` + passport + `", attributes: [email, groups], passwords: true}]`)
	certificate := strings.Join(strings.Fields(strings.Split(w.operate("keys", "certificate"), "-----")[2]), "")
	w.serve("passport", idp.Listening(port), "node", w.testdata("wsfed.cjs"), w.URL, port, certificate)
	site, b := w.apache(), idp.NewBrowser(w.HTTP)
	w.wantAll(w.visit(b, site+"/mellon-app/").Body, "emailaddress="+idp.Email, "name=Ana ")
	w.wantAll(w.visit(b, site+"/saml/").Body, "\nmail="+idp.Email, "\ngroups=analysts;staff")
	w.wantAll(w.visit(b, passport).Body, idp.Email, `["analysts","staff"]`)
	if b.Passwords != 1 {
		t.Errorf("three parties took %d passwords", b.Passwords)
	}
	w.wantAll(w.visit(idp.NewBrowser(w.HTTP), site+"/artifact/").Body, "\nmail="+idp.Email)
	w.python("keystone", passport)

	// Only a real browser has SameSite cookies, frames and a content security policy.
	c := browser.Start(t)
	c.Open(site+"/saml/", "User name")
	c.Await("mail="+idp.Email, browser.SignIn(idp.User, idp.Password))
	c.Open(site+"/mellon-app/", "emailaddress="+idp.Email)
	c.Open(passport, idp.Email)
	c.Open(w.URL+"/adfs/ls/idpinitiatedsignon", "mellon")
	c.Open(site+"/mellon/logout?ReturnTo=/", "DOCUMENT_URI=/index.html")
	for _, address := range []string{site + "/mellon-app/", site + "/saml/", passport} {
		c.Open(address, "User name")
	}
	if strings.Contains(w.Log(), "did not confirm") {
		t.Error("a party did not confirm the sign-out")
	}
}
