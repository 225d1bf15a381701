//go:build e2e

package apiserver_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containernetworking/cni/libcni"
	types100 "github.com/containernetworking/cni/pkg/types/100"

	"github.com/ippool-ipam/ippool-ipam/internal/bridge"
	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/install"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
	"github.com/ippool-ipam/ippool-ipam/test/internal/daemon"
	"github.com/ippool-ipam/ippool-ipam/test/internal/multus"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

const thinConflist = "00-multus.conflist"

// A multusNode is a node on ptp and host-local, with the test for its runtime.
// host-local's first address ends in .2, and the plugin's in .17.
type multusNode struct {
	hostTree
	cp   *controlplane.ControlPlane
	name string
	host multus.Host
	cni  *libcni.CNIConfig
	// subnet is the podCIDR without its last byte.
	subnet string
}

func newMultusNode(t *testing.T, cp *controlplane.ControlPlane, number int) multusNode {
	t.Helper()
	n := multusNode{cp: cp, name: fmt.Sprint("node", number), subnet: fmt.Sprintf("10.244.%d.", number)}
	cp.Kubectl.Apply(t, nodeManifest(n.name, "", n.subnet+"0/24"))
	n.hostTree = newHostTree(t, "--kubeconfig", cp.KubeletKubeconfig(t, n.name))
	for _, program := range []string{"ptp", "bridge", "portmap", "host-local"} {
		must(t, binaries.Copy(filepath.Join(n.binDir, program), binaries.Path(t, program)))
	}
	// Thick Multus leaves dataDir out of a DEL. The default one is the sandbox's own.
	n.dataDir = "/var/lib/cni/networks"
	t.Cleanup(func() { must(t, os.RemoveAll(n.dataDir)) })
	n.write(t, podsConflist, n.original())
	n.cni = libcni.NewCNIConfigWithCacheDir([]string{n.binDir}, t.TempDir(), nil)
	n.host = multus.Host{BinDir: n.binDir, ConfDir: n.confDir, Run: func(t testing.TB, argv ...string) *daemon.Daemon {
		d := daemon.New(t, "multus", argv...)
		d.Start(t)
		return d
	}}
	return n
}

func (n multusNode) original() string {
	return strings.ReplaceAll(n.hostLocal(), "10.244.1.", n.subnet)
}

// first returns the network that a runtime would use now.
func (n multusNode) first(t *testing.T) *libcni.NetworkConfigList {
	t.Helper()
	paths, err := conflist.Files(n.confDir)
	must(t, err)
	data, err := os.ReadFile(paths[0])
	must(t, err)
	if filepath.Ext(paths[0]) == ".conf" {
		data = fmt.Appendf(nil, `{"cniVersion": "0.3.1", "name": "multus-cni-network", "plugins": [%s]}`, data)
	}
	list, err := libcni.NetworkConfFromBytes(data)
	must(t, err)
	return list
}

// wantPod starts a pod with Multus's networks annotation, and checks the last
// byte of its address. It returns the pod's DEL.
func (n multusNode) wantPod(t *testing.T, name, networks string, want int) (del func()) {
	t.Helper()
	return n.wantPodWith(t, name, fmt.Sprintf("annotations: {%s: %q}", multus.NetworksAnnotation, networks), want)
}

