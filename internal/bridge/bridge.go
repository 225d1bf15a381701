// Package bridge makes the bridge of the stock bridge plugin the gateway of
// extra blocks.
//
// That plugin compares an address's gateway and prefix length with the first
// IPv4 address of the bridge, and fails if they differ. It never looks at the
// addresses after that one. So the podCIDR's gateway stays first, the gateways
// of blocks follow it, and a pod in a block is described in terms of the first.
package bridge

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// A Bridge is the name of the interface that holds the pods' gateways. A
// gateway is an address with the prefix length of its subnet, like 10.50.0.1/26.
type Bridge string

// Gateways returns the bridge's addresses of both families. A bridge that does
// not exist yet, or cannot be read, has none.
func (b Bridge) Gateways() []netip.Prefix { return b.list(netlink.FAMILY_ALL) }

// Subnets returns the subnets of the bridge's IPv4 gateways, in the kernel's order.
func (b Bridge) Subnets() []netip.Prefix { return masked(b.list(netlink.FAMILY_V4)) }

// AllSubnets is Subnets for both families.
func (b Bridge) AllSubnets() []netip.Prefix { return masked(b.Gateways()) }

func (b Bridge) list(family int) []netip.Prefix {
	link, err := netlink.LinkByName(string(b))
	if err != nil {
		return nil
	}
	held, _ := gateways(link, family)
	return held
}

func masked(prefixes []netip.Prefix) []netip.Prefix {
	for i, p := range prefixes {
		prefixes[i] = p.Masked()
	}
	return prefixes
}

// AddGateway gives the bridge the IPv4 gateway of a block, and returns the
// gateway that comes first. A bridge that has none gets podCIDR's before the
// block's, if that is valid, so that pods can start in any order.
//
// Where there is no bridge yet, the bridge plugin will put the block's first.
func (b Bridge) AddGateway(block, podCIDR netip.Prefix) (first netip.Prefix, err error) {
	link, err := netlink.LinkByName(string(b))
	if isMissing(err) {
		return block, nil
	}
	if err != nil {
		return first, err
	}
	held, err := gateways(link, netlink.FAMILY_V4)
	if err != nil {
		return first, err
	}
	if len(held) == 0 {
		if err := pinMAC(link); err != nil {
			return first, err
		}
	}
	if len(held) == 0 && podCIDR.IsValid() {
		if err := add(link, podCIDR, netlink.SCOPE_UNIVERSE); err != nil {
			return first, err
		}
	}
	if !slices.Contains(held, block) {
		if err := add(link, block, netlink.SCOPE_UNIVERSE); err != nil {
			return first, err
		}
		// Another call may have been adding one too.
		if held, err = gateways(link, netlink.FAMILY_V4); err != nil {
			return first, err
		}
	}
	return append(held, block)[0], nil
}

// PutFirst puts the IPv4 gateway of a podCIDR before those of blocks, for a node
// that had blocks before it had the podCIDR. The kernel lists an address of a
// narrower scope first, so no gateway has to be taken away meanwhile.
func (b Bridge) PutFirst(podCIDR netip.Prefix) error {
	link, err := netlink.LinkByName(string(b))
	if err != nil {
		return err
	}
	return add(link, podCIDR, netlink.SCOPE_SITE)
}

// RemoveGateway takes the gateway of a block of either family off the bridge.
// Left there, it would hide the pods of the block's next holder.
func (b Bridge) RemoveGateway(block netip.Prefix) error {
	link, err := netlink.LinkByName(string(b))
	if b == "" || isMissing(err) {
		return nil
	}
	if err != nil {
		return err
	}
	// Asking first spares a caller without CAP_NET_ADMIN an error about nothing.
	gateway := netip.PrefixFrom(block.Addr().Next(), block.Bits())
	held, err := gateways(link, netlink.FAMILY_ALL)
	if err != nil || !slices.Contains(held, gateway) {
		return err
	}
	if err := netlink.AddrDel(link, &netlink.Addr{IPNet: netipx.PrefixIPNet(gateway)}); err != nil {
		return fmt.Errorf("removing the gateway %s from bridge %q: %w", gateway, b, err)
	}
	return nil
}

// pinMAC keeps the bridge from changing its MAC address as pods leave. Older
// bridge plugins do so only if they add the first address themselves.
func pinMAC(link netlink.Link) error {
	return netlink.LinkSetHardwareAddr(link, link.Attrs().HardwareAddr)
}

func add(link netlink.Link, gateway netip.Prefix, scope netlink.Scope) error {
	if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: netipx.PrefixIPNet(gateway), Scope: int(scope)}); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

func gateways(link netlink.Link, family int) ([]netip.Prefix, error) {
	addrs, err := netlinksafe.AddrList(link, family)
	var all []netip.Prefix
	for _, a := range addrs {
		if p, ok := netipx.FromStdIPNet(a.IPNet); ok {
			all = append(all, p)
		}
	}
	return all, err
}

func isMissing(err error) bool {
	_, missing := errors.AsType[netlink.LinkNotFoundError](err)
	return missing
}
