//go:build lab

package sts_test

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"hansa/internal/signin"
	"hansa/sts/ststest"
	"hansa/test/lab/browser"
)

func TestInChromium(t *testing.T) {
	s, b := ststest.New(t), browser.Start(t)
	open := func(name, address, text string) {
		t.Helper()
		b.Open(address, text)
		b.Shot(name)
	}
	step := func(name, text string, action browser.Action) {
		t.Helper()
		b.Await(text, action)
		b.Shot(name)
	}
	viaBrowser := func(steps func(page string)) {
		t.Helper()
		pages, done := make(chan string, 1), make(chan error, 1)
		go func() {
			_, err := signin.Browser(t.Context(), s.HTTP, s.URL, func(page string) error { pages <- page; return nil })
			done <- err
		}()
		steps(<-pages)
		check(t, <-done)
	}
	signIn := browser.SignIn("ana", ststest.Password)

	viaBrowser(func(page string) {
		open("sign-in", page, "to continue to Hansa command line")
		step("wrong-password", "password is wrong", browser.SignIn("ana", "a guess"))
		step("signed-in", "You are signed in", browser.Type("#passwordInput", ststest.Password+"\r"))
	})
	viaBrowser(func(page string) {
		open("continue", page, "Continue as ana")
		step("continued", "You are signed in", browser.Click("#continueButton"))
	})
	open("bad-request", s.URL+"/adfs/oauth2/authorize?client_id=wiki", "there is no client")

	b.Phone()
	_, err := signin.Device(t.Context(), s.HTTP, s.URL, func(asked *oauth2.DeviceAuthResponse) {
		open("device-code", asked.VerificationURI, "Enter the code")
		step("device-other-account", "User name", browser.Click("#switchButton"))
		step("device-code-again", "Enter the code", signIn)
		step("device-approve", asked.UserCode, browser.Type("#codeInput", strings.ToLower(asked.UserCode)+"\r"))
		step("device-approved", "You are signed in", browser.Click("#approveButton"))
	})
	check(t, err)

	b.Dark()
	_, err = signin.Device(t.Context(), s.HTTP, s.URL, func(asked *oauth2.DeviceAuthResponse) {
		open("device-wrong-code", asked.VerificationURI+"?user_code=AAAA-AAAA", "wrong or has expired")
		open("device-dark", asked.VerificationURIComplete, asked.UserCode)
		step("device-denied", "Request denied", browser.Click("#denyButton"))
	})
	if !errors.Is(err, signin.ErrRefused) {
		t.Errorf("after a denial: %v", err)
	}
	open("sign-out", s.URL+"/adfs/oauth2/logout", "Sign out?")
	step("signed-out", "You are signed out", browser.Click("#signOutButton"))
}
