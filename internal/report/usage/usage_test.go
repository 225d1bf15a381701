package usage_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/ippool-ipam/ippool-ipam/internal/kube/clusterconfig"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/usage"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A step adds something to a cluster that has the nodes a and b, each with room for 5 pods.
type step func(*testing.T, *usage.Input)

func pool(name, spec string) step {
	return func(t *testing.T, in *usage.Input) {
		p := selector.Pool{Name: name}
		if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &p.Spec); err != nil {
			t.Fatal(err)
		}
		in.Objects.Pools = append(in.Objects.Pools, p)
	}
}

func block(pool, node, cidr string) step {
	return func(_ *testing.T, in *usage.Input) {
		in.Objects.Blocks = append(in.Objects.Blocks, cluster.Block{CIDR: netip.MustParsePrefix(cidr), Pool: pool, Node: node})
	}
}

// pods adds n pods, with addresses that count up from the first ones.
func pods(node string, n int, firsts ...string) step {
	return func(_ *testing.T, in *usage.Input) {
		for i := range n {
			pod := usage.Pod{Name: fmt.Sprint("pod-", len(in.Pods)), Node: node, Primary: len(firsts)}
			for _, first := range firsts {
				addr := netip.MustParseAddr(first)
				for range i {
					addr = addr.Next()
				}
				pod.Addresses = append(pod.Addresses, addr)
			}
			in.Pods = append(in.Pods, pod)
		}
	}
}

// retained adds an address of the pool db: attached to a node, or else released some time ago.
func retained(ip, node string, released time.Duration) step {
	return func(_ *testing.T, in *usage.Input) {
		r := cluster.Retained{IP: netip.MustParseAddr(ip), Pool: "db", Holder: cluster.Holder{Name: ip}, KeptFor: "1h", Attachment: v1alpha1.Attachment{Node: node}}
		if node == "" {
			r.Released = in.Now.Add(-released)
		}
		in.Objects.Blocks = append(in.Objects.Blocks, cluster.Block{CIDR: r.CIDR(), Pool: "db", Node: v1alpha1.NodeRetained, Retained: &r})
	}
}

func compute(t *testing.T, steps ...step) usage.Report {
	in := usage.Input{Conf: report.Assumed(""), Now: time.Now(), Objects: cluster.Objects{Nodes: []cluster.Node{
		{Name: "a", PodCIDRs: []string{"10.244.0.0/29"}, Labels: map[string]string{"app": "video"}},
		{Name: "b", PodCIDRs: []string{"10.244.1.0/29"}, Labels: map[string]string{}},
	}}}
	for _, s := range steps {
		s(t, &in)
	}
	return usage.Compute(in)
}

func summary(r usage.Report) string {
	var parts []string
	for _, p := range r.Pools {
		words := []string{p.Name, string(p.State)}
		for _, c := range p.Families {
			words = append(words, fmt.Sprintf("%d/%d", c.Used, c.Total))
		}
		parts = append(parts, strings.Join(words, " "))
	}
	return strings.Join(parts, ", ") + fmt.Sprint("; exhausted ", r.Exhausted)
}

