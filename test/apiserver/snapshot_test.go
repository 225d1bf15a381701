//go:build e2e

package apiserver_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/containernetworking/cni/pkg/types"
	"github.com/gofrs/flock"

	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

// These share one snapshot, so a test ages it by choosing between them.
const (
	alwaysRead = `"resyncPeriod": "0s"`
	seldomRead = `"resyncPeriod": "1h"`
)

const (
	getNodeA  = "GET /api/v1/nodes/node-a"
	listPools = "GET /apis/ippool-ipam.io/v1alpha1/ippools?resourceVersion=0"
	// Where no pool has blocks, only a node's first refresh lists them.
	listBlocksOfA = "GET /apis/ippool-ipam.io/v1alpha1/ipblocks?labelSelector=ippool-ipam.io%2Fnode%3Dnode-a&resourceVersion=0"
)

// A proxiedNode is node-a, whose kubelet's credential leads through a proxy.
type proxiedNode struct {
	cp                  *controlplane.ControlPlane
	proxy               *controlplane.Proxy
	kubeconfig, dataDir string
}

func newProxiedNode(t *testing.T, podCIDRs ...string) proxiedNode {
	t.Helper()
	cp := sharedCluster(t)
	cp.Kubectl.Apply(t, nodeManifest("node-a", "", podCIDRs...))
	awaitPools(t, cp, 0)
	proxy := cp.StartProxy(t)
	return proxiedNode{cp, proxy, proxy.KubeletKubeconfig(t, "node-a"), t.TempDir()}
}

func (n proxiedNode) plugin(t *testing.T, keys ...string) cnitest.Plugin {
	t.Helper()
	return newPlugin(t, n.kubeconfig, n.dataDir, keys...)
}

// wantRequests checks the requests since it was last called.
func (n proxiedNode) wantRequests(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, r := range n.proxy.TakeRequests() {
		got = append(got, r.String())
	}
	if !slices.Equal(got, want) {
		t.Errorf("got requests %q, want %q", got, want)
	}
}

func TestOnlyAddAndAFailingStatusMakeRequests(t *testing.T) {
	n := newProxiedNode(t, "10.244.1.0/24")
	always, a := n.plugin(t, alwaysRead), cnitest.Pod{ID: "a"}

	must(t, always.Status())
	n.wantRequests(t, getNodeA, listPools, listBlocksOfA)
	wantAdd(t, n.plugin(t, seldomRead), "a", "10.244.1.17/24")
	wantAdd(t, n.plugin(t, seldomRead).With("name", "second"), "a", "10.244.1.18/24")
	n.wantRequests(t)
	wantAdd(t, always, "b", "10.244.1.19/24")
	n.wantRequests(t, getNodeA, listPools)

	must(t, errors.Join(always.Status(), always.Check(a), always.GC(a), always.Del(a)))
	n.wantRequests(t)
}

func TestBurstCausesOneRefresh(t *testing.T) {
	n := newProxiedNode(t, "10.244.1.0/24")
	plugin := n.plugin(t, seldomRead, `"timeout": "5m"`)
	errs := make([]error, 30)
	var calls sync.WaitGroup
	for i := range errs {
		calls.Go(func() { _, errs[i] = plugin.Add(cnitest.Pod{ID: strconv.Itoa(i)}) })
	}
	calls.Wait()
	must(t, errors.Join(errs...))
	n.wantRequests(t, getNodeA, listPools, listBlocksOfA)
}

func TestNodeWithoutBlocksAsksForThemUntilItHasAnAnswer(t *testing.T) {
	n := newProxiedNode(t, "10.244.1.0/24")
	for status, next := range map[int][]string{
		http.StatusForbidden:           {getNodeA, listPools},
		http.StatusInternalServerError: {getNodeA, listPools, listBlocksOfA},
	} {
		n.dataDir = t.TempDir()
		n.proxy.Inject(func(r controlplane.Request) controlplane.Fault {
			if r.String() == listBlocksOfA {
				return controlplane.Refuse(status)
			}
			return nil
		})
		wantAdd(t, n.plugin(t, alwaysRead), "a", "10.244.1.17/24")
		n.proxy.TakeRequests()
		wantAdd(t, n.plugin(t, alwaysRead), "b", "10.244.1.18/24")
		n.wantRequests(t, next...)
	}
}

