package main

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
)

const network = "demo"

const nodeManifest = `apiVersion: v1
kind: Node
metadata:
  name: node-1
  labels: {%s}
spec:
  podCIDRs: [10.244.1.0/24]
`

const poolManifest = `apiVersion: ippool-ipam.io/v1alpha1
kind: IPPool
metadata:
  name: video
spec:
  nodeSelector: app=video
  priority: 10
  subnets:
  - cidr: 10.244.1.128/25
`

// A node is a directory with a network's configuration, manifests and state.
type node struct{ dir string }

func (n node) manifests() string { return filepath.Join(n.dir, "cluster.yaml") }
func (n node) dataDir() string   { return filepath.Join(n.dir, "data") }

func (n node) ipam() string {
	return fmt.Sprintf(`{"type": "ippool-ipam", "manifests": %q, "dataDir": %q}`, n.manifests(), n.dataDir())
}

func (n node) setLabels(labels string) error {
	return os.WriteFile(n.manifests(), fmt.Appendf(nil, nodeManifest+"---\n"+poolManifest, labels), 0o600)
}

// held returns the addresses in use, each of which has a file as with host-local.
func (n node) held() ([]netip.Addr, error) {
	entries, err := os.ReadDir(filepath.Join(n.dataDir(), network))
	var addrs []netip.Addr
	for _, e := range entries {
		if ip, notAddress := netip.ParseAddr(e.Name()); notAddress == nil {
			addrs = append(addrs, ip)
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return addrs, err
}
