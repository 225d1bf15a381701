package cni_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/containernetworking/cni/pkg/types"

	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
)

func TestPoolSelection(t *testing.T) {
	const (
		two   = "subnets: [{cidr: 10.244.1.100/31}]"
		other = "subnets: [{cidr: 10.244.1.200/31}]"
	)
	for name, c := range map[string]struct {
		pools []string
		hosts []int // the last byte of each pod's address
		// The ADD after those fails so, unless code is 0.
		code     uint
		mentions []string
	}{
		"a selector that does not match": {
			pools: []string{poolManifest("p", "nodeSelector: app=web, priority: 1, "+two)},
			hosts: []int{17, 18},
		},
		"the highest priority wins, and does not give way": {
			pools: []string{poolManifest("a", "priority: 1, "+other), poolManifest("b", `nodeSelector: "app in (video),!spot", priority: 2, `+two)},
			hosts: []int{100, 101},
			code:  errcode.Exhausted, mentions: []string{`node "node-a"`, `pool "b" (priority 2)`, "all 2 usable", "whenFull: NextPriority", "ippoolctl status"},
		},
		"ties join by name": {
			pools: []string{poolManifest("b", "priority: 1, "+two), poolManifest("a", "priority: 1, "+other)},
			hosts: []int{200, 201, 100, 101},
			code:  errcode.Exhausted, mentions: []string{`pools "a", "b"`, "all 4 usable"},
		},
		"a winner's exclusion binds them all": {
			pools: []string{poolManifest("p", "subnets: [{cidr: 10.244.0.0/16, exclude: [10.244.1.17, 10.244.1.19-10.244.1.23, 10.244.1.24/29]}]")},
			hosts: []int{18, 32},
		},
		"whenFull NextPriority": {
			pools: []string{poolManifest("a", "priority: 2, whenFull: NextPriority, "+other), poolManifest("b", "priority: 1, whenFull: NextPriority, "+two)},
			hosts: []int{200, 201, 100, 101, 17},
		},
		"every winner must give way": {
			pools: []string{poolManifest("a", "priority: 1, whenFull: NextPriority, "+two), poolManifest("b", "priority: 1, "+two)},
			hosts: []int{100, 101},
			code:  errcode.Exhausted,
		},
		"the band comes before the next priority": {
			pools: []string{poolManifest("p", "priority: 1, whenFull: NextPriority, subnets: [{cidr: 10.244.1.16/31}]")},
			hosts: []int{17, 16, 18},
		},
		"zones": {
			pools: []string{poolManifest("p", "priority: 1, subnets: [{cidr: 10.244.1.100/31, zone: b}, {cidr: 10.244.1.200/32, zone: a}]")},
			hosts: []int{200},
			code:  errcode.Exhausted,
		},
		"only other zones": {
			pools: []string{poolManifest("p", "priority: 1, subnets: [{cidr: 10.244.1.100/31, zone: b}]")},
			code:  errcode.NoPool, mentions: []string{`pool "p"`, "other zones", "ippoolctl explain"},
		},
		"outside the podCIDR": {
			pools: []string{poolManifest("p", "priority: 1, subnets: [{cidr: 10.50.0.0/16}]")},
			code:  errcode.NoPool, mentions: []string{"10.50.0.0/16", "nodeMaskSize"},
		},
		"a family that the node cannot have": {
			pools: []string{poolManifest("p", `priority: 1, subnets: [{cidr: 10.244.1.100/31}, {cidr: "fd00::/64"}]`)},
			code:  errcode.NoPool, mentions: []string{"IPv6"},
		},
		"disabled": {
			pools: []string{poolManifest("p", "priority: 1, disabled: true, "+two)},
			code:  errcode.Exhausted, mentions: []string{"disabled"},
		},
		"disabled and giving way": {
			pools: []string{poolManifest("p", "priority: 1, disabled: true, whenFull: NextPriority, "+two)},
			hosts: []int{17},
		},
		"a broken winner": {
			pools: []string{poolManifest("p", "priority: 1, whenFull: NextPriority, subnets: [{cidr: 10.244.1.0/33}]")},
			code:  types.ErrInvalidNetworkConfig, mentions: []string{`pool "p"`, "spec.subnets[0].cidr"},
		},
		"a broken loser": {
			pools: []string{poolManifest("p", "priority: -1, subnets: [{cidr: 10.244.1.0/33}]")},
			hosts: []int{17},
		},
		"an unreadable selector that might win": {
			pools: []string{poolManifest("p", `nodeSelector: "app in video", `+two)},
			code:  types.ErrInvalidNetworkConfig, mentions: []string{`pool "p"`, "spec.nodeSelector"},
		},
		"an unreadable selector below the winners": {
			pools: []string{poolManifest("p", `nodeSelector: "app in video", priority: -1, `+two)},
			hosts: []int{17},
		},
	} {
		t.Run(name, func(t *testing.T) {
			manifests := slices.Concat(c.pools, []string{nodeManifest("app: video, topology.kubernetes.io/zone: a", podCIDR4)})
			plugin := newNode(t, manifests...).plugin(t)
			for i, host := range c.hosts {
				result := wantAdd(t, plugin, podID(fmt.Sprint(i)), fmt.Sprintf("10.244.1.%d/24", host))
				if gateway := result.Gateways()[0].String(); gateway != "10.244.1.1" {
					t.Errorf("got gateway %s, want the podCIDR's", gateway)
				}
			}
			if c.code != 0 {
				wantRefusal(t, plugin, podID("last"), c.code, c.mentions...)
			}
		})
	}
}

