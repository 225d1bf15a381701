package report

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A Room counts the addresses of a subnet of a pool with retain, in the whole cluster.
type Room struct {
	// Used are attached or kept, or lie in a node's block.
	Used, Free uint64
	// statefulOnly says that pods of StatefulSets have addresses in it, and nothing else has.
	statefulOnly bool
}

// RoomIn counts the addresses of one of a need's retained subnets.
func (d *DryRun) RoomIn(s selector.Subnet) Room {
	key := subnetKey{pool: s.Pool, cidr: s.CIDR}
	room, known := d.rooms[key]
	if !known {
		// Each address is a block of a flat subnet.
		s.NodeMaskSize, s.Gateway = s.CIDR.Addr().BitLen(), plan.RetainedRange(s).Gateway
		held := d.unexpiredIn(s.CIDR)
		room.Used, room.Free = block.Count(s, block.CIDRs(held))
		room.statefulOnly = len(held) > 0 && !slices.ContainsFunc(held, func(b cluster.Block) bool { return b.Retained == nil || b.Retained.KeptFor == "" })
		d.rooms[key] = room
	}
	return room
}

// unexpiredIn returns the blocks in a subnet that no ADD may take over.
func (d *DryRun) unexpiredIn(subnet netip.Prefix) (held []cluster.Block) {
	now := time.Now()
	for _, b := range d.objects.Blocks {
		if b.CIDR.Overlaps(subnet) && (b.Retained == nil || !b.Retained.IsExpired(d.objects.Pools, now)) {
			held = append(held, b)
		}
	}
	return held
}

// retainRefusals returns the retained subnets of a plan that would give a new holder nothing.
func (d *DryRun) retainRefusals(node cluster.Node, o Outcome) (refusals []plan.Obstacle) {
	for _, need := range o.Needs() {
		for _, s := range need.Retained {
			switch {
			case d.isHere(node) && d.here.Outage != nil:
				refusals = append(refusals, plan.NewObstacle(plan.Outage, s, "gives no address while the API server cannot be read"))
			case d.RoomIn(s).Free == 0:
				refusals = append(refusals, plan.NoFreeAddress(s))
			}
		}
	}
	return refusals
}

// Health returns the findings of an outcome for a report that asks about no
// particular pod. There a pool that StatefulSets fill exactly is only a note: it
// has no address for a further pod, but there may never be one. It stays an error
// if ordinary pods need the pool too.
func (d *DryRun) Health(node cluster.Node, o Outcome) (found finding.List) {
	shortage, ok := errors.AsType[*plan.ShortageError](o.Err)
	if !ok || len(shortage.Misses) == 0 || slices.ContainsFunc(shortage.Misses, d.isFault) {
		return o.Findings()
	}
	// A selector such as !legacy singles out no pod: it takes nearly all.
	unlabelled := d.Ordinary()
	unlabelled.PodLabels, unlabelled.NamespaceLabels = selector.LabelsOf(nil), selector.LabelsOf(nil)
	forAll := d.on(node).outcome(unlabelled, (*selector.Match).SelectBriefly).Plan.Steps
	for _, miss := range shortage.Misses {
		for _, x := range miss.Need.Obstacles {
			if slices.ContainsFunc(forAll, func(step plan.Step) bool { return slices.Contains(step.Pools, x.Pool) }) {
				return o.Findings()
			}
			found.Add(finding.Note, finding.PoolFull, "pool/"+x.Pool,
				"StatefulSets hold every address of its subnet %s, so no further pod gets one; add a subnet before you add a replica", x.Subnet)
		}
	}
	return found
}

// isFault is false if a step has only subnets that StatefulSets have filled.
func (d *DryRun) isFault(miss plan.Miss) bool {
	return miss.Need == nil || len(miss.Need.Ranges) > 0 || len(miss.Need.Obstacles) == 0 ||
		slices.ContainsFunc(miss.Need.Obstacles, func(x plan.Obstacle) bool {
			return x.Kind != plan.Exhausted || !d.rooms[subnetKey{pool: x.Pool, cidr: x.Subnet}].statefulOnly
		})
}

// AttachedHere returns the retained addresses that the cluster has attached to
// this node. It knows of none unless AllBlocks is set.
func (s *NodeState) AttachedHere() []cluster.Retained {
	return slices.DeleteFunc(cluster.RetainedIn(s.Objects.Blocks), func(r cluster.Retained) bool { return r.Attachment.Node != s.Self.Name })
}
