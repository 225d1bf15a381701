//go:build e2e

package apiserver_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containernetworking/cni/pkg/types"
	"github.com/vishvananda/netlink"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// The main job: cnitool, bridge, the example conflist and a kubelet's credential.
func TestPodPingsItsGatewayFromTheWinningPool(t *testing.T) {
	cp := sharedCluster(t)
	cp.Kubectl.Apply(t, nodeManifest("node-a", "app: video", "10.244.1.0/24", "fd00:244:0:1::/64")+
		poolManifest("web", "nodeSelector: app=web, priority: 20, subnets: [{cidr: 10.244.1.32/27}]")+
		poolManifest("video", `nodeSelector: app=video, priority: 10, subnets: [{cidr: 10.244.1.128/25}, {cidr: "fd00:244:0:1::a:0/112"}]`)+
		poolManifest("everyone", "priority: 5, subnets: [{cidr: 10.244.1.64/26}]"))
	awaitPools(t, cp, 3)

	example, err := os.ReadFile(binaries.Source(t, "conf/cni/bridge.conflist"))
	must(t, err)
	confDir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(confDir, "pods.conflist"), []byte(strings.NewReplacer(
		"/etc/kubernetes/kubelet.conf", cp.KubeletKubeconfig(t, "node-a"),
		// These two need iptables.
		`"ipMasq": true`, `"ipMasq": false`,
		",\n    "+`{"type": "portmap", "capabilities": {"portMappings": true}}`, "",
	).Replace(string(example))), 0o600))
	binaries.Path(t, "bridge")
	pod := nstest.NewNetNS(t)
	cnitool := func(verb string) []byte {
		t.Helper()
		cmd := exec.Command(binaries.Path(t, "cnitool"), verb, "pods", pod.Path)
		cmd.Env = []string{"NETCONFPATH=" + confDir, "CNI_PATH=" + filepath.Dir(binaries.Path(t, binaries.Plugin))}
		cmd.Stderr = t.Output()
		out, err := cmd.Output()
		must(t, err)
		return out
	}
	t.Cleanup(func() { removeDefaultNetwork(t) })

	var result struct {
		IPs []struct {
			Address netip.Prefix
			Gateway netip.Addr
		}
	}
	must(t, json.Unmarshal(cnitool("add"), &result))
	if len(result.IPs) != 2 || result.IPs[0].Address.String() != "10.244.1.128/24" || result.IPs[1].Address.String() != "fd00:244:0:1::a:0/64" {
		t.Fatalf("got %v, want the first addresses of the pool video", result.IPs)
	}
	for _, ip := range result.IPs {
		must(t, pod.Ping(ip.Gateway))
	}
	cnitool("check")

	const addressFile = defaultDataDir + "/pods/10.244.1.128"
	_, err = os.Stat(addressFile)
	must(t, err)
	cnitool("del")
	if _, err := os.Stat(addressFile); !os.IsNotExist(err) {
		t.Errorf("the address is still held after DEL (%v)", err)
	}
}

// defaultDataDir is the sandbox's own.
const defaultDataDir = "/var/lib/cni/networks"

// removeDefaultNetwork leaves the sandbox as later tests expect it.
func removeDefaultNetwork(t *testing.T) {
	t.Helper()
	must(t, os.RemoveAll(defaultDataDir))
	must(t, netlink.LinkDel(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "cni0"}}))
}

// awaitPools waits for the API server's cache, from which the plugin lists pools.
func awaitPools(t *testing.T, cp *controlplane.ControlPlane, count int) {
	t.Helper()
	await.Until(t, "the cached list of pools", func() error {
		out, err := cp.Kubectl.Try("get", "--raw=/apis/ippool-ipam.io/v1alpha1/ippools?resourceVersion=0")
		var list struct{ Items []struct{} }
		if err == nil {
			err = json.Unmarshal([]byte(out), &list)
		}
		if err == nil && len(list.Items) != count {
			err = fmt.Errorf("it has %d pools, want %d", len(list.Items), count)
		}
		return err
	})
}

func TestHostnameIsNotTheNodeName(t *testing.T) {
	cp := sharedCluster(t)
	cp.Kubectl.Apply(t, nodeManifest("node-a", "", "10.244.1.0/24"))
	hostname, err := os.Hostname()
	must(t, err)
	admin, kubelet := cp.AdminKubeconfig(t), cp.KubeletKubeconfig(t, "node-b")

	wantRefusal(t, newPlugin(t, admin, t.TempDir()), "a", types.ErrTryAgainLater, fmt.Sprintf("%q (the hostname)", strings.ToLower(hostname)), "ipam.nodeName")
	wantRefusal(t, newPlugin(t, kubelet, t.TempDir()), "a", types.ErrTryAgainLater, `"node-b" (from the kubelet's certificate)`, "ipam.nodeName")
	wantRefusal(t, newPlugin(t, kubelet, t.TempDir(), `"nodeName": "node-a"`), "a", types.ErrTryAgainLater,
		`403 Forbidden for Node "node-a" (from ipam.nodeName)`, `belongs to Node "node-b"`)
	wantRefusal(t, newPlugin(t, cp.UserKubeconfig(t, "nobody"), t.TempDir(), `"nodeName": "node-a"`), "a", types.ErrTryAgainLater, "403", "get nodes")
	wantAdd(t, newPlugin(t, admin, t.TempDir(), `"nodeName": "node-a"`), "a", "10.244.1.17/24")
}

// The steps of an installation, in the order in which a newcomer might meet them.
func TestClusterWithoutTheCRDOrTheRole(t *testing.T) {
	cp := controlplane.Start(t)
	cp.Kubectl.Apply(t, nodeManifest("node-a", "", "10.244.1.0/24"))
	kubeconfig := cp.KubeletKubeconfig(t, "node-a")
	fresh := func(kubeconfig string) cnitest.Plugin {
		return newPlugin(t, kubeconfig, t.TempDir(), `"nodeName": "node-a"`, alwaysRead)
	}

	// Without the role the server says 403, and with it 404.
	served := fresh(kubeconfig)
	wantAdd(t, served, "a", "10.244.1.17/24")
	wantAdd(t, fresh(cp.AdminKubeconfig(t)), "a", "10.244.1.17/24")

	// Now there may be pools that the node cannot see, so it must not guess.
	cp.Kubectl.ApplySource(t, "conf/crds")
	cp.Kubectl.Apply(t, poolManifest("top", "priority: 1, subnets: [{cidr: 10.244.1.128/25}]"))
	awaitPools(t, cp, 1)
	wantRefusal(t, fresh(kubeconfig), "a", types.ErrTryAgainLater, "permission to list ippools.ippool-ipam.io", "conf/rbac")

	cp.Kubectl.ApplySource(t, "conf/rbac")
	await.Until(t, "the role", fresh(kubeconfig).Status)
	wantAdd(t, served, "b", "10.244.1.128/24")

	cp.StopAPIServer(t)
	wantAdd(t, served, "c", "10.244.1.129/24")
	must(t, served.Status())
	wantRefusal(t, fresh(kubeconfig), "a", types.ErrTryAgainLater, "connection refused")
}
