//go:build e2e

package cluster_test

import (
	"fmt"
	"slices"
	"testing"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cluster"
)

// outages speaks CRI in place of the kubelets, which would restart the agent
// and could learn of no pod while the API server is down.
func (l *life) outages(t *testing.T) {
	for _, node := range l.Nodes {
		node.Kubelet.Kill(t)
	}
	l.loseASandbox(t)

	killAgent(t, l.bare)
	// Its pod's token ends with it. The plugin's must not.
	l.Kubectl.Run(t, "-n", "kube-system", "delete", "pod", "--force", "--field-selector=spec.nodeName="+l.bare.Name, "-l", "app.kubernetes.io/component=agent")
	l.StopAPIServer(t)
	l.awaitStaleSnapshot(t, l.bridged)
	for _, node := range l.Nodes {
		sandbox := runSandbox(t, node, "without-api-server")
		l.wantUnique(t, sandbox.Addrs)
		must(t, node.NetNS.Ping(sandbox.Addrs[0]))
		must(t, node.RemoveSandbox(t.Context(), sandbox))
		must(t, node.NetworkReady(t.Context()))
	}
	l.StartAPIServer(t)

	l.Kubectl.Run(t, "label", "node", l.bare.Name, "app=video")
	await.Until(t, "the plugin to see the label, and claim blocks, by itself", func() error {
		sandbox, err := l.bare.RunSandbox(t.Context(), "default", "without-agent", nil)
		if err != nil {
			return err
		}
		must(t, l.bare.RemoveSandbox(t.Context(), sandbox))
		return within(sandbox.Addrs, videoSubnets)
	})
	l.Kubectl.Run(t, "label", "node", l.bare.Name, "app-")

	for _, node := range l.Nodes {
		node.Kubelet.Start(t)
	}
	for _, node := range l.Nodes {
		await.Until(t, "the agent on "+node.Name, agentOf(node).Ready)
	}
	l.awaitNoBlocks(t)
}

func (l *life) loseASandbox(t *testing.T) {
	agent := agentOf(l.bridged)
	before, err := agent.Value("ippool_ipam_reclaimed_total")
	must(t, err)
	lost := runSandbox(t, l.bridged, "lost")
	loseSandbox(t, l.bridged, lost)
	agent.Await(t, "ippool_ipam_reclaimed_total", before+1)

	got := recorded(t, l.bridged, "pods")
	if slices.Contains(got, lost.Addrs[0]) {
		t.Errorf("%s was not freed", lost.Addrs[0])
	}
	for _, name := range []string{"veteran", "first-on-" + l.bridged.Name} {
		if addr := l.pods[name].Addrs[0]; !slices.Contains(got, addr) {
			t.Errorf("%s of the running pod %s was freed", addr, name)
		}
	}
}

// awaitStaleSnapshot waits out resyncPeriod, after which an ADD tries the API server.
func (l *life) awaitStaleSnapshot(t *testing.T, node *cluster.Node) {
	await.Until(t, "the snapshot to age", func() error {
		age, err := agentOf(node).Value("ippool_ipam_snapshot_age_seconds")
		if err == nil && age < 10 {
			err = fmt.Errorf("it is %.1f s old", age)
		}
		return err
	})
}

func killAgent(t *testing.T, node *cluster.Node) {
	t.Helper()
	running, err := node.CRI.ListContainers(t.Context(), &cri.ListContainersRequest{Filter: &cri.ContainerFilter{
		State:         &cri.ContainerStateValue{State: cri.ContainerState_CONTAINER_RUNNING},
		LabelSelector: map[string]string{"io.kubernetes.container.name": "agent"},
	}})
	must(t, err)
	if n := len(running.GetContainers()); n != 1 {
		t.Fatalf("%s has %d agents", node.Name, n)
	}
	_, err = node.CRI.StopContainer(t.Context(), &cri.StopContainerRequest{ContainerId: running.GetContainers()[0].GetId(), Timeout: 0})
	must(t, err)
}
