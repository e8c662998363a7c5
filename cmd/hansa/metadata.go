package main

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hansa/internal/terminal"
	"hansa/sts/metadata"
	"hansa/sts/settings"
)

func newMetadata(a *app) *cobra.Command {
	var signer, ca string
	inspect := command("inspect FILE|URL|-", "List the entities in SAML or WS-Federation metadata", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		d, err := readMetadata(ctx, args[0], signer, ca)
		if err != nil {
			return err
		}
		return a.showEntities(d.entities)
	})
	inspect.Flags().StringVar(&signer, "signer", "", "check the signature with the certificate in this `file`")
	inspect.Flags().StringVar(&ca, "ca", "", "for a URL, also trust the authorities in this `file`")
	return family("metadata", "Read other systems' metadata", a.reports(refuseEmpty(inspect, "signer")))
}

type document struct {
	text     []byte // unless it came from a URL
	entities []*metadata.Entity
	signers  []*x509.Certificate
}

func readMetadata(ctx context.Context, source, signer, ca string) (d document, err error) {
	if signer != "" {
		if d.signers, err = parseInput(signer, settings.ParseCertificates); err != nil {
			return d, err
		}
	}
	if !settings.IsURL(source) {
		d.entities, err = parseInput(source, func(text []byte) ([]*metadata.Entity, error) {
			d.text = text
			return metadata.Read(bytes.NewReader(text), d.signers)
		})
		return d, err
	}
	hc, err := httpClient(ca)
	if err == nil {
		d.entities, _, err = metadata.Fetch(ctx, hc, source, "", d.signers, io.Discard)
	}
	return d, err
}

func (a *app) showEntities(entities []*metadata.Entity) error {
	type summary struct {
		ID           string   `json:"entityID"`
		Roles        []string `json:"roles"`
		SigningCerts int      `json:"signingCerts"`
	}
	var all []summary
	rows := [][]string{{"ENTITY", "ROLES", "SIGNING CERTIFICATES", "AS A RELYING PARTY"}}
	for _, e := range entities {
		state := "usable"
		if !e.ValidUntil.IsZero() && time.Now().After(e.ValidUntil) {
			state = "expired on " + e.ValidUntil.Format(time.DateOnly)
		} else if e.Problem != "" {
			state = e.Problem
		}
		all, rows = append(all, summary{e.ID, e.Roles, e.SigningCerts}), append(rows, []string{e.ID, strings.Join(e.Roles, ", "), fmt.Sprint(e.SigningCerts), state})
	}
	return a.show(all, terminal.Table(rows))
}
