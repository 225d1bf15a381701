package plan

import (
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A Link is an address on one of the node's interfaces that is not there for pods.
type Link struct {
	Name string
	// Address has the prefix length of the link's subnet.
	Address netip.Prefix
}

func (l Link) String() string { return fmt.Sprintf("%s (this node's link %q)", l.Address, l.Name) }

// inUse is the addresses in a subnet that machines already use.
type inUse struct {
	hosts cluster.Hosts
	links []Link
}

func (l Local) inUse(s selector.Subnet) (inUse, error) {
	u := inUse{hosts: l.Hosts}
	var err error
	if l.Links != nil {
		u.links, err = l.Links()
	}
	return u.within(s, s.CIDR), err
}

// within returns what bears on a part of a subnet. A flat subnet is meant to
// share a segment, so it avoids only a link's address, not the link's whole subnet.
func (u inUse) within(s selector.Subnet, part netip.Prefix) inUse {
	inside := inUse{hosts: u.hosts.In(part)}
	for _, link := range u.links {
		if ip := link.Address.Addr(); s.Gateway.IsValid() {
			link.Address = netip.PrefixFrom(ip, ip.BitLen())
		}
		if link.Address.Overlaps(part) {
			inside.links = append(inside.links, link)
		}
	}
	return inside
}

func (u inUse) isEmpty() bool { return len(u.hosts)+len(u.links) == 0 }

func (u inUse) prefixes() []netip.Prefix {
	prefixes := u.hosts.Prefixes()
	for _, link := range u.links {
		prefixes = append(prefixes, link.Address.Masked())
	}
	return prefixes
}

// String names the links only if there is no host, as the node's own address is usually both.
func (u inUse) String() string {
	if len(u.hosts) > 0 {
		return u.hosts.NameFirst(1) // An ADD's error has no room for more.
	}
	return brief(u.links, Link.String)
}

func without(set *netipx.IPSet, prefixes []netip.Prefix) *netipx.IPSet {
	if len(prefixes) == 0 {
		return set
	}
	return iprange.Set(set.Ranges()).Without(iprange.OfPrefixes(prefixes...)).IPSet()
}

// Avoiding returns s as a new block may use it, given prefixes that are in use
// as something else. A flat subnet loses only those addresses. A routed one
// loses every block that touches them, as a block draws all its traffic.
func Avoiding(s selector.Subnet, prefixes []netip.Prefix) selector.Subnet {
	if !s.Gateway.IsValid() {
		prefixes = slices.Clone(prefixes)
		for i, p := range prefixes {
			prefixes[i] = netip.PrefixFrom(p.Addr(), min(p.Bits(), s.NodeMaskSize)).Masked()
		}
	}
	s.Allowed = without(s.Allowed, prefixes)
	return s
}

// InTheWay returns the hosts that keep a subnet from giving an address or a block
// that it would otherwise give.
func InTheWay(s selector.Subnet, hosts cluster.Hosts) cluster.Hosts {
	return slices.DeleteFunc(slices.Clone(hosts.In(s.CIDR)), func(h cluster.Host) bool {
		if s.Gateway.IsValid() {
			return h.Addr == s.Gateway || !s.Allowed.Contains(h.Addr)
		}
		return !CanRoute(s, netip.PrefixFrom(h.Addr, s.NodeMaskSize).Masked())
	})
}

// addPodRange adds the part of a podCIDR that a subnet allows.
func (d draft) addPodRange(need *Need, s selector.Subnet, r netconf.Range) {
	hosts := d.local.Hosts.In(r.Subnet)
	// A configured range may have any machine as its gateway.
	i := slices.IndexFunc(hosts, func(h cluster.Host) bool { return h.Addr == r.Gateway && h.Node != d.Name })
	if i >= 0 && len(d.conf.RangeSets) == 0 {
		need.Obstacles = append(need.Obstacles, NewObstacle(Unusable, s, fmt.Sprintf(
			"gives nothing, as the podCIDR's gateway would take the address %s; give the Node another podCIDR", hosts[i])))
		return
	}
	part := d.podRange(r, s.Pool, s.Allowed)
	part.Allowed = without(part.Allowed, hosts.Prefixes())
	need.add(s, r.Subnet, part)
}

// inBlock returns what is in use in a block that the node holds.
func (n *Node) inBlock(u inUse, s selector.Subnet, block netip.Prefix) inUse {
	u = u.within(s, block)
	if s.Gateway.IsValid() {
		return u
	}
	// An operator or another main plugin may put the gateway on any kind of device.
	gateway := netip.PrefixFrom(block.Addr().Next(), block.Bits())
	if !slices.ContainsFunc(u.hosts, func(h cluster.Host) bool { return h.Addr == gateway.Addr() }) {
		u.links = slices.DeleteFunc(u.links, func(l Link) bool { return l.Address == gateway })
	}
	u.hosts = u.hosts.WithoutGateway(n.Name, block)
	return u
}

// Keeps reports whether the node should keep a block that is empty: some pod
// could use it, and the node would claim it today. It also returns the block's
// subnet, less what a new block must avoid.
func (n *Node) Keeps(b cluster.Block, local Local) (selector.Subnet, bool) {
	s, used := n.Uses(b)
	if !used {
		return s, false
	}
	s = n.planner.withoutOtherGateways(s)
	u, _ := local.inUse(s) // What could not be read is no reason to return a block.
	return Avoiding(s, u.prefixes()), CanServe(n.planner.conf, Avoiding(s, n.inBlock(u, s, b.CIDR).prefixes()), b.CIDR)
}
