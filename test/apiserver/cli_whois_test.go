//go:build e2e

package apiserver_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report/whois"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

func TestCLIWhoisNamesAnyAddress(t *testing.T) {
	cp := sharedCluster(t)
	cp.Kubectl.Apply(t, nodeManifest("a", "", "10.244.1.0/24", "fd00:1::/64")+"status: {addresses: [{type: InternalIP, address: 192.168.7.5}]}\n"+
		poolManifest("video", "priority: -1, subnets: [{cidr: 10.50.0.0/24, nodeMaskSize: 26, exclude: [10.50.0.200]}]")+
		poolManifest("san", "networks: [storage], subnets: [{cidr: 192.168.7.0/24, nodeMaskSize: 28, gateway: 192.168.7.1}]")+
		poolManifest("db", "podSelector: app=db, priority: 30, retain: 168h, subnets: [{cidr: 10.60.0.0/24}]"))
	k, admin := newKubeletStandIn(t, cp), newOperator(t, cp.AdminKubeconfig(t))
	awaitPools(t, cp, 3)
	node, err := k.client.Node(t.Context(), "a")
	must(t, err)
	for pool, cidr := range map[string]string{"video": "10.50.0.0/26", "san": "192.168.7.16/28"} {
		must(t, k.client.CreateBlock(t.Context(), cluster.Block{CIDR: netip.MustParsePrefix(cidr), Node: "a", NodeUID: node.UID, Pool: pool}))
	}
	k.addPod(t, podSketch{namespace: "store", name: "web", spec: "nodeName: a", status: "podIPs: [{ip: 10.244.1.17}, {ip: 'fd00:1::101'}]",
		annotations: `k8s.v1.cni.cncf.io/network-status: '[{"name": "pods", "ips": ["10.244.1.17"]}, {"name": "store/storage", "interface": "net1", "ips": ["192.168.7.20", "FD00:7:0::20"]}]'`})
	k.addPod(t, podSketch{namespace: "store", name: "job", spec: "nodeName: a", status: "phase: Succeeded, podIPs: [{ip: 10.244.1.17}]"})
	k.retain(t, "10.60.0.2/32", "store/db-0", "a")
	k.retain(t, "10.60.0.3/32", "store/db-1", "")

	for addr, pattern := range map[string]string{
		"10.244.1.17":      `^10.244.1.17 is held by pod store/web on node a, from pool default\.\nIt is`,
		"FD00:1:0::101":    `^fd00:1::101 is held by pod store/web on node a, from pool default`,
		"10.244.1.17:443":  `^10.244.1.17 is held by pod store/web`,
		"[fd00:1::101]:80": `^fd00:1::101 is held by pod store/web`,
		"192.168.7.20":     `held by pod store/web on node a, from pool san, as net1 on network store/storage`,
		"fd00:7::20":       `held by pod store/web on node a, as net1 on network store/storage`,
		"10.50.0.9":        `^\S+ is free.*in pool video, within 10.50.0.0/26 of node a.*warning: node/a: `,
		"10.50.0.70":       `^\S+ is free.*in pool video, and on no node`,
		"10.60.0.9":        `^\S+ is free.*in pool db, and on no node`,
		"10.50.0.200":      `pool video, but no new pod gets it`,
		"10.244.1.255":     `10.244.1.0/24 of node a, but no new pod gets it`,
		"10.244.1.1":       `is the gateway of 10.244.1.0/24 of node a`,
		"10.50.0.1":        `is the gateway of 10.50.0.0/26 of node a`,
		"192.168.7.1":      `is the gateway of a subnet of pool san`,
		"192.168.7.5":      `is an address of Node a`,
		"10.96.0.10":       `is in the service subnet`,
		"10.60.0.2":        `held by pod store/db-0 on node a, from pool db.*no Pod shows the address`,
		"10.60.0.3":        `attached to no node, and pool db keeps it for store/db-1 until 2`,
		"::ffff:10.9.9.9":  `^10.9.9.9 is in no pool`,
	} {
		admin.wantText(t, 0, pattern, "whois", addr)
	}
	admin.wantText(t, 0, "^192.168.7.20\tstore/web\n:", "__complete", "whois", "192.")
}

