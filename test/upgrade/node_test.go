//go:build e2e

package upgrade_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/containernetworking/cni/libcni"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

// Pods of the namespace "web" get addresses from the podCIDRs, and those of
// "video" from extra blocks. An IPv4 podCIDR or block has room for five.
const (
	videoPool = `{apiVersion: ippool-ipam.io/v1alpha1, kind: IPPool, metadata: {name: video}, spec: {
  priority: 1, namespaces: [video], nodeSelector: video!=off,
  subnets: [{cidr: 10.50.0.0/20, nodeMaskSize: 29}, {cidr: "fd00:50::/56", nodeMaskSize: 64}]}}`

	oldWebPods, webRoom     = 3, 5
	oldVideoPods, videoRoom = 7, 10

	codeExhausted = 100
)

// A node is a machine that the first release was installed on, as its DaemonSet
// would do it. Both builds can be run on its files.
type node struct {
	first, today build
	kubectl      controlplane.Kubectl
	// proxy carries all of the node's requests.
	proxy *controlplane.Proxy

	name                     string
	binDir, confDir, dataDir string
	// asPod are the flags that give a command the agent's service account.
	asPod []string
	// hostLocal is the conflist as it was before the install.
	hostLocal string

	// pods are those that are running, oldest first.
	pods    []pod
	started int
}

type pod struct {
	cnitest.Pod
	namespace string
	result    cnitest.Result
}

// newNode installs the first release, and makes every kind of state with it:
// leases in both families, extra blocks, a snapshot, a failure and a reclaimed lease.
func newNode(t *testing.T, cp *controlplane.ControlPlane, index int) *node {
	t.Helper()
	root := t.TempDir()
	n := &node{
		kubectl: cp.Kubectl, proxy: cp.StartProxy(t), name: fmt.Sprint("node-", index),
		binDir: root + "/bin", confDir: root + "/net.d", dataDir: root + "/data",
	}
	n.first, n.today = builds(t)
	ipv4, ipv6 := fmt.Sprintf("10.244.%d.0/29", index), fmt.Sprintf("fd00:244:0:%d::/64", index)
	cp.Kubectl.Apply(t, fmt.Sprintf(`
apiVersion: v1
kind: Node
metadata: {name: %[1]s}
spec: {podCIDRs: [%[2]q, %[3]q]}
---
apiVersion: v1
kind: Pod
metadata: {namespace: kube-system, name: agent-%[1]s}
spec: {nodeName: %[1]s, serviceAccountName: ippool-ipam-agent, containers: [{name: agent, image: none}]}
`, n.name, ipv4, ipv6))
	writeFile(t, root+"/account/ca.crt", readFile(t, cp.CAFile))
	writeFile(t, root+"/account/token", cp.Kubectl.Run(t, "-n", "kube-system", "create", "token", "ippool-ipam-agent",
		"--bound-object-kind=Pod", "--bound-object-name=agent-"+n.name))
	n.asPod = []string{"--server", n.proxy.URL, "--service-account-dir", root + "/account"}

	n.hostLocal = fmt.Sprintf(`{"cniVersion": "1.1.0", "name": "pods", "plugins": [{"type": "ptp",
	"ipam": {"type": "host-local", "dataDir": %q, "ranges": [[{"subnet": %q}], [{"subnet": %q}]]}}]}`, n.dataDir, ipv4, ipv6)
	writeFile(t, n.conflist(), n.hostLocal)
	must(t, os.Mkdir(n.binDir, 0o755))
	must(t, binaries.Copy(filepath.Join(n.binDir, "ptp"), binaries.Path(t, "ptp")))
	n.install(t, n.first)

	n.start(t, n.first, "web", oldWebPods)
	n.start(t, n.first, "video", oldVideoPods)
	n.failAnAdd(t, n.first)
	n.loseAPod(t, n.first)
	n.first.run(t, 0, "gc", "--conf", n.confDir)
	return n
}

func (n *node) conflist() string { return filepath.Join(n.confDir, "10-pods.conflist") }

// install sets resyncPeriod to 0s, so that no test has to wait for a snapshot to age.
func (n *node) install(t *testing.T, b build, flags ...string) []byte {
	t.Helper()
	return b.run(t, 0, slices.Concat([]string{
		"install", "--bin-dir", n.binDir, "--conf-dir", n.confDir, "--plugin", b.plugin, "--node-name", n.name, "--wait=1m",
		"--set", "podSubnet=10.244.0.0/16,fd00:244::/56", "--set", "resyncPeriod=0s", "--set", "timeout=1m",
		// host-local has this key too, so only the install's record says that uninstall must drop it.
		"--set", `routes=[{"dst": "0.0.0.0/0"}]`,
	}, n.asPod, flags)...)
}

func (n *node) uninstall(t *testing.T, b build, flags ...string) []byte {
	t.Helper()
	return b.run(t, 0, append([]string{"uninstall", "--bin-dir", n.binDir, "--conf-dir", n.confDir}, flags...)...)
}

