//go:build lab && linux

package signin

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-ldap/ldap/v3"

	"hansa/internal/database"
	"hansa/internal/database/dbtest"
	"hansa/sts/claims"
	"hansa/test/idp"
)

// A slapd is OpenLDAP with its usual limit of 500 entries, and a policy that locks after four wrong passwords.
type slapd struct {
	*world
	*ldap.Conn
	at string
}

func (w *world) slapd() *slapd {
	s := &slapd{world: w, at: w.address()}
	w.serve(s.at, w.command("/usr/sbin/slapd", "-d", "0", "-f", w.fill("slapd.conf"), "-h", "ldap://"+s.at))
	var err error
	s.Conn, err = ldap.DialURL("ldap://" + s.at)
	w.check(err)
	w.t.Cleanup(func() { _ = s.Close() })
	w.check(s.Bind("cn=root,o=lab", password), s.Add(entry("o=lab", "objectClass", "organization")), s.Add(entry("cn=policy,o=lab",
		"objectClass", "device", "objectClass", "pwdPolicy", "pwdAttribute", "userPassword", "pwdLockout", "TRUE", "pwdMaxFailure", "4",
		"pwdMustChange", "TRUE", "pwdCheckQuality", "1", "pwdMinLength", "10")))
	s.user("hansa")
	return s
}

func uid(name string) string { return "uid=" + name + ",o=lab" }
func cn(name string) string  { return "cn=" + name + ",o=lab" }

func (s *slapd) user(name string, attributes ...string) {
	s.t.Helper()
	s.check(s.Add(entry(uid(name), append(attributes, "objectClass", "inetOrgPerson", "cn", "Dr "+name, "sn", name, "userPassword", password)...)))
}

func (s *slapd) group(name string, members ...string) {
	s.t.Helper()
	request := entry(cn(name), "objectClass", "groupOfNames")
	request.Attribute("member", members)
	s.check(s.Add(request))
}

func (s *slapd) crowded(name string, groups int) {
	s.user(name)
	for i := range groups {
		s.group(fmt.Sprint("team-", i), uid(name))
	}
}

func ldapProvider(name string, addresses ...string) string {
	return fmt.Sprintf(`{name: %s, type: ldap, url: ["ldap://%s"], ca: ../cert.pem, bind_dn: "uid=hansa,o=lab", password_file: secret}`, name, strings.Join(addresses, `", "ldap://`))
}

// A line leads to a server. While it is cut, it takes connections and carries nothing.
type line struct {
	at  string
	cut atomic.Bool
}

func (l *line) carry(to io.WriteCloser, from io.Reader) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		} else if !l.cut.Load() {
			_, _ = to.Write(buffer[:n]) // the other direction notices a failure
		}
	}
}

func (w *world) line(network, address string) *line {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.check(err)
	w.t.Cleanup(func() { _ = listener.Close() })
	l := &line{at: listener.Addr().String()}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial(network, address); err == nil {
				go l.carry(far, near)
				go l.carry(near, far)
			}
		}
	}()
	return l
}

