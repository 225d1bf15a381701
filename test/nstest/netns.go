package nstest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
)

const netnsDir = "/run/netns"

// serial keeps the names of namespaces and links apart.
var serial atomic.Int64

// A NetNS is a network namespace kept alive by a mount, as a runtime keeps a pod's.
type NetNS struct {
	// Path is the mount point, fit for CNI_NETNS.
	Path string
}

// NewNetNS returns a namespace with a name of its own that lasts until the test ends.
func NewNetNS(t testing.TB) *NetNS {
	t.Helper()
	Require(t)
	ns, err := CreateNetNS(fmt.Sprintf("ns%d", serial.Add(1)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := ns.Unmount(); err != nil && !errors.Is(err, os.ErrNotExist) {
			t.Error(err)
		}
	})
	return ns
}

// CreateNetNS makes the namespace /run/netns/name, with its loopback up.
func CreateNetNS(name string) (*NetNS, error) {
	if errOutside != nil {
		return nil, errOutside
	}
	ns := &NetNS{Path: filepath.Join(netnsDir, name)}
	if err := unix.Mknod(ns.Path, unix.S_IFREG|0o444, 0); err != nil {
		return nil, &os.PathError{Op: "create", Path: ns.Path, Err: err}
	}
	return ns, OnSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		if err := mount("/proc/thread-self/ns/net", ns.Path, "", unix.MS_BIND); err != nil {
			return err
		}
		return raiseLoopback()
	})
}

// Do calls fn in the namespace. See [Host.Do].
func (ns *NetNS) Do(fn func() error) error {
	return Host{NetNS: ns}.Do(fn)
}

// Unmount removes the namespace's path. The namespace lives on for as long as
// a process, descriptor or socket holds it.
func (ns *NetNS) Unmount() error {
	if err := unix.Unmount(ns.Path, unix.MNT_DETACH); err != nil {
		return &os.PathError{Op: "unmount", Path: ns.Path, Err: err}
	}
	return os.Remove(ns.Path)
}

// Destroy unmounts the namespace and waits until the kernel, which works in the
// background, has torn it down. It fails if something else holds the namespace.
func (ns *NetNS) Destroy() error {
	// A veth vanishes along with its peer's namespace.
	name := fmt.Sprintf("witness%d", serial.Add(1))
	if _, err := ns.addVeth(name, name); err != nil {
		return err
	}
	if err := ns.Unmount(); err != nil {
		return err
	}
	return retry(await.Timeout, func() error {
		_, err := netlink.LinkByName(name)
		if _, gone := errors.AsType[netlink.LinkNotFoundError](err); gone {
			return nil
		}
		return errors.Join(fmt.Errorf("namespace %s is still held", ns.Path), err)
	})
}

// addVeth links the caller's namespace to ns and returns the near end.
func (ns *NetNS) addVeth(near, far string) (netlink.Link, error) {
	file, err := os.Open(ns.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.PeerName, veth.PeerNamespace = near, far, netlink.NsFd(file.Fd())
	if err := netlink.LinkAdd(veth); err != nil {
		return nil, fmt.Errorf("add veth %s: %w", near, err)
	}
	return veth, nil
}

func (ns *NetNS) enter() error {
	file, err := os.Open(ns.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("setns", unix.Setns(int(file.Fd()), unix.CLONE_NEWNET))
}
