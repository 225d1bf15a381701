package usage

import (
	"fmt"

	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A State is the gist of a pool. It is also the reason of the pool's condition Available.
type State string

// The states. If several hold, a pool has the first.
const (
	Deleted     State = "Deleted"     // only blocks are left of it
	Broken      State = "Broken"      // its spec has a fault
	Disabled    State = "Disabled"    // it gives no new addresses
	NoNodes     State = "NoNodes"     // it matches no node
	Unusable    State = "Unusable"    // its subnets do not suit its nodes
	Full        State = "Full"        // it has no free address in some family
	FullOnNodes State = "FullOnNodes" // it has free addresses, but some nodes can get none
	Available   State = "Available"
)

// IsRetired reports whether the pool's pods are the last that it will have.
func (s State) IsRetired() bool { return s == Deleted || s == Disabled }

func (t *tally) judge(faults []selector.Problem) (State, string) {
	var full []string
	for _, n := range t.Nodes {
		if n.Full {
			full = append(full, n.Name)
		}
	}
	tightest, fix := t.Families.Tightest(), "add a subnet with a nodeMaskSize to it"
	if t.source == nil {
		fix = "add a pool with a nodeMaskSize"
	} else if t.Retains {
		fix = "add a subnet to it"
	}
	switch {
	case t.source == nil && t.Name != selector.DefaultPool:
		return Deleted, "the pool has been deleted; " + t.remaining()
	case len(faults) > 0:
		return Broken, faults[0].Field + ": " + faults[0].Message
	case t.source != nil && t.source.Spec.Disabled:
		return Disabled, "the pool is disabled; " + t.remaining()
	case t.MatchingNodes == 0 && t.source == nil:
		return NoNodes, "no node has a podCIDR; have Kubernetes assign them, or add a pool with a nodeMaskSize"
	case t.MatchingNodes == 0:
		return NoNodes, "the pool matches no node; label a node, or fix spec.nodeSelector"
	case len(t.refused) > 0:
		return Unusable, fmt.Sprintf("pods get no address on %s: %s", nodeList(t.refused), t.obstacle)
	case !t.gives && t.obstacle != "":
		return Unusable, t.obstacle
	// An outranked pool has no free address either, but no pod lacks one for that.
	case (len(full) > 0 || t.Retains) && tightest.Free() == 0 && tightest.Used > 0:
		return Full, fmt.Sprintf("all %d %s addresses are in use; %s", tightest.Total, tightest.Family, fix)
	case len(full) > 0 && tightest.Free() == 0:
		return Full, fmt.Sprintf("the pool has no %s address to give, as its subnets are taken by other pools or podCIDRs; %s", tightest.Family, fix)
	case len(full) > 0:
		return FullOnNodes, fmt.Sprintf("the pool has no free address and no block to claim on %s; %s", nodeList(full), fix)
	}
	return Available, ""
}

func (t *tally) remaining() string {
	switch t.Pods {
	case 0:
		return "no pod uses it"
	case 1:
		return "1 pod still uses it, and keeps its address until it is recreated"
	}
	return fmt.Sprintf("%d pods still use it, and keep their addresses until they are recreated", t.Pods)
}

func nodeList(names []string) string {
	if len(names) == 1 {
		return "node " + names[0]
	}
	return fmt.Sprintf("%d nodes (%s)", len(names), finding.FirstFew(names))
}
