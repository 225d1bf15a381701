package selector

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"sort"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
)

// An Overlap is one pool's subnet that lies inside a larger subnet of a pool for
// other nodes. Pods on both groups of nodes may then get addresses in Inner.
type Overlap struct {
	InnerPool string       `json:"innerPool"`
	Inner     netip.Prefix `json:"inner"`
	OuterPool string       `json:"outerPool"`
	Outer     netip.Prefix `json:"outer"`
}

// String names both pools, the harm and the fix.
func (o Overlap) String() string {
	return fmt.Sprintf("subnet %[1]s of pool %[2]q lies inside subnet %[3]s of pool %[4]q, which serves other nodes, so pods of both get addresses in it; "+
		"move it, or exclude it in pool %[4]q", o.Inner, o.InnerPool, o.Outer, o.OuterPool)
}

// Overlaps returns the overlaps that look like mistakes, at most one for each
// inner subnet. It leaves out those that have a purpose: pools that share the
// very same subnet, serve the same nodes, serve only some pods, name different networks,
// or are disabled, and a pool that only narrows the podCIDRs.
func (s *Set) Overlaps() []Overlap {
	var overlaps []Overlap
	var around []*territory // Prefixes nest or are disjoint, so these form a stack.
	for _, t := range s.territories() {
		for len(around) > 0 && !around[len(around)-1].surrounds(t) {
			around = around[:len(around)-1]
		}
		// Those of the very same subnet are on top.
		outers := around[:sort.Search(len(around), func(i int) bool { return around[i].cidr == t.cidr })]
		for _, inner := range t.tenants {
			if overlap, ok := t.firstOverlap(inner, outers); ok {
				overlaps = append(overlaps, overlap)
			}
		}
		around = append(around, t)
	}
	return overlaps
}

// A territory is a subnet with all the pools that offer the same part of it.
type territory struct {
	territoryKey
	addresses iprange.Set
	tenants   []tenant
}

type territoryKey struct {
	// kind is what two subnets must share for an overlap to count.
	kind       string
	cidr       netip.Prefix
	exclusions int // the same number for pools with the same ones
}

// A tenant is a pool, and the nodes to which it offers a territory.
type tenant struct{ pool, nodes string }

// territories returns each territory after those that surround it.
func (s *Set) territories() []*territory {
	var all []*territory
	byKey, exclusions := map[territoryKey]*territory{}, map[string]int{}
	for _, p := range s.pools {
		if p.reserves() || p.Spec.Disabled || len(p.faults) > 0 {
			continue
		}
		var requirements, excluded []string
		for _, r := range p.requirements {
			requirements = append(requirements, strings.Replace(r.text, "==", "=", 1))
		}
		for _, subnet := range p.Spec.Subnets {
			excluded = append(excluded, subnet.Exclude...)
		}
		text := strings.Join(excluded, ",")
		exclusions[text] = cmp.Or(exclusions[text], len(exclusions)+1)
		networks := slices.Sorted(slices.Values(p.networks))
		slices.Sort(requirements)

		for _, subnet := range p.subnets {
			if subnet.inPodCIDR() && len(requirements) == 0 && subnet.Zone == "" {
				continue
			}
			key := territoryKey{fmt.Sprint(!subnet.inPodCIDR(), networks), subnet.CIDR, exclusions[text]}
			if byKey[key] == nil {
				byKey[key] = &territory{territoryKey: key, addresses: iprange.OfPrefixes(subnet.CIDR).Without(p.excluded)}
				all = append(all, byKey[key])
			}
			byKey[key].tenants = append(byKey[key].tenants, tenant{p.Name, fmt.Sprint(requirements, subnet.Zone)})
		}
	}
	slices.SortStableFunc(all, func(a, b *territory) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), a.cidr.Compare(b.cidr))
	})
	for _, t := range all {
		slices.SortStableFunc(t.tenants, func(a, b tenant) int { return cmp.Compare(a.nodes, b.nodes) })
	}
	return all
}

func (t *territory) surrounds(other *territory) bool {
	return t.kind == other.kind && t.cidr.Overlaps(other.cidr)
}

func (t *territory) firstOverlap(inner tenant, outers []*territory) (Overlap, bool) {
	for _, outer := range outers {
		// The tenants are sorted, so if any serves other nodes, the first or last does.
		for _, rival := range []tenant{outer.tenants[0], outer.tenants[len(outer.tenants)-1]} {
			if rival.nodes != inner.nodes && rival.pool != inner.pool && slices.ContainsFunc(t.addresses, outer.addresses.Overlaps) {
				return Overlap{InnerPool: inner.pool, Inner: t.cidr, OuterPool: rival.pool, Outer: outer.cidr}, true
			}
		}
	}
	return Overlap{}, false
}
