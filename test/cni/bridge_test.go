package cni_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/internal/bridge"
	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

func blockManifest(cidr, pool string) string {
	name := strings.NewReplacer(".", "-", ":", "-", "/", "-").Replace(cidr)
	return fmt.Sprintf("apiVersion: ippool-ipam.io/v1alpha1\nkind: IPBlock\nmetadata: {name: %s}\nspec: {cidr: %q, node: node-a, pool: %s}", name, cidr, pool)
}

// namespacePool returns a pool for the namespace of its name, and a block in each subnet.
func namespacePool(name string, blocks ...string) string {
	var subnets, manifests []string
	for _, cidr := range blocks {
		block := netip.MustParsePrefix(cidr)
		subnets = append(subnets, fmt.Sprintf("{cidr: %q, nodeMaskSize: %d}", netip.PrefixFrom(block.Addr(), block.Bits()-4).Masked(), block.Bits()))
		manifests = append(manifests, blockManifest(cidr, name))
	}
	pool := poolManifest(name, fmt.Sprintf("priority: 1, namespaces: [%s], subnets: [%s]", name, strings.Join(subnets, ", ")))
	return strings.Join(append(manifests, pool), "\n---\n")
}

// A wiredPod is a pod that has been added.
type wiredPod struct {
	cnitest.Pod
	cnitest.Result
}

func addWired(t *testing.T, network cnitest.Network, namespace string) wiredPod {
	t.Helper()
	pod := cnitest.NewPod(t, namespace).Named(namespace, "pod", "uid-"+namespace)
	return wiredPod{pod, mustAdd(t, network, pod)}
}

// wantTrueSources checks that each pod reaches each other under its own addresses.
func wantTrueSources(t *testing.T, pods ...wiredPod) {
	t.Helper()
	for _, from := range pods {
		for _, to := range pods {
			for family, dst := range to.Addrs() {
				wantSource(t, from.NetNS, to.NetNS, netip.AddrPortFrom(dst, nstest.ServerPort), from.Addrs()[family])
			}
		}
	}
}

func wantSource(t *testing.T, client, server *nstest.NetNS, dst netip.AddrPort, want netip.Addr) {
	t.Helper()
	if got, err := client.SourceSeenBy(server, dst); err != nil || got != want {
		t.Fatalf("a connection to %s came from %v, want %s: %v", dst, got, want, err)
	}
}

func wantBridgeSubnets(t *testing.T, host nstest.Host, want string) {
	t.Helper()
	var got []netip.Prefix
	must(t, host.Do(func() error {
		got = bridge.Bridge("cni0").Subnets()
		return nil
	}))
	if fmt.Sprint(got) != want {
		t.Fatalf("the bridge has %v, want %s", got, want)
	}
}

func TestPodsOfBlocksAndOfThePodCIDRShareABridgeInAnyOrder(t *testing.T) {
	const defaultRoutes = `"routes": [{"dst": "0.0.0.0/0"}, {"dst": "::/0"}]`
	for name, c := range map[string]struct {
		bridge, routes string
		order          []string
	}{
		"podCIDR first": {`"isDefaultGateway": true, "hairpinMode": true`, `"routes": [{"dst": "10.244.0.0/16"}]`, []string{"default", "video", "audio"}},
		"block first":   {`"isGateway": true, "promiscMode": true`, defaultRoutes, []string{"video", "default", "audio"}},
		"forceAddress":  {`"isGateway": true, "forceAddress": true`, defaultRoutes, []string{"video", "audio", "default"}},
		"routes that name the podCIDR's gateway": {
			`"isGateway": true`, `"routes": [{"dst": "0.0.0.0/0", "gw": "10.244.1.1"}, {"dst": "::/0", "gw": "fd00:244:0:1::1"}]`, []string{"video", "audio", "default"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t, nodeManifest("", podCIDR4, podCIDR6),
				namespacePool("video", "10.50.0.64/26", "fd00:50::/64"), namespacePool("audio", "10.60.0.0/24", "fd00:60::/64"))
			network := n.wired(t, `"type": "bridge", `+c.bridge, c.routes)
			var pods []wiredPod
			for _, namespace := range c.order {
				pods = append(pods, addWired(t, network, namespace))
			}
			wantBridgeSubnets(t, network.Host, "[10.244.1.0/24 10.50.0.64/26 10.60.0.0/24]")
			wantTrueSources(t, pods...)
			for _, pod := range pods {
				wantPing(t, network.Host.NetNS, pod.Addrs()) // As kubelet's probes go.
				must(t, network.Check(pod.Pod))
			}

			// The bridge took its MAC address from the first pod, and keeps it.
			must(t, network.Del(pods[0].Pod))
			wantTrueSources(t, pods[1:]...)
			must(t, network.Check(pods[1].Pod))

			hostLocal := network.Edited(t, fmt.Sprintf(`{"cniVersion": "1.1.0", "name": "pods", "plugins": [{"type": "bridge", %s,
				"ipam": {"type": "host-local", "dataDir": %q, "ranges": [[{"subnet": %q}], [{"subnet": %q}]], %s}}]}`, c.bridge, n.dataDir, podCIDR4, podCIDR6, c.routes))
			wantTrueSources(t, append(pods[1:], addWired(t, hostLocal, "later"))...)
		})
	}
}

