package selector

import (
	"slices"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

// pool is a Pool with its strings parsed. A broken pool keeps the parts that
// are readable.
type pool struct {
	Pool
	builtin bool // the default pool, whose subnets depend on the node

	requirements []requirement
	unreadable   bool // the selector is broken, so the pool might match any node
	namespaces   []string
	networks     []string

	subnets  []Subnet // Allowed is the whole CIDR
	excluded []netipx.IPRange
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

// unmet returns the first requirement that node does not meet, or "" if the
// pool matches the node or, having an unreadable selector, might.
func (p *pool) unmet(node Node) string {
	for i := range p.requirements {
		if r := &p.requirements[i]; !r.Matches(labels.Set(node.Labels)) {
			return r.text
		}
	}
	return ""
}

func (p *pool) namespaced() bool { return len(p.namespaces) > 0 }

func (p *pool) servesNamespace(namespace string) bool {
	return !p.namespaced() || slices.Contains(p.namespaces, namespace)
}

func (p *pool) givesWay() bool { return p.Spec.WhenFull == v1alpha1.WhenFullNextPriority }

// subnetsOn returns the pool's subnets, before any is cut or dropped.
func (p *pool) subnetsOn(node Node) []Subnet {
	if !p.builtin {
		return p.subnets
	}
	subnets := make([]Subnet, len(node.PodCIDRs))
	for i, cidr := range node.PodCIDRs {
		subnets[i] = Subnet{Pool: DefaultPool, CIDR: cidr.Masked(), Allowed: setOf(cidr)}
	}
	return subnets
}

// addressesOn returns the addresses that the pool calls its own on node.
func (p *pool) addressesOn(node Node) *netipx.IPSet {
	var b netipx.IPSetBuilder
	for _, s := range p.subnets {
		if s.inZoneOf(node) {
			b.AddPrefix(s.CIDR)
		}
	}
	for _, r := range p.excluded {
		b.RemoveRange(r)
	}
	return build(&b)
}

func (s Subnet) inZoneOf(node Node) bool {
	return s.Zone == "" || s.Zone == node.Labels[zoneLabel]
}
