package login

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"hansa/internal/audit"
	"hansa/sts/factors"
	"hansa/sts/identity"
	"hansa/sts/pages"
	"hansa/sts/trail"
)

// recent is how lately someone must have proved themselves to change their factors.
const recent = 15 * time.Minute

// Enrolment says where someone may set up their first factor with no code from an administrator.
type Enrolment string

// The choices.
const (
	Anywhere Enrolment = "anywhere"
	Intranet Enrolment = "intranet"
	Nowhere  Enrolment = "nowhere"
)

// A question is what a page asked. It travels sealed in the form, and only that session can answer it.
type question struct {
	Enrol    bool              `json:"enrol,omitempty"`
	AppKey   string            `json:"app_key,omitempty"`
	Ceremony *factors.Ceremony `json:"ceremony,omitempty"`
}

func questionLabel(s *Session) string { return "question for " + s.Key }

// secondFactor asks for one if the application or the rules demand it, and the session has had none.
func (v *visit) secondFactor(s *Session) bool {
	if s.HasFactor() {
		return true
	}
	needed, err := v.Factor, error(nil)
	if !needed && v.Requests != nil {
		needed, err = v.Pipeline.NeedsFactor(v.ctx, v.Requests(s)...)
	}
	if err != nil {
		v.fail(err)
	} else if needed {
		v.demand(s)
	}
	return err == nil && !needed
}

func (v *visit) demand(s *Session) {
	held, err := v.Factors.Held(v.ctx, s.ID())
	switch home, counts := v.Upstream.ForFactor(s.Principal); {
	case err != nil:
		v.fail(err)
	case len(held.All) > 0:
		v.ask(s, held, nil)
	case counts && !s.FactorAsked:
		v.send(home, true)
	default:
		v.offer(s, held, "", nil)
	}
}

// answered takes the answer to a question, if the request has one.
func (v *visit) answered(s *Session) bool {
	code, passkey := cmp.Or(v.field("VerificationCode"), v.field("OathCode")), v.field("Passkey")
	if code == "" && passkey == "" {
		return true
	}
	held, err := v.Factors.Held(v.ctx, s.ID())
	if err != nil {
		v.fail(err)
		return false
	}
	var asked question
	if !v.unseal(questionLabel(s), v.field("Question"), &asked) {
		asked = question{}
	}
	if asked.Enrol {
		return v.enrol(s, held, asked, code, passkey)
	}
	switch {
	case passkey == "":
		err = v.Factors.CheckCode(v.ctx, held, code)
	case asked.Ceremony == nil:
		err = identity.Refuse("the page had expired")
	default:
		err = v.Factors.CheckPasskey(v.ctx, held, *asked.Ceremony, passkey)
	}
	if err == nil {
		err = v.strengthen(v.w, v.r, s)
	}
	switch err = v.Trail.Record(v.ctx, audit.Event{Action: "factor.use", Actor: s.ID()}, err); {
	case err != nil:
		v.ask(s, held, err)
	case len(held.Of(factors.Passkey, factors.App)) == 0: // that was an administrator's code
		v.offer(s, factors.Held{Person: held.Person}, "", nil)
	default:
		return true
	}
	return false
}

func (v *visit) ask(s *Session, held factors.Held, failure error) {
	page := pages.Page{Template: "factor", Title: "Confirm that it is you", User: s.Name, HasApp: len(held.Of(factors.App)) > 0}
	var asked question
	if len(held.Of(factors.Passkey)) > 0 && v.Factors.TakesPasskeys() {
		options, ceremony, err := v.Factors.AskPasskey(held)
		page.Passkey, asked.Ceremony, failure = string(options), ceremony, cmp.Or(failure, err)
	} else if !page.HasApp {
		page.Text = "Enter the code that your administrator gave you, or a recovery code."
	}
	v.question(s, page, asked, failure)
}

func (v *visit) question(s *Session, page pages.Page, asked question, failure error) {
	status := http.StatusOK
	if page.Question = v.seal(questionLabel(s), asked, factors.CeremonyLife); failure != nil {
		status, page.Error = v.explain(failure)
	}
	v.show(status, page)
}

var errStale = errors.New("the sign-in is too old")

// mayEnrol keeps someone who has only a password, or only an old cookie, from adding a factor of their own.
func (v *visit) mayEnrol(s *Session, held factors.Held) error {
	since, where := v.Now().Add(-recent), v.Options.Load().Enrol
	switch {
	case s.Factor.After(since):
		return nil
	case len(held.All) > 0:
		return identity.Refuse("confirm with the second factor that you have before you add one")
	case where == Nowhere && !s.HasFactor():
		return identity.Refuse("you have no second factor yet. Ask your administrator for a code to set one up")
	case where == Intranet && !trail.OriginOf(v.ctx).Inside && !s.HasFactor():
		return identity.Refuse("you have no second factor yet. Set one up from your organisation's own network, or ask your administrator for a code")
	case s.began.Before(since):
		return errStale
	}
	return nil
}

// offer shows the ways to set a factor up. It keeps appKey, if there is one, which an app may have scanned.
func (v *visit) offer(s *Session, held factors.Held, appKey string, failure error) {
	if err := v.mayEnrol(s, held); errors.Is(err, errStale) {
		if renewed, ok := v.signIn(); ok {
			v.offer(&renewed, held, "", nil)
		}
		return
	} else if err != nil {
		v.Problem(v.w, v.r, audit.Event{Action: "factor.add", Actor: s.ID()}, err)
		return
	}
	title, asked := v.Options.Load().Brand.Name(), question{Enrol: true, AppKey: cmp.Or(appKey, factors.NewAppKey())}
	page := pages.Page{Template: "enrol", Title: "Set up a second factor", User: s.Name, Code: asked.AppKey, Address: factors.AppURI(title, s.Name, asked.AppKey)}
	if v.Factors.TakesPasskeys() {
		options, ceremony, err := v.Factors.OfferPasskey(held, title, s.Name)
		page.Passkey, asked.Ceremony, failure = string(options), ceremony, cmp.Or(failure, err)
	}
	v.question(s, page, asked, failure)
}

func (v *visit) enrol(s *Session, held factors.Held, asked question, code, passkey string) bool {
	err := v.mayEnrol(s, held)
	switch {
	case err != nil:
	case passkey != "" && asked.Ceremony != nil:
		err = v.Factors.AddPasskey(v.ctx, held, *asked.Ceremony, passkey, "Passkey from "+describe(v.r.UserAgent()))
	default:
		err = v.Factors.AddApp(v.ctx, held, asked.AppKey, code)
	}
	if err == nil {
		err = v.strengthen(v.w, v.r, s)
	}
	switch {
	case err != nil:
		v.offer(s, held, asked.AppKey, err)
	case len(held.Of(factors.Passkey, factors.App)) == 0:
		v.recoveryCodes(s)
	default:
		return true
	}
	return false
}

func (v *visit) recoveryCodes(s *Session) {
	codes, err := v.Factors.NewRecoveryCodes(v.ctx, s.ID())
	if err != nil {
		v.fail(err)
		return
	}
	v.show(http.StatusOK, pages.Page{Template: "recovery", Title: "Save your recovery codes", Codes: codes})
}
