package lease

import (
	"cmp"
	"log/slog"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/lease/hostlocal"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// earlierBoot stands for the unknown ID of the boot that an old file is from.
const earlierBoot = "earlier"

// maxAdopted keeps a lease within a page of the store. If retried ADDs have left a
// container with more files than this, the rest are adopted without an owner.
const maxAdopted = 64

// reconcile brings the store up to date with a directory that another program
// has changed. It then writes the files that are missing from the directory.
func (tx *Tx) reconcile(n *network, marker, wanted hostlocal.Marker) error {
	files, err := n.dir.Files()
	if err != nil {
		return err
	}
	leases := slices.DeleteFunc(tx.db.Leases(), func(l alloc.Lease) bool { return l.Network != n.name })
	found := tx.compare(leases, files)

	trace := tx.store.trace(n.name)
	if n.wiped = marker == hostlocal.Unmarked && trace.exists(); n.wiped && tx.mode != viewing {
		trace.noteWipe()
	}
	if marker == hostlocal.Unmarked || trace.hasWipe() {
		tx.oweScan()
	}
	var missing []hostlocal.File
	for _, l := range leases {
		// Without a marker the directory was wiped, and a missing file means nothing.
		if kept, ok := tx.revise(l, found, marker != hostlocal.Unmarked); ok {
			kept.Space = tx.space
			tx.db.Put(kept)
			missing = append(missing, slices.DeleteFunc(filesOf(kept), func(f hostlocal.File) bool {
				return found.of(l, f.IP) == intact || found.of(l, f.IP) == foreign
			})...)
		}
	}
	for _, f := range files {
		if found[f.IP].verdict == foreign {
			tx.adopt(n.name, f)
		}
	}
	n.reconciled = true
	if tx.mode != viewing {
		tx.warnOfClashes(files)
	}
	if tx.mode == viewing || tx.mode == removingFiles || tx.Err() != nil {
		return tx.Err()
	}
	if err := restoreFiles(n.dir, missing, marker, wanted); err != nil {
		if n.incomplete = true; tx.mode == allocating {
			return err
		}
	}
	return nil
}

// revise returns what is left of a lease given the files, or drops it.
func (tx *Tx) revise(l alloc.Lease, found matches, filesWereThere bool) (alloc.Lease, bool) {
	kept, ownFiles := l, 0
	kept.Addresses = nil
	for _, a := range l.Addresses {
		switch found.of(l, a.IP) {
		case intact, torn:
			ownFiles++
			kept.Addresses = append(kept.Addresses, a)
		case absent:
			kept.Addresses = append(kept.Addresses, a)
		case foreign:
		}
	}
	wiped := !filesWereThere && len(kept.Addresses) > 0
	switch {
	case ownFiles == len(l.Addresses):
		return l, true
	case tx.inUse(l), tx.hidden(l):
		return l, true // The pod may still run, whatever the files say.
	case ownFiles > 0, wiped && !tx.Dead(l):
		return kept, true
	}
	if l.Netns.HostCookie == 0 {
		tx.oweScan() // There was no namespace to look into, so its pod may still run.
	}
	tx.db.Release(l.Attachment)
	tx.note(Dropped, l)
	return alloc.Lease{}, false
}

// adopt adds an address to the lease of the file's owner. Nothing is known of
// that owner's namespace, so unless a scan finds it only its DEL, a GC or a
// reboot frees the lease.
func (tx *Tx) adopt(network string, f hostlocal.File) {
	owner := alloc.Attachment{Network: network, ContainerID: f.ContainerID, IfName: f.IfName}
	l, known := tx.db.Lease(owner)
	if f.ContainerID == "" || len(l.Addresses) >= maxAdopted {
		// The address stands in for the interface, so that such leases stay apart.
		owner, l, known = alloc.Attachment{Network: network, IfName: f.IP.String()}, alloc.Lease{}, false
	}
	stale := f.ModTime.Before(tx.store.Host.Began())
	switch {
	case !stale && f.Recovered:
		l.Netns, l.Bound = unknownNetns, tx.Now() // It ends when no scan finds its address.
	case !stale:
		l.Netns, l.Bound = alloc.Netns{}, tx.Now()
	case !known:
		l.Bound = alloc.Instant{Boot: earlierBoot}
	}
	l.Attachment, l.Space = owner, tx.space
	l.Addresses = slices.DeleteFunc(l.Addresses, func(a alloc.Address) bool { return a.IP == f.IP })
	l.Addresses = append(l.Addresses, alloc.Address{IP: f.IP, Since: f.ModTime})
	slices.SortStableFunc(l.Addresses, func(a, b alloc.Address) int { return cmp.Compare(a.IP.BitLen(), b.IP.BitLen()) })
	tx.db.Put(l)

	l.Addresses = []alloc.Address{{IP: f.IP}}
	tx.note(Adopted, l)
}

func (tx *Tx) warnOfClashes(files []hostlocal.File) {
	for _, f := range files {
		if holders := slices.DeleteFunc(tx.db.Holders(tx.space, f.IP), tx.outlived); len(holders) > 1 {
			tx.store.Log.Warn("two leases hold one address; if both pods run, delete one",
				slog.String("ip", f.IP.String()), slog.String("holder", holders[0].Holder()), slog.String("otherHolder", holders[1].Holder()))
		}
	}
}

// restoreFiles writes the marker last. Once it is there, a missing file means a released lease.
func restoreFiles(dir hostlocal.Dir, missing []hostlocal.File, marker, wanted hostlocal.Marker) error {
	for _, f := range missing {
		if err := dir.Write(f); err != nil {
			return err
		}
	}
	if marker == wanted {
		return nil
	}
	return dir.Mark(marker, wanted)
}

// filesOf returns the address files that stand for a lease.
func filesOf(l alloc.Lease) []hostlocal.File {
	files := make([]hostlocal.File, len(l.Addresses))
	for i, a := range l.Addresses {
		files[i] = hostlocal.File{IP: a.IP, ContainerID: l.ContainerID, IfName: l.IfName, Recovered: Recovered(l), ModTime: a.Since}
	}
	return files
}
