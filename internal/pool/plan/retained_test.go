package plan_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A node's snapshot has only the relevant pools.
func TestARetainedAddressIsNoGatewayOfAPoolForOtherNodes(t *testing.T) {
	pools := selector.Relevant(selector.Node{}, poolsOf(t,
		"wide priority: 1, retain: 1h, subnets: [{cidr: 10.60.0.0/16}]",
		"routed nodeSelector: gpu, retain: 1h, subnets: [{cidr: 10.60.5.0/24}]",
		"flat nodeSelector: gpu, subnets: [{cidr: 10.60.6.0/24, nodeMaskSize: 28, gateway: 10.60.6.9}]",
		"twin nodeSelector: gpu, retain: 1h, subnets: [{cidr: 10.60.0.0/16}]",
		"apart nodeSelector: gpu, retain: 1h, subnets: [{cidr: 10.61.0.0/16}]"))
	n, err := newNode(t, `"podSubnet": "none"`, "10.244.1.0/24", pools...)
	if err != nil {
		t.Fatal(err)
	}
	allowed := n.Plan(selector.Workload{}, plan.Local{}).Steps[0].Needs[0].Retained[0].Allowed
	for ip, want := range map[string]bool{"10.60.5.1": false, "10.60.6.9": false, "10.60.5.2": true} {
		if got := allowed.Contains(netip.MustParseAddr(ip)); got != want {
			t.Errorf("a pod may get %s: %t, want %t", ip, got, want)
		}
	}
	if len(pools) != 3 {
		t.Errorf("kept %d pools, want only wide, routed and flat", len(pools))
	}
}

func TestRetainedSubnetsUnderAGatewayBridge(t *testing.T) {
	local := plan.Local{
		Bridge: func() []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix("10.244.1.0/24")} },
		Hosts:  cluster.Hosts{{Addr: netip.MustParseAddr("10.61.0.200"), Node: "node-b"}},
		Links: func() ([]plan.Link, error) {
			return []plan.Link{{Name: "eth1", Address: netip.MustParsePrefix("10.62.0.130/25")}}, nil
		},
	}
	for subnet, want := range map[string]string{
		"cidr: 10.60.0.0/16":                         "",
		"cidr: 10.60.0.0/24, gateway: 10.60.0.1":     "is a flat segment, but bridge",
		"cidr: 10.61.0.0/24":                         "overlaps 10.61.0.200",
		"cidr: 10.61.0.0/24, exclude: [10.61.0.200]": "overlaps 10.61.0.200",
		"cidr: 10.62.0.0/24":                         `"eth1"`,
		"cidr: 10.240.0.0/12":                        "overlaps 10.244.0.0/16",
	} {
		n := mustNode(t, `"podSubnet": "10.244.0.0/16"`, "priority: 1, retain: 1h, subnets: [{"+subnet+"}]")
		need := n.Plan(selector.Workload{}, local).Steps[0].Needs[0]
		says := func(o plan.Obstacle) bool { return strings.Contains(fmt.Sprint(o), want) }
		if gives := len(need.Retained) > 0; gives != (want == "") || !gives && !slices.ContainsFunc(need.Obstacles, says) {
			t.Errorf("%s: got %v and the obstacles %v, want %q", subnet, need.Retained, need.Obstacles, want)
		}
	}
}
