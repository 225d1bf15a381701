package install

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/ippool-ipam/ippool-ipam/internal/hostlocal"
	"github.com/ippool-ipam/ippool-ipam/internal/ledger"
	"github.com/ippool-ipam/ippool-ipam/internal/liveness"
	"github.com/ippool-ipam/ippool-ipam/internal/netconf"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// base says where the network keeps its leases, under either plugin.
func (d document) base() netconf.Base {
	plugin := document{text: "{}"}
	plugin.set("name", gjson.Get(d.text, "name").Raw)
	plugin.set("ipam", d.get("ipam").Raw)
	return netconf.ParseBase([]byte(plugin.text))
}

// liveLeases returns those of a network and of any that share its addresses.
func liveLeases(ctx context.Context, network netconf.Base) (leases []alloc.Lease, err error) {
	l := network.Ledger(liveness.Here(), slog.New(slog.DiscardHandler))
	shared, err := hostlocal.SharedNetworks(network.DataDir)
	if l.Shared = slices.Contains(shared, network.Name); err == nil {
		err = l.View(ctx, func(tx *ledger.Tx) error {
			leases = slices.DeleteFunc(tx.Leases(), tx.Dead)
			return nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("reading the leases of network %q: %w", network.Name, err)
	}
	return leases, nil
}

// isOurs tells a lease that this plugin made from one of host-local's.
func isOurs(l alloc.Lease) bool {
	return slices.ContainsFunc(l.Addresses, func(a alloc.Address) bool { return a.Subnet.IsValid() })
}
