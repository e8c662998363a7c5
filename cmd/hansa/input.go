package main

import (
	"fmt"
	"io"
	"os"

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

// inFile blames a file for err, which may be nil.
func inFile(name string, err error) error {
	if err == nil {
		return nil
	}
	return &config.Error{File: name, Err: err}
}
