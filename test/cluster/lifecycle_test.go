//go:build e2e

package cluster_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cluster"
)

const (
	switchedConflist = cluster.CNIConfDir + "/10-pods.conflist"
	createdConflist  = cluster.CNIConfDir + "/90-ippool-ipam.conflist"

	oldVersion, newVersion = "v0.0.1", "v0.0.2"
)

// A life is a cluster from before the install until after the uninstall. The
// scenarios share it, and each leaves it fit for the next.
type life struct {
	*cluster.Cluster
	runtime cluster.Runtime
	// bridged starts out on bridge and host-local, and bare with no network.
	bridged, bare *cluster.Node
	// hostLocal is bridged's conflist as it was at first.
	hostLocal string
	pods      map[string]cluster.Pod
}

func TestLifeOfACluster(t *testing.T) {
	images := []string{cluster.ProductArchive(t, oldVersion), cluster.ProductArchive(t, newVersion)}
	cluster.ForEachRuntime(t, func(t *testing.T, runtime cluster.Runtime) {
		c := cluster.Start(t, cluster.Options{Runtime: runtime})
		l := &life{Cluster: c, runtime: runtime, bridged: c.Nodes[0], bare: c.Nodes[1], pods: map[string]cluster.Pod{}}
		for _, node := range c.Nodes {
			// The old one comes last, and so is "latest".
			node.ImportImage(t, images[1])
			node.ImportImage(t, images[0])
			c.RouteOutside(t, node, c.PodCIDRs(t, node)...)
		}
		l.bare.InstallPlugin(t, "portmap")
		c.Kubectl.Run(t, "-n", "kube-system", "create", "configmap", "kubeadm-config",
			"--from-literal=ClusterConfiguration=kind: ClusterConfiguration\nnetworking: {podSubnet: '"+cluster.PodSubnet+"'}")
		cidrs := c.PodCIDRs(t, l.bridged)
		writeHostLocalConflist(t, l.bridged, runtime, cidrs[0], cidrs[1])
		l.hostLocal = l.bridged.ReadFile(t, switchedConflist)
		keepPinging(t, c.Outside, l.run(t, "veteran", l.bridged).Addrs[0])

		for _, scenario := range []struct {
			name string
			run  func(*testing.T)
		}{
			{"install", l.install},
			{"an overwritten conflist is switched again", l.overwritten},
			{"upgrade", l.upgrade},
			{"pods reach each other across nodes", l.crossNodes},
			{"a label moves new pods to the video pool", l.video},
			{"a DaemonSet gets its offset", l.offset},
			{"exhaustion shows in the pod's events", l.exhaustion},
			{"outages", l.outages},
			{"uninstall", l.uninstall},
		} {
			if !t.Run(scenario.name, scenario.run) {
				return
			}
		}
	})
}

// run starts a pod, and checks that no other that is running has its addresses.
func (l *life) run(t *testing.T, name string, node *cluster.Node) cluster.Pod {
	t.Helper()
	pod := l.RunPod(t, name, node)
	l.wantUnique(t, pod.Addrs)
	l.pods[name] = pod
	return pod
}

func (l *life) wantUnique(t *testing.T, addrs []netip.Addr) {
	t.Helper()
	for _, other := range l.pods {
		if slices.ContainsFunc(addrs, func(a netip.Addr) bool { return slices.Contains(other.Addrs, a) }) {
			t.Fatalf("%v were handed out while pod %s has %v", addrs, other.Name, other.Addrs)
		}
	}
}

// remove returns once the pods' sandboxes are stopped, which takes a DEL that succeeds.
func (l *life) remove(t *testing.T, names ...string) {
	t.Helper()
	l.Kubectl.Run(t, append([]string{"delete", "pod", "--timeout=" + await.Timeout.String()}, names...)...)
	for _, name := range names {
		delete(l.pods, name)
	}
}

