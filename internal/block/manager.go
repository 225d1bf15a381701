package block

import (
	"context"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/filelock"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
)

// A Manager looks after one node's extra blocks, and works from one snapshot.
// Reconcile and Claim need a fresh one, as an old Node UID or pool list would
// have them undo newer work.
type Manager struct {
	Conf     *netconf.Config
	Leases   lease.Store
	Snapshot snapshot.Snapshot
	Node     *plan.Node
	// All has the CIDRs of every node's blocks, if the caller knows them without asking.
	All []netip.Prefix

	// client is nil if manifests list the blocks, which are then not ours to change.
	client func() (*kube.Client, error)
}

// NewManager checks the snapshot's Node. Its error is a [*plan.InvalidError],
// or wraps [snapshot.ErrOtherMachine].
func NewManager(conf *netconf.Config, leases lease.Store, source snapshot.Source, snap snapshot.Snapshot) (m Manager, err error) {
	m = Manager{Conf: conf, Leases: leases, Snapshot: snap}
	if api, ok := source.(*snapshot.API); ok {
		m.client = api.Client
		if err := snap.CheckMachine(leases.Host.Boot); err != nil {
			return m, err
		}
		m.ownHeldBlocks()
	}
	m.Node, err = plan.NewPlanner(conf, snap.Pools).Node(snap.Node)
	return m, err
}

// Due reports whether Reconcile has anything to do. It makes no request.
func (m Manager) Due(ctx context.Context) (bool, error) {
	if m.client == nil {
		return false, nil
	}
	state, err := ReadState(m.Conf.DataDir)
	if err != nil {
		return false, err
	}
	if len(m.doubts(state)) > 0 || slices.ContainsFunc(state.Entries, func(e Entry) bool { return e.Phase != Held }) {
		return true, nil
	}
	usable := state.Usable(m.Snapshot.Node)
	if len(usable) == 0 {
		return false, nil
	}
	if len(usable) == 1 && m.All == nil {
		// The node would keep its only block as the spare, so there is no need to read every lease.
		local, err := Local(m.Conf, m.Snapshot)
		if err != nil {
			return false, err
		}
		if _, kept := m.Node.Keeps(usable[0], local); kept {
			return false, nil
		}
	}
	surplus, err := m.surplus(ctx, usable)
	return len(surplus) > 0, err
}

// Urgent is like Due, but leaves out what is not worth refreshing the snapshot
// for: spare blocks, and conflicts, which last until pods end. It ignores a
// failure to read, which the allocation will meet and report.
func (m Manager) Urgent(ctx context.Context) bool {
	if m.client == nil {
		return false
	}
	state, err := ReadState(m.Conf.DataDir)
	if err != nil {
		return false
	}
	if len(m.doubts(state)) > 0 || slices.ContainsFunc(state.Entries, func(e Entry) bool { return e.Phase != Held && e.Phase != Conflict }) {
		return true
	}
	usable := state.Usable(m.Snapshot.Node)
	if !slices.ContainsFunc(usable, func(b cluster.Block) bool { _, used := m.Node.Uses(b); return !used }) {
		return false
	}
	surplus, _ := m.surplus(ctx, usable)
	return len(surplus) > 0
}

// Reconcile finishes what earlier calls left half done, takes up the blocks that
// the snapshot knows and the node does not, and returns empty ones. If another
// process is at it already, Reconcile leaves it to that one.
func (m Manager) Reconcile(ctx context.Context) error {
	t, err := m.begin(filelock.WithoutWaiting(ctx))
	if filelock.IsBusy(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer t.end()
	if err := t.recheck(ctx); err != nil {
		return err
	}
	if err := t.retire(ctx); err != nil {
		return err
	}
	return t.finishReturns(ctx)
}

// doubts returns the blocks on which the snapshot and the record disagree,
// each as an entry to check.
func (m Manager) doubts(state State) []Entry {
	var doubts []Entry
	for _, e := range state.Entries {
		if e.Phase == Held && (e.isDoubtedBy(m.Snapshot) || IsAnothers(m.Conf.DataDir, e.Block)) {
			doubts = append(doubts, Entry{Block: e.Block, Phase: Claiming})
		}
	}
	if predates(m.Snapshot, state.Changed) {
		return doubts // It may list blocks that have been returned since.
	}
	for _, b := range m.Snapshot.Blocks {
		if !b.Deleting && state.index(b.CIDR) < 0 && !slices.ContainsFunc(m.Node.PodCIDRs, b.CIDR.Overlaps) && !IsAnothers(m.Conf.DataDir, b) {
			doubts = append(doubts, Entry{Block: b, Phase: Claiming})
		}
	}
	return doubts
}
