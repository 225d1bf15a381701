package validate

import (
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// checkInUse finds the pools, podCIDRs and blocks that have addresses which
// are in use as something else.
func (c *checker) checkInUse(objects cluster.Objects) {
	hosts := objects.Hosts()
	var all []selector.Subnet
	byPool := map[string][]selector.Subnet{}
	for _, pool := range objects.Pools {
		subnets := plan.BlockSubnets(pool)
		all, byPool[pool.Name] = append(all, subnets...), append(byPool[pool.Name], subnets...)
		for _, s := range plan.ClaimedSubnets(pool) {
			c.checkSubnetHosts(s, hosts)
		}
	}
	for _, node := range objects.Nodes {
		parsed, _ := node.Parse() // The dry run has reported an unreadable podCIDR.
		for _, cidr := range parsed.PodCIDRs {
			c.checkRoutedHosts(holding{cidr, node.Name, "podCIDR"}, hosts, "give the Node a podCIDR outside the nodes' own network")
		}
	}
	for _, b := range objects.Blocks {
		own := byPool[b.Pool]
		i := slices.IndexFunc(own, func(s selector.Subnet) bool { return b.CIDR.Bits() >= s.NodeMaskSize && plan.Within(b.CIDR, s.CIDR) })
		switch {
		case b.PodCIDR, b.Retained != nil:
		case i < 0:
			c.checkStrayBlock(b, all)
		case !own[i].Gateway.IsValid():
			c.checkRoutedHosts(holding{b.CIDR, b.Node, "block"}, hosts, "delete the pods in it, and the node returns it")
		}
	}
}

func (c *checker) checkSubnetHosts(s selector.Subnet, hosts cluster.Hosts) {
	severity := finding.Warning
	if s.Gateway.IsValid() {
		severity = finding.Note // A flat subnet is meant to share a segment.
	}
	if hosts = plan.InTheWay(s, hosts); len(hosts) > 0 {
		c.Findings.Add(severity, finding.NodeOverlap, "pool/"+s.Pool, "its subnet %s %s", s.CIDR, plan.Avoids(s, hosts))
	}
}

func (c *checker) checkRoutedHosts(h holding, hosts cluster.Hosts, fix string) {
	if covered := hosts.In(h.cidr).WithoutGateway(h.node, h.cidr); len(covered) > 0 {
		c.Findings.Add(finding.Warning, finding.NodeOverlap, "node/"+h.node, "its %s %s covers %s, whose traffic may go astray; %s", h.noun, h.cidr, covered, fix)
	}
}

// checkStrayBlock takes a block that its pool would not give today. It may be
// left from an earlier pool, or be the work of a node that was broken into.
func (c *checker) checkStrayBlock(b cluster.Block, subnets []selector.Subnet) {
	crowdsOut := func(s selector.Subnet) bool { return b.CIDR.Bits() < s.NodeMaskSize && b.CIDR.Overlaps(s.CIDR) }
	coversAll := func(s selector.Subnet) bool { return crowdsOut(s) && plan.Within(s.CIDR, b.CIDR) }
	severity, share, i := finding.Error, "all", slices.IndexFunc(subnets, coversAll)
	if i < 0 {
		severity, share, i = finding.Warning, "several", slices.IndexFunc(subnets, crowdsOut)
	}
	if i >= 0 {
		c.Findings.Add(severity, finding.BlockOversized, "block/"+b.Name,
			"node %q holds it, which takes %s blocks of pool %q; if an earlier pool gave it, delete its pods; if not, distrust the node, and delete its Node and this IPBlock",
			b.Node, share, subnets[i].Pool)
	}
}
