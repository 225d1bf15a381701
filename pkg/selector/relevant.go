package selector

import (
	"math"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
)

// Relevant returns a subset of pools, usually a small one, that gives the same
// [Decision.Tiers] as all of them for every pod on node, under any Options. It
// looks only at the node's labels, so the subset holds for any podCIDRs.
// Verdicts and warnings cover only the pools that are kept, which include
// every broken one. The subset also has all the [Set.Gateways] that lie in a
// flat or retained subnet from which the node may give addresses.
func Relevant(node Node, pools []Pool) []Pool {
	set := Compile(pools, Options{})
	ranked := slices.DeleteFunc(set.pools, func(p *pool) bool { return p.builtin })

	var (
		kept, rest []*pool
		floors     = floors{}
	)
	for _, p := range ranked {
		// A pool for only some pods reserves its addresses even where it never wins.
		if p.unmet(node.Labels) == "" && (p.reserves() || floors.reaches(p)) {
			kept = append(kept, p)
			floors.note(p)
		} else {
			rest = append(rest, p)
		}
	}

	// A network must stay named, or it would fall back on the general pools.
	named, shown := map[string]bool{}, map[netip.Addr]bool{}
	shared := flatOrRetained(kept)
	isNewNetwork := func(network string) bool { return !named[network] }
	isNewGateway := func(ip netip.Addr) bool { return !shown[ip] && shared.Overlaps(iprange.Single(ip)) }
	var relevant []Pool
	for i, p := range slices.Concat(kept, rest) {
		if i < len(kept) || len(p.faults) > 0 || slices.ContainsFunc(p.networks, isNewNetwork) || slices.ContainsFunc(p.gateways(), isNewGateway) {
			relevant = append(relevant, p.Pool)
			for _, network := range p.networks {
				named[network] = true
			}
			for _, ip := range p.gateways() {
				shown[ip] = true
			}
		}
	}
	return relevant
}

func flatOrRetained(pools []*pool) iprange.Set {
	var cidrs []netip.Prefix
	for _, p := range pools {
		for _, s := range p.subnets {
			if s.Gateway.IsValid() || s.Retained {
				cidrs = append(cidrs, s.CIDR)
			}
		}
	}
	return iprange.OfPrefixes(cidrs...)
}

// floors holds, for a scope, the priority below which none of its pods on
// the node ever looks.
type floors map[networkScope]int32

func (f floors) of(a networkScope) int32 {
	if floor, ok := f[a]; ok {
		return floor
	}
	return math.MinInt32
}

// note records p as a floor if it is sure to apply and never gives way.
func (f floors) note(p *pool) {
	if p.unreadable || p.reserves() || p.givesWay() {
		return
	}
	for _, a := range p.networkScopes() {
		f[a] = max(f.of(a), p.Spec.Priority)
	}
}

func (f floors) reaches(p *pool) bool {
	return slices.ContainsFunc(p.networkScopes(), func(a networkScope) bool { return p.Spec.Priority >= f.of(a) })
}
