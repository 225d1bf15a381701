// Package nstest runs tests in Linux namespaces of their own, so that they can
// make links, mounts and processes without touching the host.
//
// A package opts in with
//
//	func TestMain(m *testing.M) { nstest.Main(m) }
//
// and each test that needs the privileges calls [Require], or a helper that
// takes a [testing.TB].
package nstest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
)

const (
	// roleVar tells a re-executed program what it is for. Its children do not inherit it.
	roleVar = "NSTEST_ROLE"
	// scratchVar names the sandbox's temporary directory, and is set only inside one.
	scratchVar = "NSTEST_SCRATCH"

	roleInit    = "init"
	roleJanitor = "janitor"
)

// errOutside is why this process is not in a sandbox, or nil if it is.
var errOutside = errors.New("TestMain does not call nstest.Main")

// No other goroutine may run on the main thread. /proc/self shows that thread's
// namespaces, and the sandbox is killed when the thread that started it ends.
func init() { runtime.LockOSThread() }

// Main runs the tests in a sandbox, or as they are where none can be made.
func Main(m *testing.M) {
	_ = Enter() // Require reports the error to the tests that care.
	os.Exit(m.Run())
}

// Require skips the test outside a sandbox. In CI it fails the test instead,
// since a skip there would go unnoticed.
func Require(t testing.TB) {
	t.Helper()
	if errOutside != nil {
		Unavailable(t, fmt.Errorf("needs namespaces: %w", errOutside))
	}
}

// Unavailable skips a test that this machine cannot run, or fails it in CI.
func Unavailable(t testing.TB, why error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// Lasting returns a test whose clean-up never runs, for set-up that later tests
// share. What it makes goes with the sandbox.
func Lasting(t testing.TB) testing.TB { return lasting{t} }

type lasting struct{ testing.TB }

func (lasting) Cleanup(func()) {}

func (l lasting) TempDir() string {
	dir, err := os.MkdirTemp("", "shared")
	if err != nil {
		l.Fatal(err)
	}
	return dir
}

// Enter runs the program again, as root in new network, mount and PID
// namespaces with a private /run, /var/lib/cni and TMPDIR. It returns nil in
// that second run, while the first waits and exits with the same status.
// If no sandbox can be made, it returns why. Call it before anything else.
//
// However the program ends, its processes, mounts and temporary files go too.
func Enter() error {
	role := os.Getenv(roleVar)
	_ = os.Unsetenv(roleVar) // Cannot fail on Linux.
	switch {
	case role == roleJanitor:
		runJanitor(os.Getenv(scratchVar))
		os.Exit(0)
	case role == roleInit:
		report := os.NewFile(3, "report")
		if err := setUpSandbox(); err != nil {
			fmt.Fprint(report, err)
			os.Exit(1)
		}
		report.Close()
	case os.Getenv(scratchVar) == "":
		status, err := runSandboxed()
		if err != nil {
			errOutside = err
			return err
		}
		os.Exit(status)
	}
	errOutside = nil
	return nil
}

func runSandboxed() (status int, err error) {
	// Tests build programs, and there is no network inside. If this fails, a
	// build that misses a module says so.
	_ = exec.Command("go", "mod", "download").Run()

	scratch, err := os.MkdirTemp("", "nstest")
	if err != nil {
		return 0, err
	}
	cleanUp, err := startJanitor(scratch)
	if err != nil {
		return 0, errors.Join(err, os.Remove(scratch))
	}
	defer cleanUp()

	report, reportEnd, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer report.Close()

	cmd := reexec(roleInit, scratch)
	cmd.Env = append(cmd.Env, "TMPDIR="+scratch)
	cmd.Stdin, cmd.Stdout = os.Stdin, os.Stdout
	cmd.ExtraFiles = []*os.File{reportEnd}
	cmd.SysProcAttr = newNamespaces()
	err = cmd.Start()
	reportEnd.Close()
	if err != nil {
		return 0, fmt.Errorf("create namespaces: %w", err)
	}
	failure, err := io.ReadAll(report)
	_ = cmd.Wait() // The status is in ProcessState.
	if len(failure) > 0 {
		err = errors.New(string(failure))
	}
	return cmd.ProcessState.ExitCode(), err
}

func reexec(role, scratch string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe")
	cmd.Args = os.Args
	cmd.Env = append(os.Environ(), roleVar+"="+role, scratchVar+"="+scratch)
	cmd.Stderr = os.Stderr
	return cmd
}

func newNamespaces() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		Pdeathsig:  syscall.SIGKILL,
	}
	if os.Geteuid() != 0 {
		attr.Cloneflags |= syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr
}
