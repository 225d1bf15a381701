package agent

import (
	"context"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

type poolFamily struct{ pool, family string }

// A poolCapacity is the addresses of one family that one pool has on the node.
type poolCapacity struct {
	addresses iprange.Union
	// claimable are the subnets in which the node may try for another block.
	claimable []selector.Subnet
	// grows says that one of them has a block left.
	grows bool
	usage alloc.Usage
}

type capacities map[poolFamily]*poolCapacity

// measure counts the addresses of every pool that some pod on the node could
// use, and the node's leases. snapshot is nil if there is none.
func (r *runner) measure(ctx context.Context, snapshot *snapshot.Snapshot) (all capacities, leases int, err error) {
	all = capacities{}
	if !r.conf.UsesKubernetes() {
		all.add(plan.FromRanges(r.conf))
	} else if snapshot != nil {
		r.addPools(all, *snapshot)
	}
	var occupancy alloc.Occupancy
	err = r.leases.View(ctx, func(tx *lease.Tx) error {
		occupancy, leases = alloc.NewOccupancy(tx.States(alloc.Policy{Cooldown: r.conf.Cooldown})), len(tx.Leases())
		return nil
	})
	for _, c := range all {
		c.usage = occupancy.Usage(c.addresses.Set())
	}
	return all, leases, err
}

// addPools adds nothing if the node cannot be planned for. Its failed ADDs show why.
func (r *runner) addPools(all capacities, snapshot snapshot.Snapshot) {
	local, err := block.Local(r.conf, snapshot)
	if err != nil {
		return
	}
	planner := plan.NewPlanner(r.conf, snapshot.Pools)
	match := planner.Match(snapshot.Node)
	own, err := planner.MatchedNode(snapshot.Node, match)
	if err != nil {
		return
	}
	for _, pod := range plan.PodKinds(snapshot.Pools, r.conf.Name) {
		conf := *r.conf
		if conf.Name = pod.Network; pod.Network != r.conf.Name {
			conf.GatewayBridge = ""
		}
		node, err := planner.OnNetwork(&conf).MatchedNode(snapshot.Node, match)
		if err != nil {
			return
		}
		all.add(node.BriefPlan(pod, local))
	}
	all.markGrowable(block.Manager{Conf: r.conf, Snapshot: snapshot, Node: own, All: r.clusterBlocks()})
}

func (all capacities) markGrowable(blocks block.Manager) {
	for _, c := range all {
		c.grows = slices.ContainsFunc(c.claimable, func(s selector.Subnet) bool { return !blocks.IsFull(s) })
	}
}

func (all capacities) add(p plan.Plan) {
	for _, step := range p.Steps {
		for _, need := range step.Needs {
			byPool := map[string][]alloc.Range{}
			for _, r := range need.Ranges {
				byPool[r.Pool] = append(byPool[r.Pool], r)
			}
			for pool, ranges := range byPool {
				all.of(pool, need).addresses.Add(iprange.Of(alloc.Want{Ranges: ranges}.Spans()...))
			}
			for _, subnet := range need.Claimable {
				// Every kind of pod that falls back on a pool names its subnets again.
				same := func(s selector.Subnet) bool { return s.CIDR == subnet.CIDR && s.NodeMaskSize == subnet.NodeMaskSize }
				if c := all.of(subnet.Pool, need); !slices.ContainsFunc(c.claimable, same) {
					c.claimable = append(c.claimable, subnet)
				}
			}
			// A pool with nothing to give still gets its metrics, with a capacity of zero.
			// A pool with retain gets none, since its addresses belong to no node.
			for _, obstacle := range need.Obstacles {
				if !slices.ContainsFunc(need.Retained, func(s selector.Subnet) bool { return s.Pool == obstacle.Pool }) {
					all.of(obstacle.Pool, need)
				}
			}
		}
	}
}

func (all capacities) of(pool string, need plan.Need) *poolCapacity {
	if pool == "" {
		pool = selector.DefaultPool
	}
	key := poolFamily{pool, need.Family()}
	if all[key] == nil {
		all[key] = &poolCapacity{}
	}
	return all[key]
}
