package lease

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// A Tx is the lease store under its locks.
type Tx struct {
	store    Store
	db       *alloc.Tx
	census   liveness.Census
	scan     func() liveness.Scan
	deadline time.Time
	mode     mode
	space    string
	networks []*network
	// unmarked are the networks that the plugin has never served. Only a shared network looks for them.
	unmarked []string

	removed []alloc.Lease // leases whose files must go
	added   []alloc.Lease // leases whose files must come

	events       []event
	damageLogged bool
}

// Now returns the time of the transaction.
func (tx *Tx) Now() alloc.Instant { return tx.db.Now() }

// Err is not nil once a read has failed, after which nothing that the Tx
// says can be trusted. Check it before acting on the outside world.
func (tx *Tx) Err() error { return tx.db.Err() }

// Damage says why the store is being rebuilt, if it is.
func (tx *Tx) Damage() error { return tx.db.Damage() }

// Lease returns the lease of exactly this attachment.
func (tx *Tx) Lease(a alloc.Attachment) (alloc.Lease, bool) { return tx.db.Lease(a) }

// Find is like Lease, but falls back on a lease that an old host-local
// recorded under the container ID alone.
func (tx *Tx) Find(a alloc.Attachment) (alloc.Lease, bool) {
	if l, ok := tx.db.Lease(a); ok {
		return l, true
	}
	a.IfName = ""
	return tx.db.Lease(a)
}

// Leases returns the leases of the network and of those that it shares its
// addresses with, by address. It reads the whole store.
func (tx *Tx) Leases() []alloc.Lease {
	leases := slices.DeleteFunc(tx.db.Leases(), func(l alloc.Lease) bool {
		return l.Network != tx.store.Network && l.Space != tx.space
	})
	slices.SortStableFunc(leases, func(a, b alloc.Lease) int {
		return slices.CompareFunc(a.IPs(), b.IPs(), netip.Addr.Compare)
	})
	return leases
}

// Holders returns the leases that have an address, in the network's address space.
func (tx *Tx) Holders(ip netip.Addr) []alloc.Lease { return tx.db.Holders(tx.space, ip) }

// States yields every address that is not free. It reads the whole store.
func (tx *Tx) States(policy alloc.Policy) iter.Seq2[netip.Addr, alloc.State] {
	policy.Dead = tx.Dead
	return tx.db.States(tx.space, policy)
}

// Allocate is [alloc.Tx.Allocate] in the network's address space.
func (tx *Tx) Allocate(lease alloc.Lease, wants []alloc.Want, policy alloc.Policy) (alloc.Lease, error) {
	if err := tx.recoverFor(wants); err != nil {
		return alloc.Lease{}, err
	}
	lease.Space, policy.Dead = tx.space, tx.Reclaimable
	policy.Avoid = tx.heldByHostLocal
	wants = slices.Clone(wants)
	for i := range wants {
		// If host-local was here first, go on where it stopped.
		wants[i].After = tx.store.dir(lease.Network).LastReserved(i)
	}
	grant, err := tx.db.Allocate(lease, wants, policy)
	if err != nil {
		return alloc.Lease{}, err
	}
	for _, dead := range grant.Reclaimed {
		tx.note(Reclaimed, dead)
	}
	tx.note(Allocated, grant.Lease)
	tx.removed = append(tx.removed, grant.Reclaimed...)
	tx.added = append(tx.added, grant.Lease)
	return grant.Lease, nil
}

// Rebind stores an existing lease, with the same addresses, as of now.
func (tx *Tx) Rebind(lease alloc.Lease) {
	if tx.store.Host.Rebooted(lease.Bound) {
		// Write its files anew. If the store were rebuilt, files from an earlier boot would count as dead.
		lease.Addresses = slices.Clone(lease.Addresses)
		for i := range lease.Addresses {
			lease.Addresses[i].Since = time.Now().UTC()
		}
		tx.added = append(tx.added, lease)
	}
	lease.Bound = tx.Now()
	tx.db.Put(lease)
	tx.note(Rebound, lease)
}

// Release frees a lease, and logs it as the given change.
func (tx *Tx) Release(a alloc.Attachment, as Change) { tx.ReleaseOf(alloc.Pod{}, a, as) }

// ReleaseOf is Release for a caller that knows the pod. A lease from host-local
// does not, so this is the only way for that pod's name to reach the log.
func (tx *Tx) ReleaseOf(pod alloc.Pod, a alloc.Attachment, as Change) {
	if lease, ok := tx.db.Release(a); ok {
		tx.removed = append(tx.removed, lease)
		lease.Pod = cmp.Or(lease.Pod, pod)
		tx.note(as, lease)
	}
}

// Sweep frees every dead lease that Leases returns, and returns those.
func (tx *Tx) Sweep() []alloc.Lease {
	dead := slices.DeleteFunc(tx.Leases(), func(l alloc.Lease) bool { return !tx.Dead(l) })
	for _, l := range dead {
		tx.Release(l.Attachment, Reclaimed)
	}
	return dead
}
