package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	nobody       = 65534
	maxProcesses = 1024 // threads count too
	maxOpenFiles = 4096
	startScript  = "/.start"

	advice = "install bubblewrap 0.8 or later (apt install bubblewrap, or dnf install bubblewrap) and allow unprivileged user namespaces"
)

// New returns a Sandbox once it has run a program in one.
func New(ctx context.Context, options Options) (*Sandbox, error) {
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		return nil, fmt.Errorf("no sandbox: %w: %s", err, advice)
	}
	if options.Memory <= 0 {
		options.Memory = 2 << 30
	}
	s := &Sandbox{bwrap, options}
	if err := withholdDescriptors(); err != nil {
		return nil, fmt.Errorf("no sandbox: %w", err)
	}
	cmd, err := s.Command(Spec{Args: []string{"echo", "confined"}})
	if err != nil {
		return nil, fmt.Errorf("no sandbox: %w", err)
	}
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	// Killed alone while it starts, bubblewrap leaves a child that waits for it for ever, and holds the pipe.
	cmd.SysProcAttr.Setpgid, cmd.WaitDelay = true, time.Second
	err = cmd.Start()
	closeAll(cmd.ExtraFiles)
	if err == nil {
		limited, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		defer context.AfterFunc(limited, func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })()
		err = cmd.Wait()
	}
	if said := strings.TrimSpace(output.String()); err != nil || said != "confined" {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("the sandbox does not work here (%s): %s", cmp.Or(said, fmt.Sprint(err)), advice)
	}
	return s, nil
}

// withholdDescriptors keeps what this process inherited from its children. Go
// already does so for whatever it opens itself, and bubblewrap closes nothing.
func withholdDescriptors() error {
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	return err
}

// Command returns a command that runs spec confined. The caller must close its
// ExtraFiles once it has started. Killing it ends everything inside, and so does
// the end of the thread that started it.
func (s *Sandbox) Command(spec Spec) (*exec.Cmd, error) {
	mounts, err := s.mounts()
	if err != nil {
		return nil, err
	}
	filter, err := syscallFilter()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(s.bwrap,
		"--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL",
		"--die-with-parent", "--new-session", "--hostname", "sandbox",
		"--uid", strconv.Itoa(nobody), "--gid", strconv.Itoa(nobody),
		"--proc", "/proc", "--dev", "/dev")
	cmd.Env, cmd.Dir = []string{}, "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if os.Geteuid() == 0 {
		// Even without capabilities, root owns the system's files and is exempt
		// from the limit on processes.
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	for _, dir := range []string{Dir, "/tmp", "/dev/shm"} {
		cmd.Args = append(cmd.Args, "--size", strconv.FormatInt(s.options.Memory/2, 10), "--tmpfs", dir)
	}
	cmd.Args = append(cmd.Args, mounts...)
	if spec.Files != nil {
		cmd.Args = append(cmd.Args, spec.Files.mounts...)
	}

	err = passText(cmd, filter, "--seccomp")
	for _, file := range [][2]string{
		{startScript, s.script(spec)},
		{"/etc/passwd", fmt.Sprintf("nobody:x:%d:%[1]d::%s:/bin/sh\n", nobody, Dir)},
		{"/etc/group", fmt.Sprintf("nogroup:x:%d:\n", nobody)},
		{"/etc/hosts", "127.0.0.1 localhost sandbox\n"},
	} {
		err = cmp.Or(err, passText(cmd, file[1], "--file", file[0]))
	}
	if err != nil {
		closeAll(cmd.ExtraFiles)
		return nil, err
	}
	cmd.Args = append(cmd.Args, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", Dir, "/bin/sh", startScript)
	return cmd, nil
}

// pass gives bubblewrap an option whose first operand is an open file.
func pass(cmd *exec.Cmd, f *os.File, option string, operands ...string) {
	cmd.Args = append(append(cmd.Args, option, strconv.Itoa(3+len(cmd.ExtraFiles))), operands...)
	cmd.ExtraFiles = append(cmd.ExtraFiles, f)
}

func passText(cmd *exec.Cmd, text, option string, operands ...string) error {
	fd, err := unix.MemfdCreate("sandbox", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	f := os.NewFile(uintptr(fd), "sandbox")
	pass(cmd, f, option, operands...)
	if _, err := f.WriteString(text); err != nil {
		return err
	}
	_, err = f.Seek(0, io.SeekStart)
	return err
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close() // only bubblewrap's copy matters
	}
}

// script sets the limits and only then the job's environment, which therefore
// reaches nothing but the job's own program and shows in no argument list.
func (s *Sandbox) script(spec Spec) string {
	quoted := func(words []string) string {
		words = slices.Clone(words)
		for i, w := range words {
			words[i] = "'" + strings.ReplaceAll(w, "'", `'\''`) + "'"
		}
		return strings.Join(words, " ")
	}
	exportable := slices.DeleteFunc(slices.Clone(spec.Env), func(v string) bool { return '0' <= v[0] && v[0] <= '9' })
	// The limit on processes is -u in most shells and -p in dash.
	return fmt.Sprintf(`set -e
ulimit -c 0
ulimit -d %d
ulimit -n %d
ulimit -u %[3]d 2>/dev/null || ulimit -p %[3]d
echo 1000 >/proc/self/oom_score_adj
export PATH=/usr/local/bin:/usr/bin:/bin:%[4]s HOME=%[4]s TMPDIR=/tmp
(export %s; exec %s)
tenths=0
while kill -0 -1 2>/dev/null; do
	if [ $tenths -ge %d ]; then echo '%s' >&2; break; fi
	sleep 0.1
	tenths=$((tenths + 1))
done
`, within(unix.RLIMIT_DATA, uint64(s.options.Memory))/1024, within(unix.RLIMIT_NOFILE, maxOpenFiles), within(unix.RLIMIT_NPROC, maxProcesses),
		Dir, quoted(append([]string{"LANG=C.UTF-8"}, exportable...)), quoted(spec.Args), Grace/(time.Second/10), LeftRunning)
}

// within lowers a limit to this process's own, which a child cannot exceed.
func within(resource int, limit uint64) uint64 {
	var own unix.Rlimit
	if unix.Getrlimit(resource, &own) != nil {
		return limit
	}
	return min(limit, own.Max)
}