// addAgents gives each node a running agent pod named logs-of-NODE.
func (k kubeletStandIn) addAgents(t *testing.T, nodes ...string) {
	t.Helper()
	for _, node := range nodes {
		k.addPod(t, podSketch{namespace: "kube-system", name: "logs-of-" + node, spec: "nodeName: " + node,
			labels: "app.kubernetes.io/name: ippool-ipam, app.kubernetes.io/component: agent",
			status: "containerStatuses: [{name: agent, state: {running: {}}}]"})
	}
}

// The plugins are real. The proxy serves their logs as agents that have just started would.
func TestCLIWhoisFollowsARetainedAddress(t *testing.T) {
	const addr = "10.60.0.2"
	s := newTestbed(t, nodeManifest("a", "", "10.244.1.0/24")+nodeManifest("b", "", "10.244.2.0/24")+
		poolManifest("db", "priority: 10, retain: 1h, subnets: [{cidr: 10.60.0.0/30}]"))
	k, admin := newKubeletStandIn(t, s.ControlPlane), newOperator(t, s.proxy.AdminKubeconfig(t))
	k.addAgents(t, "a", "b")
	awaitPools(t, s.ControlPlane, 1)
	logs := t.TempDir()
	now := func() string { return time.Now().Format(time.RFC3339Nano) }
	start := func(node string) (cnitest.Plugin, cnitest.Pod) {
		plugin := newPlugin(t, s.KubeletKubeconfig(t, node), t.TempDir(), `"podSubnet": "10.244.0.0/16"`, fmt.Sprintf(`"logFile": "%s/logs-of-%s"`, logs, node))
		uid := k.addPod(t, podSketch{namespace: "store", name: "db-0", spec: "nodeName: " + node, status: "podIPs: [{ip: " + addr + "}]"})
		pod := cnitest.Pod{ID: node}.Named("store", "db-0", uid)
		_, err := plugin.Add(pod)
		must(t, err)
		return plugin, pod
	}

	plugin, pod := start("a")
	onA := now()
	must(t, plugin.Del(pod))
	s.Kubectl.Run(t, "delete", "pod", "-n", "store", "db-0", "--force", "--wait=false")
	between := now()
	start("b")
	onB := now()

	announcement := fmt.Sprintf(`{"time":%q,"msg":%q}`, now(), lease.Repeating)
	s.proxy.Inject(func(r controlplane.Request) controlplane.Fault {
		if path.Base(r.Path) != "log" {
			return nil
		}
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			log, err := os.ReadFile(filepath.Join(logs, path.Base(path.Dir(r.Path))))
			if err != nil {
				t.Error(err)
			}
			_, _ = w.Write(append(log, announcement...))
		}
	})
	admin.wantText(t, 0, `was held by pod store/db-0 on node a, from pool db.*attached to node b.* released +a +db .* b +db `, "whois", addr, "--at", onA)
	admin.wantText(t, 1, `no telling .*node/a: its log .* may have gaps`, "whois", addr, "--at", between)
	if rep := reportOf[whois.Report](t, admin, 0, "", "whois", addr, "--at", onB); len(rep.Holders) != 1 || rep.Holders[0].Node != "b" || len(rep.Asked) != 1 {
		t.Errorf("after the move it asked %q, and found %+v", rep.Asked, rep.Holders)
	}
}

