package lease

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"syscall"

	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/filelock"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/hostlocal"
)

// A network is a directory of address files that the transaction has locked.
type network struct {
	name       string
	dir        hostlocal.Dir
	lock       filelock.Lock
	reconciled bool // its seal was broken, and it has been compared with the store
	wiped      bool // it had no marker, although it was in use during this boot
	incomplete bool // it lacks files that could not be written, and must stay unsealed
}

func sealMark(network string) string { return "seal/" + network }

// begin locks the directories in scope, always in the same order, and brings
// the store up to date with them.
func (tx *Tx) begin(ctx context.Context) error {
	if tx.Damage() != nil {
		tx.witnessAgain()
	}
	own := tx.store.Network
	marker := tx.wantedMarker()
	tx.space = spaceOf(own, marker)
	names := []string{own}
	if marker == hostlocal.Shared {
		byMarker, err := hostlocal.Networks(tx.store.DataDir)
		if err != nil {
			return err
		}
		names = append(names, byMarker[hostlocal.Shared]...)
		tx.unmarked = byMarker[hostlocal.Unmarked]
		slices.Sort(names)
	}
	if tx.mode == allocating {
		if err := os.MkdirAll(tx.store.dir(own).Path, 0o700); err != nil {
			return err
		}
	}
	for _, name := range slices.Compact(names) {
		if err := tx.include(ctx, name, marker); err != nil {
			return err
		}
	}
	return nil
}

// wantedMarker says which address space the network belongs in.
func (tx *Tx) wantedMarker() hostlocal.Marker {
	dir := tx.store.dir(tx.store.Network)
	current := dir.Marker()
	switch {
	case tx.store.Shared:
		return hostlocal.Shared
	case current == hostlocal.Private, current == hostlocal.Shared && tx.mode != allocating:
		return current // DEL may come with any configuration at all.
	case current == hostlocal.Shared && !dir.Sealed(tx.db.Mark(sealMark(tx.store.Network))):
		return current // The store may not know all its pods.
	}
	// A network that has stopped using Kubernetes stays in the shared space until
	// its pods are gone. Otherwise other networks could give out their addresses.
	for _, l := range tx.db.Leases() {
		if l.Network == tx.store.Network && l.Space == sharedSpace && !tx.Dead(l) {
			return hostlocal.Shared
		}
	}
	return hostlocal.Private
}

func spaceOf(network string, marker hostlocal.Marker) string {
	if marker == hostlocal.Shared {
		return sharedSpace
	}
	return network
}

func (tx *Tx) include(ctx context.Context, name string, wanted hostlocal.Marker) error {
	n := &network{name: name, dir: tx.store.dir(name)}
	if tx.mode != allocating && !n.dir.Exists() {
		return nil
	}
	var err error
	if tx.mode != viewing {
		n.lock, err = n.dir.Lock(ctx)
	}
	if tx.mode == viewing || tx.mode != allocating && isFull(err) {
		// With no room to create the lock file, nobody else can write either.
		n.lock, err = n.dir.ReadLock(ctx)
	}
	if err != nil {
		return err
	}
	tx.networks = append(tx.networks, n)

	marker := n.dir.Marker()
	if marker == wanted && n.dir.Sealed(tx.db.Mark(sealMark(name))) {
		return nil
	}
	return tx.reconcile(n, marker, wanted)
}

// heldByHostLocal reports whether host-local has given out ip during this boot, in
// a network that the plugin has never served. That may be this very network under
// its old name.
func (tx *Tx) heldByHostLocal(ip netip.Addr) bool {
	return slices.ContainsFunc(tx.unmarked, func(name string) bool {
		taken, err := tx.hasFile(name, ip)
		// A directory that is closed to the caller is another user's network.
		return name != tx.store.Network && (taken || err != nil && !errors.Is(err, fs.ErrPermission))
	})
}

// hasFile reports whether a network has a file for ip from this boot.
func (tx *Tx) hasFile(network string, ip netip.Addr) (bool, error) {
	since, err := tx.store.dir(network).TakenSince(ip)
	return !since.IsZero() && !since.Before(tx.store.Host.Began()), err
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
