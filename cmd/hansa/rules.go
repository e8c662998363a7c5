package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
	"hansa/internal/config"
	"hansa/internal/terminal"
	"hansa/sts"
	"hansa/sts/adfs"
	"hansa/sts/claims"
	"hansa/sts/pipeline"
	"hansa/sts/rules"
	"hansa/sts/trail"
)

// A rehearsal is how a command runs rules.
type rehearsal struct {
	*app
	trace, ignoreCase, factor bool
	user, from                string
}

func newRules(a *app) *cobra.Command {
	r := &rehearsal{app: a}
	var input, party string
	test := command("test RULES", "Run a rule file on some claims", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		return r.test(ctx, args[0], input)
	})
	test.Flags().StringVar(&input, "claims", "", `a JSON `+"`file`"+` of [{"type", "value", "issuer"}], or - for standard input`)
	test.Flags().BoolVar(&r.ignoreCase, "ignore-case", false, "ignore case in == and !=")
	try := onServer("try PARTY", "Show what a party would be told of someone", cobra.ExactArgs(1), func(ctx context.Context, s *server.Settings, args []string) error {
		issued, err := r.rehearse(ctx, s, args[0])
		if err != nil {
			return err
		}
		return r.showClaims(issued)
	})
	compare := onServer("compare TOKEN", "Set Hansa's claims beside a token captured from AD FS", cobra.ExactArgs(1),
		func(ctx context.Context, s *server.Settings, args []string) error {
			return r.compare(ctx, s, args[0], party)
		})
	compare.Flags().StringVar(&party, "party", "", "the party's `name` or identifier; by default, the token's audience")
	for _, cmd := range []*cobra.Command{try, compare} {
		cmd.Flags().StringVar(&r.user, "user", "", "the account's `name`")
		cmd.Flags().StringVar(&r.from, "from", "192.0.2.1", "the `address` that the person signs in from")
		cmd.Flags().BoolVar(&r.factor, "second-factor", false, "as if the person had passed a second factor")
		_ = cmd.MarkFlagRequired("user")
	}
	for _, cmd := range []*cobra.Command{test, try, compare} {
		a.reports(cmd).Flags().BoolVar(&r.trace, "trace", false, "say on standard error what each rule did")
	}
	return family("rules", "Try claim rules", test, try, compare)
}

func (r *rehearsal) test(ctx context.Context, ruleFile, claimFile string) error {
	set, err := parseInput(ruleFile, func(content []byte) (*rules.Set, error) {
		text, err := config.Text(content)
		if err != nil {
			return nil, err
		}
		return rules.Parse(text)
	})
	var input claims.List
	if err == nil && claimFile != "" {
		input, err = parseInput(claimFile, parseClaims)
	}
	if err != nil {
		return err
	}
	for _, warning := range set.Warnings {
		r.Notef("warning: %s: %v", ruleFile, warning)
	}
	options := rules.Options{IgnoreCase: r.ignoreCase}
	if r.trace {
		options.Trace = func(step rules.Step) { r.showStep("", step) }
	}
	issued, err := set.Run(ctx, input, options)
	if err != nil && len(set.Stores()) > 0 {
		return fmt.Errorf("%w; `hansa rules try` runs a party's rules with the server's stores", err)
	} else if err != nil {
		return err
	}
	return r.showClaims(issued)
}

func parseClaims(content []byte) (claims.List, error) {
	var list config.JSONList[strictClaim]
	if err := config.DecodeJSON(content, &list); err != nil {
		return nil, fmt.Errorf(`it must be one JSON list of {"type", "value", "issuer"}: %w`, err)
	}
	parsed := make(claims.List, len(list))
	for i, c := range list {
		if parsed[i] = claims.Claim(c).WithDefaults(); c.Type == "" {
			return nil, fmt.Errorf("claim %d has no type", i+1)
		}
	}
	return parsed, nil
}

// A strictClaim refuses an unknown field, since a misspelt "value" would test an empty one.
type strictClaim claims.Claim

func (c *strictClaim) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode((*claims.Claim)(c))
}

func (r *rehearsal) showStep(stage string, step rules.Step) {
	r.Notef("%s", terminal.Safe(strings.TrimSpace(fmt.Sprintf("%s line %d: %s", stage, step.Line, step.Rule))))
	for i, made := range []claims.List{step.Issued, step.Added} {
		for _, c := range made {
			r.Notef("  %s %s = %q", []string{"issued", "added"}[i], terminal.Safe(c.Type), c.Value)
		}
	}
	if step.Why != "" {
		r.Notef("  did nothing: %s", terminal.Safe(step.Why))
	}
	for _, value := range step.CaseOnly {
		r.Notef("  warning: %q differs only in case", value)
	}
}

func (r *rehearsal) showClaims(issued claims.List) error {
	rows := [][]string{{"TYPE", "VALUE"}}
	for _, c := range issued {
		rows = append(rows, []string{c.Type, c.Value})
	}
	return r.show(append(claims.List{}, issued...), terminal.Table(rows))
}

// rehearse runs the whole pipeline for a party, short of signing.
func (r *rehearsal) rehearse(ctx context.Context, s *server.Settings, name string) (issued claims.List, err error) {
	address, err := netip.ParseAddr(r.from)
	if err != nil {
		return nil, config.Within("--from", err)
	}
	for _, listed := range s.Tokens.Listed {
		if listed.Name == name && len(listed.Identifier) > 0 {
			name = listed.Identifier[0]
		}
	}
	var trace pipeline.Tracer
	if r.trace {
		trace = func(stage string, step rules.Step) { r.showStep(stage+",", step) }
	}
	err = s.WithTokenService(ctx, func(service *sts.Server) error {
		party, err := service.Trust.Party(name)
		if err != nil {
			return fmt.Errorf("%w; `hansa trust list` shows the parties", err)
		}
		who, err := service.Principal(ctx, r.user)
		if err != nil {
			return err
		} else if r.factor {
			who.Factor = who.AuthTime
		}
		request, err := service.Pipeline.Rehearsal(party, who)
		if err != nil {
			return err
		}
		issued, err = service.Pipeline.Rehearse(trail.WithOrigin(ctx, trail.Origin{Place: service.Pipeline.Common.Load().Place(address), Path: "/adfs/ls/"}), request, trace)
		return err
	})
	return issued, err
}

func (r *rehearsal) compare(ctx context.Context, s *server.Settings, file, party string) error {
	token, err := parseInput(file, adfs.ReadToken)
	if err != nil {
		return err
	}
	issued, err := r.rehearse(ctx, s, cmp.Or(party, token.Audience))
	if err != nil {
		return err
	}
	compared, rows, differing := token.Compare(issued), [][]string{{"ISSUED BY", "TYPE", "VALUE"}}, 0
	for _, row := range compared {
		rows = append(rows, []string{map[string]string{"both": "both", "adfs": "AD FS only", "hansa": "Hansa only"}[row.In], row.Type, row.Value})
		if row.In != "both" {
			differing++
		}
	}
	if err := r.show(compared, terminal.Table(rows)); err != nil || differing == 0 {
		return err
	}
	return fmt.Errorf("the two differ in %s", plural(differing, "claim"))
}
