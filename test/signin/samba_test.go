//go:build lab && linux

package signin

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/go-ldap/ldap/v3"
	"golang.org/x/text/encoding/unicode"

	"hansa/sts/claims"
	"hansa/sts/directory"
	"hansa/test/idp"
	"hansa/test/lab/browser"
)

const (
	domainUsers = "CN=Users,DC=corp,DC=test"
	manyGroups  = 500
)

// A domain is Samba as the controller of CORP, which locks an account after five wrong passwords.
type domain struct {
	*world
	*ldap.Conn
	ip, conf string
}

// samba needs root for LDAP's and Kerberos's own ports, which it takes on a loopback address of its own.
func (w *world) samba() *domain {
	dir, err := os.MkdirTemp("", "hansa-dc") // not TempDir, as a socket's path must be short
	w.check(err, w.Write("empty.conf", ""))
	w.t.Cleanup(func() { _ = os.RemoveAll(dir) })
	d := &domain{world: w, ip: fmt.Sprintf("127.%d.%d.%d", 100+rand.N(100), rand.N(250), 1+rand.N(250)), conf: dir + "/etc/smb.conf"}
	w.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=dc", "-addext", "subjectAltName=IP:"+d.ip, "-keyout", "dc.key", "-out", "trusts/dc.pem")
	options := []string{
		"--option=acl_xattr:security_acl_name=user.NTACL", "--option=interfaces=" + d.ip + "/8", "--option=bind interfaces only=yes",
		"--option=tls keyfile=" + w.path("dc.key"), "--option=tls certfile=" + w.path("trusts/dc.pem"), "--option=tls cafile=" + w.path("trusts/dc.pem"),
		"--option=pid directory=" + dir, "--option=ncalrpc dir=" + dir + "/rpc", "--option=log file=" + dir + "/log",
	}
	w.run("samba-tool", append([]string{"domain", "provision", "-s", "empty.conf", "--targetdir", dir, "--realm=CORP.TEST", "--domain=CORP",
		"--dns-backend=NONE", "--host-name=dc", "--host-ip=" + d.ip, "--adminpass=" + password}, options...)...)
	d.tool("domain", "passwordsettings", "set", "--account-lockout-threshold=5", "--min-pwd-age=0")
	w.serve(d.ip+":636", w.command("/usr/sbin/samba", append(options, "-i", "-M", "single", "-s", d.conf, "--option=server services=ldap kdc")...))

	pem, err := os.ReadFile(w.path("trusts/dc.pem"))
	w.check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	d.Conn, err = ldap.DialURL("ldaps://"+d.ip, ldap.DialWithTLSConfig(&tls.Config{RootCAs: roots}))
	w.check(err)
	w.t.Cleanup(func() { _ = d.Close() })
	w.check(d.Bind("Administrator@corp.test", password))
	d.user("hansa", "servicePrincipalName", "HTTP/localhost", "msDS-SupportedEncryptionTypes", "24")
	d.tool("domain", "exportkeytab", "trusts/http.keytab", "--principal=HTTP/localhost")
	return d
}

func (d *domain) tool(args ...string) { d.run("samba-tool", append(args, "-s", d.conf)...) }

func (d *domain) provider(more string) string {
	return fmt.Sprintf(`providers: [{name: ad, type: ldap, url: ["ldaps://%s", "ldap://%s"], ca: dc.pem, timeout: 30s, bind_dn: hansa@corp.test, password_file: secret%s}]`+"\n",
		d.address(), d.ip, more)
}

func member(name string) string { return "CN=" + name + "," + domainUsers }

func (d *domain) user(name string, attributes ...string) {
	quoted, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(`"` + password + `"`)
	d.check(d.Add(entry(member(name), append(attributes, "objectClass", "user", "sAMAccountName", name, "unicodePwd", quoted, "userAccountControl", "512")...)))
}

func (d *domain) group(name string, members ...string) {
	attributes := []string{"objectClass", "group", "sAMAccountName", name}
	for _, m := range members {
		attributes = append(attributes, "member", member(m))
	}
	d.check(d.Add(entry(member(name), attributes...)))
}

func (d *domain) crowded(name string) {
	d.user(name)
	for i := range manyGroups {
		d.group(fmt.Sprint("team-", i), name)
	}
}

func entry(dn string, attributes ...string) *ldap.AddRequest {
	request := ldap.NewAddRequest(dn, nil)
	for i := 0; i < len(attributes); i += 2 {
		if at := slices.IndexFunc(request.Attributes, func(a ldap.Attribute) bool { return a.Type == attributes[i] }); at >= 0 {
			request.Attributes[at].Vals = append(request.Attributes[at].Vals, attributes[i+1])
		} else {
			request.Attribute(attributes[i], []string{attributes[i+1]})
		}
	}
	return request
}

