package agent

import (
	"fmt"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/watch"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cce"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A nodeView is what one node needs of the cluster. Its size, and the traffic
// that keeps it current, do not grow with the number of nodes.
type nodeView struct {
	*watch.Group
	name   string
	node   *watch.Cache[cluster.Node]
	blocks *watch.Cache[cluster.BlockRecord]
	// pools returns the cluster's pools, with CCE's if the network reads those.
	pools func() []selector.Pool
}

func newNodeView(g *watch.Group, conf *netconf.Config) nodeView {
	name := snapshot.NodeName(conf.NodeName, conf.Kubeconfig)
	ownBlocks := v1alpha1.LabelNode + "=" + v1alpha1.NodeLabelValue(name)
	return nodeView{
		Group:  g,
		name:   name,
		node:   watch.NewCache(g, watch.Query{Resource: kube.Nodes, Fields: "metadata.name=" + name}, cluster.WireNode.Node),
		blocks: watch.NewCache(g, watch.Query{Resource: kube.Blocks, Labels: ownBlocks, Optional: true}, cluster.BlockRecordOf),
		pools:  watchPools(g, conf),
	}
}

func watchPools(g *watch.Group, conf *netconf.Config) func() []selector.Pool {
	own := watch.NewCache(g, watch.Query{Resource: kube.Pools, Optional: true}, cluster.WirePool.Pool)
	if conf.CCENamespace == "" {
		return own.Objects
	}
	from := kube.CCE{Namespace: conf.CCENamespace}
	pools := watch.NewCache(g, watch.Query{Resource: from.Pools(), Optional: true}, watch.Whole[cce.IPPool])
	subnets := watch.NewCache(g, watch.Query{Resource: from.Subnets(), Optional: true}, watch.Whole[cce.Subnet])
	return func() []selector.Pool {
		return append(own.Objects(), cce.Convert(pools.Objects(), subnets.Objects(), conf.CCENodeMaskSize)...)
	}
}

// self returns this Node. While that is not known, only its name is set.
func (v nodeView) self() (node cluster.Node, known bool) {
	if nodes := v.node.Objects(); len(nodes) > 0 {
		return nodes[0], true
	}
	return cluster.Node{Name: v.name}, false
}

func (v nodeView) snapshot() (snapshot.Snapshot, error) {
	node, known := v.self()
	if !known {
		return snapshot.Snapshot{}, fmt.Errorf("looking for Node %q: %w; if that name is wrong, set ipam.nodeName", v.name, kube.ErrNoNode)
	}
	var blocks []cluster.Block
	for _, b := range v.blocks.Objects() {
		if b.Err != nil {
			return snapshot.Snapshot{}, b.Err
		}
		blocks = append(blocks, b.Block)
	}
	return snapshot.NewSnapshot(node, v.pools(), blocks, alloc.Instant{}), nil
}
