package lease

import (
	"errors"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/lease/hostlocal"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// commit takes the four steps in the package's comment.
func (tx *Tx) commit() error {
	stamp := hostlocal.NewStamp()
	touched := tx.touched()
	for _, n := range touched {
		tx.db.SetMark(sealMark(n.name), stamp)
	}
	heirs := tx.heirs()
	if err := tx.Err(); err != nil {
		return err
	}
	if err := tx.removeFiles(tx.removed, heirs); err != nil {
		return err
	}
	if tx.mode == removingFiles {
		tx.logFilesOnly()
		return nil
	}
	commitStore := tx.db.Commit
	if tx.isSafeToUndo() {
		commitStore = tx.db.CommitProvisionally
	}
	switch err := commitStore(); {
	case isFull(err) && tx.mode == releasing:
		// The missing files record the release until the store can catch up.
		tx.logFilesOnly()
		return nil
	case err != nil:
		return err
	}
	if err := tx.writeFiles(tx.added); err != nil {
		// Without its files host-local could hand the address out again.
		return errors.Join(err, tx.removeFiles(tx.added, nil), tx.db.Revert())
	}
	for _, n := range touched {
		if !n.incomplete {
			_ = n.dir.Seal(stamp) // An unsealed directory only costs the next call time.
		}
	}
	tx.removed, tx.added = nil, nil
	tx.logEvents()
	return nil
}

// isSafeToUndo reports whether the transaction is a plain DEL, which needs no sync.
// If a kill undoes it, the missing files record the release. If a power cut does,
// the lease is as dead as all the others of this boot, and is reclaimed like them.
func (tx *Tx) isSafeToUndo() bool {
	if tx.mode != releasing || !tx.store.InPlugin || !tx.store.Reclaim || len(tx.events) != 1 || !tx.has(Released) {
		return false
	}
	l := tx.events[0].lease
	reconciled := slices.ContainsFunc(tx.networks, func(n *network) bool { return n.reconciled })
	return !reconciled && tx.network(l.Network) != nil && l.Bound.Boot != ""
}

func (tx *Tx) touched() []*network {
	changed := slices.Concat(tx.removed, tx.added)
	return slices.DeleteFunc(slices.Clone(tx.networks), func(n *network) bool {
		return !n.reconciled && !slices.ContainsFunc(changed, func(l alloc.Lease) bool { return l.Network == n.name })
	})
}

// heirs returns the leases that take over the file of a released address, because
// they hold it too on the same network. Each is cut down to that one address.
func (tx *Tx) heirs() []alloc.Lease {
	var heirs []alloc.Lease
	for _, l := range tx.removed {
		for _, ip := range l.IPs() {
			for _, holder := range tx.db.Holders(l.Space, ip) {
				isNew := slices.ContainsFunc(tx.added, func(added alloc.Lease) bool { return added.Attachment == holder.Attachment })
				if holder.Network == l.Network && !isNew {
					holder.Addresses = slices.DeleteFunc(holder.Addresses, func(a alloc.Address) bool { return a.IP != ip })
					heirs = append(heirs, holder)
				}
			}
		}
	}
	return heirs
}

func (tx *Tx) removeFiles(leases, heirs []alloc.Lease) error {
	// If this fails the file keeps its old owner, and the address stays taken.
	_ = tx.writeFiles(heirs)
	return tx.eachFile(leases, func(dir hostlocal.Dir, f hostlocal.File) error {
		inherits := func(heir alloc.Lease) bool {
			return tx.store.dir(heir.Network).Path == dir.Path && heir.Addresses[0].IP == f.IP
		}
		if slices.ContainsFunc(heirs, inherits) {
			return nil
		}
		return dir.Remove(f.IP)
	})
}

func (tx *Tx) writeFiles(leases []alloc.Lease) error {
	return tx.eachFile(leases, hostlocal.Dir.Write)
}

func (tx *Tx) eachFile(leases []alloc.Lease, do func(hostlocal.Dir, hostlocal.File) error) error {
	for _, l := range leases {
		n := tx.network(l.Network)
		if n == nil {
			continue // Its directory was removed by hand.
		}
		for _, f := range filesOf(l) {
			if err := do(n.dir, f); err != nil {
				return err
			}
		}
	}
	return nil
}
