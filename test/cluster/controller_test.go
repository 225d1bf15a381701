//go:build e2e

package cluster_test

import (
	"errors"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cluster"
)

func TestPodCIDRsFromTheController(t *testing.T) {
	image := cluster.ProductArchive(t, oldVersion)
	c := cluster.Start(t, cluster.Options{Runtime: cluster.Containerd2, NoPodCIDRs: true})
	for _, node := range c.Nodes {
		node.ImportImage(t, image)
		node.InstallPlugin(t, "portmap")
	}
	c.Kubectl.Run(t, "label", "node", c.Nodes[1].Name, "app=video")
	c.Kubectl.ApplySource(t, "conf/deploy/controller")
	generalSubnets := prefixes("10.40.0.0/16,fd00:40::/56")
	c.Kubectl.Apply(t, videoPool+pool("general", `subnets: [{cidr: 10.40.0.0/16, nodeMaskSize: 24}, {cidr: "fd00:40::/56", nodeMaskSize: 64}]`))
	awaitAgents(t, c)
	c.Kubectl.Run(t, "-n", "kube-system", "rollout", "status", "deployment/ippool-ipam-controller", "--timeout="+await.Timeout.String())
	for _, node := range c.Nodes {
		c.Route(t, node, c.PodCIDRs(t, node)...)
	}
	c.AwaitReady(t)

	a, b := c.RunPod(t, "a", c.Nodes[0]), c.RunPod(t, "b", c.Nodes[1])
	must(t, errors.Join(
		within(a.Addrs, generalSubnets), within(a.Addrs, c.PodCIDRs(t, c.Nodes[0])),
		within(b.Addrs, videoSubnets), within(b.Addrs, c.PodCIDRs(t, c.Nodes[1])),
	))
	must(t, errors.Join(a.Ping(b.Addrs[0]), a.Ping(b.Addrs[1])))
}
