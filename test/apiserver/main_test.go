//go:build e2e

// Package apiserver_test runs the built programs against a real API server.
package apiserver_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

func TestMain(m *testing.M) { nstest.Main(m) }

var shared struct {
	once sync.Once
	cp   *controlplane.ControlPlane
}

// sharedCluster returns a control plane with conf/crds and conf/rbac, and
// deletes its Nodes, pools and blocks when the test ends. Tests take turns with
// it. One that changes anything else, or stops the server, starts its own.
func sharedCluster(t *testing.T) *controlplane.ControlPlane {
	t.Helper()
	nstest.Require(t)
	shared.once.Do(func() {
		cp := controlplane.Start(nstest.Lasting(t))
		cp.Kubectl.ApplySource(t, "conf/crds")
		cp.Kubectl.ApplySource(t, "conf/rbac")
		shared.cp = cp
	})
	if shared.cp == nil {
		t.Fatal("the shared control plane failed to start in an earlier test")
	}
	t.Cleanup(func() {
		shared.cp.Kubectl.Run(t, "delete", "--all", "nodes,ippools.ippool-ipam.io,ipblocks.ippool-ipam.io")
	})
	return shared.cp
}

// nodeManifest returns a Node, to be joined with other manifests by +. Labels
// are written as in `app: video, tier: gold`.
func nodeManifest(name, labels string, podCIDRs ...string) string {
	cidrs, _ := json.Marshal(podCIDRs) // Strings always encode.
	return fmt.Sprintf("---\napiVersion: v1\nkind: Node\nmetadata: {name: %s, labels: {%s}}\nspec: {podCIDRs: %s}\n", name, labels, cidrs)
}

// poolManifest returns an IPPool. Its spec is written as in `priority: 1, subnets: [{cidr: 10.0.0.0/24}]`.
func poolManifest(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: ippool-ipam.io/v1alpha1\nkind: IPPool\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
}

// ipamObject returns an ipam object with more keys, as in `"cooldown": "0s"`.
func ipamObject(kubeconfig, dataDir string, keys ...string) string {
	own := fmt.Sprintf(`"type": "ippool-ipam", "kubeconfig": %q, "dataDir": %q`, kubeconfig, dataDir)
	return "{" + strings.Join(append([]string{own}, keys...), ", ") + "}"
}

// newPlugin returns the plugin alone on the network "pods", with more ipam keys.
func newPlugin(t *testing.T, kubeconfig, dataDir string, keys ...string) cnitest.Plugin {
	t.Helper()
	return cnitest.NewPlugin(t, binaries.Plugin, `{"cniVersion": "1.1.0", "name": "pods", "ipam": `+ipamObject(kubeconfig, dataDir, keys...)+`}`)
}

// wantAdd checks the addresses that an ADD gives, as in "10.0.0.17/24 fd00::101/64".
func wantAdd(t *testing.T, plugin cnitest.Plugin, id, want string) {
	t.Helper()
	result, err := plugin.Add(cnitest.Pod{ID: id})
	if err != nil {
		t.Fatalf("ADD %s: %v", id, err)
	}
	if result.String() != want {
		t.Fatalf("ADD %s gave %s, want %s", id, result, want)
	}
}

// wantRefusal checks the code and the message with which an ADD fails.
func wantRefusal(t *testing.T, plugin cnitest.Plugin, id string, code uint, mentions ...string) {
	t.Helper()
	_, err := plugin.Add(cnitest.Pod{ID: id})
	cnitest.WantError(t, err, code, mentions...)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
