package selector

import "slices"

// A Doubt says that labels which are not known could change a pod's tiers.
type Doubt struct {
	// Pool is one that might serve the pod.
	Pool string
	// Namespace says that the namespace's labels are the ones to learn next.
	// Otherwise they are the pod's.
	Namespace bool
	// Sure counts the tiers, from the first, that may be used without the labels.
	Sure int
}

// Doubt says which labels must be learnt before tiers can be relied on, or returns
// nil if no labels could change them. tiers must be the result of [Match.Tiers] for w.
func (m *Match) Doubt(tiers []Tier, w Workload) *Doubt {
	pod, scope := w.subject(), m.set.scopeOf(w.Network)
	var first *Doubt
	for _, p := range m.labelled {
		open := p.namespaceSelector.isOpen(pod.namespace) || p.podSelector.isOpen(pod.pod)
		if !open || !p.servesNamespace(pod.Namespace) || !p.namespaceSelector.mayHold(pod.namespace) || !p.podSelector.mayHold(pod.pod) {
			continue
		}
		if sure, matters := p.sureOf(tiers, p.servesScope(scope)); matters && (first == nil || sure < first.Sure) {
			first = &Doubt{Pool: p.Name, Namespace: p.namespaceSelector.isOpen(pod.namespace), Sure: sure}
		}
		if first != nil && first.Sure == 0 {
			break
		}
	}
	return first
}

// sureOf counts the tiers that a pod may use whether or not p serves it.
func (p *pool) sureOf(tiers []Tier, onNetwork bool) (sure int, matters bool) {
	for i, t := range tiers {
		switch {
		case onNetwork && p.Spec.Priority >= t.Priority:
			return i, true
		case len(t.Broken) > 0:
			return 0, false
		case slices.ContainsFunc(t.Subnets, p.overlaps):
			// What p reserves here would be the pod's too, so the tier may be less full than it seems.
			return i + 1, true
		}
	}
	return len(tiers), onNetwork && (len(tiers) == 0 || tiers[len(tiers)-1].NextPriority)
}

func (p *pool) overlaps(s Subnet) bool {
	return slices.ContainsFunc(p.subnets, func(own Subnet) bool { return own.CIDR.Overlaps(s.CIDR) })
}
