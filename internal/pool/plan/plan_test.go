package plan_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

const gatewayBridge = `{"name": "pods", "type": "bridge", "isGateway": true, "ipam": {"kubeconfig": "k", %s}}`

func newNode(t *testing.T, ipamKeys, podCIDR string, pools ...selector.Pool) (*plan.Node, error) {
	t.Helper()
	conf, err := netconf.Parse(fmt.Appendf(nil, gatewayBridge, ipamKeys))
	if err != nil {
		t.Fatal(err)
	}
	return plan.NewPlanner(conf, pools).Node(cluster.Node{Name: "node-a", PodCIDRs: []string{podCIDR}})
}

// mustNode returns a node with the podCIDR 10.244.1.0/24 and the pool "p".
func mustNode(t *testing.T, ipamKeys, spec string) *plan.Node {
	t.Helper()
	n, err := newNode(t, ipamKeys, "10.244.1.0/24", poolsOf(t, "p "+spec)...)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func blockOf(pool, cidr string) cluster.Block {
	return cluster.Block{Pool: pool, CIDR: netip.MustParsePrefix(cidr)}
}

func TestThePlanOfAnAddLeavesNoArithmeticForTheLock(t *testing.T) {
	n := mustNode(t, `"podSubnet": "none"`, "priority: 1, subnets: [{cidr: 10.244.1.0/24, exclude: [10.244.1.7, 10.244.1.9]}]")
	for _, request := range []netconf.Request{{}, {Offset: 20}} {
		p, request, err := n.ForRequest(selector.Workload{}, false, plan.Local{}, request)
		if err != nil {
			t.Fatal(err)
		}
		if wants, err := p.Steps[0].Wants(request); err != nil || wants[0].Order == nil {
			t.Errorf("for %+v got %+v, %v; want an order", request, wants, err)
		}
		// Only the wants and the error are made, and none of its text.
		request.IPs = []netip.Addr{netip.MustParseAddr("10.244.1.7")}
		if allocs := testing.AllocsPerRun(1, func() { _, err = p.Steps[0].Wants(request) }); err == nil || allocs > 4 {
			t.Errorf("got %v after %v allocations", err, allocs)
		}
	}
}

func TestSubnetsWithBlocks(t *testing.T) {
	const (
		routed    = "cidr: 10.50.0.0/16, nodeMaskSize: 26"
		flat      = "cidr: 10.50.0.0/16, nodeMaskSize: 30, gateway: 10.50.0.1"
		podSubnet = `"podSubnet": "10.244.0.0/16"`
	)
	holding := func(b ...cluster.Block) plan.Local { return plan.Local{Blocks: b} }
	underBridge := func(subnet string) plan.Local {
		return plan.Local{Bridge: func() []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(subnet)} }}
	}
	for name, c := range map[string]struct {
		keys, subnet string
		local        plan.Local
		ranges       string
		obstacle     string // empty if a block may be claimed
	}{
		"routed":                        {podSubnet, routed, holding(blockOf("p", "10.50.1.0/26")), "10.50.1.0/26 via 10.50.1.1: [10.50.1.2-10.50.1.62]", ""},
		"flat":                          {podSubnet, flat, holding(blockOf("p", "10.50.1.0/30")), "10.50.0.0/16 via 10.50.0.1: [10.50.1.0-10.50.1.3]", ""},
		"blocks of others":              {podSubnet, routed, holding(blockOf("q", "10.50.1.0/26"), blockOf("p", "10.51.0.0/26")), "", ""},
		"podSubnet none":                {`"podSubnet": "none"`, routed, holding(), "", ""},
		"podSubnet unset":               {`"podSubnet": ""`, routed, holding(), "", "ipam.podSubnet is set"},
		"inside serviceSubnet":          {podSubnet + `, "serviceSubnet": "10.48.0.0/12"`, routed, holding(), "", "inside ipam.serviceSubnet"},
		"the podCIDR is a block":        {podSubnet, "cidr: 10.244.0.0/16, nodeMaskSize: 24", holding(), "10.244.1.0/24 via 10.244.1.1: [10.244.1.17-10.244.1.254]", "inside ipam.podSubnet"},
		"bridge holds a larger subnet":  {podSubnet, routed, underBridge("10.244.1.0/24"), "", ""},
		"bridge holds a smaller subnet": {podSubnet, routed, underBridge("10.244.1.0/27"), "", "raise nodeMaskSize to 27"},
		"bridge holds another segment":  {podSubnet, flat, underBridge("10.244.1.0/24"), "", "flat segment"},
		"bridge holds the flat segment": {podSubnet, flat, underBridge("10.50.0.0/16"), "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			need := mustNode(t, c.keys, "priority: 1, subnets: [{"+c.subnet+"}]").Plan(selector.Workload{}, c.local).Steps[0].Needs[0]
			var ranges []string
			for _, r := range need.Ranges {
				ranges = append(ranges, fmt.Sprintf("%s via %s: %v", r.Subnet, r.Gateway, r.Dynamic()))
			}
			if strings.Join(ranges, "; ") != c.ranges {
				t.Errorf("got ranges %q, want %q", ranges, c.ranges)
			}
			if claimable := len(need.Claimable) > 0; claimable != (c.obstacle == "") || !strings.Contains(fmt.Sprint(need.Obstacles), c.obstacle) {
				t.Errorf("got claimable %t and obstacles %v, want obstacle %q", claimable, need.Obstacles, c.obstacle)
			}
		})
	}
}

