package plan

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// ForRanges returns the plan of an ADD on a network that does not use Kubernetes, and
// the request with its offset turned into addresses. The offset counts from the
// first subnet of each range set.
func ForRanges(conf *netconf.Config, request netconf.Request) (p Plan, _ netconf.Request, err error) {
	for _, set := range conf.RangeSets {
		if request.Offset != 0 && err == nil {
			request, err = addOffset(request, set[0].Subnet)
		}
	}
	return FromRanges(conf).withOrders(), request, err
}

// ForRequest returns the plan of an ADD, and the request with its offset turned
// into addresses.
//
// An offset is served from the podCIDR whichever pool wins, so that a
// DaemonSet has the same one on every node. What the winners exclude or others
// reserve stays out of reach.
//
// hasLabels says that the pod is a real one. The plan then ends at the first step
// that could change once its labels are known.
func (n *Node) ForRequest(pod selector.Workload, hasLabels bool, local Local, request netconf.Request) (p Plan, _ netconf.Request, err error) {
	p = n.Plan(pod, local)
	if hasLabels {
		p.Doubt = n.match.Doubt(p.Decision.Tiers, n.onNetwork(pod))
	}
	if p.Doubt != nil {
		p.Steps = p.Steps[:p.Doubt.Sure]
	}
	if request.Offset == 0 || len(p.Steps) == 0 || len(p.Steps[0].Broken) > 0 {
		return p.withOrders(), request, nil
	}
	step, d := p.Steps[0], n.newDraft(local)
	for _, s := range n.podCIDRsBeside(step.Tier, pod) {
		need := step.need(s.CIDR.Addr().Is4())
		if slices.ContainsFunc(request.IPs, func(ip netip.Addr) bool { return ip.Is4() == need.IPv4 }) {
			continue // a second range of one family that stands in for the podCIDR
		}
		if request, err = addOffset(request, s.CIDR); err != nil {
			return p, request, err
		}
		*need = Need{IPv4: need.IPv4}
		d.addSubnet(need, s)
	}
	if len(request.IPs) == 0 && !step.AwaitsPodCIDR() {
		return p, request, &RequestError{Origin: request.Origin, Problem: fmt.Sprintf("network %q has no podCIDR to count from on node %q; remove the annotation", p.Network, n.Name)}
	}
	p.Steps = []Step{step}
	return p.withOrders(), request, nil
}

func addOffset(request netconf.Request, subnet netip.Prefix) (netconf.Request, error) {
	ip, ok := alloc.Offset(subnet.Addr(), request.Offset)
	if !ok || !subnet.Contains(ip) {
		return request, &RequestError{Origin: request.Origin, Problem: fmt.Sprintf("%d is beyond the end of %s; use a smaller offset", request.Offset, subnet)}
	}
	if !slices.Contains(request.IPs, ip) {
		request.IPs = append(request.IPs, ip)
	}
	return request, nil
}

// podCIDRsBeside returns the default pool's subnets as they would be if it
// were among the winners. It asks the selector, by way of a stand-in pool,
// rather than repeat its rules.
func (n *Node) podCIDRsBeside(winners selector.Tier, pod selector.Workload) []selector.Subnet {
	const standIn = "(podCIDR)" // No real pool can have this name.
	pool := selector.Pool{Name: standIn, Spec: v1alpha1.IPPoolSpec{Priority: winners.Priority}}
	for _, cidr := range n.PodCIDRs {
		pool.Spec.Subnets = append(pool.Spec.Subnets, v1alpha1.Subnet{CIDR: cidr.String()})
	}
	planner := NewPlanner(n.planner.conf, append(slices.Clone(n.planner.pools), pool))
	var subnets []selector.Subnet
	for _, s := range planner.set.Match(n.Labels).Tiers(n.PodCIDRs, n.onNetwork(pod))[0].Subnets {
		if s.Pool == standIn {
			s.Pool = selector.DefaultPool
			subnets = append(subnets, s)
		}
	}
	return subnets
}
