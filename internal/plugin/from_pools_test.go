package plugin

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

func TestErrorsStayShortDuringAnOutage(t *testing.T) {
	const runtimePrefix = `plugin type="bridge" failed (add): `
	revoked := fmt.Errorf(`%w, so Node "worker-1" or the ServiceAccount kube-system/ippool-ipam-agent has been deleted; restore it, or run "ippoolctl uninstall" here`, snapshot.ErrRevoked)
	failedClaim := func(failure string) error {
		need := plan.Need{IPv4: true, Claimable: []selector.Subnet{{Pool: "video", CIDR: netip.MustParsePrefix("10.50.0.0/16"), NodeMaskSize: 26}}}
		need.Obstacles = refusalsOf(need, failure)
		step := plan.Step{Tier: selector.Tier{Priority: 10, Pools: []string{"video"}}}
		return &plan.ShortageError{Node: "worker-1", Misses: []plan.Miss{{Step: step, Need: &need}}}
	}
	cloned := snapshot.Snapshot{Node: cluster.Node{Name: "worker-1", BootID: "a"}}.CheckMachine("b")
	heldOn := func(network string) error {
		a := addition{conf: &netconf.Config{Base: netconf.Base{Name: "pods"}}}
		holder := alloc.Lease{Attachment: alloc.Attachment{Network: network, ContainerID: "cnitool-77383ca0a0715733ca6f", IfName: "eth0"}}
		return a.refuseTaken(netconf.Request{Origin: "runtimeConfig.ips"}, &alloc.TakenError{IP: netip.MustParseAddr("10.244.1.200"), Holder: holder})
	}

	for _, c := range []struct {
		err, outage error
		want        string
	}{
		{failedClaim(revoked.Error()), revoked, `pool "video" gave no block: ` + revoked.Error()},
		{failedClaim(""), revoked, `no free /26 block); this used a cached copy of the pools (401 Unauthorized); see "ippoolctl status"`},
		{failedClaim(""), context.DeadlineExceeded, "(no answer from the server)"},
		{failedClaim(""), &snapshot.RefreshError{Message: revoked.Error(), Gist: "401 Unauthorized"}, "(401 Unauthorized)"},
		{failedClaim(""), &snapshot.RefreshError{Message: revoked.Error()}, "(the last refresh failed)"},
		{cloned, nil, "ippoolctl install"},
		{cloned, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}, "another boot ID; this used a cached copy of the pools (connection refused)"},
		{heldOn("pods"), revoked, `held by container "cnitool-77383"; ask for another`},
		{heldOn("storage"), nil, `on network "storage"`},
	} {
		if shown := runtimePrefix + withOutage(c.err, c.outage).Error(); len(shown) >= 240 || !strings.Contains(shown, c.want) {
			t.Errorf("got %d characters, want under 240 with %q:\n%s", len(shown), c.want, shown)
		}
	}
}
