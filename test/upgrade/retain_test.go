//go:build e2e

package upgrade_test

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

func retainedAddressIsLeftAlone(t *testing.T, cp *controlplane.ControlPlane) {
	apply(t, cp, `---
{apiVersion: v1, kind: Node, metadata: {name: a}}
---
{apiVersion: ippool-ipam.io/v1alpha1, kind: IPPool, metadata: {name: blocks}, spec: {subnets: [{cidr: 10.60.0.0/27, nodeMaskSize: 28}]}}
---
{apiVersion: ippool-ipam.io/v1alpha1, kind: IPPool, metadata: {name: db}, spec: {retain: 1h, priority: 1, whenFull: NextPriority, subnets: [{cidr: 10.60.0.0/29}]}}`)
	old, today := pluginsOfNodeA(t, cp.Endpoint, `"podSubnet": "none", "resyncPeriod": "0s"`)
	db := cnitest.Pod{ID: "db"}
	attachedTo := func() string {
		return cp.Kubectl.Run(t, "get", "ipblocks", "--field-selector=spec.pool=db", "-o", "jsonpath={.items[0].status.attachment.node}")
	}
	_, err := today.With("runtimeConfig", map[string][]string{"ips": {"10.60.0.2"}}).Add(db)
	must(t, err)

	// The first release sees a pool with nothing to give, and takes the address for another node's block.
	result, err := old.Add(cnitest.Pod{ID: "web"})
	must(t, err)
	if !netip.MustParsePrefix("10.60.0.16/28").Contains(result.Addrs()[0]) {
		t.Errorf("got %s, want an address of the block that has no retained one", result)
	}
	must(t, old.Check(db))
	must(t, old.Del(db))
	if node := attachedTo(); node != "a" {
		t.Errorf("the address is attached to %q, want it left alone", node)
	}
	await.Until(t, "today's build to finish that release", func() error {
		if must(t, today.GC()); attachedTo() != "" {
			return errors.New("it is still attached")
		}
		return nil
	})
}
