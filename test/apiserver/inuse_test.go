//go:build e2e

package apiserver_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/report/validate"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

// nodeAt returns a Node that has an address and no podCIDR.
func nodeAt(name, address string) string {
	return nodeManifest(name, "") + fmt.Sprintf("status: {addresses: [{type: Hostname, address: %s}, {type: InternalIP, address: %q}]}\n", name, address)
}

// addLink gives the sandbox an interface with an address.
func addLink(t *testing.T, name, address string) {
	t.Helper()
	link := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: name}, PeerName: name + "-peer"}
	must(t, netlink.LinkAdd(link))
	t.Cleanup(func() { must(t, netlink.LinkDel(link)) })
	must(t, netlink.AddrAdd(link, &netlink.Addr{IPNet: netipx.PrefixIPNet(netip.MustParsePrefix(address))}))
}

// drain attaches pods until the node is full, and returns the last bytes of their addresses.
func (c *claimant) drain(t *testing.T, prefix string) (got []byte) {
	t.Helper()
	for {
		result, err := c.Add(cnitest.Pod{ID: fmt.Sprint(prefix, len(got))})
		if err != nil {
			cnitest.WantError(t, err, errcode.Exhausted)
			slices.Sort(got)
			return got
		}
		got = append(got, result.IPs[0].Address.IP.To4()[3])
	}
}

func wantBytes(t *testing.T, got []byte, want ...byte) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("pods got the addresses that end in %d, want %d", got, want)
	}
}

func isNodeList(r controlplane.Request) bool {
	return strings.HasSuffix(r.Path, "/nodes") && !r.Query.Has("fieldSelector")
}

func (s testbed) nodeLists() (n int) {
	for _, r := range s.proxy.TakeRequests() {
		if isNodeList(r) {
			n++
		}
	}
	return n
}

func (s testbed) awaitPoolStatus(t *testing.T, pool, path, want string) {
	t.Helper()
	s.awaitOutput(t, want, "get", "ippools.ippool-ipam.io", pool, "-o", "jsonpath={.status."+path+"}")
}

func TestInUseNoRoutedBlockOnTheNodesOwnNetwork(t *testing.T) {
	for name, c := range map[string]struct{ link, node, pool, mention string }{
		"link":       {"192.168.77.2/24", "192.0.2.2", "192.168.77.128/25, nodeMaskSize: 26", `192.168.77.2/24 (this node's link "uplink")`},
		"IPv6 link":  {"fd00:77::2/64", "192.0.2.2", `"fd00:77::/64", nodeMaskSize: 72`, `fd00:77::2/64 (this node's link "uplink")`},
		"Node":       {"192.0.2.2/24", "192.168.77.9", "192.168.77.0/24, nodeMaskSize: 24", `192.168.77.9 (Node "a")`},
		"API server": {"192.0.2.2/24", "192.0.2.2", "127.0.0.0/24, nodeMaskSize: 24", "127.0.0.1 (the API server)"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestbed(t, nodeAt("a", c.node)+poolManifest("lan", "subnets: [{cidr: "+c.pool+"}]"))
			addLink(t, "uplink", c.link)
			o := newOperator(t, "")
			wantRefusal(t, o.join(t, s.proxy.KubeletKubeconfig(t, "a"), `"podSubnet": "none"`), "p", errcode.NoPool, c.mention, "outside the nodes' own networks")
			s.wantBlocks(t, "a")
			if stdout, stderr, _ := o.run("", "explain"); !strings.Contains(strings.Join(strings.Fields(string(stdout)), " "), c.mention) {
				t.Errorf("explain does not mention %s:\n%s%s", c.mention, stdout, stderr)
			}
		})
	}
}

// The gateways that ptp and bridge put on the node are no reason to leave a block.
func TestInUseLeavesOurOwnGatewaysAside(t *testing.T) {
	for name, main := range map[string]string{"ptp": `"type": "ptp"`, "bridge": `"type": "bridge", "bridge": "own0", "isGateway": true`} {
		t.Run(name, func(t *testing.T) {
			s := newTestbed(t, nodeManifest("a", "")+poolManifest("p", `subnets: [{cidr: 10.57.0.0/28, nodeMaskSize: 28}]`))
			if name == "bridge" {
				t.Cleanup(func() { must(t, netlink.LinkDel(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "own0"}})) })
			}
			network := s.claimant(t, "a").network(t, "pods", main, alwaysFresh...)
			attachUntilEnd(t, network, cnitest.NewPod(t, "first"))
			// Some cloud providers report the address of every interface.
			s.Kubectl.Run(t, "patch", "node", "a", "--subresource=status", "--type=merge", "-p", `{"status": {"addresses": [{"type": "InternalIP", "address": "10.57.0.1"}]}}`)
			wantInside(t, attachUntilEnd(t, network, cnitest.NewPod(t, "second")), "10.57.0.0/28", 28)
		})
	}
}