func TestNoRequestIsMadeUnderTheAllocationLock(t *testing.T) {
	n := newProxiedNode(t, "10.244.1.0/30")
	plugin := n.plugin(t, seldomRead, `"podSubnet": "10.244.1.0/24"`)
	wantAdd(t, plugin, "a", "10.244.1.2/30")
	n.cp.Kubectl.Apply(t, poolManifest("more", "priority: -1, subnets: [{cidr: 10.50.0.0/28, nodeMaskSize: 28}]"))
	awaitPools(t, n.cp, 1)

	n.proxy.TakeRequests()
	n.proxy.Inject(func(r controlplane.Request) controlplane.Fault {
		for _, dir := range []string{"_node", "pods"} {
			lock := flock.New(filepath.Join(n.dataDir, dir, "lock"), flock.SetFlag(os.O_RDONLY))
			if free, err := lock.TryLock(); !free {
				t.Errorf("%v came while %s was locked (%v)", r, lock.Path(), err)
			}
			lock.Close()
		}
		return nil
	})
	// This ADD finds the podCIDR full under the lock, then refreshes, then claims.
	wantAdd(t, plugin, "b", "10.50.0.2/28")
	if requests := n.proxy.TakeRequests(); !slices.ContainsFunc(requests, func(r controlplane.Request) bool { return r.Method == http.MethodPost }) {
		t.Errorf("there is no claim among %v", requests)
	}
}

func TestNoPodCIDRYet(t *testing.T) {
	n := newProxiedNode(t)
	plugin := n.plugin(t, seldomRead)
	wantRefusal(t, plugin, "a", types.ErrTryAgainLater, `"node-a" has no podCIDR yet`, "--allocate-node-cidrs")
	cnitest.WantError(t, plugin.Status(), types.ErrPluginNotAvailable, "no podCIDR yet")

	n.cp.Kubectl.Apply(t, nodeManifest("node-a", "", "10.244.1.0/24"))
	n.proxy.InjectAll(controlplane.Refuse(http.StatusUnauthorized))
	wantRefusal(t, plugin, "a", types.ErrTryAgainLater, "cached copy", "401")
	cnitest.WantError(t, plugin.Status(), types.ErrPluginNotAvailable, "cached copy", "401")

	n.proxy.InjectAll(nil)
	wantAdd(t, plugin, "a", "10.244.1.17/24")
	must(t, plugin.Status())
}

func TestAddReadsAfreshOnceBeforeItFails(t *testing.T) {
	n := newProxiedNode(t, "10.244.1.0/30")
	wantAdd(t, n.plugin(t, seldomRead), "a", "10.244.1.2/30")
	n.wantRequests(t, getNodeA, listPools, listBlocksOfA)
	for _, period := range []string{seldomRead, alwaysRead} {
		wantRefusal(t, n.plugin(t, period), "b", errcode.Exhausted)
		n.wantRequests(t, getNodeA, listPools)
	}
}

func TestDeletedPoolStopsServing(t *testing.T) {
	n := newProxiedNode(t, "10.244.1.0/24")
	n.cp.Kubectl.Apply(t, poolManifest("p", "priority: 1, subnets: [{cidr: 10.244.1.128/25}]"))
	awaitPools(t, n.cp, 1)
	wantAdd(t, n.plugin(t, seldomRead), "a", "10.244.1.128/24")
	n.cp.Kubectl.Run(t, "delete", "ippools.ippool-ipam.io", "p")
	awaitPools(t, n.cp, 0)

	wantAdd(t, n.plugin(t, seldomRead), "early", "10.244.1.129/24")
	plugin := n.plugin(t, `"resyncPeriod": "1ms"`)
	wantAdd(t, plugin, "b", "10.244.1.17/24")
	must(t, errors.Join(plugin.Check(cnitest.Pod{ID: "a"}), plugin.Del(cnitest.Pod{ID: "a"})))
}

func TestMissingNodeIsAnAnswerNotAnOutage(t *testing.T) {
	n := newProxiedNode(t, "10.244.1.0/24")
	plugin := n.plugin(t, alwaysRead)
	wantAdd(t, plugin, "a", "10.244.1.17/24")
	n.cp.Kubectl.Run(t, "delete", "node", "node-a")
	wantRefusal(t, plugin, "b", types.ErrTryAgainLater, `"node-a"`, "no such Node")

	n.proxy.InjectAll(controlplane.Refuse(http.StatusServiceUnavailable))
	wantRefusal(t, n.plugin(t, seldomRead), "b", types.ErrTryAgainLater, "cannot read the Node and its pools", "503")
	cnitest.WantError(t, plugin.Status(), types.ErrPluginNotAvailable)
	wantAdd(t, plugin, "a", "10.244.1.17/24")

	n.proxy.InjectAll(nil)
	n.cp.Kubectl.Apply(t, nodeManifest("node-a", "", "10.244.2.0/24"))
	wantAdd(t, plugin, "b", "10.244.2.17/24")
}

