// Package cluster runs real Kubernetes nodes inside the nstest sandbox. [Start]
// makes a dual-stack cluster of two nodes, and [StartNode] makes one node that
// has only containerd. It needs root.
package cluster

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// PodSubnet is where Kubernetes takes the nodes' podCIDRs from.
const PodSubnet = "10.244.0.0/16,fd00:244::/56"

// apiService is the address that pods find in KUBERNETES_SERVICE_HOST. The API
// server listens on that very address, so there is no need for kube-proxy.
var apiService = netip.MustParseAddrPort("10.96.0.1:443")

// Options say what cluster to start.
type Options struct {
	Runtime Runtime
	// NoPodCIDRs runs the controller manager without --allocate-node-cidrs.
	NoPodCIDRs bool
}

// A Cluster is a control plane, two nodes and an outside host on one Ethernet
// segment. There can be one at a time, and it lasts until the test ends.
type Cluster struct {
	*controlplane.ControlPlane

	// Nodes are named node1 and node2.
	Nodes []*Node

	// LAN is the segment.
	LAN *nstest.LAN

	// Outside is a host that is no part of the cluster.
	Outside      *nstest.NetNS
	OutsideAddrs nstest.Addrs
}

// Start returns once the nodes have registered. They are not Ready until they
// have a conflist, and other hosts reach their pods only after [Cluster.Route].
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	lan := nstest.NewLAN(t)
	lan.Alias(t, apiService.Addr())
	c := &Cluster{ControlPlane: controlplane.StartAt(t, apiService), LAN: lan, Outside: nstest.NewNetNS(t)}
	c.OutsideAddrs = lan.Join(t, c.Outside)
	if options.NoPodCIDRs {
		c.StartControllers(t)
	} else {
		c.StartControllers(t, "--allocate-node-cidrs", "--cluster-cidr="+PodSubnet)
	}

	for _, name := range []string{"node1", "node2"} {
		node := StartNode(t, name, options.Runtime)
		node.Addrs = lan.Join(t, node.NetNS)
		// With no default route, a route that a test forgot fails at once.
		nstest.Host{NetNS: node.NetNS}.Route(t, netip.PrefixFrom(apiService.Addr(), 32), lan.Sandbox)
		node.startKubelet(t, c.ControlPlane)
		c.Nodes = append(c.Nodes, node)
	}
	for _, node := range c.Nodes {
		node.Kubelet.Await(t, func() error {
			_, err := c.Kubectl.Try("get", "node", node.Name)
			return err
		})
	}
	return c
}

// AwaitReady waits until every node is Ready.
func (c *Cluster) AwaitReady(t testing.TB) {
	t.Helper()
	c.Kubectl.Run(t, "wait", "nodes", "--all", "--for=condition=Ready", "--timeout="+await.Timeout.String())
}

// PodCIDRs waits until the node has podCIDRs and returns them.
func (c *Cluster) PodCIDRs(t testing.TB, node *Node) []netip.Prefix {
	t.Helper()
	var cidrs []netip.Prefix
	await.Until(t, node.Name+"'s podCIDRs", func() error {
		for cidr := range strings.FieldsSeq(c.Kubectl.Run(t, "get", "node", node.Name, "-o", "jsonpath={.spec.podCIDRs[*]}")) {
			cidrs = append(cidrs, netip.MustParsePrefix(cidr))
		}
		if len(cidrs) == 0 {
			return errors.New("none assigned")
		}
		return nil
	})
	return cidrs
}

// Route makes addresses on a node reachable from everywhere else.
func (c *Cluster) Route(t testing.TB, to *Node, dsts ...netip.Prefix) {
	t.Helper()
	c.RouteOutside(t, to, dsts...)
	for _, node := range c.Nodes {
		if node == to {
			continue
		}
		for _, dst := range dsts {
			nstest.Host{NetNS: node.NetNS}.Route(t, dst, to.Addrs)
		}
	}
}

// RouteOutside makes addresses on a node reachable from the control plane and
// the outside host only, for tests in which the product routes between nodes.
func (c *Cluster) RouteOutside(t testing.TB, to *Node, dsts ...netip.Prefix) {
	t.Helper()
	for _, dst := range dsts {
		nstest.Host{}.Route(t, dst, to.Addrs)
		nstest.Host{NetNS: c.Outside}.Route(t, dst, to.Addrs)
	}
}
