//go:build e2e

package apiserver_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/containernetworking/cni/pkg/types"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

const (
	firstBoot  = "00000000-0000-4000-8000-00000000000a"
	secondBoot = "00000000-0000-4000-8000-00000000000b"
)

func postBootID(t *testing.T, cp *controlplane.ControlPlane, node, id string) {
	t.Helper()
	cp.Kubectl.Run(t, "patch", "node", node, "--subresource=status", "--type=merge", "-p", fmt.Sprintf(`{"status": {"nodeInfo": {"bootID": %q}}}`, id))
}

func TestNoExtraBlockServesOnceTheNodesTokenIsRefused(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "", "10.244.1.0/24")+
		poolManifest("team", `priority: 1, namespaces: [team], subnets: [{cidr: 10.50.0.0/28, nodeMaskSize: 28}]`))
	awaitPools(t, s.ControlPlane, 1)
	token := s.Kubectl.Run(t, "create", "token", "--namespace=kube-system", "ippool-ipam-agent", "--bound-object-kind=Node", "--bound-object-name=a")
	kubeconfig, dataDir := s.proxy.TokenKubeconfig(t, token), t.TempDir()
	keys := []string{`"nodeName": "a"`, `"podSubnet": "10.244.0.0/16"`}
	always, seldom := newPlugin(t, kubeconfig, dataDir, append(keys, alwaysRead)...), newPlugin(t, kubeconfig, dataDir, append(keys, seldomRead)...)
	teamPod := func(id string) cnitest.Pod { return cnitest.Pod{ID: id}.Named("team", id, id) }
	_, err := always.Add(teamPod("first"))
	must(t, err)

	// The server takes a token for some seconds more, and meanwhile says that the Node is gone.
	s.Kubectl.Run(t, "delete", "node", "a")
	probe := newPlugin(t, kubeconfig, t.TempDir(), keys...)
	await.Until(t, "the token to be refused", func() error { return wantMention(probe.Status(), "401") })

	_, err = always.Add(teamPod("second"))
	cnitest.WantError(t, err, types.ErrTryAgainLater, `Node "a" or the ServiceAccount kube-system/ippool-ipam-agent has been deleted`, "ippoolctl uninstall")
	wantAdd(t, always, "ordinary", "10.244.1.17/24")

	s.proxy.InjectAll(controlplane.Refuse(http.StatusServiceUnavailable))
	for _, plugin := range []cnitest.Plugin{always, seldom} {
		_, err = plugin.Add(teamPod("third"))
		cnitest.WantError(t, err, types.ErrTryAgainLater, "503")
	}
}

func TestExtraBlocksServeThroughAny401ButARevokedTokens(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "")+blocksOfFive)
	a := s.claimant(t, "a", alwaysFresh...)
	block := a.blockOf(t, "first")
	s.proxy.InjectAll(controlplane.Refuse(http.StatusUnauthorized))
	if got := a.blockOf(t, "second"); got != block {
		t.Errorf("got an address in %s, want %s", got, block)
	}
}

func TestClonedDiskGivesNoAddress(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "", "10.244.1.0/30")+nodeManifest("clone", "", "10.244.2.0/24")+
		poolManifest("more", `priority: -1, subnets: [{cidr: 10.50.0.0/28, nodeMaskSize: 28}]`))
	awaitPools(t, s.ControlPlane, 1)
	postBootID(t, s.ControlPlane, "a", firstBoot)
	original := s.claimant(t, "a", alwaysFresh...)
	original.Host.BootID = firstBoot
	wantAdd(t, original.Plugin, "p", "10.244.1.2/30")
	wantAdd(t, original.Plugin, "q", "10.50.0.2/28")

	dataDir := t.TempDir()
	must(t, os.CopyFS(dataDir, os.DirFS(original.dataDir)))
	clone := newPlugin(t, original.kubeconfig, dataDir, alwaysFresh...)
	clone.Host.BootID = secondBoot
	for _, id := range []string{"new", "p"} {
		wantRefusal(t, clone, id, types.ErrTryAgainLater, `Node "a" reports another boot ID`, "cloned", "ippoolctl install --node-name")
	}
	s.proxy.InjectAll(controlplane.Refuse(http.StatusServiceUnavailable))
	wantRefusal(t, clone, "new", types.ErrTryAgainLater, "cloned")
	s.proxy.InjectAll(nil)

	postBootID(t, s.ControlPlane, "clone", secondBoot)
	itself := newPlugin(t, s.proxy.KubeletKubeconfig(t, "clone"), dataDir, alwaysFresh...)
	itself.Host.BootID = secondBoot
	wantAdd(t, itself, "new", "10.244.2.17/24")
	s.wantBlocks(t, "a", netip.MustParsePrefix("10.50.0.0/28"))
	wantAdd(t, original.Plugin, "r", "10.50.0.3/28")
}

func TestRebootedNodeGivesAddressesOnceItsKubeletReports(t *testing.T) {
	n := newProxiedNode(t, "10.244.1.0/24")
	postBootID(t, n.cp, "node-a", firstBoot)
	plugin := n.plugin(t, seldomRead)
	plugin.Host.BootID = secondBoot
	wantRefusal(t, plugin, "a", types.ErrTryAgainLater, "after a reboot this passes by itself")
	must(t, plugin.Status())

	postBootID(t, n.cp, "node-a", secondBoot)
	wantAdd(t, plugin, "a", "10.244.1.17/24")
}

func wantMention(err error, text string) error {
	if err == nil || !strings.Contains(err.Error(), text) {
		return fmt.Errorf("got %v, want an error with %q", err, text) //nolint:errorlint // It may be nil.
	}
	return nil
}