func TestPoolKeepsItsAddressesForItsNamespaces(t *testing.T) {
	plugin := newNode(t, nodeManifest("", "10.244.1.0/29"),
		poolManifest("payments", "priority: 1, namespaces: [payments], subnets: [{cidr: 10.244.1.0/30}]")).plugin(t)
	for i, want := range []string{"10.244.1.4/29", "10.244.1.5/29", "10.244.1.6/29"} {
		wantAdd(t, plugin, podIn("web", fmt.Sprint(i)), want)
	}
	wantRefusal(t, plugin, podIn("web", "a"), errcode.Exhausted)
	wantRefusal(t, askingFor(plugin, "10.244.1.2"), podIn("web", "a"), errcode.Unavailable)
	wantAdd(t, plugin, podIn("payments", "b"), "10.244.1.2/29")
}

func TestPoolServesOnlyItsNetworks(t *testing.T) {
	plugin := newNode(t, nodeManifest("", podCIDR4),
		poolManifest("a", "priority: -1, networks: [storage], subnets: [{cidr: 10.244.1.100/32}]"),
		poolManifest("b", "priority: 9, nodeSelector: disk, networks: [backup], subnets: [{cidr: 10.244.1.200/32}]")).plugin(t)
	wantAdd(t, plugin, podID("a"), "10.244.1.17/24")
	wantAdd(t, plugin.With("name", "storage"), podID("a"), "10.244.1.100/24")
	wantRefusal(t, plugin.With("name", "storage"), podID("b"), errcode.Exhausted)
	wantRefusal(t, plugin.With("name", "backup"), podID("b"), errcode.NoPool, `"backup"`, "spec.networks")
}

func TestPoolRoutesJoinTheNetworks(t *testing.T) {
	plugin := newNode(t, nodeManifest("", podCIDR4, podCIDR6),
		poolManifest("loser", "subnets: [{cidr: 10.244.0.0/16}], routes: [{dst: 10.70.0.0/16}]"),
		poolManifest("winner", `priority: 1, subnets: [{cidr: 10.244.0.0/16}],
  routes: [{dst: 0.0.0.0/0}, {dst: 10.60.0.0/16, gw: 10.244.1.2}, {dst: "fd00:60::/64"}]`),
	).plugin(t, `"routes": [{"dst": "0.0.0.0/0"}, {"dst": "::/0"}]`)
	for range 2 {
		wantRoutes(t, wantAdd(t, plugin, podID("a"), "10.244.1.17/24"), "0.0.0.0/0", "10.60.0.0/16 via 10.244.1.2")
	}
}

func TestRepeatedAddHasOnlyTheRoutesOfItsOwnPool(t *testing.T) {
	const (
		own   = "priority: 1, whenFull: NextPriority, routes: [{dst: 10.60.0.0/16}], subnets: [{cidr: 10.244.0.0/16}]"
		other = "routes: [{dst: 10.70.0.0/16}], subnets: [{cidr: 10.244.0.0/16}]"
	)
	n := newNode(t, nodeManifest("", podCIDR4))
	for _, c := range []struct{ pools, routes []string }{
		{[]string{poolManifest("own", own)}, []string{"10.60.0.0/16"}},
		{[]string{poolManifest("own", own+", disabled: true")}, []string{"10.60.0.0/16"}},
		{nil, nil},
	} {
		n.setManifests(t, append(c.pools, poolManifest("other", other), nodeManifest("", podCIDR4))...)
		wantRoutes(t, wantAdd(t, n.plugin(t), podID("a"), "10.244.1.17/24"), c.routes...)
	}
}

func TestNetworksOfKubernetesShareTheirAddresses(t *testing.T) {
	first := newNode(t, nodeManifest("", podCIDR4)).plugin(t)
	second := first.With("name", "second")
	wantAdd(t, first, podID("a"), "10.244.1.17/24")
	wantAdd(t, second, podID("a"), "10.244.1.18/24")
	wantRefusal(t, askingFor(second, "10.244.1.17"), podID("b"), errcode.Unavailable, `network "pods"`)
	must(t, second.Del(podID("a")))
	must(t, first.Check(podID("a")))
}

func TestNetworksOfRangesAreSeparateAddressSpaces(t *testing.T) {
	first := newNode(t).plugin(t, `"subnet": "10.1.0.0/24"`)
	wantAdd(t, first, podID("a"), "10.1.0.17/24")
	wantAdd(t, first.With("name", "second"), podID("b"), "10.1.0.17/24")
}

