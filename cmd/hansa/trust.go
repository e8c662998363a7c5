package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
	"hansa/internal/config"
	"hansa/internal/terminal"
	"hansa/sts/adfs"
	"hansa/sts/settings"
)

func newTrust(a *app) *cobra.Command {
	var party settings.Party
	var signer string
	var federation bool
	add := onServer("add FILE|URL|-", "Add a relying party from its metadata; a URL is fetched again every hour", cobra.ExactArgs(1),
		func(ctx context.Context, s *server.Settings, args []string) error {
			if party.Metadata = args[0]; federation {
				party.Type = settings.Federation
			}
			return a.addTrust(ctx, s, party, signer)
		})
	flags := refuseEmpty(add, "signer", "allow").Flags()
	flags.StringVar(&party.Name, "name", "", "call the party this; by default, after its identifier")
	flags.StringArrayVar((*[]string)(&party.Identifier), "entity", nil, "take the entity with this `identifier` from an aggregate")
	flags.BoolVar(&federation, "federation", false, "trust every entity in an aggregate")
	flags.StringVar(&signer, "signer", "", "the metadata must be signed with the certificate in this `file`")
	flags.StringArrayVar((*[]string)(&party.Allow), "allow", nil, "let only this `group` in; may be repeated")
	flags.StringSliceVar((*[]string)(&party.Attributes.Usual), "attributes", nil, "tell it these: email, name, given_name, family_name, upn, username, groups")
	flags.StringVar(&party.NameID, "name-id", "", "what it knows people by: subject, pairwise, email, upn or username")
	return family("trust", "Manage relying parties", add,
		a.reports(onServer("list", "List the relying parties", cobra.NoArgs, func(_ context.Context, s *server.Settings, _ []string) error {
			all, rows := []map[string]any{}, [][]string{{"NAME", "TYPE", "IDENTIFIER", "CLOSED"}}
			for _, p := range s.Tokens.Listed {
				all = append(all, map[string]any{"name": p.Name, "type": p.Type, "identifiers": append([]string{}, p.Identifier...), "closed": p.Closed})
				rows = append(rows, []string{p.Name, p.Type, strings.Join(p.Identifier, " "), p.Closed})
			}
			return a.show(all, terminal.Table(rows))
		})))
}

func (a *app) addTrust(ctx context.Context, s *server.Settings, party settings.Party, signer string) error {
	d, err := readMetadata(ctx, party.Metadata, signer, s.CA)
	if err != nil {
		return err
	}
	if party.Type != settings.Federation {
		e, err := settings.Choose(d.entities, party.Identifier)
		if err == nil && !e.ValidUntil.IsZero() && time.Now().After(e.ValidUntil) {
			err = fmt.Errorf("it expired on %s", e.ValidUntil.Format(time.DateOnly))
		}
		if err != nil {
			return inFile(party.Metadata, err)
		}
		party.Identifier = append([]string{e.ID}, slices.DeleteFunc(e.Realms, func(realm string) bool { return realm == e.ID })...)
		party.Title, party.Type = e.Name, map[bool]string{true: settings.SAML, false: settings.WSFed}[len(e.Replies) > 0]
		party.Name = cmp.Or(party.Name, adfs.Slug(strings.TrimPrefix(strings.TrimPrefix(e.ID, "https://"), "http://")))
	}
	if err := config.CheckName(party.Name); err != nil {
		return config.Within("--name", err)
	}
	files := map[string][]byte{}
	if !settings.IsURL(party.Metadata) {
		party.Metadata = party.Name + ".xml"
		files[party.Metadata] = d.text
	}
	for _, certificate := range d.signers {
		party.Signer = config.List{party.Name + ".signer.pem"}
		files[party.Signer[0]] = append(files[party.Signer[0]], settings.EncodeCertificates(certificate.Raw)...)
	}
	if files[party.Name+".yaml"], err = yaml.MarshalWithOptions(settings.File{Parties: []settings.Party{party}}, yaml.IndentSequence(true)); err != nil {
		return err
	}
	if err := addSettings(s, settings.Folder, files); err != nil {
		return err
	}
	who := "Everyone who can sign in"
	if party.Allow != nil {
		who = "The members of " + strings.Join(party.Allow, " and ")
	}
	a.Notef("Wrote %s. %s may use it.\nGive the party Hansa's metadata: %s/FederationMetadata/2007-06/FederationMetadata.xml",
		filepath.Join(settings.Folder, party.Name+".yaml"), who, s.URL)
	return nil
}

// addSettings puts new files in a folder of settings, or none if the settings would then be wrong.
func addSettings(s *server.Settings, name string, files map[string][]byte) (err error) {
	folder := filepath.Join(filepath.Dir(s.Path), name)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	var written []string
	defer func() {
		for i := 0; err != nil && i < len(written); i++ {
			_ = os.Remove(written[i])
		}
	}()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file, err := os.OpenFile(filepath.Join(folder, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, os.ErrExist) {
			return &config.Error{Err: fmt.Errorf("%s exists already, so nothing was added", filepath.Join(folder, name))}
		} else if err != nil {
			return err
		}
		written = append(written, file.Name())
		_, err = file.Write(files[name])
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	if _, err := server.Load(s.Path); err != nil {
		return fmt.Errorf("nothing was added, as the settings would be wrong: %w", err)
	}
	return nil
}