func (w *world) replace(conn *ldap.Conn, dn, attribute string, values ...string) {
	w.t.Helper()
	request := ldap.NewModifyRequest(dn, nil)
	request.Replace(attribute, values)
	w.check(conn.Modify(request))
}

func (d *domain) attribute(name, attribute string) string {
	found, err := d.Search(&ldap.SearchRequest{BaseDN: member(name), Filter: "(objectClass=*)", Attributes: []string{attribute}})
	d.check(err)
	return found.Entries[0].GetAttributeValue(attribute)
}

func TestSignInToActiveDirectory(t *testing.T) {
	t.Parallel()
	w := prepare(t)
	d := w.samba()
	d.user("Bea", "userPrincipalName", "bea.ito@corp.test", "mail", "bea@example.org", "department", "Ice & fire", "otherTelephone", "1", "otherTelephone", "2")
	d.group("lab", "Bea")
	d.group("cloud-users", "lab")
	w.replace(d.Conn, member("lab"), "member", member("Bea"), member("cloud-users"))
	// As AD FS's templates write them.
	const account = `c:[Type == "` + claims.AccountName + `", Issuer == "AD AUTHORITY"] => issue(store = "Active Directory", `
	w.check(w.Write("trusts/all.rules", `c:[] => issue(claim = c);`+
		account+`types = ("mail", "unit", "phone", "qualified", "guid"), query = ";mail,department,otherTelephone,tokenGroups(domainQualifiedName),objectGUID;{0}", param = c.Value);`+
		account+`types = ("boss"), query = "sAMAccountName=Administrator;tokenGroups;{0}", param = c.Value);`))
	w.start(intranet + app + d.provider(", keytab: http.keytab") + `parties: [{name: legacy, type: wsfed, identifier: "urn:legacy", reply: "https://legacy.example/", name_id: upn}]`)
	_, outside := w.dmz()

	bea := w.signIn("bea", password)
	for _, name := range []string{" BEA ", `corp\bea`, `CORP.TEST\Bea`, "bea.ito@corp.test", "bea@corp.test", "Bea@Example.org"} {
		w.want(name, w.signIn(name, password)["sub"], bea["sub"])
	}
	for claim, want := range map[string]string{
		"winaccountname": `CORP\Bea`, "upn": "bea.ito@corp.test", "group": "Domain Users Users cloud-users lab", "mail": "bea@example.org", "unit": "Ice & fire", "phone": "1 2",
		"qualified": `CORP\Domain Users CORP\Users CORP\cloud-users CORP\lab`, "primarysid": directory.FormatSID([]byte(d.attribute("Bea", "objectSid"))),
	} {
		w.want(claim, bea.one(claim), want)
	}
	if !slices.Contains(bea["groupsid"], directory.FormatSID([]byte(d.attribute("cloud-users", "objectSid")))) || !slices.Contains(bea["boss"], "Domain Admins") || len(bea.one("guid")) != 24 {
		t.Errorf("got %v", bea)
	}
	for _, c := range [][2]string{{"bea", ""}, {"bea", "\x00"}, {"b*", password}, {"bea)(cn=*", password}, {`other\bea`, password}, {"bea@other.test", password}, {"DC$", password}, {"lab", password}} {
		w.wantRefused(w.try(c[0], c[1]), "invalid_grant", "wrong user name or password")
	}
	w.want("a local account's name", w.signIn(idp.User, idp.Password).one("winaccountname"), idp.User)

	d.user("off")
	w.replace(d.Conn, member("off"), "userAccountControl", "514")
	d.user("past", "accountExpires", "130000000000000000")
	d.user("locked")
	for range 5 {
		w.try("locked", "a guess")
	}
	for name, reason := range map[string]string{"off": "is disabled", "past": "has expired", "locked": "is locked"} {
		w.wantRefused(w.try(name, password), "invalid_grant", reason)
	}
	w.wantRefused(w.try("off", "a guess"), "invalid_grant", "wrong user name or password")

	d.user("target")
	for i := range 30 {
		outside.try([]string{"target", `CORP\target`, "TARGET@corp.test"}[i%3], "a guess")
	}
	outside.wantRefused(outside.try("target", password), "invalid_grant", "too many")
	w.want("the guesses that reached the directory", d.attribute("target", "badPwdCount"), 2)
	w.want("inside", w.signIn("target", password).one("insidecorpnetwork"), true)

	d.user("fresh")
	w.replace(d.Conn, member("fresh"), "pwdLastSet", "0")
	w.changeExpired("fresh")

	if !testing.Short() {
		d.crowded("busy")
		w.want("groups", len(w.signIn("busy", password)["group"]), manyGroups+2)
	}
	d.kerberos(t, bea.one("sub"), outside)
}

