package clusterconfig

import (
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
)

// UnknownPodSubnet tells an operator what follows if the cluster does not say
// where its podCIDRs come from, and what to do.
const UnknownPodSubnet = "the pod subnet is unknown, so no extra block is claimed; " +
	"install with --set=podSubnet=CIDR, or with --set=podSubnet=none if Kubernetes assigns no podCIDRs"

// Hint adds subnets that some program takes for the pod subnet.
func (l *Live) Hint(subnets []netip.Prefix) { l.hints = append(l.hints, subnets...) }

// StatedPodSubnet returns the pod subnet of the controller-manager, which
// assigns the podCIDRs, or else that of kubeadm, which configures it. It is nil
// if neither is known.
func (l Live) StatedPodSubnet() []netip.Prefix {
	if len(l.clusterCIDRs) == 0 && l.Kubeadm != nil {
		return widest(parseCIDRs(l.Kubeadm.EffectivePodSubnet()))
	}
	return widest(l.clusterCIDRs)
}

// PodSubnet returns the stated pod subnet, or else a hint that the nodes bear
// out: in each of their families, the widest that has all their podCIDRs. One
// that is too wide only keeps blocks out of more than it needs to. It is nil if
// a family has no such hint.
func (l Live) PodSubnet(nodes []cluster.Node) []netip.Prefix {
	if stated := l.StatedPodSubnet(); stated != nil {
		return stated
	}
	var podCIDRs []netip.Prefix
	for _, node := range nodes {
		podCIDRs = append(podCIDRs, parseCIDRs(node.PodCIDRs...)...)
	}
	subnets := widest(slices.DeleteFunc(slices.Clone(l.hints), func(hint netip.Prefix) bool {
		return !slices.ContainsFunc(podCIDRs, hint.Overlaps)
	}))
	if slices.ContainsFunc(podCIDRs, func(cidr netip.Prefix) bool { return !plan.Within(cidr, subnets...) }) {
		return nil
	}
	return subnets
}

// widest returns, for each family, the subnet that contains the others. It is
// nil if some family has none.
func widest(subnets []netip.Prefix) (found []netip.Prefix) {
	for _, s := range subnets {
		switch i := slices.IndexFunc(found, func(f netip.Prefix) bool { return f.Addr().Is4() == s.Addr().Is4() }); {
		case i < 0:
			found = append(found, s)
		case s.Bits() < found[i].Bits():
			found[i] = s
		}
	}
	if slices.ContainsFunc(subnets, func(s netip.Prefix) bool { return !plan.Within(s, found...) }) {
		return nil
	}
	return found
}

// A Verdict says whether the nodes have ipam.podSubnet, without which they
// claim no extra block.
type Verdict int

// The verdicts.
const (
	Undecided Verdict = iota // only their conflists can tell
	Known                    // they have it, or "none"
	Unknown                  // the DaemonSet has no way to learn it
	Unset                    // the DaemonSet is told to leave it out
)

// NodesPodSubnet works out what install has written on the nodes. The subnets
// are nil unless the verdict is Known.
func (l Live) NodesPodSubnet(objects cluster.Objects) ([]netip.Prefix, Verdict) {
	given, isGiven := l.Installed["podSubnet"]
	if given != "" {
		return parseCIDRs(given), Known
	}
	if subnets := l.PodSubnet(objects.Nodes); subnets != nil && !isGiven {
		return subnets, Known
	}
	// An extra block shows that a node has had the setting from somewhere else.
	hasClaimed := slices.ContainsFunc(objects.Blocks, func(b cluster.Block) bool { return !b.PodCIDR })
	switch {
	case isGiven:
		return nil, Unset
	case l.Installed == nil || l.nodesKnowMore || hasClaimed:
		return nil, Undecided
	}
	return nil, Unknown
}
