package directory

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-ldap/ldap/v3"
	"golang.org/x/text/encoding/unicode"

	"hansa/sts/identity"
)

// ErrLocked is the directory's own answer to too many wrong passwords.
var ErrLocked = identity.Refuse("the account is locked")

// Find returns the account for a name, which is plain or has the form user@domain. For
// identity.ErrUnknown it still returns one that costs a bind, and that no password opens.
func (d *Directory) Find(ctx context.Context, name string) (identity.Account, error) {
	p, err := d.profile(ctx)
	if err != nil {
		return identity.Account{}, err
	}
	// In order of rank, so that nobody can take another's name by editing their own mail address.
	filters := []string{equals(p.name, name)}
	if at := strings.LastIndex(name, "@"); at > 0 {
		user, domain := name[:at], strings.ToLower(name[at+1:])
		if p.active {
			filters = []string{equals("userPrincipalName", name)}
		}
		if strings.EqualFold(domain, p.dns) || strings.EqualFold(domain, p.domain) || domain == d.Name {
			filters = append(filters, equals(p.name, user))
		}
		if filters = append(filters, equals("mail", name)); slices.Contains(d.Domains, domain) {
			filters = append(filters, equals(p.name, user))
		}
	}
	lockout := identity.Lockout{After: p.lockoutAfter, Window: p.lockoutWindow}
	for _, filter := range filters {
		if w, err := d.find(ctx, p, filter); err == nil {
			lockout.Failed = w.failures(d.Now().Add(-cmp.Or(lockout.Window, 15*time.Minute)))
			return identity.Account{Principal: w.principal(), Verify: w.verify, Change: w.change, Lockout: lockout}, nil
		} else if !errors.Is(err, identity.ErrUnknown) {
			return identity.Account{}, err
		}
	}
	nobody := &person{directory: d, profile: p, entry: &ldap.Entry{DN: "cn=" + rand.Text() + "," + p.base}}
	return identity.Account{Lockout: lockout, Verify: func(ctx context.Context, _ string, _ identity.Place) error {
		if err := nobody.bind(ctx, rand.Text(), nil); errors.As(err, new(identity.Unavailable)) {
			return err
		}
		return identity.ErrWrongPassword
	}}, identity.ErrUnknown
}

// Vouched returns the principal of someone who is known by other means than a password: by their SID
// if there is one, and otherwise by their account name. A domain's people need the SID.
func (d *Directory) Vouched(ctx context.Context, name, sid string) (identity.Principal, error) {
	p, err := d.profile(ctx)
	if err != nil {
		return identity.Principal{}, err
	}
	filter := equals(p.name, name)
	if p.active {
		filter = equals("objectSid", cmp.Or(sid, "S-1-0-0"))
	}
	w, err := d.find(ctx, p, filter)
	if errors.Is(err, identity.ErrUnknown) || err == nil && !p.active && w.account() != name {
		return identity.Principal{}, identity.Refuse("%.100q is not a person in the directory %s", name, d.Title)
	} else if err != nil {
		return identity.Principal{}, err
	}
	return w.principal(), w.remember(ctx)
}

// failures counts the wrong passwords that the directory holds against the account.
func (w *person) failures(since time.Time) (n int) {
	if fileTime(number(w.entry, "badPasswordTime")).After(since) {
		return int(number(w.entry, "badPwdCount"))
	}
	for _, at := range w.entry.GetEqualFoldAttributeValues("pwdFailureTime") {
		if generalizedTime(at).After(since) {
			n++
		}
	}
	return n
}

func (w *person) verify(ctx context.Context, password string, from identity.Place) error {
	err := w.bind(ctx, password, nil)
	switch {
	case errors.Is(err, ErrLocked) && !from.Inside: // this comes for any password, and so shows that the name exists
		return identity.ErrWrongPassword
	case errors.Is(err, identity.ErrMustChange):
		return cmp.Or(w.closed(w.directory.Now()), err)
	case err != nil:
		return err
	}
	if err = w.remember(ctx); err != nil && !identity.IsRefusal(err) {
		return errors.Join(identity.ErrUnfinished, err)
	}
	return err
}

