package main

import (
	"cmp"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra/doc"

	"hansa/internal/terminal"
)

var manualDir = flag.String("manual", "", "keep the man pages and completions in this `folder`")

// TestManual is also how a release gets its pages, which keeps a Markdown renderer out of the binary.
func TestManual(t *testing.T) {
	dir, root := cmp.Or(*manualDir, t.TempDir()), newRoot(&app{Terminal: terminal.New()})
	root.DisableAutoGenTag = true
	pages, completions := filepath.Join(dir, "man"), filepath.Join(dir, "completions", "hansa")
	if err := errors.Join(
		os.MkdirAll(pages, 0o755), os.MkdirAll(filepath.Dir(completions), 0o755),
		doc.GenManTree(root, &doc.GenManHeader{Source: "Hansa", Manual: "Hansa's manual"}, pages),
		root.GenBashCompletionFileV2(completions+".bash", true), root.GenZshCompletionFile(completions+".zsh"),
		root.GenFishCompletionFile(completions+".fish", true), root.GenPowerShellCompletionFileWithDesc(completions+".ps1"),
	); err != nil {
		t.Fatal(err)
	}
	for _, cmd := range root.Commands() {
		page, err := os.ReadFile(filepath.Join(pages, "hansa-"+cmd.Name()+".1"))
		if !cmd.Hidden && cmd.Name() != "help" && (cmd.Short == "" || !strings.Contains(string(page), ".SH SYNOPSIS")) {
			t.Errorf("%s has no proper page: %v", cmd.Name(), err)
		}
	}
}