// wantPodWith is wantPod for a pod with any metadata, as in `labels: {app: db}`.
func (n multusNode) wantPodWith(t *testing.T, name, metadata string, want int) (del func()) {
	t.Helper()
	name = n.name + "-" + name
	n.cp.Kubectl.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, %s}, spec: {nodeName: %s, containers: [{name: main, image: none}]}}`,
		name, metadata, n.name))
	pod := &libcni.RuntimeConf{ContainerID: name, NetNS: nstest.NewNetNS(t).Path, IfName: "eth0",
		Args: [][2]string{{"IgnoreUnknown", "1"}, {"K8S_POD_NAMESPACE", "default"}, {"K8S_POD_NAME", name}}}
	printed, err := n.cni.AddNetworkList(t.Context(), n.first(t), pod)
	must(t, err)
	result, err := types100.NewResultFromResult(printed)
	must(t, err)
	address := fmt.Sprint(n.subnet, want)
	if got := result.IPs[0].Address.IP.String(); got != address {
		t.Fatalf("pod %s got %s, want %s", name, got, address)
	}
	return func() {
		t.Helper()
		must(t, n.cni.DelNetworkList(t.Context(), n.first(t), pod))
		if held, _ := filepath.Glob(n.dataDir + "/*/" + address); len(held) > 0 {
			t.Fatalf("the DEL left %s", held)
		}
	}
}

// wantGone checks that the program is gone, and that Multus does not name it.
func (n multusNode) wantGone(t *testing.T) {
	t.Helper()
	if _, err := os.Stat(filepath.Join(n.binDir, binaries.Plugin)); err == nil {
		t.Error("the program is still there")
	}
	if first := string(n.first(t).Bytes); strings.Contains(first, `"ippool-ipam"`) {
		t.Errorf("the pods' network still names the plugin:\n%s", first)
	}
}

func TestMultus(t *testing.T) {
	cp := controlplane.Start(t)
	cp.Kubectl.ApplySource(t, "conf/deploy")
	cp.Kubectl.Run(t, "create", "serviceaccount", "default")
	account := multus.Register(t, cp)
	nodes := 0
	run := func(name string, test func(*testing.T, multusNode)) {
		nodes++
		t.Run(name, func(t *testing.T) { test(t, newMultusNode(t, cp, nodes)) })
	}

	for kind, start := range map[string]func(*testing.T, multusNode){
		"thin":  func(t *testing.T, n multusNode) { account.StartThin(t, n.host) },
		"thick": func(t *testing.T, n multusNode) { account.StartThick(t, n.host) },
	} {
		// Multus sends the DEL to the plugin that had the ADD, whatever its files say by then.
		uninstall := func(t *testing.T, n multusNode, hostLocalsNext int) {
			del := n.wantPod(t, "during", "", 17)
			wantPhrases(t, n.run(t, "uninstall"), "stays for the DEL")
			n.wantPod(t, "after", "", hostLocalsNext)
			del()
			n.run(t, "uninstall")
			n.wantGone(t)
		}
		run("install after "+kind, func(t *testing.T, n multusNode) {
			start(t, n)
			n.wantPod(t, "before", "", 2)
			n.run(t, "install")
			wantPhrases(t, n.run(t, "install"), "nothing to change")
			uninstall(t, n, 3)
		})
		run("labels and our annotations count under "+kind, func(t *testing.T, n multusNode) {
			cp.Kubectl.Apply(t, poolManifest("db", "podSelector: app=db, priority: 1, subnets: [{cidr: "+n.subnet+"128/25}]"))
			defer cp.Kubectl.Run(t, "delete", "ipp", "db")
			awaitPools(t, cp, 1)
			n.run(t, "install", "--set", `requestNamespaces=["default"]`)
			start(t, n)
			n.wantPodWith(t, "db", "labels: {app: db}", 128)
			n.wantPodWith(t, "fixed", `annotations: {ippool-ipam.io/offset: "10"}`, 10)
		})
		run("install before "+kind, func(t *testing.T, n multusNode) {
			n.run(t, "install")
			start(t, n)
			wantPhrases(t, n.run(t, "install"), "nothing to change")
			uninstall(t, n, 2)
		})
		run("an extra block shares a bridge behind "+kind, func(t *testing.T, n multusNode) {
			n.write(t, podsConflist, strings.Replace(n.original(), `"type": "ptp"`, fmt.Sprintf(`"type": "bridge", "bridge": %q, "isDefaultGateway": true`, n.name), 1))
			start(t, n)
			n.wantPod(t, "old", "", 2)
			n.run(t, "install", "--set", "podSubnet=10.244.0.0/16", "--set", "resyncPeriod=0s")
			podCIDR := n.subnet + "0/24"
			n.subnet = strings.Replace(n.subnet, "10.244.", "10.50.", 1)
			applyForNow(t, cp, poolManifest(n.name, fmt.Sprintf("priority: 1, subnets: [{cidr: %s0/26, nodeMaskSize: 26}]", n.subnet)))
			awaitPools(t, cp, 1)
			del := n.wantPod(t, "new", "", 2)
			if got, want := fmt.Sprint(bridge.Bridge(n.name).Subnets()), fmt.Sprintf("[%s %s0/26]", podCIDR, n.subnet); got != want {
				t.Errorf("the bridge has %s, want %s", got, want)
			}
			del()
		})
		run("uninstall keeps the network that it wrote for "+kind, func(t *testing.T, n multusNode) {
			must(t, os.Remove(filepath.Join(n.confDir, podsConflist)))
			n.run(t, "install")
			start(t, n)
			n.wantPod(t, "during", "", 17)()
			n.run(t, "uninstall")
			n.wantGone(t)
			n.wantPod(t, "after", "", 2)
		})
	}

	run("the agent switches a copy that was made while the provider had rewritten its file", func(t *testing.T, n multusNode) {
		n.run(t, "install")
		reconcile := func() []install.Change {
			report, err := install.Layout{ConfDir: n.confDir}.Reconcile(t.Context())
			must(t, err)
			return report.Changes
		}
		n.write(t, podsConflist, n.original())
		account.StartThin(t, n.host).Kill(t)
		stale := n.read(t, thinConflist)
		reconcile()
		n.wantPod(t, "a", "", 17)

		// Multus may also write its copy after the file has been switched.
		n.write(t, thinConflist, stale)
		reconcile()
		n.wantPod(t, "b", "", 18)

		n.write(t, podsConflist, strings.Replace(n.read(t, podsConflist), `"nodeName"`, `"nodeNam"`, 1))
		if changes := reconcile(); len(changes) > 0 {
			t.Errorf("a broken edit was passed on: %v", changes)
		}
	})

	run("a copy of another subnet is not taken for the file's", func(t *testing.T, n multusNode) {
		account.StartThin(t, n.host)
		n.write(t, podsConflist, strings.Replace(n.original(), "0/24", "0/25", 1))
		before := n.files(t)
		out, _ := n.try(t, "install")
		wantPhrases(t, out, "nothing was changed", "restart Multus's pod")
		n.wantBrief(t, out)
		n.wantUntouched(t, before)
	})

	run("an upgrade, the agent and uninstall after Multus has renamed the file", func(t *testing.T, n multusNode) {
		n.run(t, "install")
		d := account.StartThin(t, n.host, "--rename-conf-file")
		d.Await(t, func() error { _, err := os.Stat(filepath.Join(n.confDir, podsConflist+".old")); return err })
		must(t, os.WriteFile(filepath.Join(n.binDir, binaries.Plugin), []byte("an older release"), 0o755))
		wantPhrases(t, n.run(t, "install"), "replaced "+n.binDir, "keeps its settings", "--rename-conf-file")
		n.wantPod(t, "during", "", 17)()
		agent := n.startAgent(t)
		agent.awaitReady(t)
		agent.Kill(t)

		n.run(t, "uninstall")
		n.wantGone(t)
		n.wantPod(t, "after", "", 2)
	})

	run("a copy that cannot be reverted keeps the plugin", func(t *testing.T, n multusNode) {
		n.run(t, "install")
		account.StartThin(t, n.host)
		n.write(t, thinConflist, strings.Replace(n.read(t, thinConflist), `"name":"pods"`, `"name":"other"`, 1))
		wantPhrases(t, n.run(t, "uninstall"), "credentials stay", thinConflist, "restart Multus's pod")
		n.wantPod(t, "after", "", 17)
	})

	// attach defines a second network on the node's podCIDR.
	attach := func(t *testing.T, n multusNode, kubeconfig string) {
		cp.Kubectl.Apply(t, multus.Attachment("second", fmt.Sprintf(`{"cniVersion": "1.0.0", "type": "bridge", "bridge": %q, "capabilities": {"ips": true}, "ipam": %s}`,
			n.name, ipamObject(kubeconfig, n.dataDir, `"nodeName": "`+n.name+`"`))))
		account.StartThin(t, n.host)
	}

	run("uninstall names the NetworkAttachmentDefinitions that use the plugin", func(t *testing.T, n multusNode) {
		pod := agentAccount(t, cp, n.name)
		n.credentials = []string{"--server", pod.Server, "--service-account-dir", pod.Dir, "--node-name", n.name}
		n.run(t, "install")
		attach(t, n, install.Layout{ConfDir: n.confDir}.Kubeconfig())
		wantPhrases(t, n.run(t, "uninstall"), "credentials stay", `"default/second"`)
		n.wantPod(t, "after", "second", 2)()

		cp.Kubectl.Run(t, "delete", "net-attach-def", "second")
		wantPhrases(t, n.run(t, "uninstall"), "removed "+n.confDir+"/ippool-ipam.d")
		n.wantGone(t)
	})

	run("without the right to list them, it goes by their pods", func(t *testing.T, n multusNode) {
		n.run(t, "install")
		attach(t, n, n.credentials[1])
		out := n.run(t, "uninstall", "--dry-run")
		wantPhrases(t, out, "kubectl get net-attach-def", "may not list them")
		n.wantBrief(t, out)
		del := n.wantPod(t, "during", "second", 17)
		wantPhrases(t, n.run(t, "uninstall"), "credentials stay", "these networks of Multus", "\n  \"second\"\n")
		del()
		n.run(t, "uninstall")
		n.wantGone(t)
	})

	run("requests in Multus's annotation are not subject to requestNamespaces", func(t *testing.T, n multusNode) {
		n.run(t, "install")
		attach(t, n, n.credentials[1])
		for i, request := range []string{`"ips": ["%s/24"]`, `"cni-args": {"ips": ["%s"]}`} {
			address := fmt.Sprint(n.subnet, 5+i)
			n.wantPod(t, fmt.Sprint(i), `[{"name": "second", `+fmt.Sprintf(request, address)+`}]`, 17+i)
			if _, err := os.Stat(n.dataDir + "/second/" + address); err != nil {
				t.Errorf("%s was not honoured: %v", request, err)
			}
		}
	})
}

func TestStatusLeavesPodSubnetToTheAttachment(t *testing.T) {
	cp := sharedCluster(t)
	h := newKubeletTree(t, cp)
	h.write(t, podsConflist, `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": `+ipamObject(h.credentials[1], h.dataDir)+`}]}`)
	cp.Kubectl.ApplySource(t, "conf/pools/secondary-network.yaml")
	if out, err := exec.Command(binaries.Path(t, binaries.Ctl), "status", "--conf", h.confDir).CombinedOutput(); err != nil {
		t.Errorf("status: %v\n%s", err, out)
	}
}
