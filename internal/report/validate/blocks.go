package validate

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A holding is a podCIDR or a block.
type holding struct {
	cidr       netip.Prefix
	node, noun string
}

func (h holding) String() string { return fmt.Sprintf("%s %s of node %q", h.noun, h.cidr, h.node) }

// checkOverlaps finds addresses that two nodes hold. Prefixes nest or are
// disjoint, so in sorted order each is compared only with those that enclose it.
func (c *checker) checkOverlaps(objects cluster.Objects) {
	var holdings []holding
	for _, node := range objects.Nodes {
		parsed, _ := node.Parse() // The dry run has reported an unreadable podCIDR.
		for _, cidr := range parsed.PodCIDRs {
			holdings = append(holdings, holding{cidr, node.Name, "podCIDR"})
		}
	}
	for _, b := range objects.Blocks {
		holdings = append(holdings, holding{b.CIDR, b.Node, "block"})
	}
	slices.SortStableFunc(holdings, func(a, b holding) int { return a.cidr.Compare(b.cidr) })

	var around []holding
	for _, h := range holdings {
		for len(around) > 0 && !around[len(around)-1].cidr.Overlaps(h.cidr) {
			around = around[:len(around)-1]
		}
		switch i := slices.IndexFunc(around, func(other holding) bool { return other.node != h.node }); {
		case i < 0:
		case h.node == v1alpha1.NodeRetained:
			c.Findings.Add(finding.Error, finding.Overlap, "block/"+v1alpha1.BlockName(h.cidr),
				`this retained address is in %s, so two pods may get it; if that lasts, move its pool, delete its pod and run "ippoolctl release --forget %s"`, around[i], h.cidr.Addr())
		default:
			c.Findings.Add(finding.Error, finding.Overlap, "node/"+h.node,
				"its %s %s overlaps %s, so two pods may get one address; if that lasts, drain one of the nodes and delete its Node", h.noun, h.cidr, around[i])
		}
		around = append(around, h)
	}
}

func (c *checker) checkBlocks(objects cluster.Objects) {
	nodes := map[string]cluster.Node{}
	for _, node := range objects.Nodes {
		nodes[node.Name] = node
	}
	for _, b := range objects.Blocks {
		subject := "block/" + b.Name
		switch node, exists := nodes[b.Node]; {
		case b.Retained != nil && len(nodes) > 0:
			c.checkRetained(b, nodes, objects.Pools)
		case !exists && len(nodes) > 0:
			c.Findings.Add(finding.Warning, finding.BlockOrphaned, subject, "its node %q does not exist; once that machine is off, delete the block to free %s", b.Node, b.CIDR)
		case report.OfEarlierNode(b, node):
			c.Findings.Add(finding.Warning, finding.BlockOrphaned, subject, "it is from an earlier Node named %q; if it lasts, check that the garbage collector of kube-controller-manager runs", b.Node)
		case !b.PodCIDR && len(nodes) > 0 && !slices.ContainsFunc(objects.Pools, func(p selector.Pool) bool { return p.Name == b.Pool }):
			c.Findings.Add(finding.Note, finding.BlockOrphaned, subject, "its pool %q does not exist; node %q returns it once its last pod has gone", b.Pool, b.Node)
		}
	}
}
