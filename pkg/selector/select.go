package selector

import (
	"net/netip"
	"slices"
)

// Select decides which pools serve pod on node. It knows no labels of the pod, so
// no pool with a namespaceSelector or podSelector applies. To give labels, or to
// decide for many pods on one node, use [Set.Match].
func (s *Set) Select(node Node, pod Pod) Decision {
	return s.Match(node.Labels).Select(node.PodCIDRs, Workload{Pod: pod})
}

// Select returns the pod's tiers and a verdict on every pool, so it takes time in
// proportion to the whole Set. [Match.Tiers] is quicker.
func (m *Match) Select(podCIDRs []netip.Prefix, pod Workload) Decision {
	d := m.decide(m.set.pools, podCIDRs, pod)
	d.Warnings = m.set.warnings(d.Tiers)
	return d
}

// SelectBriefly is a quicker [Match.Select], for a caller with many kinds of pod.
// It gives no warnings. It gives verdicts only on the matching pools that select
// the pod by its namespace, its labels or its network.
func (m *Match) SelectBriefly(podCIDRs []netip.Prefix, pod Workload) Decision {
	pools := m.reservingFor(pod.subject())
	if scope := m.set.scopeOf(pod.Network); scope.named {
		pools = append(pools, m.general[scope]...)
		slices.SortFunc(pools, func(a, b *pool) int { return a.rank - b.rank })
	}
	return m.decide(pools, podCIDRs, pod)
}

// decide returns the tiers, and the verdicts on pools, which are sorted by rank.
func (m *Match) decide(pools []*pool, podCIDRs []netip.Prefix, pod Workload) Decision {
	d := Decision{Tiers: m.Tiers(podCIDRs, pod), Verdicts: make([]Verdict, len(pools))}
	subject := pod.subject()
	above := 0 // how many tiers have a higher priority than the pool
	for i, p := range pools {
		for above < len(d.Tiers) && d.Tiers[above].Priority > p.Spec.Priority {
			above++
		}
		v := m.screen(p, podCIDRs, subject)
		switch {
		case v.Outcome != "":
		case above == 0:
			v.Outcome = Wins
		case above < len(d.Tiers):
			v.Outcome, v.By = Fallback, d.Tiers[above-1].Pools
		default:
			v.Outcome, v.By = Outranked, d.Tiers[above-1].Pools
		}
		d.Verdicts[i] = v
	}
	return d
}

// screen returns the verdict on p as far as p alone decides it. The Outcome is
// empty if it depends on the other pools.
func (m *Match) screen(p *pool, podCIDRs []netip.Prefix, pod subject) Verdict {
	v := Verdict{Pool: p.Name, Priority: p.Spec.Priority, Requirement: m.unmet[p.rank]}
	switch {
	case v.Requirement != "":
		v.Outcome = SelectorMismatch
	case !p.servesScope(m.set.scopeOf(pod.Network)):
		v.Outcome, v.Serves = WrongNetwork, p.networks
	case !p.servesNamespace(pod.Namespace):
		v.Outcome, v.Serves = WrongNamespace, p.namespaces
	case p.namespaceSelector.unmet(pod.namespace) != "":
		v.Outcome, v.Requirement = WrongNamespaceLabels, p.namespaceSelector.unmet(pod.namespace)
	case p.podSelector.unmet(pod.pod) != "":
		v.Outcome, v.Requirement = WrongPodLabels, p.podSelector.unmet(pod.pod)
	case p.builtin && len(podCIDRs) == 0:
		v.Outcome = NoPodCIDR
	case len(p.faults) > 0:
		v.Outcome, v.Problems = Broken, p.faults
	}
	return v
}

// warnings returns the problems that break none of tiers.
func (s *Set) warnings(tiers []Tier) []Problem {
	fatal := map[Problem]bool{}
	for _, t := range tiers {
		for _, p := range t.Broken {
			fatal[p] = true
		}
	}
	warnings := slices.DeleteFunc(s.Problems(), func(p Problem) bool { return fatal[p] })
	if len(warnings) == 0 {
		return nil
	}
	return warnings
}
