package block

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// surplus returns the empty blocks that the node should give back. It keeps one
// spare in each subnet that pods can use, so that a node on the edge of a block does
// not claim and return one with every pod. It keeps none in a full subnet, as
// another node may be waiting for a block.
func (m Manager) surplus(ctx context.Context, usable []cluster.Block) ([]cluster.Block, error) {
	if err := m.Leases.Recover(ctx, CIDRs(usable)...); err != nil {
		return nil, err
	}
	var empty []cluster.Block
	err := m.Leases.View(ctx, func(tx *lease.Tx) error {
		leases := tx.Leases()
		empty = slices.DeleteFunc(slices.Clone(usable), func(b cluster.Block) bool {
			return !tx.Scanned(b.CIDR) || hasLiveLease(tx, leases, b) || !isOwn(m.Conf.DataDir, b)
		})
		return nil
	})
	if err != nil {
		return nil, err
	}
	local, err := Local(m.Conf, m.Snapshot)
	if err != nil {
		return nil, err
	}
	type subnet struct {
		pool string
		cidr netip.Prefix
	}
	spared := map[subnet]bool{}
	var surplus []cluster.Block
	for _, b := range empty {
		s, wins := m.Node.Keeps(b, local)
		if key := (subnet{s.Pool, s.CIDR}); wins && !spared[key] && !m.IsFull(s) {
			spared[key] = true
			continue
		}
		surplus = append(surplus, b)
	}
	return surplus, nil
}

// retire marks the surplus as returning.
func (t *transaction) retire(ctx context.Context) error {
	surplus, err := t.surplus(ctx, t.state.Usable(t.Snapshot.Node))
	if err != nil {
		return err
	}
	for _, b := range surplus {
		// A pod may have come since, so close the block to new pods and look again.
		e := t.state.Entries[t.state.index(b.CIDR)]
		if err := t.record(Entry{Block: b, Phase: Claiming}); err != nil {
			return err
		}
		empty, err := t.vacate(ctx, b)
		if empty {
			e.Phase = Returning
		}
		if err := errors.Join(err, t.record(e)); err != nil {
			return err
		}
	}
	return nil
}

// vacate frees the dead leases of a block that is not held, and reports whether
// it provably has no pods. Left alone, a dead lease could be revived by a repeated
// ADD after the block has passed to another node.
func (t *transaction) vacate(ctx context.Context, b cluster.Block) (bool, error) {
	if err := t.Leases.Recover(ctx, t.subnets()...); err != nil {
		return false, err
	}
	var empty bool
	err := t.Leases.Update(ctx, func(tx *lease.Tx) error {
		empty = tx.Scanned(b.CIDR)
		for _, l := range tx.Leases() {
			switch {
			case !isIn(l, b):
			case tx.Reclaimable(l):
				tx.Release(l.Attachment, lease.Reclaimed)
			default:
				empty = false
			}
		}
		return nil
	})
	return empty && err == nil, err
}

// subnets returns the node's podCIDRs, and its blocks in any phase.
func (t *transaction) subnets() []netip.Prefix {
	return slices.Concat(t.Node.PodCIDRs, t.state.cidrs())
}

func (t *transaction) finishReturns(ctx context.Context) error {
	for _, e := range slices.Clone(t.state.Entries) {
		if e.Phase != Returning {
			continue
		}
		if err := t.finishReturn(ctx, e.Block); err != nil {
			return err
		}
	}
	return nil
}

// giveBack returns a block that has no pods, and gives out no addresses.
func (t *transaction) giveBack(ctx context.Context, b cluster.Block) error {
	if err := t.record(Entry{Block: b, Phase: Returning}); err != nil {
		return err
	}
	return t.finishReturn(ctx, b)
}

func (t *transaction) finishReturn(ctx context.Context, b cluster.Block) error {
	// A renamed node, or a clone of its disk, has no say over the old name's blocks.
	if b.Node == t.Snapshot.Node.Name && mayOwn(t.Conf.DataDir, b) {
		if err := t.delete(ctx, b); err != nil {
			return err
		}
		t.log(slog.LevelInfo, "returned a block", b)
	}
	return t.forget(b)
}

// delete succeeds only if the block has been deleted for certain.
func (t *transaction) delete(ctx context.Context, b cluster.Block) error {
	err := t.client.DeleteBlock(ctx, b)
	if kube.HasStatus(err, http.StatusConflict) || kube.HasStatus(err, http.StatusForbidden) {
		// The server also gives these answers if another block has the name by now.
		if current, found, readErr := t.client.Block(ctx, b.CIDR); readErr == nil && (!found || current.UID != b.UID) {
			return nil
		}
	}
	return err
}

func hasLiveLease(tx *lease.Tx, leases []alloc.Lease, b cluster.Block) bool {
	return slices.ContainsFunc(leases, func(l alloc.Lease) bool { return isIn(l, b) && !tx.Reclaimable(l) })
}

func isIn(l alloc.Lease, b cluster.Block) bool {
	return slices.ContainsFunc(l.Addresses, func(a alloc.Address) bool { return b.CIDR.Contains(a.IP) })
}
