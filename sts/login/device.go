package login

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"hansa/sts/identity"
	"hansa/sts/secret"
)

const (
	deviceLife  = 180 * 24 * time.Hour
	maxFamiliar = 5
)

// A device is what a browser keeps, sealed, from one session to the next.
type device struct {
	ID       string   `json:"id"`
	Familiar []string `json:"familiar,omitempty"` // the accounts that have signed in on it, latest first
	Home     string   `json:"home,omitempty"`     // the last that it went to
}

func (l *Login) device(r *http.Request) (d device) {
	if !l.unseal(deviceCookie, l.cookie(r, deviceCookie), &d) {
		return device{}
	}
	return d
}

// mark changes with the password, so that someone who once knew it is a stranger again.
func mark(who identity.Principal) string {
	return secret.Hash(fmt.Sprint(who.ID(), " ", who.Epoch))[:16]
}

func (d device) knows(who identity.Principal) bool { return slices.Contains(d.Familiar, mark(who)) }

// meet returns the device after a sign-in on it.
func (d device) meet(who identity.Principal, home string) device {
	if d.ID == "" {
		d.ID = rand.Text()
	}
	if home != "" {
		d.Home = home
	}
	if !d.knows(who) {
		d.Familiar = append([]string{mark(who)}, d.Familiar[:min(len(d.Familiar), maxFamiliar-1)]...)
	}
	return d
}

// describe names a browser well enough for its owner to recognise it.
func describe(userAgent string) string {
	first := func(pairs ...string) string {
		for i := 0; i < len(pairs); i += 2 {
			if strings.Contains(userAgent, pairs[i]) {
				return pairs[i+1]
			}
		}
		return ""
	}
	return first("Edg", "Edge", "OPR/", "Opera", "Firefox/", "Firefox", "FxiOS", "Firefox", "Chrome/", "Chrome", "CriOS", "Chrome", "Safari/", "Safari", "", "A program") +
		first("Windows", " on Windows", "iPhone", " on iPhone", "iPad", " on iPad", "Android", " on Android", "Mac OS", " on macOS", "CrOS", " on ChromeOS", "Linux", " on Linux")
}
