package cluster

import (
	"errors"
	"fmt"
	"os"
	"path"
	"testing"

	"github.com/containernetworking/plugins/pkg/ip"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
	"github.com/ippool-ipam/ippool-ipam/test/internal/daemon"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// Where a node's runtime looks for CNI plugins and their configuration.
const (
	CNIBinDir  = "/opt/cni/bin"
	CNIConfDir = "/etc/cni/net.d"
)

const (
	containerdSocket     = "/run/containerd/containerd.sock"
	containerdConfigFile = "/etc/containerd/config.toml"
)

// Version 2 is the one format that both releases read.
const containerdConfig = `version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + BusyboxImage + `"
# Lowering a score takes CAP_SYS_RESOURCE, which CI machines may withhold.
restrict_oom_score_adj = true
disable_apparmor = true
`

// A Node is a machine that runs containerd, and kubelet if it is in a [Cluster].
// It starts with [BusyboxImage] and the stock CNI plugins, but no conflist.
type Node struct {
	*Machine

	// Addrs are the node's addresses in a cluster.
	Addrs nstest.Addrs

	CRI                 cri.RuntimeServiceClient
	Containerd, Kubelet *daemon.Daemon
}

// StartNode starts a node that belongs to no cluster, to be driven through CRI.
func StartNode(t testing.TB, name string, runtime Runtime) *Node {
	t.Helper()
	nstest.Require(t)
	containerd := runtime.containerd(t)
	n := &Node{Machine: boot(t, name, containerd, binaries.Installed(t, "runc"))}
	if err := n.NetNS.Do(func() error { return errors.Join(ip.EnableIP4Forward(), ip.EnableIP6Forward()) }); err != nil {
		t.Fatal(err)
	}
	for _, plugin := range []string{"loopback", "bridge", "ptp", "macvlan", "host-local"} {
		n.InstallPlugin(t, plugin)
	}
	n.WriteFile(t, containerdConfigFile, containerdConfig)
	n.Containerd = n.StartDaemon(t, containerd)
	n.CRI = dialCRI(t, n.Path(containerdSocket))
	n.awaitContainerd(t)
	n.ImportImage(t, busyboxArchive(t))
	return n
}

// InstallPlugin builds a program of package binaries into [CNIBinDir].
func (n *Node) InstallPlugin(t testing.TB, name string) {
	t.Helper()
	if err := binaries.Copy(n.Path(path.Join(CNIBinDir, name)), binaries.Path(t, name)); err != nil {
		t.Fatal(err)
	}
}

// ImportImage loads an OCI archive from under TMPDIR, such as [ProductArchive].
func (n *Node) ImportImage(t testing.TB, archive string) {
	t.Helper()
	n.Run(t, "ctr", "--namespace=k8s.io", "images", "import", archive)
}

func (n *Node) awaitContainerd(t testing.TB) {
	t.Helper()
	n.Containerd.Await(t, func() error {
		_, err := n.CRI.Status(t.Context(), &cri.StatusRequest{})
		return err
	})
}

// StaticPodDir is where a kubelet looks for static pods.
const StaticPodDir = "/etc/kubernetes/manifests"

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://%s
authentication:
  x509:
    clientCAFile: %s
staticPodPath: ` + StaticPodDir + `
# Take the machine as it is.
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volume-plugins
# However full its disk, keep the pods, and the images, which cannot be pulled.
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 1Mi
`

// KubeletKubeconfig is where a node keeps its kubelet's credential, as under kubeadm.
const KubeletKubeconfig = "/etc/kubernetes/kubelet.conf"

func (n *Node) startKubelet(t testing.TB, cp *controlplane.ControlPlane) {
	t.Helper()
	const configFile = "/var/lib/kubelet/config.yaml"
	kubeconfig, err := os.ReadFile(cp.KubeletKubeconfig(t, n.Name))
	if err != nil {
		t.Fatal(err)
	}
	n.WriteFile(t, StaticPodDir+"/.keep", "") // A kubelet watches only a directory that exists.
	n.WriteFile(t, KubeletKubeconfig, string(kubeconfig))
	n.WriteFile(t, configFile, fmt.Sprintf(kubeletConfig, containerdSocket, cp.CAFile))
	n.Kubelet = n.StartDaemon(t, binaries.Installed(t, "kubelet"),
		"--config="+configFile,
		"--kubeconfig="+KubeletKubeconfig,
		fmt.Sprintf("--node-ip=%s,%s", n.Addrs.IPv4, n.Addrs.IPv6),
	)
}
