//go:build e2e

package apiserver_test

import (
	"slices"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
)

// The plugin runs under another boot ID than the agent, so to the agent the node has rebooted.
// The pods that still run stand for those of a system container, where it has not.
func TestAgentReleasesAfterARebootThatNoADDFollows(t *testing.T) {
	b := retainBed{testbed: newTestbed(t, ""), name: "default", n: 100}
	b.pool(t, "p", roomy)
	b.register(t, b.name, firstBoot)
	node := b.pluginOf(t, b.name)
	node.Host.BootID = firstBoot
	gone := inNetNS(t, b.sandbox("gone"))
	addrsOf(t, node, gone)
	unproven := addrsOf(t, node, b.sandbox("has-no-namespace"))
	running := addrsOf(t, node, inNetNS(t, b.sandbox("running")))
	must(t, gone.NetNS.Destroy())

	postBootID(t, b.ControlPlane, node.name, liveness.Here().Boot)
	b.startAgent(t, node, node.kubeconfig, alwaysFresh...)
	b.awaitAttached(t, node, func() error { return nil }, slices.Concat(unproven, running)...)
}
