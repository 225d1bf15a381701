package cluster

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cgroup"
	"github.com/ippool-ipam/ippool-ipam/test/internal/daemon"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// clonedNamespaces are created for a machine's process 1.
const clonedNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC

// A Machine is a set of namespaces and cgroups that acts as a computer. It
// sees the host's files read-only, shares TMPDIR with the test, and has its own
// /etc, /opt, /run, /var/lib and /var/log.
type Machine struct {
	Name  string
	NetNS *nstest.NetNS

	// owner is the test that the machine lasts for, however often it boots.
	owner   testing.TB
	disk    string
	env     []string
	initPID int
	cgroup  cgroup.Group
	// halt ends process 1, and with it the machine's other processes and its mounts.
	halt func()
}

// boot starts a machine whose PATH begins with the directories of programs.
func boot(t testing.TB, name string, programs ...string) *Machine {
	t.Helper()
	m := &Machine{Name: name, NetNS: nstest.NewNetNS(t), owner: t, disk: t.TempDir()}
	var path []string
	for _, program := range programs {
		path = append(path, filepath.Dir(program))
	}
	path = append(path, "/usr/sbin:/usr/bin:/sbin:/bin")
	m.env = []string{"PATH=" + strings.Join(path, ":"), "TMPDIR=" + os.TempDir()}
	m.powerOn(t)
	return m
}

func (m *Machine) powerOn(t testing.TB) {
	t.Helper()
	m.cgroup = newCgroup(m.owner, m.Name)
	output, outputEnd, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	cmd := exec.Command(binaries.Path(t, "nodeinit"), m.Name, m.disk)
	cmd.Stdout, cmd.Stderr = outputEnd, outputEnd
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: clonedNamespaces}
	err = m.startInCgroup(cmd, m.NetNS.Do)
	outputEnd.Close()
	if err != nil {
		t.Fatalf("boot %s: %v", m.Name, err)
	}
	m.halt = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	m.owner.Cleanup(m.halt)
	if complaint, err := io.ReadAll(output); err != nil || len(complaint) > 0 {
		t.Fatalf("boot %s: %v", m.Name, errors.Join(err, errors.New(string(complaint))))
	}
	m.initPID = cmd.Process.Pid
	if m.cgroup, err = m.cgroup.Delegate(m.initPID); err != nil {
		t.Fatal(err)
	}
}

func newCgroup(t testing.TB, name string) cgroup.Group {
	t.Helper()
	group, err := cgroup.Create("ippool-test-" + name + "-" + rand.Text()[:8])
	for _, dir := range group {
		nstest.RemoveAtExit(t, dir)
	}
	t.Cleanup(func() { await.Until(t, name+"'s cgroups to empty", group.Remove) })
	if errors.Is(err, os.ErrPermission) {
		nstest.Unavailable(t, fmt.Errorf("a node needs root: %w", err))
	}
	if err != nil {
		t.Fatal(err)
	}
	return group
}

// Path returns the name by which the test can open one of the machine's files.
func (m *Machine) Path(file string) string {
	return fmt.Sprintf("/proc/%d/root%s", m.initPID, file)
}

// ReadFile returns the content of a file on the machine.
func (m *Machine) ReadFile(t testing.TB, file string) string {
	t.Helper()
	data, err := os.ReadFile(m.Path(file))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// WriteFile replaces a file on the machine in one step, creating its directory.
func (m *Machine) WriteFile(t testing.TB, file, content string) {
	t.Helper()
	dir := filepath.Dir(m.Path(file))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	// containerd 1.6 overlooks a file that is moved in from another directory.
	if err := renameio.WriteFile(m.Path(file), []byte(content), 0o644, renameio.WithTempDir(dir)); err != nil {
		t.Fatal(err)
	}
}

// Run runs a command on the machine, which must succeed, and returns its trimmed output.
func (m *Machine) Run(t testing.TB, argv ...string) string {
	t.Helper()
	out, err := m.Try(argv...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// Try is [Machine.Run] for a command that may fail. The error quotes its complaint.
func (m *Machine) Try(argv ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	line := gated(argv)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := m.launch(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%s on %s: %w: %s", argv, m.Name, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(stdout.String()), err
}

// StartDaemon starts a server on the machine.
func (m *Machine) StartDaemon(t testing.TB, argv ...string) *daemon.Daemon {
	t.Helper()
	d := daemon.New(t, filepath.Base(argv[0])+" on "+m.Name, gated(argv)...)
	d.Launch = m.launch
	d.Start(t)
	return d
}

// gated wraps a command line so that it first waits for its input to close.
func gated(argv []string) []string {
	return append([]string{"/bin/sh", "-c", `read -r _; exec "$@"`, "sh"}, argv...)
}

// launch starts a [gated] command on the machine.
func (m *Machine) launch(cmd *exec.Cmd) error {
	cmd.Env = m.env
	return m.startInCgroup(cmd, m.enter)
}

// startInCgroup starts a command that waits for its input to close, and closes
// that once the process is in the machine's cgroup.
func (m *Machine) startInCgroup(cmd *exec.Cmd, where func(func() error) error) error {
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer input.Close()
	if err := where(cmd.Start); err != nil {
		return err
	}
	if err := m.cgroup.Add(cmd.Process.Pid); err != nil {
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	return nil
}

// enter calls fn on a thread whose child processes start in the machine's namespaces.
func (m *Machine) enter(fn func() error) error {
	pidfd, err := unix.PidfdOpen(m.initPID, 0)
	if err != nil {
		return os.NewSyscallError("pidfd_open", err)
	}
	defer unix.Close(pidfd)
	return nstest.OnSpareThread(func() error {
		// A thread that shares its root directory with others cannot change mount namespace.
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		if err := unix.Setns(pidfd, clonedNamespaces|unix.CLONE_NEWNET|unix.CLONE_NEWCGROUP); err != nil {
			return os.NewSyscallError("setns", err)
		}
		return fn()
	})
}
