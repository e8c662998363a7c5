package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"hansa/cmd/hansa/server"
	"hansa/federation"
	"hansa/internal/config"
	"hansa/internal/terminal"
	"hansa/mapreduce/streaming"
	"hansa/sts/rules"
)

const repository = "../.."

// A block is a fenced example in a page of the manual.
type block struct{ where, language, text string }

var (
	fenced     = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	inlineCode = regexp.MustCompile("`(hansa [^`]+)`")
)

func readPage(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repository, name))
	must(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func blocksOf(t *testing.T, page string) (blocks []block) {
	text := readPage(t, page)
	for _, at := range fenced.FindAllStringSubmatchIndex(text, -1) {
		blocks = append(blocks, block{fmt.Sprintf("%s:%d", page, 1+strings.Count(text[:at[0]], "\n")), text[at[2]:at[3]], text[at[4]:at[5]]})
	}
	return blocks
}

func allPages(t *testing.T) []string {
	entries, err := os.ReadDir(filepath.Join(repository, "docs"))
	must(t, err)
	pages := []string{"README.md"}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".md") {
			pages = append(pages, "docs/"+entry.Name())
		}
	}
	return pages
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func freshRoot() *cobra.Command {
	root := newRoot(&app{Terminal: terminal.New()})
	root.InitDefaultCompletionCmd()
	return root
}

// callsIn returns the arguments of each call of hansa in a script, also behind sudo or go run.
func callsIn(script string) (calls [][]string, err error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			return true
		}
		var words []string
		for _, word := range call.Args {
			text, err := expand.Literal(nil, word)
			if err != nil { // it runs a command
				text = "WORD"
			}
			words = append(words, text)
		}
		for _, prefix := range [][]string{{"hansa"}, {"sudo", "-u", "hansa", "hansa"}, {"go", "run", "./cmd/hansa"}} {
			if len(words) > len(prefix) && slices.Equal(words[:len(prefix)], prefix) {
				calls = append(calls, words[len(prefix):])
			}
		}
		return true
	})
	return calls, nil
}

// parseCall does all that comes before a command runs.
func parseCall(args []string) error {
	cmd, args, err := freshRoot().Find(args)
	if err != nil {
		return err
	}
	if cmd.Name() == "streaming" {
		if args, err = takeOwnFlags(cmd.Flags(), args); err == nil {
			_, err = streaming.Parse(args)
		}
		return err
	}
	cmd.InitDefaultHelpFlag()
	if err := cmd.ParseFlags(args); err != nil || cmd.Flags().Changed("help") {
		return err
	}
	return cmp.Or(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags())
}

func checkScript(script string) (count int, err error) {
	calls, err := callsIn(script)
	for _, args := range calls {
		if failed := parseCall(args); failed != nil {
			err = errors.Join(err, fmt.Errorf("hansa %s: %w", strings.Join(args, " "), failed))
		}
	}
	return len(calls), err
}

// checkMention checks the command and flags that a sentence names. It may leave arguments out.
func checkMention(text string) error {
	cmd, rest, err := freshRoot().Find(strings.Fields(text)[1:])
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	for i, word := range rest {
		name, isFlag := strings.CutPrefix(word, "--")
		switch name, _, _ = strings.Cut(name, "="); {
		case word == "--":
			return nil
		case isFlag && cmd.Flag(name) == nil:
			return fmt.Errorf("%s has no flag %s", cmd.CommandPath(), word)
		case i == 0 && word[0] != '-' && cmd.HasSubCommands() && cmd.ValidateArgs(rest[:1]) != nil:
			return fmt.Errorf("%s has no command %s", cmd.CommandPath(), word)
		}
	}
	return nil
}

// checkYAML wants an example to decode as one of Hansa's files, or as a site's entry. Most are
// fragments, so what their settings refer to is not checked.
func checkYAML(dir, text string) error {
	path := filepath.Join(dir, "example.yaml")
	all := os.WriteFile(path, []byte(text), 0o644)
	for _, kind := range []any{new(server.Settings), new(federation.Site), new(feedFile), new(agentSettings)} {
		_, err := config.Load(path, kind)
		if err == nil {
			return nil
		}
		all = errors.Join(all, fmt.Errorf("as %T: %w", kind, err))
	}
	return all
}

