package idp

import (
	"context"
	"os"
)

// Main is the body of a TestMain. It sets program to a freshly built hansa, and runs the tests.
func Main(tests interface{ Run() int }, program *string) {
	dir, err := os.MkdirTemp("", "hansa-program-")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		*program, err = Build(context.Background(), dir, "cmd/hansa", "")
	}
	if err != nil {
		panic(err)
	}
	tests.Run()
}
