package controller

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/ippool-ipam/ippool-ipam/internal/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// statusPause is long because each write is sent to every node's agent.
const statusPause = 5 * time.Second

type statusPatch struct {
	Metadata metav1.ObjectMeta     `json:"metadata"`
	Status   v1alpha1.IPPoolStatus `json:"status"`
}

func (c *Controller) updateStatuses(ctx context.Context, v view) error {
	taken := v.taken()
	_, err := each(c.pools.Objects(), func(p v1alpha1.IPPool) error {
		status := statusOf(p, v.nodes, taken, c.options.Rules)
		if equality.Semantic.DeepEqual(status, p.Status) {
			return nil
		}
		patch := statusPatch{metav1.ObjectMeta{ResourceVersion: p.ResourceVersion}, status}
		err := c.client.Do(ctx, kube.Request{Verb: "patch", Resource: kube.Pools, Name: p.Name, Subresource: "status", Body: patch}, nil)
		if isOvertaken(err) {
			return nil
		}
		return err
	})
	return err
}

func statusOf(p v1alpha1.IPPool, nodes []node, taken []netip.Prefix, rules selector.Options) v1alpha1.IPPoolStatus {
	status := v1alpha1.IPPoolStatus{ObservedGeneration: p.Generation, Conditions: slices.Clone(p.Status.Conditions)}
	meta.SetStatusCondition(&status.Conditions, validity(p, rules))
	if matcher, err := labels.Parse(p.Spec.NodeSelector); err == nil {
		for _, n := range nodes {
			if matcher.Matches(labels.Set(n.Labels)) {
				status.MatchingNodes++
			}
		}
	}
	for _, s := range blockSubnets(p) {
		used, total := countBlocks(s, taken)
		status.BlocksUsed += used
		status.BlocksTotal += total
	}
	return status
}

func validity(p v1alpha1.IPPool, rules selector.Options) metav1.Condition {
	condition := metav1.Condition{Type: v1alpha1.ConditionValid, ObservedGeneration: p.Generation, Status: metav1.ConditionTrue, Reason: "SpecValid"}
	problems := selector.Compile([]selector.Pool{cluster.PoolOf(p)}, rules).Problems()
	if faults := slices.DeleteFunc(slices.Clone(problems), func(p selector.Problem) bool { return p.Warning }); len(faults) > 0 {
		condition.Status, condition.Reason, problems = metav1.ConditionFalse, "SpecBroken", faults
	}
	if len(problems) > 0 {
		condition.Message = problems[0].Field + ": " + problems[0].Message
	}
	if len(problems) > 1 {
		condition.Message += fmt.Sprintf(" (and %d more; see ippoolctl validate)", len(problems)-1)
	}
	return condition
}

// blockSubnets returns the pool's subnets that are cut into blocks, as a node
// would see them if all of them applied to it.
func blockSubnets(p v1alpha1.IPPool) []selector.Subnet {
	spec := v1alpha1.IPPoolSpec{Subnets: slices.Clone(p.Spec.Subnets)}
	for i := range spec.Subnets {
		spec.Subnets[i].Zone = ""
	}
	set := selector.Compile([]selector.Pool{{Name: p.Name, Spec: spec}}, selector.Options{RelaxSizeRules: true})
	subnets := set.Select(selector.Node{}, selector.Pod{}).Tiers[0].Subnets
	return slices.DeleteFunc(subnets, func(s selector.Subnet) bool { return s.NodeMaskSize == 0 })
}

// countBlocks leaves out blocks that are wholly excluded. One that a podCIDR
// or another pool's block overlaps is used, so that used = total means full.
func countBlocks(s selector.Subnet, taken []netip.Prefix) (used, total int64) {
	var all, free netipx.IPSetBuilder
	for _, p := range s.Allowed.Prefixes() {
		all.AddPrefix(widen(p, s.NodeMaskSize))
		free.AddPrefix(widen(p, s.NodeMaskSize))
	}
	for _, p := range taken {
		if p.Overlaps(s.CIDR) {
			free.RemovePrefix(widen(p, s.NodeMaskSize))
		}
	}
	count := func(b *netipx.IPSetBuilder) (n int64) {
		set, _ := b.IPSet() // Every prefix was validated when it was parsed.
		for _, p := range set.Prefixes() {
			n += 1 << (s.NodeMaskSize - p.Bits())
		}
		return n
	}
	total = count(&all)
	return total - count(&free), total
}

// widen returns the blocks of the given length that p touches.
func widen(p netip.Prefix, bits int) netip.Prefix {
	return netip.PrefixFrom(p.Addr(), min(p.Bits(), bits)).Masked()
}
