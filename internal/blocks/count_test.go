package blocks

import (
	"net/netip"
	"testing"

	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

func TestCount(t *testing.T) {
	for _, c := range []struct {
		name, cidr      string
		mask            int
		excluded, taken string
		used, free      uint64
	}{
		{"a small prefix takes its block", "10.0.0.0/24", 26, "10.0.0.5/32", "10.0.0.64/30", 1, 3},
		{"a large one takes all", "10.0.0.0/24", 26, "10.0.0.0/26", "10.0.0.0/8", 3, 0},
		{"an excluded block is not used", "10.0.0.0/24", 26, "10.0.0.0/25", "10.0.0.0/26", 0, 2},
		{"more blocks than a number holds", "fd00::/48", 128, "fd00::/64", "fd00:0:0:1::1/128", 1, 1 << 40},
	} {
		s := selector.Subnet{CIDR: netip.MustParsePrefix(c.cidr), NodeMaskSize: c.mask}
		var allowed netipx.IPSetBuilder
		allowed.AddPrefix(s.CIDR)
		allowed.RemovePrefix(netip.MustParsePrefix(c.excluded))
		s.Allowed = setOf(&allowed)
		if used, free := Count(s, []netip.Prefix{netip.MustParsePrefix(c.taken)}); used != c.used || free != c.free {
			t.Errorf("%s: %d used and %d free, want %d and %d", c.name, used, free, c.used, c.free)
		}
	}
}
