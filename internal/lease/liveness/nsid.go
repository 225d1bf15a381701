package liveness

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"runtime"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

const (
	// dumpTries bounds the repeats of a dump that changes while it is read.
	dumpTries = 5
	// Recent kernels end a dump of nsids, without a word, when its first page is
	// full. That takes about 130, so a dump of fewer than shortDump is whole.
	shortDump = 100
	// maxGap is how many unused nsids in a row count as the end. The kernel gives
	// out the lowest that is free, so only a node that had more namespaces has such a gap.
	maxGap = 2048
)

// dumpIDs returns the nsids that one request finds. It can skip a live nsid
// while others are being removed, and may have only the lowest.
func dumpIDs() (map[int32]bool, error) {
	req := nl.NewNetlinkRequest(unix.RTM_GETNSID, unix.NLM_F_DUMP)
	header := nl.NewRtGenMsg()
	req.AddData(header)
	ids := map[int32]bool{}
	var malformed error
	err := req.ExecuteIter(unix.NETLINK_ROUTE, unix.RTM_NEWNSID, func(message []byte) bool {
		var attrs []syscall.NetlinkRouteAttr
		attrs, malformed = nl.ParseRouteAttr(message[header.Len():])
		for _, attr := range attrs {
			if attr.Attr.Type == unix.NETNSA_NSID {
				ids[int32(nl.NativeEndian().Uint32(attr.Value))] = true
			}
		}
		return malformed == nil
	})
	return ids, cmp.Or(err, malformed)
}

// listIDs returns every nsid, or an error and those that it saw.
func listIDs() ([]int32, error) {
	ids, err := lowestIDs()
	if err != nil || len(ids) < shortDump {
		return ids, err
	}
	for id := ids[len(ids)-1] + 1; id > 0 && id-ids[len(ids)-1] <= maxGap; id++ {
		if err := lookUpID(id); err == nil {
			ids = append(ids, id)
		} else if !errors.Is(err, unix.ENOENT) {
			return ids, err
		}
	}
	return ids, nil
}

// lowestIDs returns a sorted dump that skipped no nsid. A dump skips only while
// nsids are being removed, so it is whole if the next one still has all of it.
func lowestIDs() ([]int32, error) {
	ids, err := dumpIDs()
	for range dumpTries {
		listed := slices.Sorted(maps.Keys(ids))
		if err != nil {
			return listed, err
		}
		if ids, err = dumpIDs(); err == nil && !slices.ContainsFunc(listed, func(id int32) bool { return !ids[id] }) {
			return listed, nil
		}
	}
	return slices.Sorted(maps.Keys(ids)), cmp.Or[error](err, nl.ErrDumpInterrupted)
}

// isNetAdmin reports whether the caller has CAP_NET_ADMIN over its own network
// namespace. The kernel checks that before it finds the request empty.
func isNetAdmin() bool {
	req := nl.NewNetlinkRequest(unix.RTM_NEWNSID, unix.NLM_F_ACK)
	req.AddData(nl.NewRtGenMsg())
	_, err := req.Execute(unix.NETLINK_ROUTE, 0)
	return errors.Is(err, unix.EINVAL)
}

// ownID returns the nsid that the caller's namespace has for itself, or -1. The
// kernel gives it one for good when anyone asks from here about a pod's end of a
// veth. It picks the lowest that is free, which may be a dead pod's.
func ownID() int32 {
	runtime.LockOSThread() // Or the thread could enter a pod's namespace meanwhile.
	defer runtime.UnlockOSThread()
	id, err := netlink.GetNetNsIdByPid(unix.Gettid())
	if err != nil {
		return -1
	}
	return int32(id)
}

// lookUpID fails with ENOENT if no namespace has the nsid.
func lookUpID(id int32) error {
	req := nl.NewNetlinkRequest(unix.RTM_GETNSID, 0)
	req.AddData(nl.NewRtGenMsg())
	req.AddData(nl.NewRtAttr(unix.NETNSA_NSID, nl.Uint32Attr(uint32(id))))
	_, err := req.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWNSID)
	return err
}

// lookUpLink fails with ENODEV if the namespace with the nsid has no such interface.
func lookUpLink(id int32, name string) error {
	req := nl.NewNetlinkRequest(unix.RTM_GETLINK, 0)
	req.AddData(nl.NewIfInfomsg(unix.AF_UNSPEC))
	req.AddData(nl.NewRtAttr(unix.IFLA_TARGET_NETNSID, nl.Uint32Attr(uint32(id))))
	req.AddData(nl.NewRtAttr(unix.IFLA_IFNAME, nl.ZeroTerminated(name)))
	_, err := req.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
	return err
}

// listAddresses returns the addresses that a plugin may have given to the
// namespace with the nsid. With an error it returns those that it saw.
func listAddresses(id int32) ([]netip.Addr, error) {
	var all []netip.Addr
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		ips, err := dumpAddresses(id, family)
		for try := 1; errors.Is(err, nl.ErrDumpInterrupted) && try < dumpTries; try++ {
			ips, err = dumpAddresses(id, family)
		}
		if all = append(all, ips...); err != nil {
			return all, err
		}
	}
	slices.SortFunc(all, netip.Addr.Compare)
	return slices.Compact(all), nil
}

func dumpAddresses(id int32, family int) ([]netip.Addr, error) {
	socket, err := nl.Subscribe(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	// Without this the kernel ignores the nsid, and lists the caller's own.
	if err := unix.SetsockoptInt(socket.GetFd(), unix.SOL_NETLINK, unix.NETLINK_GET_STRICT_CHK, 1); err != nil {
		return nil, fmt.Errorf("it takes Linux 4.20 or later: %w", err)
	}
	req := nl.NewNetlinkRequest(unix.RTM_GETADDR, unix.NLM_F_DUMP)
	req.Sockets = map[int]*nl.SocketHandle{unix.NETLINK_ROUTE: {Socket: socket}}
	req.AddData(nl.NewIfAddrmsg(family))
	req.AddData(nl.NewRtAttr(unix.IFA_TARGET_NETNSID, nl.Uint32Attr(uint32(id))))
	var (
		ips       []netip.Addr
		malformed error
	)
	err = req.ExecuteIter(unix.NETLINK_ROUTE, unix.RTM_NEWADDR, func(message []byte) bool {
		var attrs []syscall.NetlinkRouteAttr
		attrs, malformed = nl.ParseRouteAttr(message[unix.SizeofIfAddrmsg:])
		// An address with a lifetime is one that the pod made for itself, as by SLAAC.
		permanent := nl.DeserializeIfAddrmsg(message).Flags&unix.IFA_F_PERMANENT != 0
		if ip := localAddress(attrs); permanent && ip.IsValid() && !ip.IsLoopback() && (ip.Is4() || !ip.IsLinkLocalUnicast()) {
			ips = append(ips, ip)
		}
		return malformed == nil
	})
	return ips, cmp.Or(err, malformed)
}

// localAddress prefers IFA_LOCAL, beside which IFA_ADDRESS is the peer's.
func localAddress(attrs []syscall.NetlinkRouteAttr) (ip netip.Addr) {
	for _, attr := range attrs {
		if attr.Attr.Type == unix.IFA_LOCAL || attr.Attr.Type == unix.IFA_ADDRESS && !ip.IsValid() {
			ip, _ = netip.AddrFromSlice(attr.Value)
		}
	}
	return ip
}
