// Package daemon runs servers for the length of a test.
package daemon

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

const tailLines = 25

// A Daemon is a server that can be stopped and started again.
type Daemon struct {
	// Launch starts the process. Replace it to start it in other namespaces.
	Launch func(*exec.Cmd) error

	name    string
	argv    []string
	logPath string

	process *os.Process // nil while stopped
	exited  chan struct{}
}

// New returns a daemon that is not yet running. When the test ends the daemon
// is killed, and if the test failed, the end of its output is shown.
func New(t testing.TB, name string, argv ...string) *Daemon {
	t.Helper()
	nstest.Require(t) // If the test crashes, the sandbox ends the process.
	d := &Daemon{Launch: (*exec.Cmd).Start, name: name, argv: argv, logPath: filepath.Join(t.TempDir(), "log")}
	t.Cleanup(func() {
		d.Kill(t)
		if t.Failed() {
			lines := strings.SplitAfter(d.Log(t), "\n")
			t.Logf("%s ended with:\n%s", name, strings.Join(lines[max(0, len(lines)-tailLines):], ""))
		}
	})
	return d
}

// Start starts the daemon, and does not wait for it to be ready.
func (d *Daemon) Start(t testing.TB) {
	t.Helper()
	if d.process != nil {
		t.Fatalf("%s is already running", d.name)
	}
	log, err := os.OpenFile(d.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command(d.argv[0], d.argv[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := d.Launch(cmd); err != nil {
		t.Fatalf("start %s: %v", d.name, err)
	}
	exited := make(chan struct{})
	d.process, d.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // A daemon ends by a signal, or says why in its log.
		close(exited)
	}()
}

// Await waits until ready returns nil, and fails at once if the daemon exits.
func (d *Daemon) Await(t testing.TB, ready func() error) {
	t.Helper()
	await.Until(t, d.name, func() error {
		select {
		case <-d.exited:
			t.Fatalf("%s exited", d.name)
		default:
		}
		return ready()
	})
}

// Kill ends the daemon as a crash would, if it is running, and waits for that.
func (d *Daemon) Kill(t testing.TB) {
	t.Helper()
	if d.process == nil {
		return
	}
	d.Signal(t, syscall.SIGKILL)
	<-d.exited
	d.process = nil
}

// Signal sends a signal to the running daemon.
func (d *Daemon) Signal(t testing.TB, signal syscall.Signal) {
	t.Helper()
	if err := d.process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		t.Fatalf("signal %s: %v", d.name, err)
	}
}

// PID returns the process ID of the running daemon.
func (d *Daemon) PID() int { return d.process.Pid }

// Log returns all that the daemon has printed, over all its runs.
func (d *Daemon) Log(t testing.TB) string {
	t.Helper()
	log, err := os.ReadFile(d.logPath)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		t.Error(err)
	}
	return string(log)
}
