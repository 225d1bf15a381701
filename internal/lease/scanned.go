package lease

import (
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// The store marks the prefixes in which a complete scan of the kernel left no
// pod's address unrecorded. A store that is new, rebuilt or made by an earlier
// release has no such marks, so nothing needs to notice that one was lost.

// Scanned reports whether every address that a pod holds in subnets is known to
// have a lease. Until then, that a subnet has no leases proves nothing.
func (tx *Tx) Scanned(subnets ...netip.Prefix) bool {
	round := tx.scanRound()
	marked := func(p netip.Prefix) bool { return tx.db.Mark(tx.scannedMark(p)) == round }
	return !slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return !widest(subnet, marked).IsValid() })
}

// markScanned marks, for each subnet, the widest prefix that contains it and none
// of the unrecorded addresses. On most nodes that is the whole address family.
func (tx *Tx) markScanned(subnets []netip.Prefix, unrecorded []netip.Addr) {
	for _, subnet := range subnets {
		clean := func(p netip.Prefix) bool {
			return p.Bits() == subnet.Bits() || !slices.ContainsFunc(unrecorded, p.Contains)
		}
		tx.db.SetMark(tx.scannedMark(widest(subnet, clean)), tx.scanRound())
	}
}

// oweScan voids the marks of the network's address space, so that the next ADD scans.
func (tx *Tx) oweScan() { tx.db.SetMark(tx.roundMark(), tx.scanRound()) }

// oweScanOf cuts one block out of the marks. Each marked prefix that contains the
// block is halved until the block is reached, and the other halves stay marked.
func (tx *Tx) oweScanOf(block netip.Prefix) {
	round, covered := tx.scanRound(), false
	for bits := range block.Bits() + 1 {
		p := netip.PrefixFrom(block.Addr(), bits).Masked()
		if covered {
			tx.db.SetMark(tx.scannedMark(otherHalf(p)), round)
		}
		if tx.db.Mark(tx.scannedMark(p)) == round {
			tx.db.SetMark(tx.scannedMark(p), 0)
			covered = true
		}
	}
}

// otherHalf returns the prefix that makes up, with p, the next shorter one.
func otherHalf(p netip.Prefix) netip.Prefix {
	if whole := netip.PrefixFrom(p.Addr(), p.Bits()-1).Masked(); whole.Addr() != p.Addr() {
		return netip.PrefixFrom(whole.Addr(), p.Bits())
	}
	return netip.PrefixFrom(netipx.PrefixLastIP(p).Next(), p.Bits())
}

func (tx *Tx) scanRound() uint64 { return tx.db.Mark(tx.roundMark()) + 1 }

func (tx *Tx) roundMark() string { return "scan/" + tx.space }

func (tx *Tx) scannedMark(p netip.Prefix) string { return tx.roundMark() + "/" + p.String() }

// widest returns the shortest prefix that contains subnet and suits, if any does.
func widest(subnet netip.Prefix, suits func(netip.Prefix) bool) netip.Prefix {
	for bits := range subnet.Bits() + 1 {
		if p := netip.PrefixFrom(subnet.Addr(), bits).Masked(); suits(p) {
			return p
		}
	}
	return netip.Prefix{}
}