func TestPodOfABlockReachesTheNeighbouringBlocksThroughItsGateway(t *testing.T) {
	n := newNode(t, nodeManifest("", podCIDR4), namespacePool("video", "10.50.0.64/26"))
	pod := addWired(t, n.wired(t, `"type": "bridge", "isDefaultGateway": true`), "video")
	if got := pod.String(); got != "10.50.0.66/24" {
		t.Errorf("got %s", got)
	}
	wantRoutes(t, pod.Result, "0.0.0.0/0 via 10.50.0.65", "10.50.0.0/26 via 10.50.0.65", "10.50.0.128/25 via 10.50.0.65")
}

// Under forceAddress, an answer with the block's own gateway would cost the bridge the podCIDR's.
func TestRepeatedAddInABlockIsTheSameWhileThePoolsAreBroken(t *testing.T) {
	n := newNode(t, nodeManifest("", podCIDR4), namespacePool("video", "10.50.0.64/26"))
	network := n.wired(t, `"type": "bridge", "isGateway": true`)
	addWired(t, network, "default")
	plugin := n.plugin(t, `"routes": [{"dst": "0.0.0.0/0", "gw": "10.244.1.1"}]`).With("type", "bridge").With("isGateway", true)
	plugin.Host = network.Host
	routes := []string{"0.0.0.0/0 via 10.50.0.65", "10.50.0.0/26 via 10.50.0.65", "10.50.0.128/25 via 10.50.0.65"}
	wantRoutes(t, wantAdd(t, plugin, podIn("video", "a"), "10.50.0.66/24"), routes...)
	n.setManifests(t, "kind: [")
	wantRoutes(t, wantAdd(t, plugin, podIn("video", "a"), "10.50.0.66/24"), routes...)
}

func TestBlocksShareTheBridgeOfANodeThatGetsItsPodCIDRLater(t *testing.T) {
	pools := []string{namespacePool("video", "10.50.0.0/26"), namespacePool("audio", "10.60.0.0/28")}
	n := newNode(t, append(pools, nodeManifest(""))...)
	network := n.wired(t, `"type": "bridge", "isDefaultGateway": true`)
	video, audio := addWired(t, network, "video"), addWired(t, network, "audio")
	wantBridgeSubnets(t, network.Host, "[10.50.0.0/26 10.60.0.0/28]")

	n.setManifests(t, append(pools, nodeManifest("", podCIDR4))...)
	later := addWired(t, network, "default")
	wantBridgeSubnets(t, network.Host, "[10.244.1.0/24 10.50.0.0/26 10.60.0.0/28]")
	wantTrueSources(t, video, audio, later)
	wantPing(t, network.Host.NetNS, later.Addrs())
}

func TestBlockLargerThanThePodCIDRIsRefusedUnderABridge(t *testing.T) {
	n := newNode(t, nodeManifest("", podCIDR4), namespacePool("video", "10.50.0.0/23"))
	network := n.wired(t, `"type": "bridge", "isGateway": true`)
	addWired(t, network, "default")
	wantRefusal(t, network, cnitest.NewPod(t, "b").Named("video", "pod", "2"), errcode.NoPool, `bridge "cni0"`, "raise nodeMaskSize to 24")
	wantBridgeSubnets(t, network.Host, "[10.244.1.0/24]")
}

func TestOnlyABlockOpensTheForwardChain(t *testing.T) {
	for _, iptables := range []nstest.IPTables{nstest.Legacy, nstest.NFT} {
		t.Run(string(iptables), func(t *testing.T) {
			iptables.Select(t)
			n := newNode(t, nodeManifest("", podCIDR4), namespacePool("video", "10.50.0.0/26"))
			network := n.wired(t, `"type": "bridge", "isDefaultGateway": true`)
			rules := func() []string {
				return slices.Collect(strings.Lines(iptables.Run(t, network.Host.NetNS, netip.IPv4Unspecified(), "-S FORWARD")))[1:]
			}
			addWired(t, network, "default")
			if got := rules(); len(got) > 0 {
				t.Errorf("a pod of the podCIDR added %q", got)
			}
			for _, id := range []string{"b", "c"} {
				mustAdd(t, network, cnitest.NewPod(t, id).Named("video", id, id))
			}
			if got := rules(); len(got) != 2 {
				t.Errorf("two pods of a block added %q, want one rule for each direction", got)
			}

			before := rules()
			iptables.Run(t, network.Host.NetNS, netip.IPv4Unspecified(), "-F FORWARD")
			mustAdd(t, network, cnitest.NewPod(t, "d").Named("default", "d", "d"))
			if got := rules(); !slices.Equal(got, before) {
				t.Errorf("after a flush, a pod of the podCIDR restored %q, want %q", got, before)
			}
		})
	}
}
