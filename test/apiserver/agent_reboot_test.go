//go:build e2e

package apiserver_test

import (
	"testing"

	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
)

// The plugin runs under another boot ID than the agent, so to the agent the node has rebooted.
func TestAgentReleasesAfterARebootThatNoADDFollows(t *testing.T) {
	b := retainBed{testbed: newTestbed(t, ""), name: "default", n: 100}
	b.pool(t, "p", roomy)
	b.register(t, b.name, firstBoot)
	node := b.pluginOf(t, b.name)
	node.Host.BootID = firstBoot
	gone := inNetNS(t, b.sandbox("gone"))
	addrsOf(t, node, gone)
	unproven := addrsOf(t, node, b.sandbox("has-no-namespace"))
	must(t, gone.NetNS.Destroy())

	postBootID(t, b.ControlPlane, node.name, liveness.Here().Boot)
	b.startAgent(t, node, node.kubeconfig, alwaysFresh...)
	b.awaitAttached(t, node, func() error { return nil }, unproven...)
}