var (
	windowsCode = regexp.MustCompile(`\bdata ([0-9a-f]+),`)
	// verdicts are by Windows's error code.
	verdicts = map[string]error{
		"530": identity.Refuse("the account may not sign in at this time"), "531": identity.Refuse("the account may sign in only at certain computers"),
		"532": identity.ErrMustChange, "773": identity.ErrMustChange, "533": identity.ErrDisabled, "701": errExpired, "775": ErrLocked,
	}
)

// bind tries a password. If the server takes it, then may use the connection, and its error is returned.
func (w *person) bind(ctx context.Context, password string, then func(*connection) error) error {
	if password == "" || strings.ContainsRune(password, 0) { // which a server may take for no password, and let pass
		return identity.ErrWrongPassword
	}
	var verdict error
	// A caller that hangs up must not leave the attempt half counted.
	err := w.directory.do(context.WithoutCancel(ctx), binding, func(conn *connection) error {
		result, err := conn.SimpleBind(&ldap.SimpleBindRequest{Username: w.entry.DN, Password: password, Controls: []ldap.Control{ldap.NewControlBeheraPasswordPolicy()}})
		if verdict = judge(result, err); err == nil && then != nil {
			verdict = nil
			return then(conn)
		}
		return err
	})
	if verdict != nil && !errors.As(err, new(identity.Unavailable)) {
		return verdict
	} else if then != nil {
		return err
	}
	return w.directory.fault(err)
}

// judge returns the refusal in a server's answer to a bind, if it is one.
func judge(result *ldap.SimpleBindResult, err error) error {
	if result != nil {
		switch policy, _ := ldap.FindControl(result.Controls, ldap.ControlTypeBeheraPasswordPolicy).(*ldap.ControlBeheraPasswordPolicy); {
		case policy == nil:
		case policy.Error == ldap.BeheraAccountLocked:
			return ErrLocked
		case policy.Error == ldap.BeheraPasswordExpired, policy.Error == ldap.BeheraChangeAfterReset, policy.Grace >= 0:
			return identity.ErrMustChange
		}
	}
	switch {
	case ldap.IsErrorWithCode(err, ldap.LDAPResultConstraintViolation): // as 389 Directory Server words it
		return ErrLocked
	case !ldap.IsErrorAnyOf(err, ldap.LDAPResultInvalidCredentials, ldap.LDAPResultNoSuchObject, ldap.LDAPResultInappropriateAuthentication):
		return nil
	}
	if code := windowsCode.FindStringSubmatch(err.Error()); code != nil && verdicts[code[1]] != nil {
		return verdicts[code[1]]
	}
	return identity.ErrWrongPassword
}

// change always gives the server the old password, so that it checks that and its own rules for the new.
func (w *person) change(ctx context.Context, old, replacement string) (err error) {
	modify := func(conn *connection) error {
		if !w.profile.active {
			_, err := conn.PasswordModify(ldap.NewPasswordModifyRequest(w.entry.DN, old, replacement))
			return err
		}
		quoted := func(password string) []string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(`"` + password + `"`)
			return []string{encoded}
		}
		request := ldap.NewModifyRequest(w.entry.DN, nil)
		request.Delete("unicodePwd", quoted(old))
		request.Add("unicodePwd", quoted(replacement))
		return conn.Modify(request)
	}
	// A password that is past all grace opens no connection, so the reading account carries the request.
	if err = identity.ErrMustChange; !w.profile.active {
		err = w.bind(ctx, old, modify)
	}
	if errors.Is(err, identity.ErrMustChange) {
		err = w.directory.do(ctx, reading, modify)
	}
	switch {
	case ldap.IsErrorWithCode(err, ldap.LDAPResultConstraintViolation):
		return ErrWeakPassword
	case ldap.IsErrorAnyOf(err, ldap.LDAPResultInsufficientAccessRights, ldap.LDAPResultUnwillingToPerform, ldap.LDAPResultStrongAuthRequired):
		return identity.Refuse("the directory does not let this password be changed here")
	case identity.IsRefusal(err):
		return err
	}
	return w.directory.fault(err)
}

// ErrWeakPassword is the directory's refusal of a new password.
var ErrWeakPassword = identity.Refuse("the directory does not accept the new password")
