// Package explain says which pools serve a node or a pod and why, and what a change of
// pools or labels would do to a cluster.
package explain

import (
	"cmp"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// An Explanation is for one kind of pod on one node.
type Explanation struct {
	// Name is empty for a network that has only ranges.
	Name     string            `json:"name,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	PodCIDRs []string          `json:"podCIDRs,omitempty"`
	selector.Workload
	Pools  []Pool         `json:"pools"`
	Tiers  []Tier         `json:"tiers"`
	Blocks []report.Block `json:"blocks"`
	Result Result         `json:"result"`
	// Others are the pods on the node that have pools of their own.
	Others []Other `json:"others,omitempty"`
}

// A Pool is what became of one pool.
type Pool struct {
	Name              string           `json:"name"`
	Priority          int32            `json:"priority"`
	Selector          string           `json:"selector,omitempty"`
	NamespaceSelector string           `json:"namespaceSelector,omitempty"`
	PodSelector       string           `json:"podSelector,omitempty"`
	Verdict           selector.Outcome `json:"verdict"`
	Reason            string           `json:"reason"`
	// Unmet is the first requirement of a selector that the node, the namespace or the pod fails.
	Unmet string `json:"unmet,omitempty"`
	// Behind names the pools that come before it.
	Behind []string `json:"behind,omitempty"`
	// Notes have a CCE pool's VPC, security groups and subnet IDs.
	Notes []string `json:"notes,omitempty"`
}

// A Tier is the pools of one priority that an ADD may reach, and what they give.
type Tier struct {
	Priority  int32            `json:"priority"`
	Pools     []string         `json:"pools,omitempty"`
	Ranges    []Range          `json:"ranges,omitempty"`
	Claimable []Claimable      `json:"claimable,omitempty"`
	Retained  []Retained       `json:"retained,omitempty"`
	Dropped   []plan.Obstacle  `json:"dropped,omitempty"` // subnets that give this node nothing, and why
	Limited   []plan.Obstacle  `json:"limited,omitempty"` // subnets that give it less than they might, and why
	Routes    []selector.Route `json:"routes,omitempty"`
}

// A Range is addresses that the node has.
type Range struct {
	Pool    string           `json:"pool,omitempty"`
	Subnet  netip.Prefix     `json:"subnet"`
	Gateway netip.Addr       `json:"gateway"`
	Size    uint64           `json:"size"`              // how many a pod may get
	Band    []netipx.IPRange `json:"band,omitempty"`    // the static band
	Dynamic []netipx.IPRange `json:"dynamic,omitempty"` // those that are given without a request
}

// Claimable is a subnet in which the node may claim a block.
type Claimable struct {
	Pool         string       `json:"pool"`
	Subnet       netip.Prefix `json:"subnet"`
	NodeMaskSize int          `json:"nodeMaskSize"`
	FreeBlocks   uint64       `json:"freeBlocks"`
}

// Retained is a subnet of a pool with retain, whose addresses any node may attach.
type Retained struct {
	Pool    string       `json:"pool"`
	Subnet  netip.Prefix `json:"subnet"`
	Gateway netip.Addr   `json:"gateway"`
	// Free counts the addresses that are neither attached nor kept.
	Free uint64 `json:"free"`
}

// Other is the result for another kind of pod.
type Other struct {
	selector.Workload
	Result Result `json:"result"`
}

// forNode explains what a pod gets on a node. pools are those that run was made from.
func (q Question) forNode(run *report.DryRun, pools []selector.Pool, node cluster.Node, pod selector.Workload) (Explanation, finding.List) {
	outcome := run.Outcome(node, pod)
	n := Explanation{
		Name: node.Name, Labels: node.Labels, PodCIDRs: node.PodCIDRs, Workload: pod,
		Pools: []Pool{}, Tiers: []Tier{}, Blocks: []report.Block{}, Result: resultOf(outcome),
	}
	byName := map[string][]selector.Pool{} // Pools from two API groups may share a name.
	for _, pool := range pools {
		byName[pool.Name] = append(byName[pool.Name], pool)
	}
	for _, v := range outcome.Plan.Decision.Verdicts {
		n.Pools = append(n.Pools, poolOf(v, byName[v.Pool]))
	}
	for _, step := range outcome.Plan.Steps {
		n.Tiers = append(n.Tiers, tierOf(run, step))
	}
	for _, b := range run.Blocks(node) {
		n.Blocks = append(n.Blocks, report.Block{CIDR: b.CIDR, Pool: b.Pool})
	}

	if q.subject != nil {
		outcome.Pod = run.Ordinary() // A Pod that was named needs no description by its labels.
	}
	found := outcome.Findings()
	for _, problem := range outcome.Plan.Decision.Warnings {
		found = append(found, report.ProblemFinding(problem, finding.Warning))
	}
	if pod == run.Ordinary() {
		for i, outcome := range run.Outcomes(node) {
			if result := resultOf(outcome); i > 0 && !result.equal(n.Result) {
				n.Others = append(n.Others, Other{outcome.Pod, result})
				found = append(found, run.Health(node, outcome)...)
			}
		}
	}
	return n, found
}

func poolOf(v selector.Verdict, namesakes []selector.Pool) Pool {
	p := Pool{Name: v.Pool, Priority: v.Priority, Verdict: v.Outcome, Reason: v.Reason(), Unmet: v.Requirement, Behind: v.By}
	if i := slices.IndexFunc(namesakes, func(p selector.Pool) bool { return p.Spec.Priority == v.Priority }); i >= 0 {
		p.Selector, p.Notes = namesakes[i].Spec.NodeSelector, namesakes[i].Notes
		p.NamespaceSelector, p.PodSelector = namesakes[i].Spec.NamespaceSelector, namesakes[i].Spec.PodSelector
	}
	return p
}

func tierOf(run *report.DryRun, step plan.Step) Tier {
	t := Tier{Priority: step.Priority, Pools: step.Pools, Routes: step.Routes}
	for _, need := range step.Needs {
		for _, r := range need.Ranges {
			size := alloc.Want{Ranges: []alloc.Range{r}}.Size()
			t.Ranges = append(t.Ranges, Range{r.Pool, r.Subnet, r.Gateway, size, r.Static(), r.Dynamic()})
		}
		for _, s := range need.Claimable {
			t.Claimable = append(t.Claimable, Claimable{s.Pool, s.CIDR, s.NodeMaskSize, run.FreeBlocks(s)})
		}
		for _, s := range need.Retained {
			t.Retained = append(t.Retained, Retained{s.Pool, s.CIDR, plan.RetainedRange(s).Gateway, run.RoomIn(s).Free})
		}
		for _, x := range need.Obstacles {
			if drawsOn(step, x.Pool, x.Subnet) {
				t.Limited = append(t.Limited, x)
			} else {
				t.Dropped = append(t.Dropped, x)
			}
		}
	}
	for _, s := range step.Subnets {
		// A pool may list one subnet for several zones.
		alsoForThisZone := func(other selector.Subnet) bool {
			return other.Pool == s.Pool && other.CIDR == s.CIDR && other.Dropped != selector.OtherZone
		}
		if s.Dropped == selector.OtherZone && !slices.ContainsFunc(step.Subnets, alsoForThisZone) {
			t.Dropped = append(t.Dropped, plan.NewObstacle(plan.Unusable, s, "is only for zone "+s.Zone))
		}
	}
	slices.SortStableFunc(t.Dropped, func(a, b plan.Obstacle) int { return cmp.Compare(a.Pool, b.Pool) })
	return t
}

// drawsOn reports whether a step has addresses in a pool's subnet, or may claim some there.
func drawsOn(step plan.Step, pool string, subnet netip.Prefix) bool {
	return slices.ContainsFunc(step.Needs, func(need plan.Need) bool {
		return slices.ContainsFunc(need.Ranges, func(r alloc.Range) bool { return r.Pool == pool && r.Allowed.OverlapsPrefix(subnet) }) ||
			slices.ContainsFunc(slices.Concat(need.Claimable, need.Retained), func(s selector.Subnet) bool { return s.Pool == pool && s.CIDR == subnet })
	})
}
