package selector

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

// pool is a Pool with its strings parsed. A broken pool keeps the parts that
// are readable.
type pool struct {
	Pool
	builtin bool // the default pool, whose subnets depend on the node
	rank    int  // its place in the Set

	requirements []requirement
	unreadable   bool // a selector is broken, so the pool might match any node or pod
	namespaces   []string
	networks     []string

	namespaceSelector, podSelector condition

	subnets  []Subnet // without Allowed
	excluded iprange.Set
	routes   []Route

	faults   []Problem
	warnings []Problem
}

// requirement is one part of a selector, with its text ready for a Verdict.
type requirement struct {
	labels.Requirement
	text string
}

func builtinPool() *pool {
	return &pool{
		Pool:    Pool{Name: DefaultPool, Spec: v1alpha1.IPPoolSpec{WhenFull: v1alpha1.WhenFullNextPriority}},
		builtin: true,
	}
}

// unmet returns the first requirement that a node does not meet, or "" if the
// pool matches the node or, having an unreadable selector, might.
func (p *pool) unmet(nodeLabels map[string]string) string {
	for i := range p.requirements {
		if r := &p.requirements[i]; !r.Matches(labels.Set(nodeLabels)) {
			return r.text
		}
	}
	return ""
}

// reserves reports whether the pool serves only some pods, and keeps its
// addresses from the others. Any other pool is a general one.
func (p *pool) reserves() bool { return len(p.namespaces) > 0 || p.usesLabels() }

func (p *pool) usesLabels() bool { return p.namespaceSelector.isSet() || p.podSelector.isSet() }

// servesLabels is also true if an unreadable selector might match.
func (p *pool) servesLabels(pod subject) bool {
	return p.namespaceSelector.unmet(pod.namespace) == "" && p.podSelector.unmet(pod.pod) == ""
}

func (p *pool) servesNamespace(namespace string) bool {
	return len(p.namespaces) == 0 || slices.Contains(p.namespaces, namespace)
}

func (p *pool) givesWay() bool { return p.Spec.WhenFull == v1alpha1.WhenFullNextPriority }

// subnetsOn returns the pool's subnets, before any is cut or dropped.
func (p *pool) subnetsOn(podCIDRs []netip.Prefix) []Subnet {
	if !p.builtin {
		return p.subnets
	}
	subnets := make([]Subnet, len(podCIDRs))
	for i, cidr := range podCIDRs {
		subnets[i] = Subnet{Pool: DefaultPool, CIDR: cidr.Masked()}
	}
	return subnets
}

// addressesIn returns the addresses that the pool calls its own in a zone.
func (p *pool) addressesIn(zone string) iprange.Set {
	var cidrs []netip.Prefix
	for _, s := range p.subnets {
		if s.inZone(zone) {
			cidrs = append(cidrs, s.CIDR)
		}
	}
	return iprange.OfPrefixes(cidrs...).Without(p.excluded)
}

func (p *pool) gateways() (all []netip.Addr) {
	for _, s := range p.subnets {
		if s.Gateway.IsValid() {
			all = append(all, s.Gateway)
		} else if s.Retained {
			all = append(all, s.CIDR.Addr().Next())
		}
	}
	return all
}

// inPodCIDR reports whether a node may use only what its own podCIDR has of s.
func (s Subnet) inPodCIDR() bool { return s.NodeMaskSize == 0 && !s.Retained }

func (s Subnet) inZone(zone string) bool {
	return s.Zone == "" || s.Zone == zone || zone != "" && s.ZoneAlias == zone
}
