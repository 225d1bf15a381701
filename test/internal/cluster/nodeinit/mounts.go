package main

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/test/internal/cgroup"
)

// kubeletSysctls are machine-wide, and kubelet insists on these values. The
// node sees plain files with them, so that the host's settings stay as they are.
var kubeletSysctls = map[string]string{
	"kernel/keys/root_maxbytes": "25000000",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
}

// mountAll gives the node the host's root file system, read-only, with
// private storage wherever a node writes.
func mountAll(stateDir string) error {
	hierarchies, err := cgroup.Hierarchies()
	if err != nil {
		return err
	}
	var m mounter
	m.mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	m.mount("proc", "/proc", "proc", 0, "")
	m.mount("tmpfs", "/run", "tmpfs", 0, "")

	// cAdvisor reads the mount table, so the host's cgroups must leave it.
	m.detach("/sys")
	m.mount("sysfs", "/sys", "sysfs", 0, "")
	if !cgroup.Unified() {
		m.mount("tmpfs", cgroup.Root, "tmpfs", 0, "")
	}
	for _, h := range hierarchies {
		m.mount(h.FSType, m.mkdir(h.Mountpoint), h.FSType, 0, h.Options)
	}

	for key, value := range kubeletSysctls {
		m.bind(m.write(filepath.Join(m.mkdir("/run/node/sysctl"), filepath.Base(key)), value), "/proc/sys/"+key)
	}
	// The host may have no /etc/cni or /opt/cni to mount on.
	m.overlay("/etc")
	m.overlay("/opt")
	for _, dir := range []string{"/etc/cni", "/etc/containerd", "/etc/kubernetes", "/opt/cni", "/var/lib", "/var/log"} {
		m.bind(m.mkdir(filepath.Join(stateDir, dir)), m.mkdir(dir))
	}
	m.mkdir("/etc/cni/net.d")
	m.mkdir("/opt/cni/bin")
	m.bind(os.TempDir(), os.TempDir())
	m.mount("", "/", "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, "")

	// Mount propagation to pods needs a shared parent.
	m.mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
	return m.err
}

// A mounter does nothing more after its first error.
type mounter struct{ err error }

func (m *mounter) do(op, path string, step func() error) {
	if m.err != nil {
		return
	}
	if err := step(); err != nil {
		m.err = &os.PathError{Op: op, Path: path, Err: err}
	}
}

func (m *mounter) mount(source, target, fsType string, flags uintptr, options string) {
	m.do("mount", target, func() error { return unix.Mount(source, target, fsType, flags, options) })
}

func (m *mounter) bind(source, target string) { m.mount(source, target, "", unix.MS_BIND, "") }

func (m *mounter) detach(target string) {
	m.do("unmount", target, func() error { return unix.Unmount(target, unix.MNT_DETACH) })
}

// overlay keeps changes to dir in memory.
func (m *mounter) overlay(dir string) {
	m.mount("overlay", dir, "overlay", 0, strings.Join([]string{
		"lowerdir=" + dir,
		"upperdir=" + m.mkdir("/run/node/upper"+dir),
		"workdir=" + m.mkdir("/run/node/work"+dir),
	}, ","))
}

func (m *mounter) mkdir(dir string) string {
	m.do("create", dir, func() error { return os.MkdirAll(dir, 0o755) })
	return dir
}

func (m *mounter) write(file, text string) string {
	m.do("create", file, func() error { return os.WriteFile(file, []byte(text+"\n"), 0o644) })
	return file
}
