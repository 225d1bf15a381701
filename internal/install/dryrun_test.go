package install

import (
	"net/netip"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

func TestDescribeNamesEachPoolOnceAndNoBlock(t *testing.T) {
	cidr := netip.MustParsePrefix
	step := plan.Step{Needs: []plan.Need{
		{
			Ranges:    []alloc.Range{{Pool: "video", Subnet: cidr("10.50.3.0/26")}, {Pool: "video", Subnet: cidr("10.50.9.0/26")}},
			Claimable: []selector.Subnet{{Pool: "video", CIDR: cidr("10.50.0.0/16")}},
		},
		{Ranges: []alloc.Range{{Pool: "video", Subnet: cidr("fd00:244::/64")}}},
	}}
	const want = `on node "a", pods get addresses from pool "video" in blocks of 10.50.0.0/16 and in fd00:244::/64`
	if got := describe("a", selector.Workload{}, step); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