func TestSnapshotServesThroughRefusals(t *testing.T) {
	n := newProxiedNode(t, "10.244.1.0/24")
	// A 404 that is not about the Node comes from something in front of the server.
	for _, status := range []int{401, 403, 404, 429, 500, 503} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			n.dataDir = t.TempDir()
			plugin := n.plugin(t, alwaysRead)
			n.proxy.InjectAll(controlplane.Refuse(status))
			wantRefusal(t, plugin, "a", types.ErrTryAgainLater, fmt.Sprint(status, " ", http.StatusText(status)))

			n.proxy.InjectAll(nil)
			wantAdd(t, plugin, "a", "10.244.1.17/24")
			n.proxy.InjectAll(controlplane.Refuse(status))
			n.proxy.TakeRequests()
			wantAdd(t, plugin, "b", "10.244.1.18/24")
			n.wantRequests(t, getNodeA)
		})
	}
}

func TestSnapshotServesWithinMaxStaleAndItsOwnBoot(t *testing.T) {
	n := newProxiedNode(t, "10.244.1.0/24")
	wantAdd(t, n.plugin(t), "a", "10.244.1.17/24")
	n.proxy.InjectAll(controlplane.Refuse(http.StatusServiceUnavailable))

	impatient := n.plugin(t, alwaysRead, `"maxStale": "1ms"`)
	wantRefusal(t, impatient, "b", types.ErrTryAgainLater, "maxStale (1ms)", "503")
	must(t, impatient.Status())
	wantAdd(t, n.plugin(t, alwaysRead), "b", "10.244.1.18/24")

	rebooted := n.plugin(t, seldomRead)
	rebooted.Host.BootID = "00000000-0000-4000-8000-000000000001"
	wantRefusal(t, rebooted, "c", types.ErrTryAgainLater, "this boot")
}

func TestHungServerIsWaitedForOnce(t *testing.T) {
	n := newProxiedNode(t, "10.244.1.0/29")
	plugin := n.plugin(t, alwaysRead)
	wantAdd(t, plugin, "2", "10.244.1.2/29")
	n.proxy.InjectAll(controlplane.Hang)
	n.proxy.TakeRequests()

	for _, host := range []string{"3", "4", "5", "6"} {
		wantAdd(t, plugin, host, "10.244.1."+host+"/29")
	}
	n.wantRequests(t, getNodeA)

	// The server may only be slow, so a pod that has no address asks again.
	wantRefusal(t, n.plugin(t, alwaysRead, `"timeout": "2s"`), "full", errcode.Exhausted, "cached copy", "no answer from")
	n.wantRequests(t, getNodeA)

	wantRefusal(t, newPlugin(t, n.kubeconfig, t.TempDir(), `"timeout": "1s"`), "a", types.ErrTryAgainLater, "no answer from")
}

func TestExpiredOrRotatedCredentials(t *testing.T) {
	n := newProxiedNode(t, "10.244.1.0/24")
	tokenFile := filepath.Join(t.TempDir(), "token")
	useToken := func(token string) { must(t, os.WriteFile(tokenFile, []byte(token+"\n"), 0o600)) }
	agentToken := func() string {
		return n.cp.Kubectl.Run(t, "create", "token", "--namespace=kube-system", "ippool-ipam-agent")
	}
	n.kubeconfig = n.proxy.TokenFileKubeconfig(t, tokenFile)
	plugin := n.plugin(t, alwaysRead, `"nodeName": "node-a"`)

	useToken(agentToken())
	await.Until(t, "the token", plugin.Status)
	n.cp.Kubectl.Apply(t, poolManifest("p", "priority: 1, subnets: [{cidr: 10.244.1.128/25}]"))
	awaitPools(t, n.cp, 1)

	useToken("expired")
	wantAdd(t, plugin, "a", "10.244.1.17/24")
	n.proxy.InjectAll(controlplane.Refuse(http.StatusForbidden))
	wantAdd(t, plugin, "b", "10.244.1.18/24")
	n.proxy.InjectAll(controlplane.Hang)
	wantAdd(t, plugin, "c", "10.244.1.19/24")

	n.proxy.TakeRequests()
	a := cnitest.Pod{ID: "a"}
	must(t, errors.Join(plugin.Check(a), plugin.GC(a), plugin.Del(a)))
	n.wantRequests(t)

	// The pause that follows a hang does not hold a new credential back.
	n.proxy.InjectAll(nil)
	useToken(agentToken())
	wantAdd(t, plugin, "d", "10.244.1.128/24")
}
