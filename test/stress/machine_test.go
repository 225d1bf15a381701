//go:build stress

package stress_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

func mountTmpfs(t *testing.T, dir string) {
	nstest.Require(t)
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, ""); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := unix.Unmount(dir, unix.MNT_DETACH); err != nil {
			t.Error(err)
		}
	})
}

// A disk is an ext4 image that writes nothing back until it is made to.
type disk struct{ image, dir string }

func newDisk(t *testing.T) disk {
	nstest.Require(t)
	d := disk{image: filepath.Join(t.TempDir(), "image"), dir: t.TempDir()}
	if err := errors.Join(run("mkfs.ext4", "-q", "-b", "4096", "-I", "256", d.image, "16M"), d.mount()); err != nil {
		nstest.Unavailable(t, fmt.Errorf("needs mkfs.ext4, root and loop devices: %w", err))
	}
	return d
}

func (d disk) mount() error {
	return run("mount", "-o", "loop,commit=300,noauto_da_alloc", d.image, d.dir)
}

func (d disk) unmount() error {
	return os.NewSyscallError("unmount", unix.Unmount(d.dir, unix.MNT_DETACH))
}

func (d disk) dataDir() string { return filepath.Join(d.dir, "networks") }

// syncOtherFile commits the journal, as any program on a node may. Files whose
// content is not written yet then survive a cut, empty.
func (d disk) syncOtherFile() error {
	file, err := os.CreateTemp(d.dir, "other")
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// cutPower stops all writing at once, and flushes neither data nor journal.
func (d disk) cutPower() error {
	const shutdown, noLogFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN and its flag
	dir, err := os.Open(d.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.NewSyscallError("shut ext4 down", unix.IoctlSetPointerInt(int(dir.Fd()), shutdown, noLogFlush))
}

// afterReboot calls fn so that its processes see a machine that has just started.
// They get a new boot ID, an uptime near zero and a new /dev/null.
func afterReboot(t *testing.T, fn func() error) error {
	// A reboot takes time, and the plugin allows for rounded file times.
	time.Sleep(4 * time.Second)
	null := filepath.Join("/run", filepath.Base(t.Name())+"-null")
	return nstest.Host{BootID: "00000000-0000-4000-8000-000000000002", BootedAt: liveness.Here().Uptime()}.Do(func() error {
		if err := errors.Join(
			unix.Mount("tmpfs", "/dev", "tmpfs", 0, ""), // as devtmpfs will not stack on itself
			unix.Mount("devtmpfs", "/dev", "devtmpfs", 0, ""),
			unix.Mknod(null, unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))),
			unix.Mount(null, "/dev/null", "", unix.MS_BIND, ""),
			os.Remove(null),
		); err != nil {
			return fmt.Errorf("play a reboot: %w", err)
		}
		return fn()
	})
}

func run(program string, args ...string) error {
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, out)
	}
	return nil
}
