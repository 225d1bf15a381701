package blocks

import (
	"context"
	"log/slog"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/ledger"
)

// settle checks every block that is in doubt, and stops using it meanwhile.
func (s *turn) settle(ctx context.Context) error {
	if err := s.record(s.doubts(s.state)...); err != nil {
		return err
	}
	pending := slices.DeleteFunc(slices.Clone(s.state.Entries), func(e Entry) bool { return e.Phase == Held || e.Phase == Returning })
	if len(pending) > 0 {
		all, err := s.client.Blocks(ctx, kube.Consistent)
		if err != nil {
			return err
		}
		for _, e := range pending {
			if err := s.recover(ctx, e, Judge(e.Block, all)); err != nil {
				return err
			}
		}
	}
	return s.finishReturns(ctx)
}

// recover is conclude for a claim that this process did not make. The block
// may be gone, or be an earlier Node's, while pods still use its addresses.
func (s *turn) recover(ctx context.Context, e Entry, standing Standing) error {
	if own := standing.Own; own != nil && own.NodeUID != "" && own.NodeUID != s.Snapshot.Node.UID {
		// The garbage collector may delete it at any moment.
		if err := s.client.DeleteBlock(ctx, *own); err != nil {
			return err
		}
		standing.Own = nil
	}
	if standing.Own == nil && standing.Rival == nil {
		switch occupied, err := s.isOccupied(ctx, e.Block); {
		case err != nil:
			return err
		case occupied:
			_, _, err := s.acquire(ctx, e.Block)
			return err
		}
	}
	_, err := s.conclude(ctx, e, standing)
	return err
}

// acquire claims a block, and returns whether it is now held along with the
// list that says so. After an error the claim stays on record, to be checked.
func (s *turn) acquire(ctx context.Context, b cluster.Block) (bool, []cluster.Block, error) {
	node := s.Snapshot.Node
	e := Entry{Block: cluster.Block{CIDR: b.CIDR, Pool: b.Pool, Node: node.Name, NodeUID: node.UID}, Phase: Claiming}
	if err := s.record(e); err != nil {
		return false, nil, err
	}
	if err := s.client.CreateBlock(ctx, e.Block); err != nil {
		return false, nil, err
	}
	all, err := s.client.Blocks(ctx, kube.Consistent)
	if err != nil {
		return false, nil, err
	}
	held, err := s.conclude(ctx, e, Judge(e.Block, all))
	return held, all, err
}

// conclude ends a claim, and reports whether the block is held.
func (s *turn) conclude(ctx context.Context, e Entry, standing Standing) (bool, error) {
	own := standing.Own
	if own != nil && standing.Rival == nil && (own.NodeUID == "" || own.NodeUID == s.Snapshot.Node.UID) {
		held := Entry{Block: *own, Phase: Held}
		held.NodeUID = s.Snapshot.Node.UID
		s.log(slog.LevelInfo, "claimed a block", held.Block)
		return true, s.record(held)
	}

	occupied, err := s.isOccupied(ctx, e.Block)
	if err != nil {
		return false, err
	}
	// A block that was ours before, with pods in it, stays: its rival came
	// later, saw it and is bound to give way.
	if own != nil && (!occupied || own.UID != e.UID) {
		if err := s.giveBack(ctx, Entry{Block: *own, Phase: Returning}); err != nil {
			return false, err
		}
	}
	if !occupied {
		return false, s.forget(e)
	}
	if e.Phase, e.Rival = Claiming, standing.Rival; e.Rival != nil {
		e.Phase = Conflict
		s.log(slog.LevelError, "pods on this node use addresses that another node has claimed; delete those pods", e.Block,
			slog.String("otherNode", e.Rival.Node), slog.String("otherBlock", e.Rival.CIDR.String()))
	}
	return false, s.record(e)
}

func (s *turn) isOccupied(ctx context.Context, b cluster.Block) (occupied bool, err error) {
	err = s.Ledger.View(ctx, func(tx *ledger.Tx) error {
		occupied = hasLiveLease(tx, tx.Leases(), b)
		return nil
	})
	return occupied, err
}
