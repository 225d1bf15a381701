package liveness

import (
	"errors"
	"path/filepath"
	"sync"

	"github.com/containernetworking/plugins/pkg/ns"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// A Census tells which of many namespaces are gone. It lists the existing ones
// once, so that it need not ask the kernel about each.
type Census struct {
	host   *Host
	listed func() map[int32]bool
	own    func() int32
	paths  func() map[int32]string
}

// Census returns a census that is taken when it is first asked.
func (h *Host) Census() Census {
	listed := sync.OnceValue(func() map[int32]bool {
		ids, _ := dumpIDs() // Gone asks again about each one that is missing.
		return ids
	})
	return Census{host: h, listed: listed, own: sync.OnceValue(ownID), paths: sync.OnceValue(pathsByID)}
}

// Gone reports whether a namespace recorded during this boot provably no
// longer exists. It goes by the nsid, which lasts as long as the namespace does.
// A path can be removed while the pod still runs.
func (c Census) Gone(netns alloc.Netns) bool {
	switch {
	case !c.host.KnowsByID(netns):
		return false
	case c.listed()[netns.ID]:
		return netns.ID == c.own()
	}
	// A list can skip a live nsid while others are being removed, so it is no proof.
	return errors.Is(lookUpID(netns.ID), unix.ENOENT) || netns.ID == ownID()
}

// Replaced reports whether the nsid of a namespace recorded during this boot
// provably belongs to another one now. [Census.Gone] would wait for that one to
// end, which may be never.
func (c Census) Replaced(netns alloc.Netns) bool {
	// The search is only worth making for a namespace that has left its path.
	if !c.host.KnowsByID(netns) || netns.Inode == 0 || netns.Cookie == 0 || inodeAt(netns.Path) == netns.Inode {
		return false
	}
	pin := open(c.paths()[netns.ID])
	defer pin.Release()
	if pin.Cookie == 0 || pin.Cookie == netns.Cookie {
		return false
	}
	// The path may lead elsewhere by now.
	id, err := netlink.GetNetNsIdByFd(int(pin.handle.Fd()))
	return err == nil && int32(id) == netns.ID
}

// pathsByID returns a path to each namespace that has an nsid, and that a mount
// or a process in the caller's sight holds. What it misses only goes unproven.
func pathsByID() map[int32]string {
	mounts, _ := mountPoints()
	processes, _ := filepath.Glob("/proc/[0-9]*/ns/net")
	paths, seen := map[int32]string{}, map[uint64]bool{}
	for _, path := range append(mounts, processes...) {
		inode := inodeAt(path)
		if seen[inode] {
			continue
		}
		seen[inode] = true
		if handle, err := ns.GetNS(path); err == nil {
			if id, err := netlink.GetNetNsIdByFd(int(handle.Fd())); err == nil && id >= 0 {
				paths[int32(id)] = path
			}
			_ = handle.Close()
		}
	}
	return paths
}

// inodeAt returns 0 for a path that leads nowhere.
func inodeAt(path string) uint64 {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0
	}
	return stat.Ino
}