func TestInUseHeldBlockServesWithItsGatewayOnAnyDevice(t *testing.T) {
	for name, c := range map[string]struct{ link, node, next string }{
		"gateway":        {"10.59.0.1/29", "192.0.2.2", "10.59.0.3/29"},
		"another prefix": {"10.59.0.1/30", "192.0.2.2", "10.59.0.10/29"},
		"Node's address": {"10.59.0.1/29", "10.59.0.1", "10.59.0.10/29"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestbed(t, nodeAt("a", c.node)+poolManifest("p", `subnets: [{cidr: 10.59.0.0/28, nodeMaskSize: 29}]`))
			s.claimFor(t, "a", "p", netip.MustParsePrefix("10.59.0.0/29"))
			a := s.claimant(t, "a", alwaysFresh...)
			wantAdd(t, a.Plugin, "first", "10.59.0.2/29")
			addLink(t, "shim", c.link)
			wantAdd(t, a.Plugin, "next", c.next)
		})
	}
}

const flatOnTheNodesSegment = `subnets: [{cidr: 192.168.77.0/28, nodeMaskSize: 29, gateway: 192.168.77.1, exclude: [192.168.77.10-192.168.77.14]}]`

func TestInUseFlatPoolSkipsTheNodesThatATokenCanList(t *testing.T) {
	s := newTestbed(t, nodeAt("a", "192.168.77.2")+nodeAt("b", "192.168.77.4")+nodeAt("c", "192.168.77.9")+
		poolManifest("far", `networks: [other], subnets: [{cidr: 10.50.0.0/16, nodeMaskSize: 26}]`))
	addLink(t, "uplink", "192.168.77.6/28")
	token := s.Kubectl.Run(t, "-n", "kube-system", "create", "token", "ippool-ipam-agent", "--bound-object-kind=Node", "--bound-object-name=a")
	a := &claimant{Plugin: newPlugin(t, s.proxy.TokenKubeconfig(t, token), t.TempDir(), append(alwaysFresh, `"nodeName": "a"`)...)}
	wantInside(t, (&claimant{Plugin: a.With("name", "other")}).blockOf(t, "p"), "10.50.0.0/16", 26)
	if n := s.nodeLists(); n != 0 {
		t.Errorf("the Nodes were listed %d times for a pool that is not on their segment", n)
	}

	s.Kubectl.Apply(t, poolManifest("flat", flatOnTheNodesSegment))
	wantBytes(t, a.drain(t, "p"), 3, 5, 7, 8)
	if n := s.nodeLists(); n != 1 {
		t.Errorf("the Nodes were listed %d times, want once", n)
	}
}

// newFlatNode returns a node that is on its pool's segment, and whose token may list Nodes.
func newFlatNode(t *testing.T) (testbed, hostTree) {
	t.Helper()
	s := newTestbed(t, nodeAt("a", "192.168.77.2")+nodeAt("b", "192.168.77.3")+poolManifest("flat", flatOnTheNodesSegment))
	s.claimFor(t, "a", "flat", netip.MustParsePrefix("192.168.77.0/29"))
	token := s.Kubectl.Run(t, "-n", "kube-system", "create", "token", "ippool-ipam-agent", "--bound-object-kind=Node", "--bound-object-name=a")
	h := newHostTree(t)
	must(t, binaries.Copy(filepath.Join(h.binDir, binaries.Plugin), binaries.Path(t, binaries.Plugin)))
	h.write(t, podsConflist, `{"cniVersion": "1.1.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": `+
		ipamObject(s.proxy.TokenKubeconfig(t, token), h.dataDir, `"nodeName": "a"`, `"podSubnet": "none"`)+`}]}`)
	return s, h
}