func TestEachRangeSetGivesOneAddress(t *testing.T) {
	plugin := newNode(t).plugin(t, `"ranges": [
		[{"subnet": "10.1.0.0/24", "rangeStart": "10.1.0.50", "rangeEnd": "10.1.0.50"}, {"subnet": "10.2.0.0/30", "gateway": "10.2.0.2"}],
		[{"subnet": "10.3.0.0/28"}]]`)
	wantAdd(t, plugin, podID("a"), "10.1.0.50/24 10.3.0.2/28")
	wantAdd(t, plugin, podID("b"), "10.2.0.1/30 10.3.0.3/28")
	wantRefusal(t, plugin, podID("c"), errcode.Exhausted, `network "pods"`, "10.1.0.0/24, 10.2.0.0/30", "ipam.ranges")
}

func TestRangesStandInForPodCIDRs(t *testing.T) {
	n := newNode(t, nodeManifest("", podCIDR4), poolManifest("video", "priority: 1, namespaces: [video], subnets: [{cidr: 10.9.7.128/25}]"))
	plugin := n.plugin(t, `"ranges": [[{"subnet": "10.9.7.0/24"}]]`)
	wantAdd(t, plugin, podIn("web", "a"), "10.9.7.17/24")
	wantAdd(t, plugin, podIn("video", "b"), "10.9.7.128/24")
}

func TestRuntimeMayPassTheRanges(t *testing.T) {
	network := cnitest.NewNetwork(t, fmt.Sprintf(`{"cniVersion": "1.1.0", "name": "pods", "plugins": [
		{"type": "ippool-ipam", "capabilities": {"ipRanges": true}, "ipam": %s}]}`, newNode(t).ipam()))
	pod := podID("a")
	must(t, network.Status())
	wantRefusal(t, network, pod, types.ErrInvalidNetworkConfig, "runtimeConfig.ipRanges")
	pod.Capabilities = map[string]any{"ipRanges": [][]map[string]string{{{"subnet": "10.9.7.0/24"}}}}
	wantAdd(t, network, pod, "10.9.7.17/24")
}

func TestPodSubnetRules(t *testing.T) {
	const warn = `, "podSubnetRules": "warn"`
	for name, c := range map[string]struct {
		podCIDRs []string
		keys     string
		mentions []string // none if the ADD succeeds
	}{
		"valid":                    {[]string{podCIDR4, podCIDR6}, `"podSubnet": "10.244.0.1/16, fd00:244::/56"`, nil},
		"too many nodes":           {[]string{podCIDR4}, `"podSubnet": "10.0.0.0/7"`, []string{"ipam.podSubnet", "17 bits", "podSubnetRules"}},
		"too many nodes, relaxed":  {[]string{podCIDR4}, `"podSubnet": "10.0.0.0/7"` + warn, nil},
		"too small":                {[]string{"10.244.1.0/29"}, `"podSubnet": "10.244.1.0/29"`, []string{"14"}},
		"podCIDR outside, relaxed": {[]string{podCIDR4}, `"podSubnet": "10.1.0.0/16"` + warn, []string{podCIDR4, "10.1.0.0/16"}},
		"family missing":           {[]string{podCIDR4, podCIDR6}, `"podSubnet": "10.244.0.0/16"`, []string{podCIDR6}},
		"malformed podCIDR":        {[]string{"10.244.1.0"}, `"podSubnet": ""`, []string{"spec.podCIDRs"}},
		"two podCIDRs of a family": {[]string{podCIDR4, "10.244.2.0/24"}, `"podSubnet": ""`, []string{"spec.podCIDRs"}},
		"podCIDR of two addresses": {[]string{"10.244.1.0/31"}, `"podSubnet": ""`, []string{"/30 or larger"}},
	} {
		t.Run(name, func(t *testing.T) {
			plugin := newNode(t, nodeManifest("", c.podCIDRs...)).plugin(t, c.keys)
			if c.mentions == nil {
				mustAdd(t, plugin, podID("a"))
				return
			}
			wantRefusal(t, plugin, podID("a"), types.ErrInvalidNetworkConfig, c.mentions...)
		})
	}
}

func TestServiceSubnetIsNeverHandedOut(t *testing.T) {
	n := newNode(t, nodeManifest("", podCIDR4))
	plugin := n.plugin(t, `"serviceSubnet": "10.244.1.0/25"`)
	wantAdd(t, plugin, podID("a"), "10.244.1.128/24")
	wantRefusal(t, askingFor(plugin, "10.244.1.10"), podID("b"), errcode.Unavailable)

	const all = `"serviceSubnet": "10.0.0.0/8"`
	wantRefusal(t, n.plugin(t, all), podID("b"), errcode.NoPool, "ipam.serviceSubnet")
	wantRefusal(t, newNode(t).plugin(t, all, `"subnet": "10.1.0.0/24"`), podID("b"), errcode.NoPool, "ipam.serviceSubnet")
}
