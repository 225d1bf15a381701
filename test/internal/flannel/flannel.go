// Package flannel sets nodes up as flanneld does with the vxlan back end and
// --ip-masq: the same devices, routes and rules, without the daemon.
package flannel

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// A Node is a member of a LAN that has a podCIDR in each subnet of the network.
type Node struct {
	NetNS    *nstest.NetNS
	Addrs    nstest.Addrs
	PodCIDRs []netip.Prefix
	IPTables nstest.IPTables
}

// A Network is flannel's Network and IPv6Network, and the nodes in them.
type Network struct {
	Subnets []netip.Prefix
	Nodes   []Node
}

// Start does on a node what flanneld does when it starts. It makes the devices
// anew, and moves the rules to the end of their chains.
func (n Network) Start(t testing.TB, node Node) {
	t.Helper()
	for family, subnet := range n.Subnets {
		if err := node.NetNS.Do(func() error { return n.makeTunnel(node, family) }); err != nil {
			t.Fatalf("set up the tunnel for %s: %v", subnet, err)
		}
		node.writeRules(t, subnet, node.PodCIDRs[family])
	}
}

// SubnetEnv returns the file that flanneld writes for its CNI plugin on a dual-stack node.
func (n Network) SubnetEnv(node Node) string {
	gateway := func(p netip.Prefix) netip.Prefix { return netip.PrefixFrom(p.Addr().Next(), p.Bits()) }
	return fmt.Sprintf("FLANNEL_NETWORK=%s\nFLANNEL_SUBNET=%s\nFLANNEL_IPV6_NETWORK=%s\nFLANNEL_IPV6_SUBNET=%s\nFLANNEL_MTU=1430\nFLANNEL_IPMASQ=true\n",
		n.Subnets[0], gateway(node.PodCIDRs[0]), n.Subnets[1], gateway(node.PodCIDRs[1]))
}

// Delegate returns the keys that flannel's CNI plugin passes to bridge on a
// node. ipamKeys are those of the ipam object in flannel's conflist.
func (n Network) Delegate(node Node, ipamKeys string) string {
	var ranges, routes []string
	for family, subnet := range n.Subnets {
		ranges = append(ranges, fmt.Sprintf(`[{"subnet": %q}]`, node.PodCIDRs[family]))
		routes = append(routes, fmt.Sprintf(`{"dst": %q}`, subnet))
	}
	return fmt.Sprintf(`"type": "bridge", "isGateway": true, "isDefaultGateway": true, "hairpinMode": true, "ipMasq": false, "mtu": 1430,
		"ipam": {%s, "ranges": [%s], "routes": [%s]}`, ipamKeys, strings.Join(ranges, ", "), strings.Join(routes, ", "))
}

func (n Network) makeTunnel(node Node, family int) error {
	own := node.PodCIDRs[family].Addr()
	eth0, err := netlink.LinkByName("eth0")
	if err != nil {
		return err
	}
	device := &netlink.Vxlan{LinkAttrs: netlink.NewLinkAttrs(), VxlanId: 1, Port: 8472, VtepDevIndex: eth0.Attrs().Index, SrcAddr: node.Addrs.For(own).AsSlice()}
	device.Name, device.HardwareAddr, device.Flags = "flannel.1", node.mac(), net.FlagUp
	if own.Is6() {
		device.Name = "flannel-v6.1"
	}
	if old, err := netlink.LinkByName(device.Name); err == nil {
		if err := netlink.LinkDel(old); err != nil {
			return err
		}
	}
	if err := netlink.LinkAdd(device); err != nil {
		return err
	}
	err = netlink.AddrAdd(device, &netlink.Addr{IPNet: netipx.AddrIPNet(own), Flags: unix.IFA_F_NODAD})
	for _, peer := range n.Nodes {
		if peer.NetNS == node.NetNS {
			continue
		}
		podCIDR := peer.PodCIDRs[family]
		neighbour := netlink.Neigh{LinkIndex: device.Index, State: netlink.NUD_PERMANENT, IP: podCIDR.Addr().AsSlice(), HardwareAddr: peer.mac()}
		endpoint := neighbour
		endpoint.Family, endpoint.Flags, endpoint.IP = unix.AF_BRIDGE, netlink.NTF_SELF, peer.Addrs.For(own).AsSlice()
		err = errors.Join(err, netlink.NeighSet(&neighbour), netlink.NeighSet(&endpoint),
			netlink.RouteAdd(&netlink.Route{Dst: netipx.PrefixIPNet(podCIDR), Gw: neighbour.IP, LinkIndex: device.Index, Flags: int(netlink.FLAG_ONLINK)}))
	}
	return err
}

func (node Node) mac() net.HardwareAddr {
	return append([]byte{2, 1}, node.Addrs.IPv4.AsSlice()...)
}

func (node Node) writeRules(t testing.TB, network, podCIDR netip.Prefix) {
	t.Helper()
	run := func(args string) string { return node.IPTables.Run(t, node.NetNS, network.Addr(), args) }
	multicast := "224.0.0.0/4"
	if network.Addr().Is6() {
		multicast = "ff00::/8"
	}
	words := strings.NewReplacer("NETWORK", network.String(), "PODCIDR", podCIDR.String(), "MULTICAST", multicast)
	for _, chain := range []struct {
		table, parent, name string
		rules               []string
	}{
		{"nat", "POSTROUTING", "FLANNEL-POSTRTG", []string{
			"-m mark --mark 0x4000/0x4000 -j RETURN",
			"-s PODCIDR -d NETWORK -j RETURN",
			"-s NETWORK -d PODCIDR -j RETURN",
			"! -s NETWORK -d PODCIDR -j RETURN",
			"-s NETWORK ! -d MULTICAST -j MASQUERADE",
			"! -s NETWORK -d NETWORK -j MASQUERADE",
		}},
		{"filter", "FORWARD", "FLANNEL-FWD", []string{"-s NETWORK -j ACCEPT", "-d NETWORK -j ACCEPT"}},
	} {
		table, jump := "-t "+chain.table, chain.parent+" -j "+chain.name
		if strings.Contains(run(table+" -S "+chain.parent), chain.name) {
			run(table + " -D " + jump)
			run(table + " -F " + chain.name)
		} else {
			run(table + " -N " + chain.name)
		}
		for _, rule := range chain.rules {
			run(table + " -A " + chain.name + " " + words.Replace(rule))
		}
		run(table + " -A " + jump)
	}
}
