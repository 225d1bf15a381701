package ledger

import (
	"errors"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/hostlocal"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// commit takes the four steps in the package's comment.
func (tx *Tx) commit() error {
	stamp := hostlocal.NewStamp()
	touched := tx.touched()
	for _, n := range touched {
		tx.db.SetMark(n.sealMark(), stamp)
	}
	if err := tx.Err(); err != nil {
		return err
	}
	if err := tx.removeFiles(tx.removed); err != nil {
		return err
	}
	if !tx.stored {
		tx.logFilesOnly()
		return nil
	}
	switch err := tx.db.Commit(); {
	case isFull(err) && tx.mode == releasing:
		// The missing files record the release until the store can catch up.
		tx.logFilesOnly()
		return nil
	case err != nil:
		return err
	}
	if err := tx.writeFiles(tx.added); err != nil {
		// Without its files host-local could hand the address out again.
		return errors.Join(err, tx.removeFiles(tx.added), tx.db.Revert())
	}
	for _, n := range touched {
		if !n.unmended {
			_ = n.dir.Seal(stamp) // An unsealed directory only costs the next call time.
		}
	}
	tx.logEvents()
	return nil
}

func (tx *Tx) touched() []*network {
	changed := slices.Concat(tx.removed, tx.added)
	return slices.DeleteFunc(slices.Clone(tx.networks), func(n *network) bool {
		return !n.reconciled && !slices.ContainsFunc(changed, func(l alloc.Lease) bool { return l.Network == n.name })
	})
}

func (tx *Tx) removeFiles(leases []alloc.Lease) error {
	return tx.eachFile(leases, func(dir hostlocal.Dir, f hostlocal.File) error { return dir.Remove(f.IP) })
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
