package agent

import (
	"context"

	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/retain"
)

// sweep frees dead leases, once the agent knows that it has the plugin's boot ID.
//
// Normally the first ADD of a boot shows that. A retained address cannot wait for
// one, because its pod may be waiting on another node. The kubelet's boot ID, which
// is also the plugin's, then stands in. Each lease still needs its own proof of death.
func (r *runner) sweep(ctx context.Context) error {
	shared, err := r.sharesBoot(ctx)
	if err != nil {
		return err
	}
	if shared = shared || retain.MayHoldAny(r.conf.DataDir) && r.kubeletSharesBoot(); !shared {
		return nil
	}
	return r.leases.Update(ctx, func(tx *lease.Tx) error {
		tx.Sweep()
		return nil
	})
}

// sharesBoot reports whether the plugin's last ADD saw the agent's boot ID. On a
// node that is itself a container, the two can differ without a reboot.
func (r *runner) sharesBoot(ctx context.Context) (confirmed bool, err error) {
	err = r.leases.View(ctx, func(tx *lease.Tx) error {
		confirmed = tx.BootConfirmed()
		return nil
	})
	return confirmed && err == nil, err
}

// kubeletSharesBoot reports whether the Node has the agent's boot ID.
func (r *runner) kubeletSharesBoot() bool {
	cached := r.api().Cached().Snapshot
	return cached != nil && r.host.Boot != "" && cached.Node.BootID == r.host.Boot
}
