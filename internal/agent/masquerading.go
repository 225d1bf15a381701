package agent

import (
	"context"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/internal/agent/masquerade"
	"github.com/ippool-ipam/ippool-ipam/internal/agent/routes"
	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
)

// masquerade is a task of its own, so that a kernel without nftables still gets its routes.
func (r *router) masquerade(context.Context) error {
	policy := r.policy.Load()
	if policy == nil {
		return nil
	}
	changed, err := r.tables.Apply(*policy)
	if changed {
		r.Log.Info("changed the rules for masquerading")
	}
	return err
}

// policyFor returns the zero policy while the network's own rules are enough. They are
// until the cluster has an extra block, a routed retained address, or a pool that sets masquerade.
func policyFor(network conflist.Network, c routes.Cluster, destinations []routes.Destination) masquerade.Policy {
	var p masquerade.Policy
	pods := make([]netipx.IPRange, 0, len(destinations)+len(network.Config.PodSubnet))
	for _, subnet := range network.Config.PodSubnet {
		pods = append(pods, netipx.RangeOfPrefix(subnet))
	}
	for _, r := range slices.Concat(network.Config.RangeSets...) {
		pods = append(pods, netipx.RangeOfPrefix(r.Subnet))
		p.Local = append(p.Local, r.Subnet)
	}
	// Whole subnets stand for retained addresses, so that a move changes no rule.
	spanning := spanningSubnets(c)
	ownExtra, needed := slices.Clone(spanning), len(spanning) > 0
	for _, subnet := range spanning {
		pods = append(pods, netipx.RangeOfPrefix(subnet))
	}
	for _, d := range destinations {
		if d.IsRetained() && plan.Within(d.CIDR, spanning...) {
			if d.Node.Name == c.Self {
				p.Retained = append(p.Retained, d.CIDR)
			}
			continue
		}
		pods = append(pods, netipx.RangeOfPrefix(d.CIDR))
		needed = needed || d.Extra
		if d.Node.Name != c.Self {
			continue
		}
		p.Local = append(p.Local, d.CIDR)
		if d.Extra {
			ownExtra = append(ownExtra, d.CIDR)
		}
	}
	if network.Main.Masquerades {
		p.Masqueraded = ownExtra
	}
	sources := slices.Concat(p.Local, spanning)
	for _, s := range c.Subnets {
		if s.Masquerade == nil || s.Flat {
			continue
		}
		needed = true
		if here := intersect(s.CIDR, sources); *s.Masquerade {
			p.Masqueraded = append(p.Masqueraded, here...)
		} else {
			p.Exempt = append(p.Exempt, here...)
		}
	}
	if !needed {
		return masquerade.Policy{}
	}
	joined := iprange.Of(pods...) // Joining neighbours spares memory in a large cluster.
	p.Pods = slices.Grow(p.Pods, len(joined))
	for _, r := range joined {
		p.Pods = r.AppendPrefixes(p.Pods)
	}
	if len(p.Exempt) > 0 {
		p.Nodes = addressesOf(c.Nodes)
	}
	return p
}

// spanningSubnets returns the routed subnets of retained addresses. It leaves out any that
// is in use as something else, so that the nodes' own traffic is not mistaken for pods'.
func spanningSubnets(c routes.Cluster) (subnets []netip.Prefix) {
	for _, s := range c.Subnets {
		// A kubelet without --node-ip may report the gateway.
		isInside := func(a netip.Addr) bool { return s.CIDR.Contains(a) && a != s.CIDR.Addr().Next() }
		hasNode := func(n *routes.Node) bool { return slices.ContainsFunc(n.Addresses, isInside) }
		if s.SpansNodes() && !slices.ContainsFunc(c.Reserved, s.CIDR.Overlaps) && !slices.ContainsFunc(c.Nodes, hasNode) {
			subnets = append(subnets, s.CIDR)
		}
	}
	return subnets
}

// intersect returns the parts of a subnet that lie in others.
func intersect(subnet netip.Prefix, others []netip.Prefix) (parts []netip.Prefix) {
	for _, other := range others {
		switch {
		case !other.Overlaps(subnet):
		case other.Bits() > subnet.Bits():
			parts = append(parts, other)
		default:
			parts = append(parts, subnet)
		}
	}
	return parts
}

func addressesOf(nodes []*routes.Node) (all []netip.Prefix) {
	for _, n := range nodes {
		for _, a := range n.Addresses {
			all = append(all, netip.PrefixFrom(a, a.BitLen()))
		}
	}
	return all
}