func TestSignInToOpenLDAP(t *testing.T) {
	t.Parallel()
	w := prepare(t)
	s := w.slapd()
	s.user("bea", "mail", "bea@example.org", "objectClass", "posixAccount", "uidNumber", "1000", "gidNumber", "77", "homeDirectory", "/home/bea")
	s.group("lab", uid("bea"), cn("cloud-users"))
	s.group("cloud-users", cn("lab"))
	s.group("others", uid("hansa"))
	w.check(s.Add(entry(cn("unique"), "objectClass", "groupOfUniqueNames", "uniqueMember", cn("cloud-users"))),
		s.Add(entry(cn("posix"), "objectClass", "posixGroup", "gidNumber", "5", "memberUid", "bea")),
		s.Add(entry(cn("primary"), "objectClass", "posixGroup", "gidNumber", "77")))
	first, second := w.line("tcp", s.at), w.line("tcp", s.at)
	w.start(intranet + app + "providers: [" + ldapProvider("lab", first.at, second.at) + ", " + ldapProvider("spare", s.at) + ", " +
		strings.Replace(ldapProvider("broken", s.at), "}", `, group_base: "ou=gone,o=lab"}`, 1) + `]
parties: [{name: wiki, type: saml, identifier: wiki, reply: "https://wiki.example/", allow: lab}]`)
	_, outside := w.dmz()

	bea := w.signIn("bea", password)
	w.want("groups", bea.one("group"), "cloud-users lab posix primary unique")
	w.want("account", bea.one("winaccountname"), `LAB\bea`)
	for _, name := range []string{"BEA", `lab\bea`, "bea@example.org", "bea@lab"} {
		w.want(name, w.signIn(name, password)["sub"], bea["sub"])
	}
	if other := w.signIn(`spare\bea`, password); other.one("sub") == bea.one("sub") || other.one("preferred_username") != "bea@spare" ||
		other.one("group") != "cloud-users@spare lab@spare posix@spare primary@spare unique@spare" {
		t.Errorf("in the second directory: %v", other)
	}
	for name, want := range map[string]string{`lab\bea`: "SAMLResponse", `spare\bea`: "do not let"} {
		w.open(w.URL+"/adfs/ls/idpinitiatedsignon?loginToRp=wiki").submit("UserName", name, "Password", password).says(want)
	}
	for range 4 { // a right password is no guess, even if the groups then fail
		outside.wantRefused(outside.try(`broken\bea`, password), "server_error", "did not give a full answer")
	}
	s.crowded("busy", 1200)
	s.group("all-teams", cn("team-700"))
	w.want("groups beyond the server's limit", len(w.signIn("busy", password)["group"]), 1201)

	// A new name is the same person, and the old name's next holder is not.
	w.check(s.ModifyDN(ldap.NewModifyDNRequest(uid("bea"), "uid=beatrix", true, "")))
	s.user("bea")
	if w.want("renamed", w.signIn("beatrix", password)["sub"], bea["sub"]); w.signIn("bea", password).one("sub") == bea.one("sub") {
		t.Error("a name that was given out again has the old subject")
	}

	s.user("past", "objectClass", "shadowAccount", "shadowExpire", "10000")
	w.wantRefused(w.try("past", password), "invalid_grant", "has expired")
	s.user("fresh")
	w.replace(s.Conn, uid("fresh"), "pwdReset", "TRUE")
	w.changeExpired("fresh")
	w.check(s.Add(entry(cn("brief"), "objectClass", "device", "objectClass", "pwdPolicy", "pwdAttribute", "userPassword", "pwdMaxAge", "3600", "pwdCheckQuality", "1", "pwdMinLength", "10")))
	s.user("old", "pwdPolicySubentry", cn("brief"))
	aged := ldap.NewModifyRequest(uid("old"), []ldap.Control{ldap.NewControlString("1.3.6.1.4.1.4203.666.5.12", true, "")}) // relax
	aged.Replace("pwdChangedTime", []string{"20200101000000Z"})
	w.check(s.Modify(aged))
	w.changeExpired("old")

	s.user("target")
	for range 20 {
		outside.try("target", "a guess")
	}
	w.signIn("target", password)
	for range 4 {
		w.try("target", "a guess")
	}
	w.wantRefused(w.try("target", password), "invalid_grant", "is locked")

	first.cut.Store(true)
	w.signIn(`lab\bea`, password)
	second.cut.Store(true)
	for range 3 {
		w.wantRefused(w.try(`lab\bea`, password), "server_error", "The directory lab cannot be reached")
	}
	w.open(w.authorize("")).submit("UserName", `lab\bea`, "Password", password).says("The directory lab cannot be reached")
	w.wantRefused(w.try("bea", password), "server_error", "The directory lab cannot be reached")
	s.user("newcomer")
	w.want("a name that the silent directory never had", w.signIn("newcomer", password).one("preferred_username"), "newcomer@spare")
	w.signIn(`spare\bea`, password)
	w.signIn(idp.User, idp.Password)
	first.cut.Store(false)
	w.check(w.Await(t.Context(), func() bool { time.Sleep(200 * time.Millisecond); return w.try(`lab\bea`, password).Error == "" }))
}

func TestSignInWithAttributeStores(t *testing.T) {
	t.Parallel()
	dbtest.EachSource(t, func(t *testing.T, source string) {
		w := prepare(t)
		s := w.slapd()
		s.user(idp.User, "roomNumber", "1", "roomNumber", "2")
		db, err := database.Open(t.Context(), source)
		w.check(err)
		defer db.Close()
		_, err = db.Exec(t.Context(), `CREATE TABLE roles (name TEXT, role TEXT); INSERT INTO roles VALUES ('ana', 'reader'), ('ana', 'writer'), ('bob', 'admin')`)
		const account = `c:[Type == "` + claims.AccountName + `"] => issue(store = `
		w.check(err, w.Write("trusts/all.rules", account+`"HR", types = ("role"), query = "SELECT role FROM roles WHERE name = {0}", param = c.Value);`+
			account+`"People", types = ("room"), query = "uid={0};roomNumber", param = c.Value);`+
			account+`"_OpaqueIdStore", types = ("ppid"), query = "{0};{1}", param = "ppid", param = c.Value);`))
		lines := map[string]*line{"People": w.line("tcp", s.at)}
		if _, socket, isPostgres := strings.Cut(source, "host="); isPostgres {
			lines["HR"] = w.line("unix", socket+"/.s.PGSQL.5432")
			source = "postgres://hansa@" + lines["HR"].at + "/postgres"
		}
		w.start(app + `attribute_stores: [{name: HR, type: sql, url: "` + source + `"}, ` + ldapProvider("People", lines["People"].at) + "]")
		got := w.signIn(idp.User, idp.Password)
		w.want("the stores' claims", []any{got["role"], got["room"], len(got.one("ppid"))}, "[[reader writer] [1 2] 43]")
		for name, l := range lines {
			l.cut.Store(true)
			w.wantRefused(w.try(idp.User, idp.Password), "server_error", name)
			l.cut.Store(false)
			w.check(w.Await(t.Context(), func() bool { time.Sleep(200 * time.Millisecond); return w.try(idp.User, idp.Password).Error == "" }))
		}
	})
}