// changeExpired takes someone whose password has expired through the page for a new one.
func (w *world) changeExpired(name string) {
	w.t.Helper()
	const next = "Another-horse-2"
	w.wantRefused(w.try(name, password), "invalid_grant", "must be changed")
	b := w.open(w.authorize("")).submit("UserName", name, "Password", password).says("has expired")
	change := func(old, next, again string) *tab {
		return b.submit("UserName", name, "Password", old, "NewPassword", next, "Again", again)
	}
	change(password, next, "a slip").says("differ")
	change("a guess", next, next).says("is wrong")
	change(password, "short", "short").says("do not allow that password")
	w.want("after the change", change(password, next, next).told().one("sub"), w.signIn(name, next).one("sub"))
}

const ticketRequest = `<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"><s:Body><t:RequestSecurityToken xmlns:t="NS"><t:RequestType>NS/Issue</t:RequestType>
<AppliesTo xmlns="http://schemas.xmlsoap.org/ws/2004/09/policy"><EndpointReference xmlns="http://www.w3.org/2005/08/addressing"><Address>urn:legacy</Address></EndpointReference></AppliesTo>
</t:RequestSecurityToken></s:Body></s:Envelope>`

// kerberos signs in with MIT's tickets, through curl and Chromium.
func (d *domain) kerberos(t *testing.T, subject string, outside *world) {
	d.fill("krb5.conf", "@KDC@", d.ip)
	kinit := d.command("kinit", "bea")
	kinit.Stdin = strings.NewReader(password)
	_, err := idp.Output(kinit)
	d.check(err)
	curl := func(args ...string) string {
		return d.run("curl", append([]string{"-s", "--cacert", "cert.pem", "--noproxy", "*", "-L", "-b", "none"}, args...)...)
	}
	negotiate := func(args ...string) string { return curl(append([]string{"--negotiate", "-u", ":"}, args...)...) }
	for version, namespace := range map[string]string{"13": "http://docs.oasis-open.org/ws-sx/ws-trust/200512", "2005": "http://schemas.xmlsoap.org/ws/2005/02/trust"} {
		endpoint, request := d.URL+"/adfs/services/trust/"+version+"/windowstransport", strings.ReplaceAll(ticketRequest, "NS", namespace)
		reply := negotiate("-v", "--stderr", "-", "-d", request, endpoint)
		if !strings.Contains(reply, ">bea.ito@corp.test<") || !strings.Contains(reply, "urn:federation:authentication:windows") {
			t.Fatalf("%s: %s", endpoint, reply)
		}
		_, header, _ := strings.Cut(reply, "> Authorization")
		header, _, _ = strings.Cut(header, "\r")
		if again := curl("-H", "Authorization"+header, "-d", request, endpoint); !strings.Contains(again, "already used") {
			t.Errorf("a ticket that is sent again: %s", again)
		}
		d.open(d.URL + "/adfs/services/trust/mex").says(endpoint)
		d.want("windowstransport from outside", outside.open(endpoint).Status, 404)
	}
	if strings.Contains(outside.open(d.authorize("")).Body, "Windows") {
		t.Error("Windows sign-in is offered outside")
	}

	b := browser.Start(t, chromedp.Env("KRB5_CONFIG="+d.path("krb5.conf"), "KRB5CCNAME="+d.path("tickets")),
		chromedp.Flag("auth-server-allowlist", "localhost"), chromedp.Flag("enable-features", false),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE localhost"))
	// Chromium loads Kerberos only once it has been challenged, by restarting its network process.
	for try := 0; try < 20 && !strings.HasPrefix(browser.Eval[string](b, "document.title"), "Your account"); try++ {
		_ = chromedp.Do(b.Ctx, chromedp.Sleep(500*time.Millisecond), chromedp.Navigate(d.URL+"/adfs/account"))
	}
	b.Open(d.URL+"/adfs/account", "signed in as Bea")
	if !strings.Contains(d.operate("users", "list"), subject) {
		t.Error("the person who came by ticket is not listed")
	}
	b.Await("Your Windows account", browser.Click("button[name=SignOut]"))
	b.Shot("windows")
	b.Await("signed in as Bea", browser.Click("#provider-windows"))

	d.user("fresh2")
	d.replace(d.Conn, member("fresh2"), "pwdLastSet", "0")
	stranger := browser.Start(t) // which has no ticket
	stranger.Open(d.URL+"/adfs/account", "User name")
	stranger.Await("has expired", browser.SignIn("fresh2", password))
	stranger.Shot("expired-password")
}