func TestCompute(t *testing.T) {
	const twoBlocks = "subnets: [{cidr: 10.50.0.0/28, nodeMaskSize: 29}]"
	video, fullA := pool("video", "nodeSelector: app=video, priority: 1, "+twoBlocks), pods("a", 5, "10.244.0.2")
	first, second := block("video", "a", "10.50.0.0/29"), block("video", "a", "10.50.0.8/29")
	for name, c := range map[string]struct {
		steps []step
		want  string
	}{
		"no pools":                {[]step{pods("a", 4, "10.244.0.2")}, "default Available 4/10; exhausted []"},
		"a full podCIDR":          {[]step{fullA}, "default FullOnNodes 5/10; exhausted [a]"},
		"one address on two Pods": {[]step{pods("a", 4, "10.244.0.2"), pods("a", 1, "10.244.0.2")}, "default Available 4/10; exhausted []"},
		"a block to claim is room": {[]step{fullA, pool("more", "priority: -1, "+twoBlocks)},
			"default FullOnNodes 5/10, more Available 0/10; exhausted []"},
		"but not below a pool that does not give way": {[]step{video, first, second, pods("a", 5, "10.50.0.2"), pods("a", 5, "10.50.0.10"),
			pool("more", "priority: -1, subnets: [{cidr: 10.70.0.0/28, nodeMaskSize: 29}]")},
			"default Available 0/5, more Available 0/10, video Full 10/10; exhausted [a]"},
		"nor without the pod subnet": {[]step{fullA, pool("more", "priority: -1, "+twoBlocks), func(_ *testing.T, in *usage.Input) { in.Conf.NoPodSubnet = false }},
			"default FullOnNodes 5/10, more Unusable 0/10; exhausted [a]"},
		"a full block and a free one":         {[]step{video, first, pods("a", 5, "10.50.0.2")}, "default Available 0/5, video Available 5/10; exhausted []"},
		"older pods stay in the default pool": {[]step{video, pods("a", 2, "10.244.0.2")}, "default Available 2/7, video Available 0/10; exhausted []"},
		"the room is on another node": {[]step{pool("video", "priority: 1, "+twoBlocks), first, second, pods("a", 1, "10.50.0.2")},
			"default Available, video FullOnNodes 1/10; exhausted [b]"},
		"IPv6 does not hide a full IPv4": {[]step{pool("video", `nodeSelector: app=video, priority: 1, subnets: [{cidr: "fd00::/48", nodeMaskSize: 64}, {cidr: 10.50.0.0/28, nodeMaskSize: 28}]`),
			block("video", "a", "10.50.0.0/28"), block("video", "a", "fd00::/64"), pods("a", 13, "10.50.0.2", "fd00::2")},
			"default Available 0/5, video Full 13/13 13/4294967296; exhausted [a]"},
		"exclusions, and a Node's address": {[]step{pool("video", "priority: 1, subnets: [{cidr: 10.50.0.0/27, nodeMaskSize: 29, exclude: [10.50.0.3, 10.50.0.9]}]"),
			func(_ *testing.T, in *usage.Input) {
				in.Objects.Nodes[0].Addresses = []netip.Addr{netip.MustParseAddr("10.50.0.20")}
			}},
			"default Available, video Available 0/9; exhausted []"},
		"a flat segment": {[]step{pool("lan", "networks: [lan], subnets: [{cidr: 10.50.0.0/24, nodeMaskSize: 28, gateway: 10.50.0.100}]"), block("lan", "b", "10.50.0.96/28")},
			"default Available 0/10, lan Available 0/253; exhausted []"},
		"a slice for a namespace": {[]step{pool("pci", "namespaces: [pci], priority: 1, subnets: [{cidr: 10.244.0.4/30}]"), pods("a", 3, "10.244.0.4")},
			"default Available 0/7, pci Full 3/3; exhausted []"},
		"a disabled pool": {[]step{pool("video", "disabled: true, whenFull: NextPriority, priority: 1, "+twoBlocks), first, pods("a", 2, "10.50.0.2")},
			"default Available 0/10, video Disabled 2/10; exhausted []"},
		"a deleted pool":      {[]step{first, pods("a", 2, "10.50.0.2")}, "default Available 0/10, video Deleted 2/2; exhausted []"},
		"a deleted Node":      {[]step{video, block("video", "gone", "10.50.0.0/29"), pods("gone", 2, "10.50.0.2")}, "default Available 0/5, video Available 2/7; exhausted []"},
		"a pool for no node":  {[]step{pool("video", "nodeSelector: app=none, "+twoBlocks)}, "default Available 0/10, video NoNodes 0/10; exhausted []"},
		"a broken pool":       {[]step{pool("video", "nodeSelector: a in b, priority: 1, "+twoBlocks)}, "default Available 0/10, video Broken 0/10; exhausted []"},
		"doubt: other ranges": {[]step{fullA, pods("a", 1, "10.85.0.2")}, "default FullOnNodes 5/10; exhausted []"},
		"doubt: Windows": {[]step{fullA, func(_ *testing.T, in *usage.Input) { in.Objects.Nodes[0].Labels["kubernetes.io/os"] = "windows" }},
			"default FullOnNodes 5/10; exhausted []"},
		"doubt: a pool names the main network": {[]step{fullA, pool("video", "networks: [pods], "+twoBlocks), block("video", "b", "10.50.0.0/29"), pods("b", 1, "10.50.0.2")},
			"default FullOnNodes 5/10, video Available 1/10; exhausted []"},
		"doubt: a pool that no pod uses yet may name the main network": {[]step{fullA, pool("video", "networks: [pods], "+twoBlocks)},
			"default FullOnNodes 5/10, video Available 0/10; exhausted []"},
		"a pool of the main network that is full too": {[]step{fullA, pool("video", "networks: [pods], nodeSelector: app=video, "+twoBlocks), first, second,
			pods("a", 5, "10.50.0.2"), pods("a", 5, "10.50.0.10")}, "default FullOnNodes 5/10, video Full 10/10; exhausted [a]"},
		"a pool of a second network is no room": {[]step{fullA, pool("video", "networks: [lan], "+twoBlocks), block("video", "b", "10.50.0.0/29"),
			pods("b", 1, "10.244.1.2", "10.50.0.2"), func(_ *testing.T, in *usage.Input) { in.Pods[5].Primary = 1 }},
			"default FullOnNodes 6/10, video Available 1/10; exhausted [a]"},
		"a pool for pods that lack a label is room": {[]step{fullA, pool("video", "podSelector: '!legacy', priority: 1, "+twoBlocks)},
			"default FullOnNodes 5/10, video Available 0/10; exhausted []"},
		"and so is one for namespaces that do": {[]step{fullA, pool("video", "namespaceSelector: tier!=pci, priority: 1, "+twoBlocks)},
			"default FullOnNodes 5/10, video Available 0/10; exhausted []"},
		"but not one that asks for a label": {[]step{fullA, pool("video", "podSelector: app=db, priority: 1, "+twoBlocks)},
			"default FullOnNodes 5/10, video Available 0/10; exhausted [a]"},
		"older pods do not make an outranked family full": {[]step{pool("video", `nodeSelector: app=video, priority: 1, subnets: [{cidr: "fd10::/63", nodeMaskSize: 64}]`),
			func(_ *testing.T, in *usage.Input) { in.Objects.Nodes[0].PodCIDRs = []string{"fd00::/64"} }, pods("a", 1, "fd00::2")},
			"default Available 0/5 1/1, video Available 0/131072; exhausted []"},
		"attached and kept addresses count, and expired ones do not": {[]step{pool("db", "podSelector: app=db, priority: 1, retain: 1h, subnets: [{cidr: 10.60.0.0/29}]"),
			retained("10.60.0.2", "a", 0), pods("a", 1, "10.60.0.2"), retained("10.60.0.3", "", time.Minute), retained("10.60.0.4", "", 2*time.Hour)},
			"db Available 2/5, default Available 0/10; exhausted []"},
		"a full pool with retain": {[]step{pool("db", `podSelector: app=db, retain: 1h, subnets: [{cidr: 10.60.0.0/30}, {cidr: "fd00::/48"}]`), retained("10.60.0.2", "", 0)},
			"db Full 1/1 0/9007199254740992, default Available 0/10; exhausted []"},
	} {
		if got := summary(compute(t, c.steps...)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestComputeNamesNodesAndHolders(t *testing.T) {
	r := compute(t, pool("video", "priority: 1, subnets: [{cidr: 10.50.0.0/28, nodeMaskSize: 28}]"), block("video", "a", "10.50.0.0/28"), pods("a", 1, "10.50.0.2"))
	video, _ := r.Pool("video")
	got, err := json.Marshal(video)
	want := `{"name":"video","priority":1,"state":"FullOnNodes",` +
		`"message":"the pool has no free address and no block to claim on node b; add a subnet with a nodeMaskSize to it",` +
		`"matchingNodes":2,"pods":1,"families":[{"family":"IPv4","used":1,"total":13}],"nodes":[` +
		`{"name":"a","families":[{"family":"IPv4","used":1,"total":13}],"subnets":["10.50.0.0/28"],"full":false},{"name":"b","families":[],"full":true}],` +
		`"holders":[{"address":"10.50.0.2","namespace":"","pod":"pod-0","node":"a"}]}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestTheDefaultPoolHasNoSelectorToFix(t *testing.T) {
	r := compute(t, func(_ *testing.T, in *usage.Input) { in.Objects.Nodes = []cluster.Node{{Name: "a"}} })
	if p, _ := r.Pool(selector.DefaultPool); p.State != usage.NoNodes || !strings.Contains(p.Message, "no node has a podCIDR") {
		t.Errorf("got %+v", p)
	}
}

func TestAssumeTakesTheDaemonSetsServiceSubnet(t *testing.T) {
	conf := usage.Assume(clusterconfig.Live{Installed: map[string]string{"serviceSubnet": "10.96.0.0/12"}}, cluster.Objects{})
	if got := fmt.Sprint(conf.ServiceSubnet); got != "[10.96.0.0/12]" {
		t.Errorf("got %s", got)
	}
}

func TestTheAddressesOfAPod(t *testing.T) {
	annotated := func(status string) string {
		return fmt.Sprintf(`{"metadata": {"annotations": {"k8s.v1.cni.cncf.io/network-status": %q}}, "status": {"podIPs": [{"ip": "10.0.0.2"}]}}`, status)
	}
	for text, want := range map[string][]string{
		`{"status": {"phase": "Pending", "podIPs": [{"ip": "10.0.0.2"}, {"ip": "fd00::2"}]}}`: {"10.0.0.2", "fd00::2"},
		`{"status": {"phase": "Succeeded", "podIPs": [{"ip": "10.0.0.2"}]}}`:                  nil,
		`{"status": {"phase": "Failed", "podIPs": [{"ip": "10.0.0.2"}]}}`:                     nil,
		`{"spec": {"hostNetwork": true}, "status": {"podIPs": [{"ip": "10.0.0.2"}]}}`:         nil,
		annotated(`[{"ips": ["10.9.0.2", "none"]}, {"ips": ["10.0.0.2"]}]`):                   {"10.0.0.2", "10.9.0.2"},
		annotated(`[{"ips": ["10.0.0.7"]}, {"ips": ["10.9.0.2"]}]`):                           {"10.0.0.2"},
		annotated(`[{"ips": `): {"10.0.0.2"},
	} {
		var wire usage.WirePod
		if err := json.Unmarshal([]byte(text), &wire); err != nil {
			t.Fatal(err)
		}
		if got := wire.Pod().Addresses; !slices.EqualFunc(got, want, func(a netip.Addr, b string) bool { return a.String() == b }) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}
