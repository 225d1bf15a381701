//go:build e2e

package cluster_test

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/test/internal/cluster"
)

// Only this keeps a test node's kubelet and containerd from changing the host's files.
func TestNodeSeesTheHostsRootReadOnly(t *testing.T) {
	node := cluster.StartNode(t, "solo", cluster.Containerd2)
	if err := unix.Access(node.Path("/"), unix.W_OK); !errors.Is(err, unix.EROFS) {
		t.Errorf("the host's root file system is not read-only on the node: %v", err)
	}
}

func writeHostLocalConflist(t testing.TB, node *cluster.Node, runtime cluster.Runtime, ipv4, ipv6 netip.Prefix) {
	t.Helper()
	node.WriteFile(t, cluster.CNIConfDir+"/10-pods.conflist", fmt.Sprintf(`{
		"cniVersion": %q, "name": "pods",
		"plugins": [{"type": "bridge", "isDefaultGateway": true, "ipam": {
			"type": "host-local",
			"ranges": [[{"subnet": %q}], [{"subnet": %q}]]
		}}]
	}`, runtime.CNIVersion, ipv4, ipv6))
}
