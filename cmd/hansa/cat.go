package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/spf13/cobra"

	"hansa/adapters"
	"hansa/adapters/transfer"
)

func newCat(a *app) *cobra.Command {
	f := lookFlags{Options: transfer.Options{Recursive: true}} // as a job reads a folder
	var yes bool
	cmd := command("cat URL...", "Print objects", cobra.MinimumNArgs(1), func(ctx context.Context, args []string) error {
		var usd float64
		return a.look(ctx, &f, args, func(stores *stores, batch []found) error {
			for _, o := range batch {
				usd += stores.egress(o.from.URL) * float64(o.Size) / 1e9
			}
			if usd > askAbove && !yes {
				if err := a.confirm("Reading all that would cost about " + dollars(usd) + " in egress"); err != nil {
					return err
				}
				yes = true
			}
			a.Status("")
			for _, o := range batch {
				if o.IsFolder() {
					continue
				} else if err := printObject(ctx, o); err != nil {
					return err
				}
			}
			return nil
		})
	})
	cmd.Long = "Print an object, or in order of name the objects below a folder or those that match a pattern."
	cmd.Example = "  hansa cat s3://results/words/ | sort -k2nr | head"
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask if it would cost over a dollar")
	f.add(cmd)
	return cmd
}

func printObject(ctx context.Context, o found) error {
	body, err := o.from.Store.OpenChecked(ctx, o.Object)
	if err != nil {
		return err
	}
	defer body.Close()
	var content io.Reader = body
	if body.Object.NeedsDecoding(o.Key) {
		if content, err = gzip.NewReader(body); err != nil {
			return fmt.Errorf("decode %s: %w", shown(o.name), err)
		}
	}
	_, err = adapters.Pour(os.Stdout, content)
	return err
}
