package blocks

import (
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/ledger"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// surplus returns the empty blocks that no pod could use, and all but one of
// those in each subnet that pods can. The spare saves a node on the edge of a
// block from claiming and returning one with every pod.
func (k Keeper) surplus(tx *ledger.Tx, usable []cluster.Block) []cluster.Block {
	type subnet struct {
		pool string
		cidr netip.Prefix
	}
	leases := tx.Leases()
	spared := map[subnet]bool{}
	var surplus []cluster.Block
	for _, b := range usable {
		if hasLiveLease(tx, leases, b) {
			continue
		}
		s, wins := k.Node.Uses(b)
		if key := (subnet{s.Pool, s.CIDR}); wins && !spared[key] {
			spared[key] = true
			continue
		}
		surplus = append(surplus, b)
	}
	return surplus
}

// retire marks the surplus as returning. It does so under the allocation lock,
// so that no address is taken between seeing a block empty and closing it.
func (s *turn) retire(ctx context.Context) error {
	return s.Ledger.View(ctx, func(tx *ledger.Tx) error {
		var retired []Entry
		for _, b := range s.surplus(tx, s.state.Usable(s.Snapshot.Node)) {
			retired = append(retired, Entry{Block: b, Phase: Returning})
		}
		if err := tx.Err(); err != nil {
			return err
		}
		return s.record(retired...)
	})
}

func (s *turn) finishReturns(ctx context.Context) error {
	for _, e := range slices.Clone(s.state.Entries) {
		if e.Phase != Returning {
			continue
		}
		if err := s.delete(ctx, e); err != nil {
			return err
		}
	}
	return nil
}

// giveBack records a returning entry and deletes its block.
func (s *turn) giveBack(ctx context.Context, e Entry) error {
	if err := s.record(e); err != nil {
		return err
	}
	return s.delete(ctx, e)
}

func (s *turn) delete(ctx context.Context, e Entry) error {
	err := s.client.DeleteBlock(ctx, e.Block)
	if kube.HasStatus(err, http.StatusConflict) || kube.HasStatus(err, http.StatusForbidden) {
		// So the server answers when the name has passed to another block.
		all, listErr := s.client.Blocks(ctx, kube.Consistent)
		if listErr == nil && !slices.ContainsFunc(all, func(b cluster.Block) bool { return b.UID == e.UID }) {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	// No ADD would ever reclaim the dead leases of a block that is gone.
	err = s.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		for _, l := range tx.Leases() {
			if isIn(l, e.Block) && tx.Reclaimable(l) {
				tx.Release(l.Attachment, ledger.Reclaimed)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.log(slog.LevelInfo, "returned a block", e.Block)
	return s.forget(e)
}

func hasLiveLease(tx *ledger.Tx, leases []alloc.Lease, b cluster.Block) bool {
	return slices.ContainsFunc(leases, func(l alloc.Lease) bool { return isIn(l, b) && !tx.Reclaimable(l) })
}

func isIn(l alloc.Lease, b cluster.Block) bool {
	return slices.ContainsFunc(l.Addresses, func(a alloc.Address) bool { return b.CIDR.Contains(a.IP) })
}