func TestInUseAgentWaitsAfterAFailedNodeList(t *testing.T) {
	s, h := newFlatNode(t)
	s.proxy.Inject(func(r controlplane.Request) controlplane.Fault {
		if isNodeList(r) {
			return controlplane.Refuse(http.StatusInternalServerError)
		}
		return nil
	})
	began := time.Now()
	agent := h.startAgent(t)
	agent.awaitUnready(t, "list nodes: 500")
	time.Sleep(2500 * time.Millisecond)
	if n, most := s.nodeLists(), int(1+time.Since(began)/(10*time.Second)); n > most {
		t.Errorf("the agent tried %d lists, want at most %d", n, most)
	}
	if log := agent.Log(t); strings.Contains(log, "dataDir") {
		t.Errorf("the agent blames dataDir:\n%s", log)
	}
}

func TestInUseAgentListsTheNodesSoThatNoADDHasTo(t *testing.T) {
	s, h := newFlatNode(t)
	h.startAgent(t).awaitReady(t)
	if n := s.nodeLists(); n != 1 {
		t.Errorf("the agent listed the Nodes %d times, want once", n)
	}
	wantAdd(t, h.plugin(t), "p", "192.168.77.4/28")
	if n := s.nodeLists(); n != 0 {
		t.Errorf("the Nodes were listed %d more times", n)
	}
}

func TestInUseKubeletLearnsOfNodesFromPoolStatus(t *testing.T) {
	s := newTestbed(t, nodeAt("a", "192.168.77.2")+nodeAt("b", "192.168.77.4")+poolManifest("flat", flatOnTheNodesSegment))
	a := s.claimant(t, "a", alwaysFresh...)
	// With no status the pool still serves, from a block that is then held.
	s.claimFor(t, "a", "flat", netip.MustParsePrefix("192.168.77.0/29"))
	wantAdd(t, a.Plugin, "first", "192.168.77.3/28")
	if n := s.nodeLists(); n != 0 {
		t.Errorf("a kubelet's credential tried %d times to list the Nodes", n)
	}

	s.Kubectl.Apply(t, nodeAt("later", "192.168.77.7"))
	s.startController(t, "--status-only")
	s.awaitPoolStatus(t, "flat", "nodeAddresses", `["192.168.77.2","192.168.77.4","192.168.77.7"]`)
	s.awaitPoolStatus(t, "flat", `conditions[?(@.type=="OverlapsNodes")].reason`, "FlatSubnet")
	wantBytes(t, a.drain(t, "p"), 5, 6, 8, 9)

	s.Kubectl.Run(t, "delete", "node", "later")
	s.awaitPoolStatus(t, "flat", "nodeAddresses", `["192.168.77.2","192.168.77.4"]`)
	wantBytes(t, a.drain(t, "q"), 7)
}

func TestInUseStatusOfARemovedControllerGoesStale(t *testing.T) {
	s := newTestbed(t, nodeAt("a", "192.168.77.2")+poolManifest("flat", flatOnTheNodesSegment))
	s.claimFor(t, "a", "flat", netip.MustParsePrefix("192.168.77.0/29"))
	token := s.Kubectl.Run(t, "-n", "kube-system", "create", "token", "ippool-ipam-agent", "--bound-object-kind=Node", "--bound-object-name=a")
	a := newPlugin(t, s.proxy.TokenKubeconfig(t, token), t.TempDir(), append(alwaysFresh, `"nodeName": "a"`)...)
	controller := s.startController(t, "--status-only")
	s.awaitPoolStatus(t, "flat", "nodeAddresses", `["192.168.77.2"]`)
	controller.Kill(t)
	s.proxy.TakeRequests()
	wantAdd(t, a, "first", "192.168.77.3/28")
	if n := s.nodeLists(); n != 0 {
		t.Errorf("the Nodes were listed %d times although the status is current", n)
	}

	s.Kubectl.Apply(t, nodeAt("later", "192.168.77.4"))
	s.Kubectl.Run(t, "patch", "ippools.ippool-ipam.io", "flat", "--subresource=status", "--type=merge", "-p",
		fmt.Sprintf(`{"status": {"nodeAddressesTime": %q}}`, time.Now().Add(-16*time.Minute).Format(time.RFC3339)))
	wantAdd(t, a, "next", "192.168.77.5/28")
}

