package liveness

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"strings"
	"time"

	"github.com/containernetworking/plugins/pkg/ns"
	"github.com/moby/sys/mountinfo"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// A Scan is the addresses that the namespaces attached to the host hold.
type Scan struct {
	// Holders are the namespaces that have each address. Of one that is mounted
	// nowhere in the caller's sight, only the nsid is known.
	Holders map[netip.Addr][]alloc.Netns
	// Starting says that a namespace has no address yet, other than the one that
	// the caller has pinned.
	Starting bool
	// Err says why the scan may have missed something. It then proves only what it lists.
	Err error
}

// Scan looks into every namespace that has an nsid here. That covers those at the
// end of a veth, and those that the plugin has served. It also looks into mounted
// namespaces whose link sits on one of the host's, as with macvlan.
func (h *Host) Scan() Scan {
	mounted, mountErr := h.pinMounted()
	defer func() {
		for _, pin := range mounted {
			pin.Release()
		}
	}()
	ids, listErr := listIDs()
	scan := Scan{Holders: map[netip.Addr][]alloc.Netns{}, Err: cmp.Or(mountErr, listErr)}
	own := ownID()
	for _, id := range ids {
		if id == own {
			continue
		}
		netns := mounted[id].Netns
		netns.ID, netns.HostCookie = id, h.cookie()
		ips, err := listAddresses(id)
		for _, ip := range ips {
			scan.Holders[ip] = append(scan.Holders[ip], netns)
		}
		switch {
		case err == nil && len(ips) == 0 && (netns.Inode == 0 || netns.Inode != h.served.Load()):
			scan.Starting = true
		case err == nil, errors.Is(lookUpID(id), unix.ENOENT):
		case errors.Is(err, fs.ErrPermission) && isNetAdmin():
			// A system container also sees namespaces of its host. None of those is a pod of this node.
		case errors.Is(err, fs.ErrPermission):
			scan.Err = fmt.Errorf("looking into pods' network namespaces takes CAP_NET_ADMIN: %w", err)
			return scan
		default:
			scan.Err = fmt.Errorf("listing the addresses of the network namespace with nsid %d: %w", id, err)
		}
	}
	return scan
}

// AwaitStartingPods gives main plugins that have just been handed an address
// the time to set it. Only the first call waits.
func (h *Host) AwaitStartingPods(limit time.Duration) { h.grace.Do(func() { time.Sleep(limit) }) }

// pinMounted returns the mounted namespaces that are attached to the host, by nsid.
func (h *Host) pinMounted() (map[int32]Pin, error) {
	paths, failure := mountPoints()
	pins := map[int32]Pin{}
	for _, path := range paths {
		pin := open(path)
		// Docker mounts the host's own namespace too.
		if pin.Cookie != 0 && pin.Cookie == h.cookie() || !pin.isAttached() {
			pin.Release()
			continue
		}
		id, err := pin.assignID()
		if err != nil {
			failure = fmt.Errorf("identifying the network namespace %q: %w", path, err)
			pin.Release()
			continue
		}
		pins[id].Release() // It may be mounted twice.
		pins[id] = pin
	}
	return pins, failure
}

// mountPoints returns the paths at which network namespaces are mounted.
func mountPoints() (paths []string, err error) {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.FSType != "nsfs" || !strings.HasPrefix(m.Root, "net:"), false
	})
	for _, mount := range mounts {
		paths = append(paths, mount.Mountpoint)
	}
	return paths, err
}

// isAttached reports whether the namespace and the caller's know each other,
// in either direction. One that the caller may not enter is not its pod's.
func (p Pin) isAttached() (attached bool) {
	if p.handle == nil {
		return false
	}
	if knows(p.handle) {
		return true
	}
	_ = p.handle.Do(func(host ns.NetNS) error {
		attached = knows(host)
		return nil
	})
	return attached
}

// knows reports whether the thread's namespace may have an nsid for another.
func knows(other ns.NetNS) bool {
	id, err := netlink.GetNetNsIdByFd(int(other.Fd()))
	return err != nil || id >= 0
}
