package nstest

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// leftoverPrefix starts the name of each symbolic link, in the scratch
// directory, whose target the janitor is to remove.
const leftoverPrefix = "leftover-"

// RemoveAtExit removes a directory tree outside TMPDIR, such as a cgroup, when
// the sandbox has ended, even if the test's own clean-up never ran.
func RemoveAtExit(t testing.TB, dir string) {
	t.Helper()
	Require(t)
	if err := os.Symlink(dir, filepath.Join(os.Getenv(scratchVar), leftoverPrefix+rand.Text())); err != nil {
		t.Fatal(err)
	}
}

// startJanitor starts a process that cleans up when cleanUp is called or this
// process dies. It has its own session so that Ctrl-C spares it.
func startJanitor(scratch string) (cleanUp func(), err error) {
	cmd := reexec(roleJanitor, scratch)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return func() {
		stdin.Close()
		_ = cmd.Wait() // It prints its own complaints.
	}, nil
}

func runJanitor(scratch string) {
	_, _ = io.Copy(io.Discard, os.Stdin) // However it ends, the parent is done.

	links, _ := filepath.Glob(filepath.Join(scratch, leftoverPrefix+"*"))
	for _, link := range links {
		if dir, err := os.Readlink(link); err == nil {
			removePatiently(dir)
		}
	}
	removePatiently(scratch)
}

// removePatiently retries, because processes that use dir may still be exiting.
func removePatiently(dir string) {
	if err := retry(10*time.Second, func() error { return os.RemoveAll(dir) }); err != nil {
		fmt.Fprintln(os.Stderr, "nstest:", err)
	}
}

// retry calls try until it succeeds or time is up, and returns its last error.
func retry(limit time.Duration, try func() error) error {
	deadline := time.Now().Add(limit)
	for {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}
