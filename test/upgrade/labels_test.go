//go:build e2e

package upgrade_test

import (
	"net/http"
	"testing"

	"github.com/containernetworking/cni/pkg/types"

	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

// The first release ignores a pool's selectors. It must not serve from today's
// snapshot, and today's build must not trust a snapshot that it wrote.
func selectorPoolStaysClosed(t *testing.T, cp *controlplane.ControlPlane) {
	apply(t, cp, `---
{apiVersion: v1, kind: Node, metadata: {name: a}, spec: {podCIDRs: [10.244.1.0/24]}}
---
{apiVersion: ippool-ipam.io/v1alpha1, kind: IPPool, metadata: {name: db}, spec: {podSelector: app=db, priority: 1, subnets: [{cidr: 10.244.1.128/25}]}}`)
	proxy := cp.StartProxy(t)
	old, today := pluginsOfNodeA(t, proxy.Endpoint, `"resyncPeriod": "1h"`)
	wantOrdinary := func(id, want string) {
		t.Helper()
		if result, err := today.Add(cnitest.Pod{ID: id}); err != nil || result.String() != want {
			t.Fatalf("got %v, %v; want %s", result, err, want)
		}
	}
	wantOrdinary("a", "10.244.1.17/24")

	proxy.InjectAll(controlplane.Refuse(http.StatusServiceUnavailable))
	_, err := old.Add(cnitest.Pod{ID: "b"})
	cnitest.WantError(t, err, types.ErrTryAgainLater)

	proxy.InjectAll(nil)
	must(t, old.Status()) // It writes a snapshot of its own.
	wantOrdinary("c", "10.244.1.18/24")
}
