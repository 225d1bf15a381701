package cluster

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
)

const podManifest = `apiVersion: v1
kind: Pod
metadata: {name: %q}
spec:
  nodeSelector: {kubernetes.io/hostname: %q}
  containers: [{name: idle, image: %q, imagePullPolicy: Never}]
`

// A Pod is a running busybox in the default namespace.
type Pod struct {
	Name  string
	Addrs []netip.Addr

	cluster *Cluster
}

// RunPod has a pod scheduled to the node and waits until it runs.
func (c *Cluster) RunPod(t testing.TB, name string, node *Node) Pod {
	t.Helper()
	c.CreatePod(t, name, node)
	return c.AwaitPod(t, name)
}

// CreatePod is [Cluster.RunPod] without the wait.
func (c *Cluster) CreatePod(t testing.TB, name string, node *Node) {
	t.Helper()
	c.Kubectl.Apply(t, fmt.Sprintf(podManifest, name, node.Name, BusyboxImage))
}

// AwaitPod waits until a pod runs, and shows its events if it does not.
func (c *Cluster) AwaitPod(t testing.TB, name string) Pod {
	t.Helper()
	if _, err := c.Kubectl.Try("wait", "pod", name, "--for=condition=Ready", "--timeout="+await.Timeout.String()); err != nil {
		t.Fatalf("%v\n%s", err, c.Kubectl.Run(t, "describe", "pod", name))
	}
	pod := Pod{Name: name, cluster: c}
	for addr := range strings.FieldsSeq(c.Kubectl.Run(t, "get", "pod", name, "-o", "jsonpath={.status.podIPs[*].ip}")) {
		pod.Addrs = append(pod.Addrs, netip.MustParseAddr(addr))
	}
	return pod
}

// Exec runs a command in the pod and returns its trimmed output.
func (p Pod) Exec(argv ...string) (string, error) {
	return p.cluster.Kubectl.Try(append([]string{"exec", p.Name, "--"}, argv...)...)
}

// Ping waits for dst to answer the pod. Like [nstest.NetNS.Ping], it asks more than once.
func (p Pod) Ping(dst netip.Addr) error {
	_, err := p.Exec("sh", "-c", `for try in 1 2 3 4 5 6; do ping -c 1 -W 1 "$0" && exit; sleep 0.5; done; exit 1`, dst.String())
	return err
}
