package selector

import (
	"net/netip"

	"go4.org/netipx"
)

// build returns the set that b holds.
func build(b *netipx.IPSetBuilder) *netipx.IPSet {
	// The error only lists invalid inputs, which the builder has left out.
	set, _ := b.IPSet()
	return set
}

func setOf(prefixes ...netip.Prefix) *netipx.IPSet {
	var b netipx.IPSetBuilder
	for _, p := range prefixes {
		b.AddPrefix(p)
	}
	return build(&b)
}

func intersect(a, b *netipx.IPSet) *netipx.IPSet {
	var both netipx.IPSetBuilder
	both.AddSet(a)
	both.Intersect(b)
	return build(&both)
}

// subtract returns a without b, and whether anything is left of a, which must
// not be empty.
func subtract(a, b *netipx.IPSet) (*netipx.IPSet, bool) {
	if !a.Overlaps(b) {
		return a, true
	}
	var builder netipx.IPSetBuilder
	builder.AddSet(a)
	builder.RemoveSet(b)
	rest := build(&builder)
	return rest, len(rest.Ranges()) > 0
}
