//go:build e2e

package upgrade_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

// claimsOfBothReleasesRace holds back one node's claim until another node has
// claimed an overlapping block. Only today's build labels its block.
func claimsOfBothReleasesRace(t *testing.T, cp *controlplane.ControlPlane) {
	first, today := builds(t)
	for i, race := range []struct {
		winner, loser         build
		winnerMask, loserMask int
	}{{first, today, 24, 26}, {first, today, 26, 24}, {today, first, 24, 26}, {today, first, 26, 24}} {
		claimant := func(b build, mask int, server controlplane.Endpoint) cnitest.Plugin {
			name := fmt.Sprintf("race-%d-%d", i, mask)
			// Both masks leave one block to choose.
			apply(t, cp, fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %[1]s, labels: {pool: %[1]s}}}
---
{apiVersion: ippool-ipam.io/v1alpha1, kind: IPPool, metadata: {name: %[1]s},
 spec: {nodeSelector: pool=%[1]s, subnets: [{cidr: 10.70.%[2]d.0/%[3]d, nodeMaskSize: %[3]d}]}}`, name, i, mask))
			return b.on("pods", t.TempDir(), fmt.Sprintf(`"kubeconfig": %q, "podSubnet": "none", "timeout": "100s"`, server.KubeletKubeconfig(t, name)))
		}
		proxy := cp.StartProxy(t)
		winner, loser := claimant(race.winner, race.winnerMask, cp.Endpoint), claimant(race.loser, race.loserMask, proxy.Endpoint)
		won := make(chan error, 1)
		proxy.InjectAll(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
			if r.Method == http.MethodPost && len(won) == 0 {
				_, err := winner.Add(cnitest.Pod{ID: "p"})
				won <- err
			}
			apiserver.ServeHTTP(w, r)
		})

		_, err := loser.Add(cnitest.Pod{ID: "q"})
		cnitest.WantError(t, err, codeExhausted)
		if len(won) == 0 {
			t.Fatalf("%s made no claim", race.loser.name)
		}
		must(t, <-won)
	}
}