func (l *life) install(t *testing.T) {
	deploy(t, l.Cluster, binaries.Source(t, "conf/deploy"))
	l.AwaitReady(t)

	for node, file := range map[*cluster.Node]string{l.bridged: switchedConflist, l.bare: createdConflist} {
		conflist := node.ReadFile(t, file)
		for _, want := range []string{`"nodeName": "` + node.Name + `"`, `"podSubnet": "` + cluster.PodSubnet, `"serviceSubnet": "10.96.0.0/16`} {
			if !strings.Contains(conflist, want) {
				t.Errorf("%s on %s lacks %s:\n%s", file, node.Name, want, conflist)
			}
		}
		must(t, within(l.run(t, "first-on-"+node.Name, node).Addrs, l.PodCIDRs(t, node)))
		agentOf(node).Await(t, `ippool_ipam_build_info{version="`+oldVersion+`"}`, 1)
	}
	agentOf(l.bridged).Await(t, `ippool_ipam_addresses_used{family="IPv4",pool="default"}`, 2)
	agentOf(l.bare).Await(t, `ippool_ipam_addresses_used{family="IPv6",pool="default"}`, 1)
}

// upgrade also turns routes on, and moves the new network to the runtime's CNI version.
func (l *life) upgrade(t *testing.T) {
	before := l.bridged.ReadFile(t, switchedConflist)
	deploy(t, l.Cluster, overlay(t, "conf/deploy/routes", `
images: [{name: ippool-ipam, newTag: `+newVersion+`}]
patches:
- target: {kind: DaemonSet}
  patch: |
    - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: --cni-version=`+l.runtime.CNIVersion+`}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --sweep-interval=1s}
`))
	for _, node := range l.Nodes {
		agentOf(node).Await(t, `ippool_ipam_build_info{version="`+newVersion+`"}`, 1)
		if about := node.Run(t, "sh", "-c", pluginPath+" 2>&1"); !strings.Contains(about, newVersion) {
			t.Errorf("the plugin on %s says %q, want version %s", node.Name, about, newVersion)
		}
	}
	if after := l.bridged.ReadFile(t, switchedConflist); after != before {
		t.Errorf("the upgrade changed the conflist from\n%s\nto\n%s", before, after)
	}
	if conflist := l.bare.ReadFile(t, createdConflist); !strings.Contains(conflist, `"cniVersion": "`+l.runtime.CNIVersion) {
		t.Errorf("the new network is not on CNI %s:\n%s", l.runtime.CNIVersion, conflist)
	}
}

func (l *life) overwritten(t *testing.T) {
	switched := l.bridged.ReadFile(t, switchedConflist)
	l.bridged.WriteFile(t, switchedConflist, l.hostLocal)
	await.Until(t, "the agent to switch the network again", func() error {
		if got := l.bridged.ReadFile(t, switchedConflist); got != switched {
			return errors.New(got)
		}
		return nil
	})
}

func (l *life) uninstall(t *testing.T) {
	deploy(t, l.Cluster, binaries.Source(t, "conf/deploy/uninstall"))
	l.Kubectl.Run(t, "delete", "-k", binaries.Source(t, "conf/deploy"))
	if got := l.bridged.ReadFile(t, switchedConflist); got != l.hostLocal {
		t.Errorf("the conflist is not what it was:\n%s", got)
	}

	for node, network := range map[*cluster.Node]string{l.bridged: "pods", l.bare: "ippool"} {
		if _, err := os.Stat(node.Path(cluster.CNIConfDir + "/ippool-ipam.d")); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the credentials are still on %s: %v", node.Name, err)
		}
		last := l.run(t, "last-on-"+node.Name, node)
		must(t, within(last.Addrs, l.PodCIDRs(t, node)))

		first := l.pods["first-on-"+node.Name]
		must(t, l.pods["veteran"].Ping(first.Addrs[0]))
		l.remove(t, first.Name)
		await.Until(t, "host-local to free the plugin's addresses", func() error {
			if got := recorded(t, node, network); slices.Contains(got, first.Addrs[0]) || !slices.Contains(got, last.Addrs[0]) {
				return fmt.Errorf("%s has %v on record", node.Name, got)
			}
			return nil
		})

		if _, err := os.Stat(node.Path(pluginPath)); err != nil {
			t.Errorf("the program did not stay for its pods: %v", err)
		}
		node.InstallPlugin(t, binaries.Ctl)
		out := node.Run(t, cluster.CNIBinDir+"/"+binaries.Ctl, "uninstall")
		if _, err := os.Stat(node.Path(pluginPath)); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the program outlived its pods and a second uninstall: %v\n%s", err, out)
		}
	}
}
