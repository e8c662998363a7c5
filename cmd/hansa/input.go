package main

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hansa/internal/config"
	"hansa/sts/metadata"
)

// parseInput parses a file, or standard input for "-". A failure is the caller's mistake.
func parseInput[T any](name string, parse func([]byte) (T, error)) (parsed T, err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return parsed, &config.Error{Err: err}
		}
		defer file.Close()
	}
	content, err := io.ReadAll(io.LimitReader(file, metadata.MaxSize+1))
	if len(content) > metadata.MaxSize {
		err = fmt.Errorf("it is larger than %d MiB", metadata.MaxSize>>20)
	}
	if err == nil {
		parsed, err = parse(content)
	}
	return parsed, inFile(name, err)
}

// noneEmpty refuses an empty argument, which is what a script's unset variable gives.
func noneEmpty(_ *cobra.Command, args []string) error {
	if i := slices.Index(args, ""); i >= 0 {
		return fmt.Errorf("argument %d is empty", i+1)
	}
	return nil
}

// refuseEmpty does the same for flags whose absence means "no filter" or "no check".
func refuseEmpty(cmd *cobra.Command, flags ...string) *cobra.Command {
	cmd.Args = cobra.MatchAll(cmd.Args, func(cmd *cobra.Command, _ []string) error {
		for _, name := range flags {
			flag := cmd.Flag(name)
			values := []string{flag.Value.String()}
			if list, ok := flag.Value.(pflag.SliceValue); ok {
				values = list.GetSlice()
			}
			if flag.Changed && slices.Contains(values, "") {
				return fmt.Errorf("--%s is empty", name)
			}
		}
		return nil
	})
	return cmd
}

// inFile blames a file for err, which may be nil.
func inFile(name string, err error) error {
	if err == nil {
		return nil
	}
	return &config.Error{File: name, Err: err}
}
