package agent

import (
	"context"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
)

// reconcileBlocks returns empty blocks and finishes claims that were cut short.
// The cached snapshot only shows whether there is work. The work itself uses a
// fresh one, because with an old Node UID it could undo a newer claim.
func (r *runner) reconcileBlocks(ctx context.Context) error {
	if ok, err := r.sharesBoot(ctx); !ok {
		return err
	}
	api := r.api()
	cached := api.Cached().Snapshot
	if cached == nil || r.host.Rebooted(cached.Taken) {
		return nil
	}
	blocks, err := r.blockManager(api, *cached)
	if err != nil {
		return err
	}
	if due, err := blocks.Due(ctx); err != nil || !due {
		return err
	}
	fresh, err := api.Fetch(ctx)
	if err != nil {
		return err
	}
	if blocks, err = r.blockManager(api, fresh); err != nil {
		return err
	}
	if err := r.checkDataDir(ctx); err != nil {
		return err
	}
	return blocks.Reconcile(ctx)
}

// blockManager returns a manager that knows which subnets are full.
func (r *runner) blockManager(source snapshot.Source, snap snapshot.Snapshot) (block.Manager, error) {
	m, err := block.NewManager(r.conf, r.leases, source, snap)
	m.All = r.clusterBlocks()
	return m, err
}

// clusterBlocks returns the CIDRs of every node's blocks, or nil if they are not
// known.
func (r *runner) clusterBlocks() []netip.Prefix {
	if r.allBlocks == nil {
		return nil
	}
	blocks := r.allBlocks.Objects()
	all := slices.Grow([]netip.Prefix(nil), len(blocks))
	for _, b := range blocks {
		if b.Err == nil {
			all = append(all, b.CIDR)
		}
	}
	return all
}
