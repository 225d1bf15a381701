package nstest

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"testing"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// A LAN is a dual-stack Ethernet segment, 192.0.2.0/24 and 2001:db8::/64, that
// joins namespaces to the sandbox. There can be one at a time.
type LAN struct {
	// Sandbox holds the sandbox's own addresses on the segment.
	Sandbox Addrs

	bridge netlink.Link
	last   Addrs
}

// Addrs are the addresses of one member of a [LAN].
type Addrs struct{ IPv4, IPv6 netip.Addr }

// For returns the address of the same family as dst.
func (a Addrs) For(dst netip.Addr) netip.Addr {
	if dst.Is4() {
		return a.IPv4
	}
	return a.IPv6
}

// NewLAN returns a segment that lasts until the test ends.
func NewLAN(t testing.TB) *LAN {
	t.Helper()
	Require(t)
	first := Addrs{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")}
	attrs := netlink.NewLinkAttrs()
	attrs.Name = "lan"
	// Left unset, the bridge's MAC address would change as ports come and go.
	attrs.HardwareAddr = []byte{2, 0, 0, 0, 0, 1}
	lan := &LAN{Sandbox: first, last: first, bridge: &netlink.Bridge{LinkAttrs: attrs}}
	if err := netlink.LinkAdd(lan.bridge); err != nil {
		t.Fatalf("add bridge %s: %v", attrs.Name, err)
	}
	t.Cleanup(func() {
		if err := netlink.LinkDel(lan.bridge); err != nil {
			t.Errorf("delete bridge %s: %v", attrs.Name, err)
		}
	})
	if err := configure(attrs.Name, first); err != nil {
		t.Fatalf("configure bridge %s: %v", attrs.Name, err)
	}
	return lan
}

// Join gives ns an eth0 on the segment, with the next free addresses.
func (l *LAN) Join(t testing.TB, ns *NetNS) Addrs {
	t.Helper()
	l.last = Addrs{l.last.IPv4.Next(), l.last.IPv6.Next()}
	if err := l.plug(ns, l.last); err != nil {
		t.Fatalf("join %s to the LAN: %v", ns.Path, err)
	}
	return l.last
}

// Unplug takes a member off the segment, as a broken switch would, until the
// function that it returns is called. The member's link stays up.
func (l *LAN) Unplug(t testing.TB, ns *NetNS) (plugBack func()) {
	t.Helper()
	var port netlink.Device
	err := ns.Do(func() error {
		eth0, err := netlink.LinkByName("eth0")
		if err == nil {
			port.Index = eth0.Attrs().ParentIndex
		}
		return err
	})
	if err = errors.Join(err, netlink.LinkSetNoMaster(&port)); err != nil {
		t.Fatalf("unplug %s: %v", ns.Path, err)
	}
	return func() {
		t.Helper()
		if err := netlink.LinkSetMaster(&port, l.bridge); err != nil {
			t.Fatalf("plug %s back in: %v", ns.Path, err)
		}
	}
}

// AddAddress gives the eth0 of a member one more address, in a subnet of its own.
func (ns *NetNS) AddAddress(t testing.TB, addr netip.Prefix) {
	t.Helper()
	if err := ns.Do(func() error {
		eth0, err := netlink.LinkByName("eth0")
		if err != nil {
			return err
		}
		return addAddr(eth0, addr)
	}); err != nil {
		t.Fatalf("add address %s: %v", addr, err)
	}
}

// Alias makes the sandbox answer at one more address.
func (l *LAN) Alias(t testing.TB, addr netip.Addr) {
	t.Helper()
	if err := addAddr(l.bridge, netip.PrefixFrom(addr, addr.BitLen())); err != nil {
		t.Fatalf("add address %s: %v", addr, err)
	}
}

// Route sends the host's traffic for dst to a member of the LAN.
func (h Host) Route(t testing.TB, dst netip.Prefix, via Addrs) {
	t.Helper()
	Require(t)
	route := &netlink.Route{Dst: netipx.PrefixIPNet(dst), Gw: via.For(dst.Addr()).AsSlice()}
	if err := h.Do(func() error { return netlink.RouteReplace(route) }); err != nil {
		t.Fatalf("route %s via %s: %v", dst, route.Gw, err)
	}
}

func (l *LAN) plug(ns *NetNS, addrs Addrs) error {
	port, err := ns.addVeth(fmt.Sprintf("port%d", serial.Add(1)), "eth0")
	if err != nil {
		return err
	}
	if err := netlink.LinkSetMaster(port, l.bridge); err != nil {
		return err
	}
	if err := netlink.LinkSetUp(port); err != nil {
		return err
	}
	return ns.Do(func() error { return configure("eth0", addrs) })
}

func configure(name string, addrs Addrs) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	for _, addr := range []netip.Prefix{netip.PrefixFrom(addrs.IPv4, 24), netip.PrefixFrom(addrs.IPv6, 64)} {
		if err := addAddr(link, addr); err != nil {
			return err
		}
	}
	return netlink.LinkSetUp(link)
}

func addAddr(link netlink.Link, addr netip.Prefix) error {
	return netlink.AddrAdd(link, &netlink.Addr{IPNet: netipx.PrefixIPNet(addr), Flags: unix.IFA_F_NODAD})
}

// TrustNeighbours makes an interface keep the MAC addresses that it has learnt
// for longer than any test lasts, without checking them again.
func (ns *NetNS) TrustNeighbours(t testing.TB, ifName string) {
	t.Helper()
	for _, family := range []string{"ipv4", "ipv6"} {
		if err := ns.Do(func() error {
			return os.WriteFile("/proc/sys/net/"+family+"/neigh/"+ifName+"/base_reachable_time_ms", []byte("7200000"), 0o600)
		}); err != nil {
			t.Fatal(err)
		}
	}
}
