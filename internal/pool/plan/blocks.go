package plan

import (
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// addBlocks adds the blocks that the node holds in a subnet, and whether it
// may claim more.
func (d draft) addBlocks(need *Need, s selector.Subnet) {
	s = d.planner.withoutOtherGateways(s)
	conf, local := d.conf, d.local
	bridge := d.bridgeSubnets(need)
	fitsBridge := func(bits int) bool { return len(bridge) == 0 || FitsBridge(s, bits, bridge[0]) }
	used, linksErr := local.inUse(s)

	conflict := false
	for _, b := range local.Blocks {
		if !owns(s, b) || slices.ContainsFunc(d.PodCIDRs, b.CIDR.Overlaps) {
			continue
		}
		r := d.blockRange(s, b.CIDR)
		switch r.Allowed = without(r.Allowed, d.inBlock(used, s, b.CIDR).prefixes()); {
		case !fitsBridge(b.CIDR.Bits()):
			conflict = true
		case !hasGateway(s, r):
			need.Obstacles = append(need.Obstacles, NewObstacle(Unusable, s, fmt.Sprintf(
				"gives nothing more from block %s, as its gateway %s is excluded or in use; correct the pool", b.CIDR, r.Gateway)))
		default:
			need.add(s, b.CIDR, r)
		}
	}

	obstacle, blocked := claimObstacle(conf, s)
	if refusal, ok := d.refusals[poolSubnet{s.Pool, s.CIDR}]; ok {
		obstacle, blocked = refusal, true
	}
	switch free := Avoiding(s, used.prefixes()); {
	case conflict || !blocked && !fitsBridge(s.NodeMaskSize):
		need.Obstacles = append(need.Obstacles, bridgeConflict(s, conf.GatewayBridge, bridge[0]))
	case blocked:
		need.Obstacles = append(need.Obstacles, obstacle)
	case linksErr != nil:
		need.Obstacles = append(need.Obstacles, NewObstacle(Outage, s, "gives no block while the node's own addresses cannot be read: "+linksErr.Error()))
	case anyBlockIn(free, d.read(free.Allowed)):
		need.Claimable = append(need.Claimable, free)
	case used.isEmpty():
		need.Obstacles = append(need.Obstacles, NewObstacle(Unusable, s, fmt.Sprintf(
			"has no /%d block with both a gateway and a pod's address; a block's first host is its gateway, so do not exclude it", s.NodeMaskSize)))
	}
	if !used.isEmpty() {
		need.Obstacles = append(need.Obstacles, NewObstacle(Unusable, s, Avoids(s, used)))
	}
}

// withoutOtherGateways keeps a flat subnet from giving a pod the gateway of one that overlaps it.
func (p *Planner) withoutOtherGateways(s selector.Subnet) selector.Subnet {
	if !s.Gateway.IsValid() {
		return s
	}
	others := p.gateways().Within(netipx.RangeOfPrefix(s.CIDR)).Without(iprange.Of(iprange.Single(s.Gateway)))
	if len(others) > 0 {
		s.Allowed = iprange.Set(s.Allowed.Ranges()).Without(others).IPSet()
	}
	return s
}

// Avoids says what a subnet does about the addresses in it that are in use as
// something else. It completes the sentence "the subnet ...".
func Avoids(s selector.Subnet, inUse fmt.Stringer) string {
	if s.Gateway.IsValid() {
		return fmt.Sprintf("skips the addresses that are in use: %s", inUse)
	}
	harm := "gives no block that overlaps"
	if s.Retained {
		harm = "cannot be routed, as it overlaps"
	}
	return fmt.Sprintf("%s %s; move it outside the nodes' own networks, or set gateway", harm, inUse)
}

// AllSubnets returns a pool's subnets as a node would see them if all of them applied to it.
func AllSubnets(p selector.Pool) []selector.Subnet {
	spec := v1alpha1.IPPoolSpec{Retain: p.Spec.Retain, Subnets: slices.Clone(p.Spec.Subnets)}
	for i := range spec.Subnets {
		spec.Subnets[i].Zone = ""
	}
	set := selector.Compile([]selector.Pool{{Name: p.Name, Spec: spec}}, selector.Options{RelaxSizeRules: true})
	return set.Select(selector.Node{}, selector.Pod{}).Tiers[0].Subnets
}

// BlockSubnets returns those of [AllSubnets] that are cut into blocks.
func BlockSubnets(p selector.Pool) []selector.Subnet {
	return slices.DeleteFunc(AllSubnets(p), func(s selector.Subnet) bool {
		return s.NodeMaskSize == 0 || s.NodeMaskSize < s.CIDR.Bits() || s.NodeMaskSize > s.CIDR.Addr().BitLen()
	})
}

// ClaimedSubnets returns the pool's subnets in which nodes claim blocks or retained
// addresses. A retained one counts as a single block, since it is routed as a whole.
func ClaimedSubnets(p selector.Pool) []selector.Subnet {
	if !cluster.Retains(p) {
		return BlockSubnets(p)
	}
	subnets := AllSubnets(p)
	for i, s := range subnets {
		subnets[i].NodeMaskSize = s.CIDR.Bits()
	}
	return subnets
}

// BlockRange returns the addresses of an extra block. A routed block is a
// subnet of its own; a flat one is a slice of its pool's segment.
func BlockRange(conf *netconf.Config, s selector.Subnet, block netip.Prefix) alloc.Range {
	return newNarrower(conf).blockRange(s, block)
}

// CanServe reports whether a block of s has a gateway, and an address for a pod.
func CanServe(conf *netconf.Config, s selector.Subnet, block netip.Prefix) bool {
	r := BlockRange(conf, s, block)
	return hasGateway(s, r) && len(r.Usable()) > 0
}

// hasGateway reports whether a block's gateway may be used. A flat segment has
// one already. A routed block's gateway is put on the node, so the pool must allow it.
func hasGateway(s selector.Subnet, r alloc.Range) bool {
	return s.Gateway.IsValid() || r.Allowed.Contains(r.Gateway)
}

// CanRoute reports whether s allows a routed block's gateway, and at least one
// address for a pod.
func CanRoute(s selector.Subnet, block netip.Prefix) bool {
	gateway, last := block.Addr().Next(), netipx.PrefixLastIP(block)
	if last.Is4() {
		last = last.Prev()
	}
	return s.Allowed.Contains(gateway) && (s.Allowed.Contains(gateway.Next()) || s.Allowed.OverlapsRange(netipx.IPRangeFrom(gateway.Next(), last)))
}

// HasAnyBlock reports whether some block of s could serve a pod if it were free.
func HasAnyBlock(s selector.Subnet) bool { return anyBlockIn(s, s.Allowed.Ranges()) }

func anyBlockIn(s selector.Subnet, allowed iprange.Set) bool {
	return slices.ContainsFunc(allowed, func(r netipx.IPRange) bool {
		// The first gateway in r is that of one of the first two blocks that it touches.
		first := netip.PrefixFrom(r.From(), s.NodeMaskSize).Masked()
		second := netip.PrefixFrom(netipx.PrefixLastIP(first).Next(), s.NodeMaskSize)
		return s.Gateway.IsValid() || CanRoute(s, first) || second.IsValid() && CanRoute(s, second)
	})
}