func TestTheManualsExamplesParse(t *testing.T) {
	calls, files := 0, 0
	for _, page := range allPages(t) {
		for _, b := range blocksOf(t, page) {
			var err error
			switch {
			case b.language == "sh":
				var count int
				count, err = checkScript(b.text)
				calls += count
			case b.language == "yaml":
				err = checkYAML(t.TempDir(), b.text)
				files++
			case b.language == "json":
				err = json.Unmarshal([]byte(b.text), new(any))
			case strings.Contains(b.text, "=> issue("):
				_, err = rules.Parse(b.text)
			}
			if err != nil {
				t.Errorf("%s: %v", b.where, err)
			}
		}
		for _, mention := range inlineCode.FindAllStringSubmatch(fenced.ReplaceAllString(readPage(t, page), ""), -1) {
			if err := checkMention(mention[1]); err != nil {
				t.Errorf("%s: %s: %v", page, mention[0], err)
			}
		}
	}
	if t.Logf("%d command lines and %d YAML examples", calls, files); calls < 50 || files < 20 {
		t.Error("too few examples were found")
	}
}

func TestTheHelpsExamplesParse(t *testing.T) {
	for commands := []*cobra.Command{freshRoot()}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		cmd := commands[0]
		count, err := checkScript(cmd.Example)
		for _, mention := range inlineCode.FindAllStringSubmatch(cmd.Short+cmd.Long, -1) {
			err = errors.Join(err, checkMention(mention[1]))
		}
		if err != nil || count == 0 && cmd.Example != "" {
			t.Errorf("%s: %d calls: %v", cmd.CommandPath(), count, err)
		}
	}
}

func TestMistakenExamplesAreCaught(t *testing.T) {
	for _, script := range []string{"hansa job list", "hansa jobs lst", "hansa cat", "x=$(hansa token --raw)", "hansa streaming -inptu a", "hansa rules try wiki"} {
		if _, err := checkScript(script); err == nil {
			t.Errorf("%s passed", script)
		}
	}
	for i, err := range []error{checkMention("hansa sites enroll"), checkMention("hansa run --dry"), checkYAML(t.TempDir(), "sites: [{colour: a}]")} {
		if err == nil {
			t.Errorf("mistake %d passed", i)
		}
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	link, heading, notInAnchor := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for _, page := range allPages(t) {
		for _, to := range link.FindAllStringSubmatch(fenced.ReplaceAllString(readPage(t, page), ""), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(to[1], filepath.Base(page)))
			if _, err := os.Stat(filepath.Join(repository, target)); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if to[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(readPage(t, target), -1), func(h []string) bool {
				return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == to[2]
			}) {
				t.Errorf("%s: %s has no heading %s", page, target, to[2])
			}
		}
	}
}

func TestTheStoreGuideMatchesTheCode(t *testing.T) {
	const page = "docs/new-store.md"
	if example := blocksOf(t, page)[0]; !strings.Contains(readPage(t, "examples/store/store_test.go"), example.text) {
		t.Errorf("%s is not the example's test", example.where)
	}
	places := regexp.MustCompile("(?m)^\\| `(\\S+\\.go)` \\|([^|]*)").FindAllStringSubmatch(readPage(t, page), -1)
	if len(places) == 0 {
		t.Fatal("the guide names no files")
	}
	for _, place := range places {
		for _, name := range regexp.MustCompile("`(\\w+)`").FindAllStringSubmatch(place[2], -1) {
			if !regexp.MustCompile(`(?m)^(\t|var |type |func (\(.*?\) )?)` + name[1] + `\b`).MatchString(readPage(t, place[1])) {
				t.Errorf("%s does not declare %s", place[1], name[1])
			}
		}
	}
}
