package plan

import (
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// Describe fills in the subnet, gateway and pool, which a lease from host-local
// lacks. It also reports whether the plan could still give all its addresses.
func (p Plan) Describe(lease alloc.Lease) (described alloc.Lease, current bool) {
	lease.Addresses, current = slices.Clone(lease.Addresses), true
	for i, a := range lease.Addresses {
		r, ok := p.rangeOf(a.IP)
		if ok && !a.Subnet.IsValid() {
			a.Subnet, a.Gateway, a.Pool = r.Subnet, r.Gateway, r.Pool
		}
		lease.Addresses[i], current = a, current && ok && a.Subnet == r.Subnet && a.Gateway == r.Gateway
	}
	return lease, current
}

// IsOnNode reports whether the node still has all of a lease's addresses.
func (p Plan) IsOnNode(lease alloc.Lease) bool {
	for _, ip := range lease.IPs() {
		if !Within(netip.PrefixFrom(ip, ip.BitLen()), p.onNode...) {
			return false
		}
	}
	return true
}

func (p Plan) rangeOf(ip netip.Addr) (alloc.Range, bool) {
	for _, step := range p.Steps {
		for _, need := range step.Needs {
			if r, ok := need.rangeOf(ip); ok {
				return r, true
			}
		}
	}
	return alloc.Range{}, false
}
