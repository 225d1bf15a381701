package ledger

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/ippool-ipam/ippool-ipam/internal/filelock"
	"github.com/ippool-ipam/ippool-ipam/internal/hostlocal"
)

// A network is a directory of address files that the transaction has locked.
type network struct {
	name       string
	dir        hostlocal.Dir
	lock       filelock.Lock
	reconciled bool // its seal was broken, and it has been compared with the store
	unmended   bool // it lacks files that could not be written, and must stay unsealed
}

func (n *network) sealMark() string { return "seal/" + n.name }

// begin locks the directories in scope, always in the same order, and brings
// the store up to date with them.
func (tx *Tx) begin(ctx context.Context) error {
	if tx.Damage() != nil {
		tx.witnessAgain()
	}
	names := []string{tx.ledger.Network}
	if tx.ledger.Shared {
		peers, err := hostlocal.SharedNetworks(tx.ledger.DataDir)
		if err != nil {
			return err
		}
		names = append(names, peers...)
		slices.Sort(names)
	}
	for _, name := range slices.Compact(names) {
		if err := tx.include(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) include(ctx context.Context, name string) error {
	n := &network{name: name, dir: tx.ledger.dir(name)}
	if !n.dir.Exists() {
		return nil
	}
	var err error
	if tx.mode != viewing {
		n.lock, err = n.dir.Lock(ctx)
	}
	if tx.mode == viewing || tx.mode == releasing && isFull(err) {
		// With no room to create the lock file, nobody else can write either.
		n.lock, err = n.dir.ReadLock(ctx)
	}
	if err != nil {
		return err
	}
	tx.networks = append(tx.networks, n)

	marker := n.dir.Marker()
	wanted := tx.wantedMarker(name, marker)
	if marker == wanted && n.dir.Sealed(tx.db.Mark(n.sealMark())) {
		return nil
	}
	return tx.reconcile(n, marker, wanted)
}

// wantedMarker says which address space a network belongs in. Only an ADD
// moves one, for DEL may come with any configuration at all.
func (tx *Tx) wantedMarker(name string, current hostlocal.Marker) hostlocal.Marker {
	switch {
	case name == tx.ledger.Network && tx.ledger.Shared && (tx.mode != releasing || current == hostlocal.Unmarked):
		return hostlocal.Shared
	case name == tx.ledger.Network && tx.mode == allocating:
		return hostlocal.Private
	case current != hostlocal.Unmarked:
		return current
	}
	for _, l := range tx.db.Leases() {
		if l.Network == name && l.Space == sharedSpace {
			return hostlocal.Shared
		}
	}
	return hostlocal.Private
}

// network returns nil for one whose directory is missing or out of scope.
func (tx *Tx) network(name string) *network {
	for _, n := range tx.networks {
		if n.name == name {
			return n
		}
	}
	return nil
}

func (tx *Tx) unlock() {
	for _, n := range tx.networks {
		n.lock.Release()
	}
}

func isFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
