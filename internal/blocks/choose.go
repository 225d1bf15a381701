package blocks

import (
	"crypto/sha256"
	"iter"
	"net/netip"

	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/internal/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// maxSearch bounds the search through a subnet whose free blocks are all excluded.
const maxSearch = 1 << 17

// Choose returns a block of s that overlaps nothing in taken and that suits
// the caller. The search starts at a hash of seed, such as a node's name, so
// that claimants seldom go for the same block.
func Choose(s selector.Subnet, seed string, taken []netip.Prefix, suits func(netip.Prefix) bool) (netip.Prefix, bool) {
	start := startOf(s, seed)
	whole := netipx.RangeOfPrefix(s.CIDR)
	searched := 0
	for _, part := range []netipx.IPRange{netipx.IPRangeFrom(start, whole.To()), netipx.IPRangeFrom(whole.From(), start.Prev())} {
		if !part.IsValid() {
			continue
		}
		for block := range freeBlocks(part, taken, s.NodeMaskSize) {
			if suits(block) {
				return block, true
			}
			if searched++; searched == maxSearch {
				return netip.Prefix{}, false
			}
		}
	}
	return netip.Prefix{}, false
}

// startOf returns the first address of the block that seed hashes to.
func startOf(s selector.Subnet, seed string) netip.Addr {
	hash := sha256.Sum256([]byte(seed))
	ip := s.CIDR.Addr().AsSlice()
	for bit := s.CIDR.Bits(); bit < s.NodeMaskSize; bit++ {
		ip[bit/8] |= hash[bit/8] & (0x80 >> (bit % 8))
	}
	start, _ := netip.AddrFromSlice(ip)
	return start
}

func freeBlocks(within netipx.IPRange, taken []netip.Prefix, bits int) iter.Seq[netip.Prefix] {
	var b netipx.IPSetBuilder
	b.AddRange(within)
	for _, t := range taken {
		b.RemovePrefix(t)
	}
	free, _ := b.IPSet() // Every prefix was validated when it was parsed.
	return func(yield func(netip.Prefix) bool) {
		for _, gap := range free.Prefixes() {
			for ip := gap.Addr(); gap.Bits() <= bits && gap.Contains(ip); {
				block := netip.PrefixFrom(ip, bits)
				if !yield(block) {
					return
				}
				ip = netipx.PrefixLastIP(block).Next()
			}
		}
	}
}

// CIDRs returns the addresses of blocks.
func CIDRs(blocks []cluster.Block) []netip.Prefix {
	cidrs := make([]netip.Prefix, len(blocks))
	for i, b := range blocks {
		cidrs[i] = b.CIDR
	}
	return cidrs
}

// A Standing is what a consistent list says of a claim.
type Standing struct {
	// Own is the claimant's block with that CIDR, if there is one. It may
	// belong to an earlier Node of the same name.
	Own *cluster.Block
	// Rival is any other block that overlaps it.
	Rival *cluster.Block
}

// Judge looks a claim up in a consistent list of all blocks.
func Judge(claim cluster.Block, all []cluster.Block) Standing {
	var s Standing
	for i, b := range all {
		switch {
		case b.CIDR == claim.CIDR && b.Node == claim.Node && b.PodCIDR == claim.PodCIDR:
			s.Own = &all[i]
		case b.CIDR.Overlaps(claim.CIDR):
			s.Rival = &all[i]
		}
	}
	return s
}