func TestInUseControllerAssignsNoPodCIDROverANode(t *testing.T) {
	s := newTestbed(t, nodeAt("a", "192.168.77.2")+nodeAt("b", "192.168.77.3")+
		poolManifest("lan", `nodeSelector: "!none", subnets: [{cidr: 192.168.77.0/24, nodeMaskSize: 26, exclude: [192.168.77.129]}]`)+
		poolManifest("inner", `nodeSelector: none, subnets: [{cidr: 192.168.77.128/26, nodeMaskSize: 28}]`)+`---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: kubernetes, namespace: default}
addressType: IPv4
endpoints: [{addresses: [192.168.77.70]}]
`)
	t.Cleanup(func() { s.Kubectl.Run(t, "delete", "endpointslice", "kubernetes") })
	s.startController(t)
	if got := s.awaitPodCIDRs(t, "a")[0].String(); got != "192.168.77.192/26" {
		t.Errorf("got the podCIDR %s, which has a Node, the API server or an excluded gateway", got)
	}
	s.awaitEvent(t, "b", `stays clear of 192.168.77.2 (Node "a"), 192.168.77.3 (Node "b"), 192.168.77.70 (the API server)`)
	s.awaitPoolStatus(t, "lan", `conditions[?(@.type=="OverlapsNodes")].message`, `gives no block that overlaps 192.168.77.2 (Node "a")`)
	s.awaitOutput(t, "2 1 1 True", "get", "ippools.ippool-ipam.io", "lan", "-o",
		`jsonpath={.status.matchingNodes} {.status.blocksUsed} {.status.blocksTotal} {.status.conditions[?(@.type=="Valid")].status}`)
	for _, pool := range []string{"lan", "inner"} {
		s.awaitPoolStatus(t, pool, `conditions[?(@.type=="OverlapsPool")].message`, `pool "inner" lies inside subnet 192.168.77.0/24 of pool "lan"`)
	}
	found := reportOf[validate.Report](t, newOperator(t, s.AdminKubeconfig(t)), 1, "", "validate").Findings
	if text := fmt.Sprint(found); !strings.Contains(text, "192.168.77.70 (the API server)") {
		t.Errorf("validate does not name the API server: %s", text)
	}
}

func TestInUseNoGatewayTakesAnExcludedAddress(t *testing.T) {
	const pool = `subnets: [{cidr: 10.50.0.0/28, nodeMaskSize: 29, exclude: [%s]}]`
	s := newTestbed(t, nodeManifest("a", "")+poolManifest("p", fmt.Sprintf(pool, "10.50.0.1, 10.50.0.9")))
	a := s.claimant(t, "a", alwaysFresh...)
	wantRefusal(t, a.Plugin, "p", errcode.NoPool, "first host is its gateway")
	s.Kubectl.Apply(t, poolManifest("p", fmt.Sprintf(pool, "10.50.0.1")))
	wantBytes(t, a.drain(t, "p"), 10, 11, 12, 13, 14)
}

// A block that the node has, whichever release claimed it, may be one that it would not claim today.
func TestInUseHeldBlockIsLeftOnceItsPodsAre(t *testing.T) {
	const pool = `subnets: [{cidr: 10.58.0.0/28, nodeMaskSize: 29, exclude: [%s]}]`
	held, other := netip.MustParsePrefix("10.58.0.0/29"), netip.MustParsePrefix("10.58.0.8/29")
	for name, c := range map[string]struct {
		spoil func(*testing.T, testbed)
		next  string
	}{
		"excluded gateway": {func(t *testing.T, s testbed) { s.Kubectl.Apply(t, poolManifest("p", fmt.Sprintf(pool, "10.58.0.1"))) }, "10.58.0.10/29"},
		"link":             {func(t *testing.T, _ testbed) { addLink(t, "uplink", "10.58.0.6/29") }, "10.58.0.10/29"},
		"Node": {func(t *testing.T, s testbed) {
			s.Kubectl.Run(t, "patch", "node", "a", "--subresource=status", "--type=merge", "-p", `{"status": {"addresses": [{"type": "ExternalIP", "address": "10.58.0.3"}]}}`)
		}, "10.58.0.4/29"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestbed(t, nodeManifest("a", "")+poolManifest("p", fmt.Sprintf(pool, "")))
			s.claimFor(t, "a", "p", held)
			network := s.claimant(t, "a").network(t, "pods", `"type": "ptp"`, alwaysFresh...)
			old, next := cnitest.NewPod(t, "old"), cnitest.NewPod(t, "next")
			wantInside(t, attachUntilEnd(t, network, old), held.String(), 29)

			c.spoil(t, s)
			if got := attachUntilEnd(t, network, next); got.String() != c.next {
				t.Errorf("the next pod got %s, want %s", got, c.next)
			}
			must(t, network.Check(old))

			must(t, network.Del(old))
			must(t, network.Del(next))
			wantInside(t, attachUntilEnd(t, network, cnitest.NewPod(t, "last")), other.String(), 29)
			s.wantBlocks(t, "a", other)
		})
	}
}
