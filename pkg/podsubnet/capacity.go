package podsubnet

import (
	"cmp"
	"math"
	"net/netip"
)

// Capacity returns how many nodes fit into subnet when each gets a part with
// the prefix length nodeMask (zero for the default), and how many pods fit
// into such a part beside its network address, gateway and IPv4 broadcast
// address. A count too large for a uint64 is returned as math.MaxUint64.
func Capacity(subnet netip.Prefix, nodeMask int) (nodes, podsPerNode uint64) {
	nodeMask = cmp.Or(nodeMask, NodeMasks{}.For(subnet))
	hostBits := subnet.Addr().BitLen() - nodeMask
	if !subnet.IsValid() || nodeMask < subnet.Bits() || hostBits < 0 {
		return 0, 0
	}
	reserved := uint64(2)
	if subnet.Addr().Is4() {
		reserved++
	}
	return countLess(nodeMask-subnet.Bits(), 0), countLess(hostBits, reserved)
}

// countLess returns 2^bits - less, held within the range of a uint64.
func countLess(bits int, less uint64) uint64 {
	switch {
	case bits > 64 || bits == 64 && less == 0:
		return math.MaxUint64
	case bits == 64:
		return math.MaxUint64 - less + 1
	default:
		return max(1<<bits, less) - less
	}
}