// plugin returns a build's plugin with the node's present configuration.
func (n *node) plugin(t *testing.T, b build) cnitest.Plugin {
	t.Helper()
	list, err := libcni.NetworkConfFromBytes([]byte(readFile(t, n.conflist())))
	must(t, err)
	return cnitest.Plugin{Path: b.plugin, Config: string(list.Plugins[0].Bytes)}.With("name", list.Name).With("cniVersion", list.CNIVersion)
}

func (n *node) newPod(t *testing.T, namespace string) pod {
	t.Helper()
	n.started++
	id := fmt.Sprint(namespace, "-", n.started)
	return pod{Pod: cnitest.NewPod(t, id).Named(namespace, id, "uid-"+id), namespace: namespace}
}

// start adds pods, and checks that each gets two addresses that no running pod has.
func (n *node) start(t *testing.T, b build, namespace string, count int) {
	t.Helper()
	for range count {
		p := n.newPod(t, namespace)
		var err error
		if p.result, err = n.plugin(t, b).Add(p.Pod); err != nil {
			t.Fatalf("%s: ADD %s: %v", b.name, p.ID, err)
		}
		addrs := p.result.Addrs()
		if len(addrs) != 2 || netip.MustParsePrefix("10.50.0.0/20").Contains(addrs[0]) != (namespace == "video") {
			t.Fatalf("%s gave %s the addresses %v, want one of each family from its namespace's pool", b.name, p.ID, addrs)
		}
		for _, other := range n.pods {
			if held := other.result.Addrs(); held[0] == addrs[0] || held[1] == addrs[1] {
				t.Fatalf("%s gave %s the addresses %v, while %s has %v", b.name, p.ID, addrs, other.ID, held)
			}
		}
		n.pods = append(n.pods, p)
	}
}

// stop deletes the oldest pods of a namespace.
func (n *node) stop(t *testing.T, b build, namespace string, count int) {
	t.Helper()
	for range count {
		i := slices.IndexFunc(n.pods, func(p pod) bool { return p.namespace == namespace })
		if err := n.plugin(t, b).Del(n.pods[i].Pod); err != nil {
			t.Fatalf("%s: DEL %s: %v", b.name, n.pods[i].ID, err)
		}
		n.pods = slices.Delete(n.pods, i, i+1)
	}
}

func (n *node) checkPods(t *testing.T, b build) {
	t.Helper()
	for _, p := range n.pods {
		if err := n.plugin(t, b).With("prevResult", p.result).Check(p.Pod); err != nil {
			t.Errorf("%s: CHECK %s: %v", b.name, p.ID, err)
		}
	}
}

func (n *node) wantFullPodCIDR(t *testing.T, b build) {
	t.Helper()
	_, err := n.plugin(t, b).Add(n.newPod(t, "web").Pod)
	cnitest.WantError(t, err, codeExhausted)
}

// failAnAdd asks for the address of a running pod, which is code 101.
func (n *node) failAnAdd(t *testing.T, b build) {
	t.Helper()
	p := n.newPod(t, "web")
	p.Args = append(p.Args, [2]string{"IP", n.pods[0].result.Addrs()[0].String()})
	_, err := n.plugin(t, b).Add(p.Pod)
	cnitest.WantError(t, err, 101)
}

// loseAPod leaves a dead lease.
func (n *node) loseAPod(t *testing.T, b build) {
	t.Helper()
	n.start(t, b, "web", 1)
	last := len(n.pods) - 1
	must(t, n.pods[last].NetNS.Destroy())
	n.pods = n.pods[:last]
}

// blocks lists the node's IPBlocks with their UIDs, which change if a block is claimed again.
func (n *node) blocks(t *testing.T) []string {
	t.Helper()
	return strings.Fields(n.kubectl.Run(t, "get", "ipblocks", "--field-selector=spec.node="+n.name,
		"-o", `jsonpath={range .items[*]}{.spec.cidr},{.metadata.uid} {end}`))
}

// keepsBlocks checks that the node neither claims nor returns a block while work runs.
func (n *node) keepsBlocks(t *testing.T, work func()) {
	t.Helper()
	before := n.blocks(t)
	n.proxy.TakeRequests()
	work()
	for _, r := range n.proxy.TakeRequests() {
		if strings.Contains(r.Path, "/ipblocks") && (r.Method == http.MethodPost || r.Method == http.MethodDelete) {
			t.Errorf("the node sent %v, although its blocks had room and pods", r)
		}
	}
	if after := n.blocks(t); len(before) < 3 || !slices.Equal(before, after) {
		t.Errorf("the node's blocks were %v and are %v, want the same three or more", before, after)
	}
}

func (n *node) beginOutage() {
	n.proxy.InjectAll(controlplane.Refuse(http.StatusServiceUnavailable))
}
