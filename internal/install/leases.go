package install

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/logfile"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// base says where the network keeps its leases, under either plugin.
func (d document) base() netconf.Base {
	plugin := document{text: "{}"}
	plugin.set("name", gjson.Get(d.text, "name").Raw)
	plugin.set("ipam", d.get("ipam").Raw)
	return netconf.ParseBase([]byte(plugin.text))
}

func leasesOf(network netconf.Base) lease.Store {
	return lease.New(network, liveness.Here(), logfile.New(network.LogFile, network.LogLevel).With(slog.String("verb", "uninstall")))
}

// liveLeases counts every lease as alive unless the plugin is known to see our
// boot ID. It may see another if we run in a pod on a node that is a container.
func liveLeases(ctx context.Context, network netconf.Base) (leases []alloc.Lease, err error) {
	err = leasesOf(network).View(ctx, func(tx *lease.Tx) error {
		if leases = tx.Leases(); tx.BootConfirmed() {
			leases = slices.DeleteFunc(leases, tx.Dead)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the leases of network %q: %w", network.Name, err)
	}
	return leases, nil
}

// freeDeadLeases is needed because host-local would keep dead leases for ever.
func freeDeadLeases(ctx context.Context, network netconf.Base) error {
	if !network.Reclaim {
		return nil
	}
	l, due := leasesOf(network), false
	err := l.View(ctx, func(tx *lease.Tx) error {
		due = tx.BootConfirmed() && slices.ContainsFunc(tx.Leases(), tx.Dead)
		return nil
	})
	if err != nil || !due {
		return err
	}
	return l.Update(ctx, func(tx *lease.Tx) error {
		tx.Sweep()
		return nil
	})
}

// madeByPlugin tells a lease that this plugin made from one of host-local's.
func madeByPlugin(l alloc.Lease) bool {
	return lease.Recovered(l) || slices.ContainsFunc(l.Addresses, func(a alloc.Address) bool { return a.Subnet.IsValid() })
}
