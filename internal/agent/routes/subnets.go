package routes

import (
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A Subnet is what routing and masquerading need to know of a pool's subnet.
type Subnet struct {
	Pool string       `json:"pool"`
	CIDR netip.Prefix `json:"cidr"`
	// Blocks says that it is cut into blocks, and Retained that it gives single
	// addresses. Flat says that those share one segment and need no routes.
	Blocks     bool  `json:"blocks,omitempty"`
	Retained   bool  `json:"retained,omitempty"`
	Flat       bool  `json:"flat,omitempty"`
	Masquerade *bool `json:"masquerade,omitempty"`
}

// SpansNodes reports whether the subnet's addresses are routed one by one, and
// its gateway may be on every node.
func (s Subnet) SpansNodes() bool { return s.Retained && !s.Flat }

// SubnetsInUse returns the subnets that have an extra block, or whose pool sets
// masquerade. Pods outlive their pool, so a subnet from an earlier answer
// stays for as long as it has a block. One that spans nodes also stays for as
// long as a pool has it, since its gateway does.
func SubnetsInUse(pools []selector.Pool, blocks []*cluster.BlockRecord, earlier []Subnet) []Subnet {
	var all []Subnet
	for _, p := range pools {
		for _, s := range p.Spec.Subnets {
			if cidr, err := podsubnet.ParseCIDR(s.CIDR); err == nil {
				all = append(all, Subnet{
					Pool: p.Name, CIDR: cidr, Blocks: s.NodeMaskSize != 0, Retained: cluster.Retains(p), Flat: s.Gateway != "", Masquerade: p.Spec.Masquerade,
				})
			}
		}
	}
	current := len(all)
	all = append(all, earlier...)

	index, hasBlock := indexSubnets(all), map[*Subnet]bool{}
	for _, b := range blocks {
		if isExtra(b) {
			hasBlock[index.holding(b.Block)] = true
		}
	}
	var inUse []Subnet
	for i, s := range all {
		if hasBlock[&all[i]] || i < current && (s.Masquerade != nil || s.SpansNodes() && spans(earlier, s.CIDR)) {
			inUse = append(inUse, s)
		}
	}
	return inUse
}

// AbandonedSince returns the subnets that spanned nodes earlier and no longer
// do. Their gateways would hide whatever has those addresses next.
func (c Cluster) AbandonedSince(earlier []Subnet) (abandoned []netip.Prefix) {
	for _, s := range earlier {
		isOwnBlock := func(b *cluster.BlockRecord) bool { return b.CIDR == s.CIDR && b.Node == c.Self }
		if s.SpansNodes() && !spans(c.Subnets, s.CIDR) && !slices.ContainsFunc(c.Blocks, isOwnBlock) {
			abandoned = append(abandoned, s.CIDR)
		}
	}
	return abandoned
}

func spans(subnets []Subnet, cidr netip.Prefix) bool {
	return slices.ContainsFunc(subnets, func(s Subnet) bool { return s.SpansNodes() && s.CIDR == cidr })
}

func isExtra(b *cluster.BlockRecord) bool { return b.Err == nil && !b.PodCIDR }

// subnetIndex has the subnets that give blocks or single addresses, by pool.
type subnetIndex map[string][]*Subnet

func indexSubnets(subnets []Subnet) subnetIndex {
	index := subnetIndex{}
	for i, s := range subnets {
		if s.Blocks || s.Retained {
			index[s.Pool] = append(index[s.Pool], &subnets[i])
		}
	}
	return index
}

// holding returns the first subnet that has a block, or nil.
func (x subnetIndex) holding(b cluster.Block) *Subnet {
	i := slices.IndexFunc(x[b.Pool], func(s *Subnet) bool { return s.Retained == (b.Retained != nil) && plan.Within(b.CIDR, s.CIDR) })
	if i < 0 {
		return nil
	}
	return x[b.Pool][i]
}
