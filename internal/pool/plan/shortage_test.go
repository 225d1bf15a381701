package plan_test

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// poolsOf reads pools that are each written as a name, a space and a spec.
func poolsOf(t *testing.T, texts ...string) []selector.Pool {
	t.Helper()
	pools := make([]selector.Pool, len(texts))
	for i, text := range texts {
		name, spec, _ := strings.Cut(text, " ")
		pools[i].Name = name
		if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pools[i].Spec); err != nil {
			t.Fatal(err)
		}
	}
	return pools
}

// failureOf returns the error of an ADD that finds every range and subnet full.
func failureOf(n *plan.Node, local plan.Local) error {
	for search := n.Plan(selector.Workload{}, local).Search(); ; {
		step, err := search.Next()
		if err != nil {
			return err
		}
		need := &step.Needs[0]
		for _, s := range need.Claimable {
			need.Obstacles = append(need.Obstacles, plan.NoFreeBlock(s))
		}
		for _, s := range need.Retained {
			need.Obstacles = append(need.Obstacles, plan.NoFreeAddress(s))
		}
		need.Claimable = nil
		search.Pass(need)
	}
}

func TestAFailureGivesOneCauseAndItsFixInUnderThreeLines(t *testing.T) {
	const (
		runtimePrefix = `plugin type="bridge" failed (add): `
		podSubnet     = `"podSubnet": "10.244.0.0/16"`
		blocks        = "subnets: [{cidr: 10.50.0.0/16, nodeMaskSize: 26}]"
		video         = "video priority: 10, "
	)
	hosts := func(ips ...string) (l plan.Local) {
		for _, ip := range ips {
			l.Hosts = append(l.Hosts, cluster.Host{Addr: netip.MustParseAddr(ip), Node: "worker-2"})
		}
		return l
	}
	link := plan.Local{Links: func() ([]plan.Link, error) {
		return []plan.Link{{Name: "eth0", Address: netip.MustParsePrefix("10.50.0.2/16")}}, nil
	}}
	bridge := plan.Local{Bridge: func() []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix("10.244.1.0/27")} }}
	var ladder []string
	for i := range 100 {
		ladder = append(ladder, fmt.Sprintf("p%d priority: %d, whenFull: NextPriority, %s", i, 100-i, blocks))
	}
	for name, c := range map[string]struct {
		pools     []string
		keys      string // podSubnet if empty
		noPodCIDR bool
		local     plan.Local
		want      string
	}{
		"no podCIDR":       {noPodCIDR: true, want: "--allocate-node-cidrs"},
		"a full podCIDR":   {want: "(all 253 usable in 10.244.1.0/24 are taken); add a pool; see"},
		"no free block":    {pools: []string{video + blocks}, want: "no free /26 block); add a subnet, or set whenFull"},
		"full ties":        {pools: []string{"more " + blocks}, want: `pools "default", "more" (priority 0) have`},
		"full priorities":  {pools: ladder, want: `pool "p0" (priority 100) has no free IPv4 address, and no pool down to "default" has room`},
		"no free address":  {pools: []string{video + "retain: 1h, subnets: [{cidr: 10.60.0.0/24}]"}, want: "attached or kept"},
		"disabled":         {pools: []string{video + "disabled: true, " + blocks}, want: "disabled pool); set disabled: false"},
		"full, with hosts": {pools: []string{video + blocks}, local: hosts("10.50.0.9"), want: "no free /26 block"},
		"a useless spare": {pools: []string{"spare priority: -1, " + blocks}, keys: `"podSubnet": ""`,
			want: `has no free IPv4 address: subnet 10.50.0.0/16 of pool "spare" gives extra blocks only once ipam.podSubnet is set`},
		"outside the range": {pools: []string{video + "subnets: [{cidr: 10.244.1.128/25}]"}, keys: `"ranges": [[{"subnet": "10.244.1.0/24", "rangeEnd": "10.244.1.99"}]]`,
			want: "between rangeStart and rangeEnd"},
		"no subnet":           {pools: []string{video + "subnets: []"}, want: "has no subnet; add one"},
		"other zones":         {pools: []string{video + "subnets: [{cidr: 10.50.0.0/16, zone: b}]"}, want: "other zones; add one"},
		"another network":     {pools: []string{video + "nodeSelector: gpu, networks: [pods], " + blocks}, want: "spec.networks"},
		"outside the podCIDR": {pools: []string{video + "subnets: [{cidr: 10.50.0.0/16}]"}, want: "no nodeMaskSize; set one"},
		"inside podSubnet":    {pools: []string{video + "subnets: [{cidr: 10.244.8.0/22, nodeMaskSize: 26}]"}, want: "add a subnet outside"},
		"only a gateway":      {pools: []string{video + "subnets: [{cidr: 10.244.1.0/31}]"}, want: "no address for a pod in 10.244.1.0/24"},
		"gateways excluded":   {pools: []string{video + "subnets: [{cidr: 10.50.0.0/26, nodeMaskSize: 26, exclude: [10.50.0.1]}]"}, want: "do not exclude it"},
		"a Node's gateway":    {local: hosts("10.244.1.1"), want: "another podCIDR"},
		"Nodes in the way":    {pools: []string{video + "subnets: [{cidr: 10.50.0.0/26, nodeMaskSize: 26}]"}, local: hosts("10.50.0.2", "10.50.0.3", "10.50.0.4"), want: "and 2 more; move it"},
		"a link in the way":   {pools: []string{video + blocks}, local: link, want: `"eth0"); move it`},
		"large blocks":        {pools: []string{video + blocks}, local: bridge, want: "raise nodeMaskSize to 27"},
		"flat on a bridge":    {pools: []string{video + "subnets: [{cidr: 10.50.0.0/16, nodeMaskSize: 26, gateway: 10.50.0.1}]"}, local: bridge, want: "remove the subnet's gateway"},
		"a bad selector":      {pools: []string{video + "nodeSelector: app=video/hd, " + blocks}, want: "kubectl get nodes -l"},
		"several faults":      {pools: []string{video + "whenFull: Next, subnets: [{cidr: 10.0.0.0/8, nodeMaskSize: 26}, {cidr: x}]"}, want: "a node mask of at most 24"},
		"a vast podSubnet":    {keys: `"podSubnet": "10.0.0.0/7"`, want: `set ipam.podSubnetRules to "warn"`},
	} {
		t.Run(name, func(t *testing.T) {
			conf, err := netconf.Parse(fmt.Appendf(nil, gatewayBridge, cmp.Or(c.keys, podSubnet)))
			if err != nil {
				t.Fatal(err)
			}
			node := cluster.Node{Name: "worker-1"}
			if !c.noPodCIDR {
				node.PodCIDRs = []string{"10.244.1.0/24"}
			}
			n, err := plan.NewPlanner(conf, poolsOf(t, c.pools...)).Node(node)
			if err == nil {
				err = failureOf(n, c.local)
			}
			if shown := runtimePrefix + err.Error(); len(shown) >= 240 || !strings.Contains(shown, c.want) {
				t.Errorf("got %d characters, want under 240 with %q:\n%s", len(shown), c.want, shown)
			}
		})
	}
}

func TestAnEmptyFlatBlockDoesNotCondemnItsSubnet(t *testing.T) {
	n := mustNode(t, `"podSubnet": "none"`, "priority: 1, subnets: [{cidr: 10.50.0.0/24, nodeMaskSize: 30, gateway: 10.50.0.1, exclude: [10.50.0.8/30]}]")
	need := n.Plan(selector.Workload{}, plan.Local{Blocks: []cluster.Block{blockOf("p", "10.50.0.8/30"), blockOf("p", "10.50.0.12/30")}}).Steps[0].Needs[0]
	if len(need.Ranges) != 1 || len(need.Obstacles) != 1 || !strings.Contains(need.Obstacles[0].Text, "in 10.50.0.8/30") {
		t.Errorf("got the ranges %v and the obstacles %v, want one range, and one obstacle that names the other block", need.Ranges, need.Obstacles)
	}
}
