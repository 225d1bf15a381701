package selector_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

var videoNode = selector.Node{
	Name:     "n1",
	Labels:   map[string]string{"app": "video", "topology.kubernetes.io/zone": "a"},
	PodCIDRs: []netip.Prefix{netip.MustParsePrefix("10.0.1.0/24")},
}

// pools reads pools that are each written as a name, a space and a spec.
func pools(t *testing.T, texts ...string) []selector.Pool {
	t.Helper()
	all := make([]selector.Pool, len(texts))
	for i, text := range texts {
		name, spec, _ := strings.Cut(text, " ")
		all[i].Name = name
		if err := yaml.UnmarshalStrict([]byte("---\n{"+spec+"}"), &all[i].Spec); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

// outline has a line for each tier, with what its subnets allow and what breaks it.
func outline(tiers []selector.Tier) []string {
	var lines []string
	for _, tier := range tiers {
		words := []string{strings.Join(tier.Pools, "+") + ":"}
		for _, s := range tier.Subnets {
			words = append(words, fmt.Sprintf("%v%s", s.Allowed.Ranges(), s.Dropped))
		}
		for _, p := range tier.Broken {
			words = append(words, fmt.Sprintf("!%s.%s", p.Pool, p.Field))
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines
}

func TestSelect(t *testing.T) {
	const (
		own      = "subnets: [{cidr: 10.5.0.0/24, nodeMaskSize: 26}]"
		ownRange = "[10.5.0.0-10.5.0.255]"
		topHalf  = "subnets: [{cidr: 10.0.1.128/25}]"
		builtin  = "default: [10.0.1.0-10.0.1.255]"
	)
	for _, tt := range []struct {
		name      string
		pools     []string
		pod       selector.Pod
		noPodCIDR bool
		want      []string
	}{
		{name: "no pools", want: []string{builtin}},
		{name: "no pools and no podCIDR", noPodCIDR: true, want: []string{"default:"}},
		{
			name:  "the highest matching priority wins",
			pools: []string{"a priority: 1, " + topHalf, "b priority: 2, nodeSelector: app=video, " + own, "c priority: 3, nodeSelector: app=web, " + own},
			want:  []string{"b: " + ownRange},
		},
		{
			name:  "ties join, and share exclusions",
			pools: []string{"b " + own, "a subnets: [{cidr: 10.0.0.9/8, exclude: [' 10.0.1.0/25', 10.5.0.0 - 10.5.0.9]}]"},
			want:  []string{"default+a+b: [10.0.1.128-10.0.1.255] [10.0.1.128-10.0.1.255] [10.5.0.10-10.5.0.255]"},
		},
		{
			name:  "one Fail among the winners ends the list",
			pools: []string{"a priority: 1, whenFull: NextPriority, " + own, "b priority: 1, " + own},
			want:  []string{"a+b: " + ownRange + " " + ownRange},
		},
		{
			name:  "exclusions hold in lower tiers",
			pools: []string{"a priority: 1, whenFull: NextPriority, subnets: [{cidr: 10.0.1.128/25, exclude: [10.0.1.192/26]}]"},
			want:  []string{"a: [10.0.1.128-10.0.1.191]", "default: [10.0.1.0-10.0.1.191]"},
		},
		{
			name:  "a negative priority follows the podCIDR",
			pools: []string{"a priority: -1, " + own},
			want:  []string{builtin, "a: " + ownRange},
		},
		{
			name: "a negative priority wins without a podCIDR", noPodCIDR: true,
			pools: []string{"a priority: -1, " + own},
			want:  []string{"a: " + ownRange},
		},
		{
			name:  "dropped subnets",
			pools: []string{"a priority: 1, subnets: [{cidr: 10.0.1.0/24, zone: b}, {cidr: 10.9.0.0/16}, {cidr: 10.0.1.0/25, zone: a, exclude: [10.0.1.0/24]}]", "b priority: 1, disabled: true, " + own},
			want:  []string{fmt.Sprintf("a+b: []%s []%s []%s []%s", selector.OtherZone, selector.OutsidePodCIDR, selector.AllExcluded, selector.PoolDisabled)},
		},
		{
			name: "a namespace's addresses are kept from others", pod: selector.Pod{Namespace: "web"},
			pools: []string{"a priority: -5, disabled: true, namespaces: [pay], " + topHalf, "b " + topHalf},
			want:  []string{"default+b: [10.0.1.0-10.0.1.127] []" + string(selector.Reserved)},
		},
		{
			name: "a namespace's addresses are kept from other networks", pod: selector.Pod{Namespace: "web"},
			pools: []string{"a networks: [storage], namespaces: [pay], " + topHalf},
			want:  []string{"default: [10.0.1.0-10.0.1.127]"},
		},
		{
			name: "a namespace does not reserve what it excludes", pod: selector.Pod{Namespace: "web"},
			pools: []string{"a namespaces: [pay], subnets: [{cidr: 10.0.0.0/16, exclude: [10.0.1.0/25]}]"},
			want:  []string{"default: [10.0.1.0-10.0.1.127]"},
		},
		{
			name: "two namespaces may share a subnet", pod: selector.Pod{Namespace: "web"},
			pools: []string{"a priority: 1, namespaces: [pay], " + own, "b priority: 1, namespaces: [web], " + own},
			want:  []string{"b: " + ownRange},
		},
		{
			name: "a named network uses only its own pools", pod: selector.Pod{Network: "storage"},
			pools: []string{"a priority: 9, " + topHalf, "b networks: [storage], whenFull: NextPriority, " + own},
			want:  []string{"b: " + ownRange},
		},
		{
			name: "a named network may have no pool here", pod: selector.Pod{Network: "storage"},
			pools: []string{"a networks: [storage], nodeSelector: app=web, " + own},
		},
		{
			name:  "a network's pool neither serves nor fences others",
			pools: []string{"a priority: 1, networks: [storage], " + topHalf},
			want:  []string{builtin},
		},
		{
			name:  "a broken winner ends the list",
			pools: []string{"a priority: 1, whenFull: NextPriority, subnets: [{cidr: x}]"},
			want:  []string{"a: !a.spec.subnets[0].cidr"},
		},
		{
			name:  "broken pools that cannot win do no harm",
			pools: []string{"a priority: 1, nodeSelector: app=web, subnets: [{cidr: x}]", "b priority: -1, nodeSelector: '=', " + own},
			want:  []string{builtin},
		},
		{
			name:  "an unreadable selector breaks the tier below it",
			pools: []string{"a priority: 9, whenFull: NextPriority, " + own, "b priority: 5, nodeSelector: '=', " + own},
			want:  []string{"a: " + ownRange, builtin + " !b.spec.nodeSelector"},
		},
		{
			name: "an unreadable selector is blamed when nothing else applies", noPodCIDR: true,
			pools: []string{"a priority: -1, nodeSelector: '=', " + own},
			want:  []string{"a: " + ownRange + " !a.spec.nodeSelector"},
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			node := videoNode
			if tt.noPodCIDR {
				node.PodCIDRs = nil
			}
			d := selector.Compile(pools(t, tt.pools...), selector.Options{}).Select(node, tt.pod)
			if diff := cmp.Diff(tt.want, outline(d.Tiers)); diff != "" {
				t.Errorf("tiers (-want +got):\n%s", diff)
			}
		})
	}
}

func TestFamilies(t *testing.T) {
	all := pools(t, "a priority: 1, disabled: true, subnets: [{cidr: 10.5.0.0/16}, {cidr: 'FD00::/56', zone: b}]")
	ipv4, ipv6 := selector.Compile(all, selector.Options{}).Select(videoNode, selector.Pod{}).Tiers[0].Families()
	if !ipv4 || ipv6 {
		t.Errorf("got IPv4 %t and IPv6 %t, want only IPv4", ipv4, ipv6)
	}
}

func TestProblems(t *testing.T) {
	for _, tt := range []struct {
		pool, want       string
		warning, relaxed bool // whether it is a warning as it stands, and when relaxed
	}{
		{pool: "default subnets: [{cidr: 10.0.0.0/8}]", want: "metadata.name"},
		{pool: "a subnets: [{cidr: 10.0.0.0/8}], whenFull: next", want: "spec.whenFull"},
		{pool: "a subnets: [{cidr: 10.0.0.0/8}], namespaces: [Web]", want: "spec.namespaces[0]"},
		{pool: "a subnets: [{cidr: 10.0.0.0/8}], networks: [ns/net]", want: "spec.networks[0]"},
		{pool: "a subnets: [{cidr: 10.0.0.0/8}], routes: [{dst: x}]", want: "spec.routes[0].dst"},
		{pool: "a subnets: [{cidr: 10.0.0.0/8}], routes: [{dst: 0.0.0.0/0, gw: 'fd00::1'}]", want: "spec.routes[0].gw"},
		{pool: "a subnets: [{cidr: 10.0.0.0/24, nodeMaskSize: 23}]", want: "smaller than one node's /23"},
		{pool: "a subnets: [{cidr: 10.0.0.0/24, nodeMaskSize: 31}]", want: "a routed /31"},
		{pool: "a subnets: [{cidr: 10.0.0.0/24, nodeMaskSize: 33}]", want: "/33 does not exist"},
		{pool: "a subnets: [{cidr: 10.0.0.0/24, gateway: 10.0.0.1}]", want: "needs nodeMaskSize"},
		{pool: "a subnets: [{cidr: 10.0.0.0/24, nodeMaskSize: 32, gateway: 10.0.1.1}]", want: "is outside"},
		{pool: "a subnets: [{cidr: 10.0.0.0/24, nodeMaskSize: 32, gateway: 10.0.0.255}]", want: "broadcast"},
		{pool: "a subnets: [{cidr: 10.0.0.0/24, exclude: [10.0.0.9-10.0.0.1]}]", want: "the lower first"},
		{pool: "a subnets: [{cidr: 10.0.0.0/24, exclude: [10.0.0.1-9]}]", want: "end of range"},
		{pool: "a subnets: [{cidr: 10.0.0.0/24, exclude: ['::ffff:10.0.0.1']}]", want: "write 10.0.0.1"},
		{pool: "a subnets: [{cidr: 10.0.0.0/24, exclude: ['fd00::1']}]", want: "IP family"},
		{pool: "a subnets: [{cidr: 'fd00::/64', exclude: ['fd00::1%eth0']}]", want: "has a zone"},
		{pool: "a subnets: [{cidr: 10.0.0.0/8, nodeMaskSize: 26}]", want: "the limit is 16", relaxed: true},
		{pool: "a subnets: [{cidr: 10.0.0.0/29, nodeMaskSize: 30}]", want: "14 addresses", relaxed: true},
		{pool: "a subnets: [{cidr: 10.0.0.0/24, exclude: [10.1.0.1]}]", want: "outside the pool", warning: true, relaxed: true},
		{pool: "a subnets: []", want: "there are none", warning: true, relaxed: true},
	} {
		for relax, warning := range map[bool]bool{false: tt.warning, true: tt.relaxed} {
			set := selector.Compile(pools(t, tt.pool), selector.Options{RelaxSizeRules: relax})
			got := set.Problems()
			if len(got) != 1 || !strings.Contains(got[0].String(), tt.want) || got[0].Warning != warning {
				t.Errorf("%s, relaxed %t: got %v, want %q with warning %t", tt.pool, relax, got, tt.want, warning)
				continue
			}
			d := set.Select(videoNode, selector.Pod{})
			if slices.Contains(d.Tiers[0].Broken, got[0]) == slices.Contains(d.Warnings, got[0]) {
				t.Errorf("%s: the problem must either break the tier or be a warning", tt.pool)
			}
		}
	}
}

func ExampleSet_Select() {
	subnets := []v1alpha1.Subnet{{CIDR: "10.50.0.0/16", NodeMaskSize: 26}}
	set := selector.Compile([]selector.Pool{
		{Name: "video", Spec: v1alpha1.IPPoolSpec{Priority: 10, NodeSelector: "app=video", WhenFull: "NextPriority", Subnets: subnets}},
		{Name: "spare", Spec: v1alpha1.IPPoolSpec{Priority: 5, Subnets: subnets}},
		{Name: "gpu", Spec: v1alpha1.IPPoolSpec{Priority: 20, NodeSelector: "app=video,gpu", Subnets: subnets}},
		{Name: "pay", Spec: v1alpha1.IPPoolSpec{Namespaces: []string{"pay"}}},
		{Name: "san", Spec: v1alpha1.IPPoolSpec{Networks: []string{"storage"}}},
		{Name: "typo", Spec: v1alpha1.IPPoolSpec{Subnets: []v1alpha1.Subnet{{CIDR: "10.60.0.0"}}}},
	}, selector.Options{})

	for _, v := range set.Select(videoNode, selector.Pod{Namespace: "web", Network: "pods"}).Verdicts {
		fmt.Println(v)
	}
	// Output:
	// pool "gpu" (priority 20) does not match: the node's labels do not meet "gpu"
	// pool "video" (priority 10) wins
	// pool "spare" (priority 5) is used when there is no room in video
	// pool "default" (priority 0) is outranked by spare
	// pool "pay" (priority 0) serves only these namespaces: pay
	// pool "san" (priority 0) serves only these networks: storage
	// pool "typo" (priority 0) is broken: spec.subnets[0].cidr: "10.60.0.0" is not a CIDR: it has no prefix length; add a slash and one
}
