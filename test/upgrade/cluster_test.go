//go:build e2e

package upgrade_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

// The scenarios take turns with one API server, which has today's CRDs and roles.
func TestBothReleasesOnOneNode(t *testing.T) {
	cp := controlplane.Start(t)
	cp.Kubectl.ApplySource(t, "conf/crds")
	cp.Kubectl.ApplySource(t, "conf/rbac")
	for _, scenario := range []struct {
		name string
		run  func(*testing.T, *controlplane.ControlPlane)
	}{
		{"no snapshot opens a pool with a selector to every pod", selectorPoolStaysClosed},
		{"the first release leaves a retained address alone", retainedAddressIsLeftAlone},
		{"an upgrade separates two dataDirs that share a block", dataDirsStopSharingABlock},
	} {
		t.Run(scenario.name, func(t *testing.T) {
			cp.Kubectl.Run(t, "delete", "--all", "nodes,ippools,ipblocks")
			scenario.run(t, cp)
		})
	}
}

// apply returns once the plugin can see the objects.
func apply(t *testing.T, cp *controlplane.ControlPlane, manifests string) {
	t.Helper()
	cp.Kubectl.Apply(t, manifests)
	awaitCache(t, cp)
}

// awaitCache waits until the API server's cache, which the plugin reads, has every
// change to pools and blocks. The server answers 429 while it rebuilds that cache.
func awaitCache(t *testing.T, cp *controlplane.ControlPlane) {
	t.Helper()
	for _, resource := range []string{"ippools", "ipblocks"} {
		await.Until(t, "the cache of "+resource, func() error {
			latest, err := versions(cp, resource)
			if err != nil {
				return err
			}
			cached, err := versions(cp, resource+"?resourceVersion=0")
			if err == nil && !slices.Equal(cached, latest) {
				err = fmt.Errorf("it has the versions %v, want %v", cached, latest)
			}
			return err
		})
	}
}

// versions returns the resourceVersions of the objects in a list.
func versions(cp *controlplane.ControlPlane, path string) ([]string, error) {
	out, err := cp.Kubectl.Try("get", "--raw=/apis/ippool-ipam.io/v1alpha1/"+path)
	if err != nil {
		return nil, err
	}
	var list struct {
		Items []struct {
			Metadata struct{ ResourceVersion string }
		}
	}
	if err := json.Unmarshal([]byte(out), &list); err != nil {
		return nil, err
	}
	var all []string
	for _, item := range list.Items {
		all = append(all, item.Metadata.ResourceVersion)
	}
	slices.Sort(all)
	return all, nil
}

// pluginsOfNodeA returns both builds' plugins, with one dataDir and the same further ipam keys.
func pluginsOfNodeA(t *testing.T, server controlplane.Endpoint, keys string) (old, current cnitest.Plugin) {
	t.Helper()
	first, today := builds(t)
	dataDir := t.TempDir()
	keys = fmt.Sprintf(`"kubeconfig": %q, "nodeName": "a", "timeout": "1m", %s`, server.AdminKubeconfig(t), keys)
	return first.on("pods", dataDir, keys), today.on("pods", dataDir, keys)
}
