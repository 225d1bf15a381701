package report

import (
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A DryRun says what the next ADD would do on any node of a cluster. It follows
// the plugin's own plan, and is not safe for concurrent use.
type DryRun struct {
	// HasRoom reports whether a need's ranges have an address to give. Unless it
	// is set, they are taken to have one.
	HasRoom func(plan.Need) bool
	// Attached has the configurations of other networks by name, as far as they are known.
	Attached map[string]*netconf.Config

	conf    *netconf.Config
	objects cluster.Objects
	planner *plan.Planner
	hosts   cluster.Hosts

	// here is this machine's node, or nil. For any other, the blocks are taken
	// from the cluster and the bridge is predicted.
	here    *NodeState
	earlier *DryRun // the cluster before a change, or nil

	nodes   map[string]*cluster.Node
	blocks  map[string][]cluster.Block  // the extra ones by node, in address order
	kinds   map[int][]selector.Workload // the pods that each pool is for, by its index
	free    map[subnetKey]uint64
	rooms   map[subnetKey]Room
	claimed []netip.Prefix // see Taken
}

// Assumed stands in for a configuration that is not at hand: the defaults,
// with nothing in the way of extra blocks.
func Assumed(network string) *netconf.Config {
	return &netconf.Config{Base: netconf.Base{Name: network}, Kubeconfig: "(assumed)", NoPodSubnet: true}
}

// NewDryRun returns the DryRun of a network. here may be nil.
func NewDryRun(conf *netconf.Config, objects cluster.Objects, here *NodeState) *DryRun {
	d := &DryRun{
		conf:    conf,
		objects: objects,
		planner: plan.NewPlanner(conf, objects.Pools),
		nodes:   map[string]*cluster.Node{},
		blocks:  map[string][]cluster.Block{},
		kinds:   map[int][]selector.Workload{},
		free:    map[subnetKey]uint64{},
		rooms:   map[subnetKey]Room{},
		here:    here,
		hosts:   objects.Hosts(),
	}
	for i, node := range objects.Nodes {
		d.nodes[node.Name] = &objects.Nodes[i]
	}
	for _, b := range objects.Blocks {
		if !b.PodCIDR && b.Retained == nil {
			d.blocks[b.Node] = append(d.blocks[b.Node], b)
		}
	}
	for _, blocks := range d.blocks {
		slices.SortFunc(blocks, func(a, b cluster.Block) int { return a.CIDR.Compare(b.CIDR) })
	}
	return d
}

// After returns the DryRun of the cluster once it has changed into
// objects. Bridges stay as they are, and so does what is known of a node.
func (d *DryRun) After(objects cluster.Objects) *DryRun {
	after := NewDryRun(d.conf, objects, nil)
	after.earlier = d
	if d.here != nil {
		name := d.here.Self.Name
		added := slices.DeleteFunc(slices.Clone(after.blocks[name]), func(b cluster.Block) bool { return slices.Contains(d.blocks[name], b) })
		after.here = new(*d.here)
		after.here.Local.Blocks = slices.Concat(d.here.Local.Blocks, added)
		after.here.Local.Hosts = cluster.JoinHosts(d.here.Local.Hosts, after.hosts)
	}
	return after
}

// Node returns the node of that name, or nil.
func (d *DryRun) Node(name string) *cluster.Node { return d.nodes[name] }

func (d *DryRun) isHere(node cluster.Node) bool {
	return d.here != nil && d.here.Self.Name == node.Name
}

// Ordinary returns a pod on the network, in a namespace that no pool names, and
// with labels that no pool selects.
func (d *DryRun) Ordinary() selector.Workload {
	return selector.Workload{Pod: selector.Pod{Network: d.conf.Name}}
}

// Problems returns what is wrong with the pools.
func (d *DryRun) Problems() []selector.Problem { return d.planner.Problems() }

// Overlaps returns the pools that seem to overlap by mistake.
func (d *DryRun) Overlaps() []selector.Overlap { return d.planner.Overlaps() }

// Blocks returns the extra blocks that a node may use.
func (d *DryRun) Blocks(node cluster.Node) []cluster.Block {
	if d.isHere(node) {
		return d.here.Local.Blocks
	}
	return slices.DeleteFunc(slices.Clone(d.blocks[node.Name]), func(b cluster.Block) bool { return OfEarlierNode(b, node) })
}

// OfEarlierNode reports whether a block was claimed by a Node of the same name
// that has been deleted since.
func OfEarlierNode(b cluster.Block, node cluster.Node) bool {
	return node.UID != "" && !block.BelongsTo(b, node.UID)
}

// refusals returns the claims in a plan that would fail.
func (d *DryRun) refusals(node cluster.Node, o Outcome) (refusals []plan.Obstacle) {
	for _, need := range o.Needs() {
		for _, s := range need.Claimable {
			if d.isHere(node) && d.here.Outage != nil {
				refusals = append(refusals, plan.NewObstacle(plan.Outage, s, "gives no block while the API server cannot be read"))
			} else if d.FreeBlocks(s) == 0 {
				refusals = append(refusals, plan.NoFreeBlock(s))
			}
		}
	}
	return refusals
}
