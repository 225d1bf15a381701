package plan

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// IsExtraBlock reports whether a subnet is one of the node's blocks, and no podCIDR.
func (p Plan) IsExtraBlock(subnet netip.Prefix) bool {
	return p.Node != "" && slices.Contains(p.onNode, subnet) && !slices.ContainsFunc(p.podGateways, subnet.Overlaps)
}

// SpansNodes reports whether a subnet is a routed one of a pool with retain. It is
// false if, by a mistake in the pools, the subnet is also the node's podCIDR or block.
func (p Plan) SpansNodes(subnet netip.Prefix) bool {
	return slices.Contains(p.spanning, subnet) && !slices.Contains(p.onNode, subnet)
}

// IsExtraSubnet reports whether a subnet's gateway belongs on a bridge beside the podCIDR's.
func (p Plan) IsExtraSubnet(subnet netip.Prefix) bool {
	return p.IsExtraBlock(subnet) || p.SpansNodes(subnet)
}

// HasExtraSubnets reports whether the node may have a subnet for which [Plan.IsExtraSubnet] holds.
func (p Plan) HasExtraSubnets() bool {
	return len(p.spanning) > 0 || slices.ContainsFunc(p.onNode, p.IsExtraBlock)
}

// PodGateway returns the gateway, with its prefix length, of the podCIDR of a
// subnet's family. It is invalid if there is none.
func (p Plan) PodGateway(family netip.Prefix) netip.Prefix {
	if i := slices.IndexFunc(p.podGateways, sameFamily(family)); i >= 0 {
		return p.podGateways[i]
	}
	return netip.Prefix{}
}

// GatewayBefore returns the podCIDR's gateway, which goes on a bridge before a block's.
// It is invalid for an IPv4 block that is larger than the podCIDR, as that must go first.
func (p Plan) GatewayBefore(block netip.Prefix) netip.Prefix {
	gateway := p.PodGateway(block)
	if block.Addr().Is4() && block.Bits() < gateway.Bits() {
		return netip.Prefix{}
	}
	return gateway
}

// GivesWay reports whether a subnet that is first on a bridge can follow the podCIDR instead.
func (p Plan) GivesWay(first netip.Prefix) bool {
	return p.IsExtraBlock(first) && p.GatewayBefore(first).IsValid() || p.SpansNodes(first) && p.PodGateway(first).IsValid()
}

// spanningSubnets returns the routed subnets of the pools with retain.
func spanningSubnets(pools []selector.Pool) (subnets []netip.Prefix) {
	for _, p := range pools {
		if !cluster.Retains(p) {
			continue
		}
		for _, s := range p.Spec.Subnets {
			if cidr, err := podsubnet.ParseCIDR(s.CIDR); err == nil && s.Gateway == "" {
				subnets = append(subnets, cidr)
			}
		}
	}
	return subnets
}

// FitsBridge reports whether a block of a subnet can work under a gateway
// bridge whose first IPv4 subnet is the given one. A pod is given that subnet's
// prefix length, and must still find its block's gateway on the link.
func FitsBridge(s selector.Subnet, blockBits int, first netip.Prefix) bool {
	if s.Gateway.IsValid() {
		return s.CIDR == first
	}
	return blockBits >= first.Bits()
}

// bridgeSubnets returns the subnets of the network's gateway bridge. They matter only for IPv4.
func (d draft) bridgeSubnets(need *Need) []netip.Prefix {
	if !need.IPv4 || d.conf.GatewayBridge == "" || d.local.Bridge == nil {
		return nil
	}
	return d.local.Bridge()
}

func bridgeConflict(s selector.Subnet, bridge string, first netip.Prefix) Obstacle {
	if s.Gateway.IsValid() {
		return NewObstacle(BridgeConflict, s, fmt.Sprintf(
			"is a flat segment, but bridge %q is the gateway of %s; remove the subnet's gateway, or use another network", bridge, first))
	}
	return NewObstacle(BridgeConflict, s, fmt.Sprintf(
		"has blocks that are too large, as bridge %q is the gateway of %s; raise nodeMaskSize to %d or more", bridge, first, first.Bits()))
}
