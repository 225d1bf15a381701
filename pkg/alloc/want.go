package alloc

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
)

// A Want asks for one address.
type Want struct {
	// Ranges are taken in turn, round-robin. An address that is in several belongs
	// to the first.
	Ranges []Range
	// IP, if valid, is the only address that will do. It may be cooling.
	IP netip.Addr
	// After is where the round-robin starts if it has never run on these ranges.
	After netip.Addr
	// SpareBand keeps the static band for requests even when the rest is full.
	SpareBand bool
	// Order, if not nil, saves Allocate from working it out while the store is
	// locked. It is ignored unless it was made from the same Ranges.
	Order *Order
}

// An Order is the addresses of some ranges, in the order in which they are tried.
type Order struct {
	ranges          []Range
	dynamic, static []netipx.IPRange
}

// NewOrder returns the Order of ranges. It needs no store.
func NewOrder(ranges []Range) *Order {
	return &Order{slices.Clone(ranges), spansOf(ranges, Range.Dynamic), spansOf(ranges, Range.Static)}
}

func (w Want) order() *Order {
	if w.Order != nil && slices.Equal(w.Order.ranges, w.Ranges) {
		return w.Order
	}
	return NewOrder(w.Ranges)
}

// RangeOf returns the range that would hand out ip.
func (w Want) RangeOf(ip netip.Addr) (Range, bool) {
	for _, r := range w.Ranges {
		if r.Contains(ip) {
			return r, true
		}
	}
	return Range{}, false
}

// Spans returns the addresses that the ranges can hand out without a request, static
// bands included. No address is there twice.
func (w Want) Spans() []netipx.IPRange { return spansOf(w.Ranges, Range.automatic) }

// Size counts the addresses of [Want.Spans].
func (w Want) Size() uint64 {
	var size uint64
	for _, span := range w.Spans() {
		size += sizeOf(span)
	}
	return size
}

// spansOf joins one part of each range, in order, with no address twice.
func spansOf(ranges []Range, part func(Range) []netipx.IPRange) []netipx.IPRange {
	var (
		spans   []netipx.IPRange
		earlier iprange.Union
		seen    = map[Range]bool{}
	)
	for _, r := range ranges {
		// Tied pools often give the same range, which may have thousands of spans.
		if r.Pool = ""; seen[r] {
			continue
		}
		seen[r] = true
		own := part(r)
		spans = append(spans, earlier.Missing(own)...)
		earlier.Add(own)
	}
	return spans
}
