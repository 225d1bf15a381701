//go:build e2e

package apiserver_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

// The parts of node a's podCIDR that pools give.
var (
	ordinaryPart = netip.MustParsePrefix("10.244.1.0/25")
	pciPart      = netip.MustParsePrefix("10.244.1.128/26")
	egressPart   = netip.MustParsePrefix("10.244.1.192/26")

	pciPool    = poolManifest("pci", "namespaceSelector: tier=pci, priority: 10, subnets: [{cidr: 10.244.1.128/26}]")
	egressPool = poolManifest("egress", "namespaceSelector: tier=pci, podSelector: role=egress, priority: 20, subnets: [{cidr: 10.244.1.192/26}]")
)

// A labelBed is a cluster of its own, as Namespaces cannot be deleted without
// controllers. It has the Node a, and the namespaces shop (tier=pci) and blog.
type labelBed struct {
	*controlplane.ControlPlane
	proxy *controlplane.Proxy
}

func newLabelBed(t *testing.T) labelBed {
	t.Helper()
	cp := controlplane.Start(t)
	cp.Kubectl.ApplySource(t, "conf/crds")
	cp.Kubectl.ApplySource(t, "conf/rbac")
	cp.Kubectl.Apply(t, nodeManifest("a", "", "10.244.1.0/24")+
		namespaceManifest("shop", "tier: pci")+namespaceManifest("blog", "")+namespaceManifest("kube-system", ""))
	return labelBed{cp, cp.StartProxy(t)}
}

func namespaceManifest(name, labels string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s, labels: {%[2]s}}}\n"+
		"---\n{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %[1]s, name: default}}\n", name, labels)
}

// setPools replaces the cluster's pools.
func (s labelBed) setPools(t *testing.T, pools ...string) {
	t.Helper()
	s.Kubectl.Run(t, "delete", "ippools.ippool-ipam.io", "--all")
	awaitPools(t, s.ControlPlane, 0)
	if len(pools) > 0 {
		s.Kubectl.Apply(t, strings.Join(pools, ""))
		awaitPools(t, s.ControlPlane, len(pools))
	}
}

// plugin returns node a's plugin, with a new dataDir, a kubelet's credential and a snapshot that lasts an hour.
func (s labelBed) plugin(t *testing.T, keys ...string) cnitest.Plugin {
	t.Helper()
	plugin := newPlugin(t, s.proxy.KubeletKubeconfig(t, "a"), t.TempDir(), append(keys, `"resyncPeriod": "1h"`)...)
	await.Until(t, "a snapshot", plugin.Status)
	t.Cleanup(func() { s.proxy.InjectAll(nil) })
	s.proxy.TakeRequests()
	return plugin
}

// createPod makes a Pod on node a, with more metadata as in `labels: {role: egress}`.
func (s labelBed) createPod(t *testing.T, namespace, name, metadata string) cnitest.Pod {
	t.Helper()
	uid, err := s.Kubectl.Pipe(fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, spec: {nodeName: a, containers: [{name: main, image: none}]}, metadata: {namespace: %s, name: %s, %s}}",
		namespace, name, metadata), "create", "-f", "-", "-o", "jsonpath={.metadata.uid}")
	must(t, err)
	return cnitest.Pod{ID: uid}.Named(namespace, name, uid)
}

// wantRequests checks the paths that the plugin has asked for since the last check.
func (s labelBed) wantRequests(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, r := range s.proxy.TakeRequests() {
		got = append(got, strings.TrimPrefix(r.Path, "/api/v1/namespaces/"))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("requests (-want +got):\n%s", diff)
	}
}

// wantIn checks where a new sandbox of a pod gets its address, and deletes it.
func wantIn(t *testing.T, plugin cnitest.Plugin, pod cnitest.Pod, want netip.Prefix) {
	t.Helper()
	result, err := plugin.Add(pod)
	must(t, err)
	if got := result.Addrs()[0]; !want.Contains(got) {
		t.Errorf("%v got %s, want an address in %s", pod.Args, got, want)
	}
	must(t, plugin.Del(pod))
}
