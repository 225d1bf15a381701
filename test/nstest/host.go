package nstest

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// A Host is the machine that code believes it runs on. The zero Host is the
// sandbox itself, and works without one too.
type Host struct {
	// NetNS, if set, is the host's network namespace, to play one node of several.
	NetNS *NetNS
	// BootID, if set, replaces the kernel's, to play a host that has rebooted.
	BootID string
	// BootedAt, if set, is taken off the uptime that the host's processes see,
	// in whole seconds.
	BootedAt time.Duration
	// NoCapabilities starts processes as the agent's pod does: as root, with none.
	NoCapabilities bool
}

// Do calls fn on the host. Processes that fn starts and sockets that it opens
// belong to the host; goroutines that it starts do not.
func (h Host) Do(fn func() error) error {
	if h == (Host{}) {
		return fn()
	}
	return OnSpareThread(func() error {
		if h.NetNS != nil {
			if err := h.NetNS.enter(); err != nil {
				return err
			}
		}
		if h.BootID != "" {
			if err := replaceBootID(h.BootID); err != nil {
				return err
			}
		}
		if h.BootedAt != 0 {
			if err := setUptimeBack(h.BootedAt); err != nil {
				return err
			}
		}
		if h.NoCapabilities {
			if err := dropCapabilities(); err != nil {
				return err
			}
		}
		return fn()
	})
}

// dropCapabilities keeps the calling thread's children from gaining any.
func dropCapabilities() error {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			return nil // That was past the last one.
		} else if err != nil {
			return os.NewSyscallError("prctl", err)
		}
	}
}

// OnSpareThread calls fn on a thread that is discarded afterwards, so that fn
// may change namespaces and need not change back.
func OnSpareThread(fn func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := errors.New("the function exited its goroutine; return an error instead of calling t.Fatal")
		defer func() { done <- err }()
		err = fn()
	}()
	return <-done
}

// replaceBootID gives the calling thread a mount namespace with another boot ID.
func replaceBootID(id string) error {
	if errOutside != nil {
		return errOutside
	}
	file, err := os.CreateTemp("", "boot_id")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(id + "\n")
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	return mount(file.Name(), "/proc/sys/kernel/random/boot_id", "", unix.MS_BIND)
}

// setUptimeBack gives the calling thread's children a time namespace.
func setUptimeBack(by time.Duration) error {
	if err := unix.Unshare(unix.CLONE_NEWTIME); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	return os.WriteFile(fmt.Sprintf("/proc/%d/timens_offsets", unix.Gettid()), fmt.Appendf(nil, "boottime %d 0", -by/time.Second), 0)
}
