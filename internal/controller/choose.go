package controller

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A chooser picks podCIDRs for one node after another. It does no I/O.
type chooser struct {
	pools    *selector.Set
	view     view
	services []netip.Prefix
	hosts    cluster.Hosts
	taken    []netip.Prefix
}

func newChooser(pools *selector.Set, v view, services []netip.Prefix, hosts cluster.Hosts) *chooser {
	return &chooser{pools: pools, view: v, services: services, hosts: hosts, taken: append(v.taken(), services...)}
}

// choose returns a claim in each family of the node's winning pools. Its error
// is the text of an Event, with a line for each priority that was tried.
func (c *chooser) choose(n cluster.Node) ([]cluster.Block, error) {
	var reasons []error
	for _, tier := range c.pools.Select(selector.Node{Name: n.Name, Labels: n.Labels}, selector.Pod{}).Tiers {
		if len(tier.Broken) > 0 {
			return nil, errors.New(tier.Broken[0].String())
		}
		claims, err := c.fromTier(n, tier)
		if err == nil {
			c.taken = append(c.taken, block.CIDRs(claims)...)
			return claims, nil
		}
		reasons = append(reasons, err)
	}
	return nil, errors.Join(reasons...)
}

func (c *chooser) fromTier(n cluster.Node, tier selector.Tier) ([]cluster.Block, error) {
	families := byFamily(tier.Subnets)
	switch {
	case slices.Equal(tier.Pools, []string{selector.DefaultPool}):
		return nil, errors.New("no IPPool matches the node; label the node, or add a pool with a nodeMaskSize and no namespaces, namespaceSelector, podSelector or networks")
	case len(families) == 0:
		return nil, fmt.Errorf("pools %q have no subnet for the node's zone; add one, or fix its label topology.kubernetes.io/zone", tier.Pools)
	}
	var claims []cluster.Block
	for _, subnets := range families {
		claim, err := c.fromSubnets(n, subnets)
		if err != nil {
			return nil, err
		}
		claims = append(claims, claim)
	}
	return claims, nil
}

// byFamily groups the subnets of the node's zone. The family written first comes first.
func byFamily(subnets []selector.Subnet) [][]selector.Subnet {
	var families [][]selector.Subnet
	for _, s := range subnets {
		if s.Dropped == selector.OtherZone {
			continue
		}
		i := slices.IndexFunc(families, func(f []selector.Subnet) bool { return f[0].CIDR.Addr().Is4() == s.CIDR.Addr().Is4() })
		if i < 0 {
			i, families = len(families), append(families, nil)
		}
		families[i] = append(families[i], s)
	}
	return families
}

func (c *chooser) fromSubnets(n cluster.Node, subnets []selector.Subnet) (cluster.Block, error) {
	usable := slices.DeleteFunc(slices.Clone(subnets), func(s selector.Subnet) bool { return unfit(s) != "" })
	// Another replica, or an earlier run, may have begun.
	for _, b := range c.view.blocksOf(n) {
		if slices.ContainsFunc(usable, func(s selector.Subnet) bool { return c.fits(b, s) }) && c.view.hasWon(b) {
			return b.Block, nil
		}
	}
	for _, s := range usable {
		if cidr, ok := block.Choose(s, n.Name, c.taken, func(p netip.Prefix) bool { return c.suits(s, p) }); ok {
			return claimOn(n, cidr, s.Pool), nil
		}
	}
	return cluster.Block{}, c.shortage(subnets, usable)
}

func (c *chooser) fits(b cluster.BlockRecord, s selector.Subnet) bool {
	return b.Pool == s.Pool && b.CIDR.Bits() == s.NodeMaskSize && c.suits(s, b.CIDR) && !slices.ContainsFunc(c.services, b.CIDR.Overlaps)
}

func (c *chooser) suits(s selector.Subnet, podCIDR netip.Prefix) bool {
	return plan.CanRoute(s, podCIDR) && len(c.hosts.In(podCIDR)) == 0
}

// unfit says why a subnet cannot give podCIDRs, if it cannot.
func unfit(s selector.Subnet) string {
	switch {
	case s.NodeMaskSize == 0:
		return "has no nodeMaskSize, so set one"
	case s.Gateway.IsValid():
		return "has a gateway, so it gives only extra blocks; add a subnet without one"
	case s.Dropped != "":
		return "is " + string(s.Dropped)
	}
	return ""
}

// shortage explains one subnet and counts the rest. It prefers one that could give podCIDRs.
func (c *chooser) shortage(subnets, usable []selector.Subnet) error {
	s, why := subnets[0], unfit(subnets[0])
	if len(usable) > 0 {
		s = usable[0]
		why = fmt.Sprintf("has no free /%d block%s, so add a subnet", s.NodeMaskSize, c.withheld(s))
	}
	if len(subnets) > 1 {
		return fmt.Errorf("none of %d subnets has one; %s of pool %q %s", len(subnets), s.CIDR, s.Pool, why)
	}
	return fmt.Errorf("subnet %s of pool %q %s", s.CIDR, s.Pool, why)
}

// withheld says why blocks that nobody holds are not free.
func (c *chooser) withheld(s selector.Subnet) string {
	if hosts := plan.InTheWay(s, c.hosts); len(hosts) > 0 {
		return " that stays clear of " + hosts.String()
	}
	if !plan.HasAnyBlock(s) {
		return " that has its first host and one more address outside exclude"
	}
	return ""
}
