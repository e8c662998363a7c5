package embedded

import (
	"context"
	"errors"
	"os/exec"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"hansa/mapreduce"
)

// checkScript looks for programs where they will run, without starting any. It
// takes a command line to parse, then pairs of a program and its script, if any.
const checkScript = `
fail() { printf '%s\n' "$1" >&2; exit 1; }
missing() { fail "$1 is not found: if it is your own, ship it with --file, -files or the job's files"; }
/bin/sh -n -c "$1" || exit 1
shift
while [ $# -gt 0 ]; do
	case $1 in
	*/*) found=$1; [ -f "$1" ] || missing "$1" ;;
	*) found=$(command -v "$1") || { found=./$1; [ -f "$1" ] && [ ! -x "$1" ]; } || missing "$1" ;;
	esac
	[ -z "$2" ] || [ -r "$2" ] || missing "$2"
	case $found in */*)
		[ -x "$found" ] || fail "$1 is not executable"
		if [ "$(head -c 2 "$found" 2>/dev/null | tr -d '\0')" = '#!' ]; then
			IFS= read -r line <"$found"
			case $line in *"$(printf '\r')") fail "$1 has Windows line ends, which break its #! line" ;; esac
			read -r runner argument rest <<-END
				${line#??}
			END
			case $runner:$argument in */env:-*|*/env:*=*) ;; */env:?*) runner=$argument ;; esac
			command -v "$runner" >/dev/null || fail "$1 needs $runner, which is not found"
		fi
	esac
	shift 2
done
`

var (
	interpreter = regexp.MustCompile(`^(python|pypy|perl|ruby|node|php|Rscript|(ba|da|z)?sh)[\d.]*$`)
	keyword     = regexp.MustCompile(`^(if|for|while|until|case|time|function)$`)
)

// Check implements [mapreduce.Engine].
func (e *Engine) Check(ctx context.Context, spec mapreduce.Task) error {
	spec.Inputs, spec.Runs = nil, nil
	_, err := e.run(ctx, spec, func(_ *task, steps []*step) error {
		for _, s := range steps {
			for _, o := range []operation{s.mapper, s.combiner, s.reducer} {
				if err := s.check(ctx, o); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return err
}

func (s *step) check(ctx context.Context, o operation) error {
	if !o.IsExternal() {
		return nil
	}
	cannotStart := func(why string) error { return process{operation: o}.failure("could not start: " + why) }
	if runtime.GOOS == "windows" { // which has no sh, and a cmd with many commands of its own
		if len(o.Args) > 0 && s.local(o.Args[0]) == "" {
			if _, err := exec.LookPath(o.Args[0]); err != nil {
				return cannotStart(err.Error())
			}
		}
		return nil
	}
	args := []string{"/bin/sh", "-c", checkScript, "sh", o.Command}
	commands, _ := pipeline(o.Program)
	for _, words := range commands {
		// Variables set for a command may change where it is found.
		if assignment.MatchString(words[0]) || keyword.MatchString(words[0]) {
			break
		}
		program, script := words[0], ""
		if interpreter.MatchString(path.Base(program)) && len(words) > 1 && !strings.HasPrefix(words[1], "-") {
			script = words[1]
		}
		if len(o.Args) > 0 && slices.Contains(s.Files, program) {
			program = "./" + program
		}
		args = append(args, program, script)
	}
	_, err := s.execute(ctx, process{
		operation: operation{Program: mapreduce.Program{Args: args}, role: o.role}, quiet: true, strict: true,
		feed:    func(context.Context, *pipeWriter) error { return nil },
		consume: func([]byte) error { return nil },
	})
	if failure, ok := errors.AsType[*mapreduce.ProgramError](err); ok {
		if failure.Stderr == "" {
			return cannotStart(failure.Status)
		}
		return cannotStart(failure.Stderr) // it has seen no data
	}
	return err
}
