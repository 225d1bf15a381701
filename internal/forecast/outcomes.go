package forecast

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/ippool-ipam/ippool-ipam/internal/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A profile is what decides which pods a pool can make a difference to.
type profile struct {
	namespaces []string
	subnets    []netip.Prefix
	// reserves says that it names namespaces, and so keeps other pods out of
	// addresses that a pool for all namespaces has too.
	reserves bool
}

func profilesOf(pools []selector.Pool) []profile {
	profiles := make([]profile, len(pools))
	var common []netip.Prefix
	for i, pool := range pools {
		p := &profiles[i]
		for _, namespace := range pool.Spec.Namespaces {
			p.namespaces = append(p.namespaces, strings.TrimSpace(namespace))
		}
		for _, s := range pool.Spec.Subnets {
			if cidr, err := podsubnet.ParseCIDR(s.CIDR); err == nil {
				p.subnets = append(p.subnets, cidr)
			}
		}
		if len(p.namespaces) == 0 {
			common = append(common, p.subnets...)
		}
	}
	for i, p := range profiles {
		profiles[i].reserves = len(p.namespaces) > 0 && p.overlaps(common)
	}
	return profiles
}

func (p profile) overlaps(others []netip.Prefix) bool {
	return slices.ContainsFunc(p.subnets, func(s netip.Prefix) bool { return slices.ContainsFunc(others, s.Overlaps) })
}

// Outcomes returns the outcome for each of a node's [Forecaster.Audiences], and
// for any other pods given. It is for going through a whole cluster: each plan
// is made from only the pools that bear on it, so its verdicts lack the rest.
func (f *Forecaster) Outcomes(node cluster.Node, others ...selector.Pod) []Outcome {
	matching := f.matching(node)
	pods := f.audiencesOf(matching)
	for _, pod := range others {
		if !slices.Contains(pods, pod) {
			pods = append(pods, pod)
		}
	}

	parsed, _ := node.Parse() // The outcomes have the error.
	podCIDRs := parsed.PodCIDRs
	for _, r := range slices.Concat(f.conf.RangeSets...) {
		podCIDRs = append(podCIDRs, r.Subnet)
	}
	var common []int
	own := map[string][]int{} // by namespace
	for i, p := range f.profiles {
		switch pool := f.objects.Pools[i]; {
		// Naming a network takes it from the general pools on every node.
		case len(pool.Spec.Networks) > 0, matching[pool.Name] && (len(p.namespaces) == 0 || p.reserves || p.overlaps(podCIDRs)):
			common = append(common, i)
		case matching[pool.Name]:
			for _, namespace := range p.namespaces {
				own[namespace] = append(own[namespace], i)
			}
		}
	}

	bridge := sync.OnceValue(func() []netip.Prefix { return f.bridge(&node) })
	outcomes := make([]Outcome, len(pods))
	for i, pod := range pods {
		outcomes[i] = f.outcome(f.plannerOf(pod.Network, slices.Concat(common, slices.Compact(own[pod.Namespace]))), node, pod, bridge)
	}
	return outcomes
}

// plannerOf returns the planner of some of the pools, given by index.
func (f *Forecaster) plannerOf(network string, indexes []int) *plan.Planner {
	key := plannerKey{network, fmt.Sprint(indexes)}
	if f.planners[key] == nil {
		pools := make([]selector.Pool, len(indexes))
		for i, index := range indexes {
			pools[i] = f.objects.Pools[index]
		}
		f.planners[key] = plan.NewPlanner(f.confOf(network), pools)
	}
	return f.planners[key]
}
