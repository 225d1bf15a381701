package plan

import (
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// mostWarnings bounds the pools' problems that a plan repeats.
const mostWarnings = 2

// A Plan is what an ADD tries for one pod, in order.
type Plan struct {
	// Node is empty for a network that has only ranges.
	Node     string
	Network  string
	Decision selector.Decision
	Steps    []Step
	// Warnings are the faults that do this pod no harm.
	Warnings []string

	// Doubt, unless nil, says that Steps end early, as the rest depends on labels.
	Doubt *selector.Doubt

	// onNode are the podCIDRs, ranges and blocks that the node has, whoever wins.
	onNode []netip.Prefix
	// podGateways are the gateways of the podCIDRs, with their prefix lengths.
	podGateways []netip.Prefix
	// spanning are the routed subnets of all pools with retain.
	spanning []netip.Prefix
}

// A Step is one tier of pools. It serves a pod if it meets all its needs.
type Step struct {
	selector.Tier
	Needs []Need
}

// A Need is one address that a pod must get.
type Need struct {
	IPv4   bool
	Ranges []alloc.Range
	// Claimable are the subnets in which the node may claim another block.
	Claimable []selector.Subnet
	// Retained are the subnets whose addresses the API server gives one by one. They
	// come before Ranges, and allow only what a pod on this node may be given.
	Retained []selector.Subnet
	// Obstacles say why subnets of this family give nothing, or nothing more.
	// So a subnet with an obstacle may be in the lists above too.
	Obstacles []Obstacle

	order    *alloc.Order     // of Ranges; nil unless the plan is for an ADD
	attached cluster.Retained // from Local.Attached, if that has an address of Retained
}

// Local is what only the node itself knows.
type Local struct {
	// Blocks are the extra blocks that the node may use.
	Blocks []cluster.Block
	// Bridge returns the IPv4 subnets that the network's gateway bridge holds, in order.
	// It is called only if a block is in question, and may be nil.
	Bridge func() []netip.Prefix
	// Hosts are the addresses of Nodes and of the API server.
	Hosts cluster.Hosts
	// Links returns the node's own addresses. It is called only if a block is
	// in question, and may be nil.
	Links func() ([]Link, error)
	// Refusals are the subnets in which a claim has just failed.
	Refusals []Obstacle
	// Attached are the retained addresses that this ADD has attached.
	Attached []cluster.Retained
}

// FromRanges returns the plan of a network that does not use Kubernetes.
func FromRanges(conf *netconf.Config) Plan {
	var step Step
	var subnets []netip.Prefix
	narrower := newNarrower(conf)
	for _, set := range conf.RangeSets {
		need := Need{IPv4: set.Is4()}
		for _, r := range set {
			need.add(selector.Subnet{CIDR: r.Subnet}, r.Subnet, narrower.podRange(r, "", nil))
			subnets = append(subnets, r.Subnet)
		}
		step.Needs = append(step.Needs, need)
	}
	return Plan{Network: conf.Name, Steps: []Step{step}, onNode: subnets}
}

// Plan returns the plan for a pod, which it takes to be on the planner's network.
func (n *Node) Plan(pod selector.Workload, local Local) Plan {
	return n.PlanOf(n.match.Select(n.PodCIDRs, n.onNetwork(pod)), local)
}

// BriefPlan is like [Node.Plan], but uses [selector.Match.SelectBriefly]. It suits
// a caller with many kinds of pod, as it does not visit every pool for each.
func (n *Node) BriefPlan(pod selector.Workload, local Local) Plan {
	return n.PlanOf(n.match.SelectBriefly(n.PodCIDRs, n.onNetwork(pod)), local)
}

func (n *Node) onNetwork(pod selector.Workload) selector.Workload {
	pod.Network = n.planner.conf.Name
	return pod
}

// PlanOf returns the plan that follows from a decision for this node.
func (n *Node) PlanOf(decision selector.Decision, local Local) Plan {
	p := Plan{Node: n.Name, Network: n.planner.conf.Name, Decision: decision, spanning: n.planner.spanning}
	p.Warnings, p.onNode = slices.Clone(n.Warnings), slices.Clone(n.PodCIDRs)
	for _, r := range n.podRanges {
		p.podGateways = append(p.podGateways, netip.PrefixFrom(r.Gateway, r.Subnet.Bits()))
	}
	for _, b := range local.Blocks {
		p.onNode = append(p.onNode, b.CIDR)
	}
	// Every ADD logs these, and ippoolctl lists the rest.
	for _, problem := range decision.Warnings[:min(len(decision.Warnings), mostWarnings)] {
		p.Warnings = append(p.Warnings, problem.String())
	}
	d := n.newDraft(local)
	for _, tier := range decision.Tiers {
		step := Step{Tier: tier}
		for _, s := range tier.Subnets {
			if s.Dropped != selector.OtherZone {
				d.addSubnet(step.need(s.CIDR.Addr().Is4()), s)
			}
		}
		step.noteAttached(local.Attached)
		p.Steps = append(p.Steps, step)
	}
	return p
}

// A draft is what is needed to add subnets to one plan.
type draft struct {
	*Node
	narrower
	local    Local
	refusals map[poolSubnet]Obstacle
}

type poolSubnet struct {
	pool   string
	subnet netip.Prefix
}

func (n *Node) newDraft(local Local) draft {
	d := draft{n, newNarrower(n.planner.conf), local, map[poolSubnet]Obstacle{}}
	for _, o := range slices.Backward(local.Refusals) { // The first for a subnet counts.
		d.refusals[poolSubnet{o.Pool, o.Subnet}] = o
	}
	return d
}

func (s *Step) need(ipv4 bool) *Need {
	i := slices.IndexFunc(s.Needs, func(n Need) bool { return n.IPv4 == ipv4 })
	if i < 0 {
		i, s.Needs = len(s.Needs), append(s.Needs, Need{IPv4: ipv4})
	}
	return &s.Needs[i]
}

func (d draft) addSubnet(need *Need, s selector.Subnet) {
	if s.Dropped != "" {
		need.Obstacles = append(need.Obstacles, dropped(s))
		return
	}
	if s.Retained {
		d.addRetained(need, s)
		return
	}
	// A subnet with blocks may have the podCIDR too, as the controller cuts podCIDRs from it.
	inRange := false
	for _, r := range d.podRanges {
		if d.read(s.Allowed).Overlaps(r.Bounds) {
			d.addPodRange(need, s, r)
			inRange = true
		}
	}
	if s.NodeMaskSize != 0 {
		d.addBlocks(need, s)
	} else if !inRange {
		need.Obstacles = append(need.Obstacles, NewObstacle(Unusable, s, "has no address between rangeStart and rangeEnd of ipam.ranges; widen the subnet or the range"))
	}
}

// add adds r, which is what s gives of a podCIDR or a block.
func (need *Need) add(s selector.Subnet, part netip.Prefix, r alloc.Range) {
	if r.IsEmpty() {
		need.Obstacles = append(need.Obstacles, empty(s, part))
		return
	}
	need.Ranges = append(need.Ranges, r)
}
