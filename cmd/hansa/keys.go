package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
	"hansa/internal/config"
	"hansa/internal/signin"
	"hansa/internal/terminal"
	"hansa/sts"
	"hansa/sts/keys"
	"hansa/sts/settings"
)

func withKeys(ctx context.Context, s *server.Settings, use func(*keys.Vault) error) error {
	return s.WithTokenService(ctx, func(service *sts.Server) error { return use(service.Pipeline.Keys) })
}

func newKeys(a *app) *cobra.Command {
	// listing returns a command that does something, and then lists the keys.
	listing := func(use, short string, args cobra.PositionalArgs, do func(context.Context, *server.Settings, *keys.Vault, []string) error) *cobra.Command {
		return a.reports(onServer(use, short, args, func(ctx context.Context, s *server.Settings, args []string) error {
			return withKeys(ctx, s, func(vault *keys.Vault) error {
				if err := do(ctx, s, vault, args); err != nil {
					return err
				}
				return a.listKeys(ctx, vault)
			})
		}))
	}
	var rotateIn, importIn time.Duration
	rotate := listing("rotate [rolling|pinned|SITE]", "Publish a new key, which signs later", cobra.MaximumNArgs(1),
		func(ctx context.Context, s *server.Settings, vault *keys.Vault, args []string) error {
			line, err := keyLine(s, append(args, string(keys.Rolling))[0])
			if err != nil {
				return err
			}
			if line != keys.Rolling {
				a.Notef("Parties that hold a copy of the certificate need the new one by then: see `hansa keys certificate --next`.")
			}
			return vault.Rotate(ctx, line, max(rotateIn, 0))
		})
	rotate.Flags().DurationVar(&rotateIn, "in", keys.Ahead, "how long the key is published before it signs")
	take := listing("import FILE", "Sign with a key from a PFX or PEM file, until you rotate it", cobra.ExactArgs(1),
		func(ctx context.Context, _ *server.Settings, vault *keys.Vault, args []string) error {
			key, err := a.readKey(args[0])
			if err != nil {
				return err
			}
			return vault.Import(ctx, key, max(importIn, 0))
		})
	take.Flags().DurationVar(&importIn, "in", 0, "how long the key is published before it signs")

	var next bool
	certificate := onServer("certificate [pinned|rolling|SITE]", "Print a signing certificate as PEM", cobra.MaximumNArgs(1),
		func(ctx context.Context, s *server.Settings, args []string) error {
			return a.printCertificate(ctx, s, append(args, string(keys.Pinned))[0], map[bool]keys.State{true: keys.Next, false: keys.Signing}[next])
		})
	certificate.Flags().BoolVar(&next, "next", false, "print that of the key that will sign next")
	return family("keys", "Manage the signing keys", rotate, take, certificate,
		listing("list", "List the keys", cobra.NoArgs, func(context.Context, *server.Settings, *keys.Vault, []string) error { return nil }),
		listing("revoke THUMBPRINT", "Destroy a key at once; the next or a new one takes its place", cobra.ExactArgs(1),
			func(ctx context.Context, _ *server.Settings, vault *keys.Vault, args []string) error {
				return vault.Revoke(ctx, args[0])
			}))
}

func keyLine(s *server.Settings, name string) (keys.Line, error) {
	if line := keys.Line(name); line == keys.Rolling || line == keys.Pinned {
		return line, nil
	}
	if party, ok := s.OwnKeyParty(name); ok {
		return keys.Own(party), nil
	}
	return "", &config.Error{Err: fmt.Errorf("%q is not rolling, pinned or a Hadoop site", name)}
}

// readKey asks for a password only if the file needs one.
func (a *app) readKey(name string) (*keys.Key, error) {
	return parseInput(name, func(file []byte) (*keys.Key, error) {
		if text, err := config.Text(file); err == nil { // PEM, perhaps as PowerShell saves it
			file = []byte(text)
		}
		key, err := keys.Decode(file, "")
		if !errors.Is(err, keys.ErrPassword) {
			return key, err
		}
		password, err := a.Password("The password of " + name + ": ")
		if err != nil {
			return nil, err
		}
		return keys.Decode(file, password)
	})
}

func (a *app) printCertificate(ctx context.Context, s *server.Settings, name string, state keys.State) error {
	line, err := keyLine(s, name)
	if err != nil {
		return err
	}
	return withKeys(ctx, s, func(vault *keys.Vault) error {
		entries, err := vault.Entries(ctx)
		for _, e := range entries {
			if e.Line == line && e.State(time.Now()) == state {
				a.Printf("%s", strings.TrimSpace(string(settings.EncodeCertificates(e.Certificate.Raw))))
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("%s has no %s key; `hansa keys rotate %[1]s` makes one", name, state))
	})
}

func (a *app) listKeys(ctx context.Context, vault *keys.Vault) error {
	entries, err := vault.Entries(ctx)
	if err != nil {
		return err
	}
	type summary struct {
		Line       string     `json:"line"`
		State      keys.State `json:"state"`
		Thumbprint string     `json:"thumbprint"`
		Starts     time.Time  `json:"starts"`
		Expires    time.Time  `json:"expires"`
		Imported   bool       `json:"imported"`
	}
	var all []summary
	rows := [][]string{{"LINE", "STATE", "THUMBPRINT", "SIGNS FROM", "EXPIRES", "ORIGIN"}}
	for _, e := range entries {
		k := summary{strings.TrimPrefix(string(e.Line), string(keys.Own(signin.SiteResource("")))), e.State(time.Now()),
			fmt.Sprintf("%X", e.Thumbprint()), e.Starts.UTC(), e.Certificate.NotAfter, e.Imported}
		all, rows = append(all, k), append(rows, []string{k.Line, string(k.State), k.Thumbprint,
			k.Starts.Format("2006-01-02 15:04Z"), k.Expires.Format(time.DateOnly), map[bool]string{true: "imported", false: "made here"}[k.Imported]})
	}
	return a.show(all, terminal.Table(rows))
}
