package controller

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// hosts returns the addresses of all Nodes and of the API server.
func (c *Controller) hosts(ctx context.Context, v view) (cluster.Hosts, error) {
	addrs, err := c.apiServers.get(ctx)
	return cluster.HostsOf(v.nodes, addrs), err
}

// overlapsByPool lists each overlap under both its pools.
func overlapsByPool(wires []cluster.WirePool, rules selector.Options) map[string][]selector.Overlap {
	pools := make([]selector.Pool, len(wires))
	for i, p := range wires {
		pools[i] = p.Pool()
	}
	byPool := map[string][]selector.Overlap{}
	for _, o := range selector.Compile(pools, rules).Overlaps() {
		byPool[o.InnerPool] = append(byPool[o.InnerPool], o)
		byPool[o.OuterPool] = append(byPool[o.OuterPool], o)
	}
	return byPool
}

func poolOverlap(overlaps []selector.Overlap) metav1.Condition {
	if len(overlaps) == 0 {
		return metav1.Condition{Type: v1alpha1.ConditionOverlapsPool, Status: metav1.ConditionFalse, Reason: "NoOverlap"}
	}
	return metav1.Condition{Type: v1alpha1.ConditionOverlapsPool, Status: metav1.ConditionTrue, Reason: "NestedSubnets",
		Message: overlaps[0].String() + andMore(len(overlaps)-1)}
}

// nodeOverlap tells of a routed subnet first, as that is a mistake and a flat one is not.
func nodeOverlap(subnets []selector.Subnet, hosts cluster.Hosts) metav1.Condition {
	condition := metav1.Condition{Type: v1alpha1.ConditionOverlapsNodes, Status: metav1.ConditionFalse, Reason: "NoOverlap"}
	for _, s := range subnets {
		inTheWay := plan.InTheWay(s, hosts)
		if len(inTheWay) == 0 {
			continue
		}
		condition.Status, condition.Reason = metav1.ConditionTrue, "FlatSubnet"
		condition.Message = fmt.Sprintf("subnet %s %s", s.CIDR, plan.Avoids(s, inTheWay))
		if !s.Gateway.IsValid() {
			condition.Reason = "RoutedSubnet"
			break
		}
	}
	return condition
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(" (and %d more; see ippoolctl validate)", n)
}
