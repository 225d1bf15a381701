package nstest

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// setUpSandbox gives the new namespaces their own /proc and /run, and a loopback.
func setUpSandbox() error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE); err != nil {
		return err
	}
	if err := mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC); err != nil {
		return err
	}
	if err := mount("tmpfs", "/run", "tmpfs", 0); err != nil {
		return err
	}
	if err := os.Mkdir(netnsDir, 0o755); err != nil {
		return err
	}
	if err := hideCNIState(); err != nil {
		return err
	}
	return raiseLoopback()
}

// hideCNIState keeps libcni's cache and default data directories off the host.
// The host may have no /var/lib/cni to mount on, so it covers all of /var/lib. It
// then mounts the other directories back, as they may hold a home or a toolchain.
func hideCNIState() error {
	const dir = "/var/lib"
	host, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer host.Close()
	entries, err := host.ReadDir(0)
	if err != nil {
		return err
	}
	if err := mount("tmpfs", dir, "tmpfs", 0); err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() || entry.Name() == "cni" {
			continue
		}
		target := filepath.Join(dir, entry.Name())
		if err := os.Mkdir(target, 0o755); err != nil {
			return err
		}
		source := fmt.Sprintf("/proc/self/fd/%d/%s", host.Fd(), entry.Name())
		if err := mount(source, target, "", unix.MS_BIND|unix.MS_REC); err != nil {
			return err
		}
	}
	return nil
}

func raiseLoopback() error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return netlink.LinkSetUp(lo)
}

func mount(source, target, fsType string, flags uintptr) error {
	if err := unix.Mount(source, target, fsType, flags, ""); err != nil {
		return &os.PathError{Op: "mount", Path: target, Err: err}
	}
	return nil
}
