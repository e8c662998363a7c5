package main

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"
	"golang.org/x/oauth2"

	"hansa/internal/config"
	"hansa/internal/network"
	"hansa/internal/signin"
)

type loginOptions struct {
	server, ca      string
	device, browser bool
}

func newLogin(a *app) *cobra.Command {
	var o loginOptions
	cmd := command("login [URL]", "Sign in to a server", cobra.MaximumNArgs(1), func(ctx context.Context, args []string) error {
		if len(args) > 0 {
			o.server = args[0]
		}
		return a.login(ctx, o)
	})
	cmd.Long = "Sign in to a server, by default the last one. This opens a browser; over SSH or with\nno display it shows a code to enter on any device."
	cmd.Flags().StringVar(&o.ca, "ca", "", "also trust the certificate authority in this `file`")
	cmd.Flags().BoolVar(&o.device, "device", false, "always show a code")
	cmd.Flags().BoolVar(&o.browser, "browser", false, "always use a browser on this machine")
	return cmd
}

func (a *app) login(ctx context.Context, o loginOptions) error {
	session, _ := a.keeper().Load() // only for its defaults
	if o.server != "" {
		if !strings.Contains(o.server, "://") {
			o.server = "https://" + o.server
		}
		if server := strings.TrimRight(o.server, "/"); server != session.Server {
			session = signin.Session{Server: server}
		}
	}
	if session.Server == "" {
		return &config.Error{Err: errors.New("name the server: hansa login https://sso.example.org")}
	}
	err := network.CheckURL(session.Server)
	if err != nil {
		return &config.Error{Err: err}
	}
	if o.ca != "" {
		if session.CAFile, err = filepath.Abs(o.ca); err != nil {
			return err
		}
	}
	hc, err := httpClient(session.CAFile)
	if err != nil {
		return err
	}
	var token *oauth2.Token
	if o.device || !o.browser && !hasDisplay() {
		token, err = signin.Device(ctx, hc, session.Server, func(d *oauth2.DeviceAuthResponse) {
			a.Notef("On any device, open %s and enter the code %s, or open\n  %s", d.VerificationURI, d.UserCode, d.VerificationURIComplete)
		})
	} else {
		token, err = signin.Browser(ctx, hc, session.Server, func(url string) error {
			a.Notef("Finish signing in in your browser. If none opens, go to\n  %s", url)
			browser.Stdout, browser.Stderr = io.Discard, io.Discard
			go func() { _ = browser.OpenURL(url) }() // the link above is the way out
			return nil
		})
	}
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return fmt.Errorf("%w; if the server's certificate is from a private authority, name that with --ca FILE", err)
	} else if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return fmt.Errorf("cannot reach %s: %w; check the address, and that `hansa serve` runs there", session.Server, failed.Err)
	} else if err != nil {
		return err
	}
	where, err := a.keeper().Save(session, token)
	if err := errors.Join(err, a.credentialCache("").Clear()); err != nil { // they may be another person's
		return err
	}
	claims, err := signin.Inspect(token.AccessToken)
	if err == nil {
		a.Notef("Signed in to %s as %s. The sign-in is kept in %s.", session.Server, claims.Name, where)
	}
	return err
}

func hasDisplay() bool {
	if os.Getenv("SSH_CONNECTION") != "" || os.Getenv("SSH_TTY") != "" {
		return false
	}
	return runtime.GOOS == "darwin" || runtime.GOOS == "windows" || os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != ""
}

func newLogout(a *app) *cobra.Command {
	return command("logout", "End the sign-in; jobs run on", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		session, err := a.keeper().Load()
		if errors.Is(err, signin.ErrNotSignedIn) {
			a.Notef("You are not signed in.")
			return nil
		}
		hc, err := httpClient(session.CAFile)
		if err != nil { // its file is gone, which must not keep anyone signed in
			if hc, err = httpClient(""); err != nil {
				return err
			}
		}
		if err := errors.Join(a.keeper().Logout(ctx, hc, session), a.credentialCache("").Clear()); err != nil {
			return err
		}
		a.Notef("Signed out of %s.", session.Server)
		return nil
	})
}
