package selector

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
)

// Set is a cluster's pools, parsed. It is immutable, and so safe for
// concurrent use.
type Set struct {
	pools     []*pool         // the default one too, sorted by rank
	networks  map[string]bool // those that some pool names
	reserving index
}

// Compile parses pools. It cannot fail: a pool with problems stays in the Set,
// where it harms only the nodes that it might apply to.
func Compile(pools []Pool, opts Options) *Set {
	s := &Set{pools: []*pool{builtinPool()}, networks: map[string]bool{}}
	for _, source := range pools {
		p := parsePool(source, opts)
		s.pools = append(s.pools, p)
		for _, network := range p.networks {
			s.networks[network] = true
		}
	}
	slices.SortFunc(s.pools, byRank)
	for rank, p := range s.pools {
		p.rank = rank
	}
	s.reserving = newIndex(s.pools)
	return s
}

// appendOnce appends p unless it is the last already, as when it gives a name twice.
func appendOnce(pools []*pool, p *pool) []*pool {
	if len(pools) > 0 && pools[len(pools)-1] == p {
		return pools
	}
	return append(pools, p)
}

// byRank orders pools by falling priority, then the default pool, then by name.
func byRank(a, b *pool) int {
	switch {
	case a.Spec.Priority != b.Spec.Priority:
		return cmp.Compare(b.Spec.Priority, a.Spec.Priority)
	case a.builtin:
		return -1
	case b.builtin:
		return 1
	case a.Name != b.Name:
		return strings.Compare(a.Name, b.Name)
	default:
		// Pools from two API groups may share a name.
		return strings.Compare(fmt.Sprint(a.Pool), fmt.Sprint(b.Pool))
	}
}

// Problems returns what is wrong with any of the pools, warnings included.
func (s *Set) Problems() []Problem {
	var all []Problem
	for _, p := range s.pools {
		all = append(append(all, p.faults...), p.warnings...)
	}
	return all
}

// Gateways returns the gateways that serve a whole subnet, which is flat or is of a
// pool with retain. No IPBlock stands for one, so a pool that overlaps the subnet
// must be kept from giving it to a pod.
func (s *Set) Gateways() (all []netip.Addr) {
	for _, p := range s.pools {
		all = append(all, p.gateways()...)
	}
	return all
}

// GivesInBlocks reports whether any pool has ip in a subnet that it cuts into
// blocks, and does not exclude it.
func (s *Set) GivesInBlocks(ip netip.Addr) bool {
	hasIP := func(subnet Subnet) bool { return subnet.NodeMaskSize != 0 && subnet.CIDR.Contains(ip) }
	return slices.ContainsFunc(s.pools, func(p *pool) bool {
		return slices.ContainsFunc(p.subnets, hasIP) && !p.excluded.Overlaps(iprange.Single(ip))
	})
}
