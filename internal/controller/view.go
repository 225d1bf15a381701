package controller

import (
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A view is the cluster's Nodes and blocks at about one time.
type view struct {
	nodes  []cluster.Node
	byName map[string]cluster.Node
	// podCIDRs has the Nodes' podCIDRs, each as the block that would record it.
	podCIDRs []cluster.Block
	// all has every block, extra ones too.
	all []cluster.Block
	// retained has the blocks that are retained addresses.
	retained []cluster.Block
	// podBlocks has the blocks that are or may become podCIDRs, by node name.
	podBlocks map[string][]cluster.BlockRecord
	// mislabelled has the blocks whose prefix labels are missing or wrong.
	mislabelled []cluster.BlockRecord
}

func newView(nodes []cluster.Node, blocks []cluster.BlockRecord) (view, error) {
	v := view{nodes: nodes, byName: map[string]cluster.Node{}, podBlocks: map[string][]cluster.BlockRecord{}}
	for _, n := range nodes {
		v.byName[n.Name] = n
		for _, cidr := range podCIDRsOf(n) {
			v.podCIDRs = append(v.podCIDRs, claimOn(n, cidr, selector.DefaultPool))
		}
	}
	for _, b := range blocks {
		if b.Err != nil {
			return view{}, b.Err
		}
		v.all = append(v.all, b.Block)
		if len(b.WrongLabels) > 0 {
			v.mislabelled = append(v.mislabelled, b)
		}
		if b.PodCIDR {
			v.podBlocks[b.Node] = append(v.podBlocks[b.Node], b)
		} else if b.Retained != nil {
			v.retained = append(v.retained, b.Block)
		}
	}
	return v, nil
}

// podCIDRsOf leaves out what it cannot read, as the plugin gives no addresses from that.
func podCIDRsOf(n cluster.Node) (cidrs []netip.Prefix) {
	for _, text := range n.PodCIDRs {
		if cidr, err := podsubnet.ParseCIDR(text); err == nil {
			cidrs = append(cidrs, cidr)
		}
	}
	return cidrs
}

func isWaiting(n cluster.Node) bool { return len(n.PodCIDRs) == 0 }

// claimOn returns the block that would make cidr the node's podCIDR.
func claimOn(n cluster.Node, cidr netip.Prefix, pool string) cluster.Block {
	return cluster.Block{CIDR: cidr, Pool: pool, Node: n.Name, NodeUID: n.UID, PodCIDR: true}
}

// blocksOf returns the Node's podBlocks, without those of an earlier Node of its name.
func (v view) blocksOf(n cluster.Node) []cluster.BlockRecord {
	return slices.DeleteFunc(slices.Clone(v.podBlocks[n.Name]), func(b cluster.BlockRecord) bool { return !block.BelongsTo(b.Block, n.UID) })
}

// find returns the node's block with that CIDR.
func (v view) find(n cluster.Node, cidr netip.Prefix) (cluster.BlockRecord, bool) {
	own := v.blocksOf(n)
	if i := slices.IndexFunc(own, func(b cluster.BlockRecord) bool { return b.CIDR == cidr }); i >= 0 {
		return own[i], true
	}
	return cluster.BlockRecord{}, false
}

// taken returns every block and podCIDR.
func (v view) taken() []netip.Prefix {
	return append(block.CIDRs(v.all), block.CIDRs(v.podCIDRs)...)
}

// hasWon reports whether a waiting node's block is there to stay, and overlaps
// no other block and no podCIDR.
func (v view) hasWon(b cluster.BlockRecord) bool {
	return !b.Deleting && block.Judge(b.Block, v.all).Rival == nil && !slices.ContainsFunc(v.podCIDRs, func(other cluster.Block) bool {
		return other.Node != b.Node && other.CIDR.Overlaps(b.CIDR)
	})
}

// isInUse reports whether pods may have addresses from a block.
func (v view) isInUse(b cluster.Block) bool {
	n, exists := v.byName[b.Node]
	return exists && (!b.PodCIDR || slices.Contains(podCIDRsOf(n), b.CIDR))
}