// The plugin and the agent of node a are real. The proxy serves the agent's
// output in place of a kubelet.
func TestCLIWhoisReadsTheAgentsLogs(t *testing.T) {
	cp := sharedCluster(t)
	h, flags := newAgentNode(t, cp, cp.Endpoint, cp.URL, `"podSubnet": "10.244.0.0/16"`)
	cp.Kubectl.Apply(t, nodeManifest("b", "", "10.244.2.0/24")+nodeManifest("windows", "kubernetes.io/os: windows")+
		poolManifest("video", "namespaces: [video], priority: 1, subnets: [{cidr: 10.50.0.0/24, nodeMaskSize: 26}]"))
	k := newKubeletStandIn(t, cp)
	k.addAgents(t, "a", "b")
	awaitPools(t, cp, 1)
	proxy := cp.StartProxy(t)
	admin := newOperator(t, proxy.AdminKubeconfig(t))
	now := func() string { return time.Now().Format(time.RFC3339Nano) }
	visit := func(namespace, name string) (addr, during string) {
		pod := cnitest.Pod{ID: fmt.Sprintf("%x", name)}.Named(namespace, name, "uid")
		result, err := h.plugin(t).Add(pod)
		must(t, err)
		defer func() { must(t, h.plugin(t).Del(pod)) }()
		return netip.MustParsePrefix(result.String()).Addr().String(), now()
	}

	// One pod comes and goes before the agent starts, and one while it runs.
	inBlock, early := visit("video", "early")
	cp.Kubectl.Run(t, "delete", "ippool", "video")
	agent := h.startAgent(t, append(flags, "--sweep-interval=10ms")...)
	await.Until(t, "the block to be returned", func() error {
		blocks, err := k.client.Blocks(t.Context(), kube.Consistent)
		if len(blocks) > 0 {
			return fmt.Errorf("there are %v", blocks)
		}
		return err
	})
	inPodCIDR, late := visit("store", "late\u202e\"")
	agent.Daemon.Await(t, func() error {
		if log := agent.Log(t); strings.Count(log, `"msg":"released"`) != 2 || !strings.Contains(log, lease.Repeating) {
			return errors.New("it has not repeated both releases")
		}
		return nil
	})
	output := agent.Log(t)

	proxy.Inject(func(r controlplane.Request) controlplane.Fault {
		switch {
		case path.Base(r.Path) != "log":
			return nil
		case strings.Contains(r.Path, "logs-of-b"):
			return controlplane.Refuse(http.StatusServiceUnavailable)
		}
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = io.WriteString(w, output) }
	})
	ask := func(status int, addr, at string, asked ...string) whois.Report {
		t.Helper()
		rep := reportOf[whois.Report](t, admin, status, "", "whois", addr, "--at", at)
		if !slices.Equal(rep.Asked, asked) {
			t.Errorf("for %s at %s it asked %q, want %q", addr, at, rep.Asked, asked)
		}
		return rep
	}

	if got := ask(0, inBlock, early, "a", "b").Holders; len(got) != 1 || got[0].Pod != "early" || got[0].Pool != "video" || got[0].Node != "a" || got[0].Ended != lease.Released {
		t.Errorf("the holders in the returned block are %+v", got)
	}
	if got := ask(0, inPodCIDR, late, "a").Holders; len(got) != 1 || got[0].Pod != "late\u202e\"" || got[0].Pool != "default" {
		t.Errorf("the holders in the podCIDR are %+v", got)
	}
	admin.wantText(t, 0, `^\S+ is free.* released +a +default +pods +pod store/late\\u202e"\n$`, "whois", inPodCIDR)
	wantFindings(t, ask(1, inBlock, "now", "a", "b").Findings, "error no-history node/b")
	admin.wantText(t, 1, "no telling .*node/a: its log reaches back only to", "whois", inPodCIDR, "--at", "1h")
	await.Until(t, "the Node to be a second old", func() error {
		if out, _, _ := admin.run("", "whois", inPodCIDR, "--at", "now"); !strings.Contains(string(out), "no pod on node a had") {
			return errors.New(string(out))
		}
		return nil
	})

	cp.Kubectl.Apply(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: whois-without-logs}, rules: [
  {apiGroups: ["", ippool-ipam.io], resources: [pods, nodes, ippools, ipblocks], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: whois-without-logs},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: whois-without-logs}, subjects: [{kind: User, name: whois-viewer}]}`)
	viewer := newOperator(t, cp.UserKubeconfig(t, "whois-viewer"))
	await.Until(t, "the role to take effect", func() error {
		_, err := controlplane.NewKubectl(t, viewer.kubeconfig).Try("get", "nodes")
		return err
	})
	refused := reportOf[whois.Report](t, viewer, 1, "", "whois", inBlock, "--at", early).Findings
	if wantFindings(t, refused, "error no-history "); !strings.Contains(refused[0].Message, "get pods/log") {
		t.Errorf("without the permission it says %q", refused[0].Message)
	}
}
