//go:build e2e

package upgrade_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

// The scenarios share an API server, and each has a node of its own. The nodes
// get their state under the first release's CRDs and roles, and then today's are applied.
func TestNodeOfTheFirstRelease(t *testing.T) {
	scenarios := []struct {
		name string
		run  func(*testing.T, *node)
	}{
		{"leases stay whole", leasesStayWhole},
		{"blocks stay held", blocksStayHeld},
		{"the snapshot serves during an outage", snapshotServes},
		{"uninstall undoes the old install", uninstallUndoes},
		{"the first release carries on after an upgrade", firstReleaseCarriesOn},
		{"no JSON field is lost", nodeJSONIsKept},
		{"no metric or count is lost", metricsAreKept},
	}
	first, _ := builds(t)
	cp := controlplane.Start(t)
	cp.Kubectl.Run(t, "apply", "-k", filepath.Join(first.source, "conf/deploy"))
	awaitCache(t, cp)
	apply(t, cp, videoPool)
	var nodes []*node
	for i := range scenarios {
		nodes = append(nodes, newNode(t, cp, i+1))
	}
	cp.Kubectl.ApplySource(t, "conf/deploy")
	awaitCache(t, cp)
	for i, scenario := range scenarios {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(t, nodes[i]) })
	}
	t.Run("claims of both releases race", func(t *testing.T) { claimsOfBothReleasesRace(t, cp) })
}

func leasesStayWhole(t *testing.T, n *node) {
	// The address files alone would pass CHECK, but only the store knows pods and pools.
	leases := func(b build) surface {
		s := surface{}
		for _, p := range n.pods {
			report := b.run(t, 0, "leases", "--conf", n.confDir, "--address", p.result.Addrs()[0].String(), "-o", "json")
			walkJSON(t, report, func(path string, value any) {
				if text, ok := value.(string); ok {
					s.add("%s: %s is %s", p.ID, path, text)
				}
			})
		}
		return s
	}
	must(t, leases(n.first).keptBy(leases(n.today)))
	n.checkPods(t, n.today)

	n.start(t, n.today, "web", webRoom-oldWebPods)
	n.wantFullPodCIDR(t, n.today)
	n.stop(t, n.today, "web", oldWebPods)
	n.start(t, n.today, "web", oldWebPods)
	n.wantFullPodCIDR(t, n.today)
	n.checkPods(t, n.today)
}

func blocksStayHeld(t *testing.T, n *node) {
	n.keepsBlocks(t, func() {
		n.start(t, n.today, "video", videoRoom-oldVideoPods)
		n.stop(t, n.today, "video", 2)
		n.start(t, n.today, "video", 2)
	})
	held := len(n.blocks(t))
	n.start(t, n.today, "video", 1)
	if got := n.blocks(t); len(got) != held+1 {
		t.Errorf("%d full blocks grew to %v, want one more", held, got)
	}
}

// Today's build has never reached the API server, so it knows the pools, the
// podCIDRs and the blocks from the first release's files alone.
func snapshotServes(t *testing.T, n *node) {
	n.beginOutage()
	n.start(t, n.today, "web", webRoom-oldWebPods)
	n.start(t, n.today, "video", videoRoom-oldVideoPods)
	must(t, n.plugin(t, n.today).Status())
}

func uninstallUndoes(t *testing.T, n *node) {
	remembered := n.plugin(t, n.today) // A runtime keeps the ADD's configuration for the DEL.
	n.uninstall(t, n.today)
	if got := readFile(t, n.conflist()); got != n.hostLocal {
		t.Fatalf("the conflist came back as:\n%s", got)
	}
	hostLocal := build{name: "host-local", plugin: binaries.Path(t, "host-local")}
	old := n.pods
	n.start(t, hostLocal, "web", webRoom-oldWebPods)

	for _, p := range old {
		must(t, remembered.Del(p.Pod))
	}
	n.uninstall(t, n.today)
	for dir, want := range map[string]string{n.confDir: "[- 10-pods.conflist]", n.binDir: "[- ptp]"} {
		left, err := os.ReadDir(dir)
		must(t, err)
		if got := fmt.Sprint(left); got != want {
			t.Errorf("%s holds %s, want %s", dir, got, want)
		}
	}
}

func firstReleaseCarriesOn(t *testing.T, n *node) {
	n.install(t, n.today)
	n.stop(t, n.today, "web", 1)
	n.start(t, n.today, "web", 2)
	n.start(t, n.today, "video", videoRoom-oldVideoPods+1) // The last needs a new block.

	n.checkPods(t, n.first)
	n.beginOutage()
	n.start(t, n.first, "video", 1)
	n.proxy.InjectAll(nil)
	n.keepsBlocks(t, func() {
		n.start(t, n.first, "video", 3)
		n.start(t, n.first, "web", 1)
	})
	n.wantFullPodCIDR(t, n.first)
	n.stop(t, n.first, "web", webRoom)
	for range 2 {
		n.start(t, n.first, "web", 1)
		n.start(t, n.today, "web", 1)
	}
	n.checkPods(t, n.first)
	n.checkPods(t, n.today)

	n.uninstall(t, n.first)
	if got := readFile(t, n.conflist()); got != n.hostLocal {
		t.Errorf("the first release's uninstall left the conflist as:\n%s", got)
	}
}
