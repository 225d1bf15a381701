package lease

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// Dead reports whether a lease is from an earlier boot or its network
// namespace no longer exists. Any doubt means alive.
func (tx *Tx) Dead(l alloc.Lease) bool {
	return tx.census.Gone(l.Netns) || tx.outlived(l) || tx.replaced(l)
}

// replaced reports whether the lease's nsid has passed to a namespace that no ADD
// saw. The lease is kept if the new namespace has its address, as nothing else
// would keep that address from being given out.
func (tx *Tx) replaced(l alloc.Lease) bool {
	if !tx.census.Replaced(l.Netns) {
		return false
	}
	has, sure := tx.store.Host.LookForAddress(l.Netns, l.IPs())
	return sure && !has
}

// Reclaimable reports whether a lease is dead and may be taken for that reason.
// A recovered one always may, since no DEL can name it.
func (tx *Tx) Reclaimable(l alloc.Lease) bool {
	return (tx.store.Reclaim || Recovered(l)) && tx.Dead(l)
}

// Attached reports whether the lease's interface provably still exists.
func (tx *Tx) Attached(l alloc.Lease) bool {
	if Recovered(l) {
		return tx.store.Host.HasAddress(l.Netns, l.IPs())
	}
	return !tx.Dead(l) && tx.store.Host.HasInterface(l.Netns, l.IfName)
}

// MayBeAttached is like Attached, but is also true if the caller cannot look.
func (tx *Tx) MayBeAttached(l alloc.Lease) bool { return tx.Attached(l) || tx.hidden(l) }

// hidden reports whether the lease's namespace may exist, out of the caller's sight.
func (tx *Tx) hidden(l alloc.Lease) bool { return tx.store.Host.IsOpaque(l.Netns) && !tx.Dead(l) }

// inUse is stricter than Attached, and does not trust an interface that is found by
// nsid. host-local records no reuse of an nsid, and any new pod has an eth0 too.
func (tx *Tx) inUse(l alloc.Lease) bool {
	host := tx.store.Host
	return !tx.outlived(l) && (host.HasInterfaceAtPath(l.Netns, l.IfName) || host.HasAddress(l.Netns, l.IPs()))
}

// Contested reports whether a live lease holds one of l's addresses too.
func (tx *Tx) Contested(l alloc.Lease) bool {
	return slices.ContainsFunc(l.IPs(), func(ip netip.Addr) bool {
		return slices.ContainsFunc(tx.db.Holders(l.Space, ip), func(other alloc.Lease) bool {
			return other.Attachment != l.Attachment && !tx.Dead(other)
		})
	})
}

// BootConfirmed reports whether the last ADD saw the same boot ID as the caller.
// A caller in a container may see a different one than the plugin does.
func (tx *Tx) BootConfirmed() bool { return tx.db.Mark(bootMark) == tx.bootHash() }

const bootMark = "boot"

func (tx *Tx) bootHash() uint64 { return uint64(crc32.ChecksumIEEE([]byte(tx.Now().Boot))) + 1 }

// Witness records which namespace has an nsid now, which proves the death of
// any that had it before. The namespace must be pinned until the commit.
func (tx *Tx) Witness(netns alloc.Netns) {
	if netns.HostCookie != 0 && netns.Cookie != 0 {
		tx.db.SetMark(nsidMark(netns), netns.Cookie)
	}
}

// outlived reports whether a reboot or a later ADD proves the lease dead.
func (tx *Tx) outlived(l alloc.Lease) bool {
	switch {
	case Recovered(l):
		return tx.addressGone(l)
	case tx.store.Host.Rebooted(l.Bound):
		return tx.endedByReboot(l)
	}
	return tx.superseded(l)
}

// superseded reports whether a later ADD saw the lease's nsid on another namespace.
func (tx *Tx) superseded(l alloc.Lease) bool {
	if l.Netns.HostCookie == 0 {
		return false
	}
	latest := tx.db.Mark(nsidMark(l.Netns))
	return latest != 0 && latest != l.Netns.Cookie
}

// endedByReboot judges a lease whose boot ID differs from the caller's. That alone
// proves nothing, because a system container has a boot ID of its own while its
// pods see the kernel's.
func (tx *Tx) endedByReboot(l alloc.Lease) bool {
	host := tx.store.Host
	has, sure := host.LookForAddress(l.Netns, l.IPs())
	switch {
	case has, host.HasInterfaceAtPath(l.Netns, l.IfName) && l.Netns.Cookie != 0:
		return false
	case tx.predatesBoot(l), tx.superseded(l), tx.census.Gone(l.Netns):
		return true
	case !tx.store.InPlugin && !tx.BootConfirmed():
		return false
	case host.KnowsByID(l.Netns):
		return sure
	}
	return !tx.hasStray(l)
}

// predatesBoot goes by the wall clock, and so needs no boot ID.
func (tx *Tx) predatesBoot(l alloc.Lease) bool {
	began := tx.store.Host.Began()
	return l.Bound.Boot == earlierBoot || !slices.ContainsFunc(l.Addresses, func(a alloc.Address) bool { return !a.Since.Before(began) })
}

// hasStray reports whether a namespace that is on no lease has one of l's addresses.
func (tx *Tx) hasStray(l alloc.Lease) bool {
	return slices.ContainsFunc(l.IPs(), func(ip netip.Addr) bool {
		return len(tx.without(tx.scan().Holders[ip], tx.db.Holders(l.Space, ip))) > 0
	})
}

// addressGone judges a recovered lease, which lasts as long as its address does.
func (tx *Tx) addressGone(l alloc.Lease) bool {
	host := tx.store.Host
	if has, sure := host.LookForAddress(l.Netns, l.IPs()); sure {
		return !has
	}
	switch {
	case host.Rebooted(l.Bound):
		return tx.endedByReboot(l)
	case l.Netns.HostCookie == 0:
		// Without cookies, only the plugin knows that it is where the nsids mean something.
		return tx.store.InPlugin && tx.scan().Err == nil && len(tx.scan().Holders[l.Addresses[0].IP]) == 0
	}
	// Without a path, its cookie is only the last that was seen with its nsid.
	return l.Netns.Path != "" && tx.superseded(l)
}

// witnessAgain recovers what Witness recorded from the leases of a salvaged store.
func (tx *Tx) witnessAgain() {
	leases := tx.db.Leases()
	slices.SortFunc(leases, func(a, b alloc.Lease) int { return cmp.Compare(a.Bound.Uptime, b.Bound.Uptime) })
	for _, l := range leases {
		if l.Bound.Boot == tx.Now().Boot {
			tx.Witness(l.Netns)
		}
	}
}

func nsidMark(netns alloc.Netns) string {
	return fmt.Sprintf("nsid/%d/%d", netns.HostCookie, netns.ID)
}
