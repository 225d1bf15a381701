package block

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
)

var errReplaced = errors.New("the Node has just been deleted and created again; try again")

// recheck checks every block that is in doubt, and stops using it meanwhile.
func (t *transaction) recheck(ctx context.Context) error {
	if err := t.record(t.doubts(t.state)...); err != nil {
		return err
	}
	pending := slices.DeleteFunc(slices.Clone(t.state.Entries), func(e Entry) bool { return e.Phase == Held || e.Phase == Returning })
	for _, e := range pending {
		if err := t.resume(ctx, e.Block); err != nil {
			return err
		}
	}
	return t.finishReturns(ctx)
}

// resume ends a claim that this process did not make. The block may be gone,
// or be an earlier Node's, while pods still use its addresses.
func (t *transaction) resume(ctx context.Context, b cluster.Block) error {
	claim := t.claimOn(b)
	overlapping, err := t.client.Overlapping(ctx, claim.CIDR, kube.Consistent)
	if err != nil {
		return err
	}
	standing := Judge(claim, overlapping)
	if own := standing.Own; own != nil && IsAnothers(t.Conf.DataDir, *own) {
		return t.forget(claim)
	}
	if own := standing.Own; own != nil && !BelongsTo(*own, claim.NodeUID) {
		// It cannot be kept: the garbage collector may delete it at any moment.
		if err := t.deleteInherited(ctx, *own); err != nil {
			return err
		}
		standing.Own = nil
	}
	if standing.Own != nil || standing.Rival != nil {
		_, err := t.conclude(ctx, claim, standing)
		return err
	}
	switch empty, err := t.vacate(ctx, claim); {
	case err != nil:
		return err
	case empty:
		return t.forget(claim)
	}
	_, err = t.acquire(ctx, claim)
	return err
}

// deleteInherited deletes a block of another Node of this name, once it is
// sure that the other is the earlier one.
func (t *transaction) deleteInherited(ctx context.Context, b cluster.Block) error {
	switch node, err := t.client.Node(ctx, b.Node); {
	case err != nil:
		return err
	case node.UID != t.Snapshot.Node.UID:
		return errReplaced
	}
	return t.delete(ctx, b)
}

// claimOn returns this Node's claim on a block's addresses.
func (t *transaction) claimOn(b cluster.Block) cluster.Block {
	return cluster.Block{CIDR: b.CIDR, Pool: b.Pool, Node: t.Snapshot.Node.Name, NodeUID: t.Snapshot.Node.UID}
}

// acquire makes a claim, and reports whether the block is now held. After an
// error the claim stays on record, to be checked.
func (t *transaction) acquire(ctx context.Context, claim cluster.Block) (bool, error) {
	if err := t.record(Entry{Block: claim, Phase: Claiming}); err != nil {
		return false, err
	}
	overlapping, err := t.client.ClaimBlock(ctx, claim)
	if err != nil {
		return false, err
	}
	return t.conclude(ctx, claim, Judge(claim, overlapping))
}

// conclude ends a claim, and reports whether the block is held.
func (t *transaction) conclude(ctx context.Context, claim cluster.Block, standing Standing) (bool, error) {
	if own := standing.Own; own != nil && !mayOwn(t.Conf.DataDir, *own) {
		return false, t.forget(claim)
	}
	if standing.won(claim.NodeUID) {
		// Pods here may have its addresses from another data directory, or from a lost record.
		if err := t.Leases.Rescan(ctx, claim.CIDR, t.subnets()); err != nil {
			return false, err
		}
		held := Entry{Block: *standing.Own, Phase: Held, Checked: t.Leases.Host.Now()}
		held.NodeUID = claim.NodeUID
		if err := t.record(held); err != nil {
			return false, err
		}
		t.log(slog.LevelInfo, "claimed a block", held.Block)
		return true, nil
	}

	switch empty, err := t.vacate(ctx, claim); {
	case err != nil:
		return false, err
	case !empty:
		return false, t.persist(claim, standing.Rival)
	case standing.Own != nil && BelongsTo(*standing.Own, claim.NodeUID):
		return false, t.giveBack(ctx, *standing.Own)
	case standing.Own != nil:
		return false, nil // It is another Node's of this name, which resume deals with.
	}
	return false, t.forget(claim)
}

// persist keeps up a claim on addresses that pods are using. Its IPBlock stays
// too: if the rival gives way, nothing else would keep a third node out.
func (t *transaction) persist(claim cluster.Block, rival *cluster.Block) error {
	if rival == nil {
		return t.record(Entry{Block: claim, Phase: Claiming})
	}
	t.log(slog.LevelError, "pods on this node use addresses that another node has claimed; if this lasts, delete those pods", claim,
		slog.String("otherNode", rival.Node), slog.String("otherBlock", rival.CIDR.String()))
	return t.record(Entry{Block: claim, Phase: Conflict, Rival: rival})
}