func TestAFlatBlockGivesNoGatewayOfAPoolForOtherNodes(t *testing.T) {
	n, err := newNode(t, `"podSubnet": "none"`, "10.244.1.0/24", selector.Relevant(selector.Node{}, poolsOf(t,
		"p priority: 1, subnets: [{cidr: 10.50.0.0/24, nodeMaskSize: 30, gateway: 10.50.0.1}]",
		"twin nodeSelector: gpu, subnets: [{cidr: 10.50.0.0/24, nodeMaskSize: 30, gateway: 10.50.0.9}]"))...)
	if err != nil {
		t.Fatal(err)
	}
	gateway, held := netip.MustParseAddr("10.50.0.9"), blockOf("p", "10.50.0.8/30")
	need := n.Plan(selector.Workload{}, plan.Local{Blocks: []cluster.Block{held}}).Steps[0].Needs[0]
	if got, want := fmt.Sprint(need.Ranges[0].Usable()), "[10.50.0.8-10.50.0.8 10.50.0.10-10.50.0.11]"; got != want {
		t.Errorf("the block gives %s, want %s", got, want)
	}
	if need.Claimable[0].Allowed.Contains(gateway) {
		t.Errorf("the node may claim a block for the sake of %s", gateway)
	}
	if _, kept := n.Keeps(blockOf("p", "10.50.0.9/32"), plan.Local{}); kept {
		t.Errorf("the node keeps a block that has only %s", gateway)
	}
}

func TestRequestBeforeTheFirstBlockSaysSo(t *testing.T) {
	step := mustNode(t, `"podSubnet": "none"`, "priority: 1, subnets: [{cidr: 10.50.0.0/16, nodeMaskSize: 26}]").Plan(selector.Workload{}, plan.Local{}).Steps[0]
	_, err := step.Wants(netconf.Request{IPs: []netip.Addr{netip.MustParseAddr("10.50.0.9")}})
	if err == nil || !strings.Contains(err.Error(), "holds no block") {
		t.Errorf("got %v, want a refusal for want of a block", err)
	}
}

func TestUsesLooksAtEveryNamespaceAndNetwork(t *testing.T) {
	for spec, want := range map[string]bool{
		"priority: 1":                        true,
		"priority: -1":                       true,
		"namespaces: [a], networks: [other]": true,
		"nodeSelector: gpu":                  false,
		"disabled: true":                     false,
	} {
		n := mustNode(t, `"podSubnet": "none"`, spec+", subnets: [{cidr: 10.50.0.0/16, nodeMaskSize: 26}]")
		if _, got := n.Uses(blockOf("p", "10.50.1.0/26")); got != want {
			t.Errorf("%s: got %t, want %t", spec, got, want)
		}
	}
}

// FuzzPlan checks that no pool and no offset leads to an address that must never be handed out.
func FuzzPlan(f *testing.F) {
	f.Add("10.244.1.0/24", "10.244.0.0/16", "10.244.1.8/29", int32(0), uint64(0))
	f.Add("10.244.1.0/24", "10.244.1.128/25", "10.244.1.9", int32(1), uint64(9))
	f.Add("10.96.0.0/23", "10.96.0.0/16", "10.96.1.0/30", int32(-1), uint64(511))
	f.Add("fd00::/64", "fd00::/120", "fd00::8/125", int32(1), uint64(1<<63))
	services := netip.MustParsePrefix("10.96.0.0/24")
	f.Fuzz(func(t *testing.T, podCIDR, cidr, exclude string, priority int32, offset uint64) {
		pool := selector.Pool{Name: "p", Spec: v1alpha1.IPPoolSpec{Priority: priority, Subnets: []v1alpha1.Subnet{{CIDR: cidr, Exclude: []string{exclude}}}}}
		n, err := newNode(t, fmt.Sprintf(`"serviceSubnet": "%s"`, services), podCIDR, pool)
		if _, ok := errors.AsType[*plan.InvalidError](err); ok {
			return
		}
		p, _, _ := n.ForRequest(selector.Workload{}, false, plan.Local{}, netconf.Request{Offset: offset})
		step := p.Steps[0]
		if step.Err(p.Node) != nil {
			return
		}
		excluded, _ := netip.ParsePrefix(exclude)
		for _, need := range step.Needs {
			for _, r := range need.Ranges {
				for _, span := range r.Usable() {
					switch own := netipx.RangeOfPrefix(r.Subnet); {
					case !slices.Contains(n.PodCIDRs, r.Subnet) || !own.Contains(span.From()) || !own.Contains(span.To()):
						t.Fatalf("%v is outside the podCIDRs %v", span, n.PodCIDRs)
					case span.Contains(own.From()) || span.Contains(own.From().Next()) || need.IPv4 && span.Contains(own.To()):
						t.Fatalf("%v has the network, gateway or broadcast address of %v", span, r.Subnet)
					case span.Overlaps(netipx.RangeOfPrefix(services)) || priority >= 0 && span.Overlaps(netipx.RangeOfPrefix(excluded)):
						t.Fatalf("%v overlaps the services or the exclusion", span)
					}
				}
			}
		}
	})
}

func TestABlockIsInUseIfLabelsCanMakeItsPoolWin(t *testing.T) {
	pool := func(name string, priority int32, pods string) selector.Pool {
		return selector.Pool{Name: name, Spec: v1alpha1.IPPoolSpec{Priority: priority, PodSelector: pods, Subnets: []v1alpha1.Subnet{{CIDR: "10.50.0.0/16", NodeMaskSize: 26}}}}
	}
	for rival, want := range map[string]bool{"role=a": true, "role in (b, a)": false} {
		n, err := newNode(t, `"podSubnet": "none"`, "10.244.1.0/24", pool("p", 1, "role in (a,b)"), pool("rival", 2, rival))
		if err != nil {
			t.Fatal(err)
		}
		if _, got := n.Uses(blockOf("p", "10.50.0.0/26")); got != want {
			t.Errorf("below a pool with %s, the block is in use: %v", rival, got)
		}
	}
}
