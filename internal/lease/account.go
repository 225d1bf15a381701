package lease

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/lease/hostlocal"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// unknownNetns stands for the namespace of a recovered lease that has no nsid to go by.
var unknownNetns = alloc.Netns{ID: -1}

// account compares a scan with the records. It recovers the unrecorded addresses
// that are wanted, and returns the others.
func (tx *Tx) account(scan liveness.Scan, wanted func(netip.Addr) bool) (others []netip.Addr, err error) {
	if len(scan.Holders) == 0 {
		return nil, nil
	}
	byMarker, err := hostlocal.Networks(tx.store.DataDir)
	networks := slices.Concat(slices.Collect(maps.Values(byMarker))...)
	recorded := tx.liveLeasesAt(scan)
	for _, ip := range slices.SortedFunc(maps.Keys(scan.Holders), netip.Addr.Compare) {
		leases := recorded[ip]
		strays := tx.without(scan.Holders[ip], leases)
		if len(strays) == 0 {
			continue
		}
		// A record that names no namespace stands for any one of them.
		vague := slices.DeleteFunc(slices.Clone(leases), func(l alloc.Lease) bool {
			return tx.store.Host.KnowsByID(l.Netns) || l.Space == tx.space && isOwnerless(l)
		})
		switch files := tx.countFiles(networks, ip, leases); {
		case len(strays) == 1 && len(vague) == 1 && files == 0:
			tx.locate(vague[0], strays[0], scan)
		case len(strays) <= len(vague)+files:
		case wanted(ip):
			tx.recoverAddress(ip, strays)
		default:
			others = append(others, ip)
		}
	}
	return others, err
}

// liveLeasesAt returns the live leases, in any space, on the addresses of a scan. It
// leaves out what another space has recovered, as that pod may belong to this one.
func (tx *Tx) liveLeasesAt(scan liveness.Scan) map[netip.Addr][]alloc.Lease {
	leases := map[netip.Addr][]alloc.Lease{}
	for _, l := range tx.db.Leases() {
		for _, ip := range l.IPs() {
			if scan.Holders[ip] != nil && (l.Space == tx.space || l.ContainerID != "") && !tx.Dead(l) {
				leases[ip] = append(leases[ip], l)
			}
		}
	}
	return leases
}

// without returns the namespaces that none of the leases is in.
func (tx *Tx) without(namespaces []alloc.Netns, leases []alloc.Lease) []alloc.Netns {
	return slices.DeleteFunc(slices.Clone(namespaces), func(netns alloc.Netns) bool {
		return slices.ContainsFunc(leases, func(l alloc.Lease) bool {
			return tx.store.Host.KnowsByID(l.Netns) && l.Netns.ID == netns.ID
		})
	})
}

// countFiles counts the networks in which a container has ip by a file, but by no lease.
func (tx *Tx) countFiles(networks []string, ip netip.Addr, leases []alloc.Lease) (n int) {
	for _, name := range networks {
		counted := tx.network(name) != nil || slices.ContainsFunc(leases, func(l alloc.Lease) bool { return l.Network == name })
		// A file that cannot be read accounts for nothing.
		if taken, _ := tx.hasFile(name, ip); taken && !counted && tx.store.dir(name).HasOwner(ip) {
			n++
		}
	}
	return n
}

// locate ties an adopted lease to the namespace that has its interface and all its
// addresses. The lease can then be reclaimed when that namespace ends.
func (tx *Tx) locate(l alloc.Lease, netns alloc.Netns, scan liveness.Scan) {
	lacks := func(ip netip.Addr) bool { return !slices.Equal(scan.Holders[ip], []alloc.Netns{netns}) }
	if l.Space != tx.space || l.Netns != (alloc.Netns{}) || netns.Cookie == 0 ||
		slices.ContainsFunc(l.IPs(), lacks) || !tx.store.Host.HasInterface(netns, l.IfName) {
		return
	}
	l.Netns, l.Bound = netns, tx.Now()
	tx.Witness(netns)
	tx.db.Put(l)
}

// recoverAddress gives each namespace that has ip a lease on it.
func (tx *Tx) recoverAddress(ip netip.Addr, namespaces []alloc.Netns) {
	network, since, hasFile := tx.store.Network, time.Now().UTC(), false
	for _, holder := range tx.db.Holders(tx.space, ip) {
		if isOwnerless(holder) && !tx.Dead(holder) {
			// This was a recovered lease until the store was lost. Only its file is left.
			network, since, hasFile = holder.Network, holder.Addresses[0].Since, true
			tx.db.Release(holder.Attachment)
		} else if holder.Network == network && !tx.Dead(holder) {
			hasFile = true
		}
	}
	for _, netns := range namespaces {
		tx.Witness(netns)
		if netns.Cookie == 0 && netns.HostCookie != 0 {
			// Any other cookie would tell earlier releases that the nsid has been reused.
			netns.Cookie = tx.db.Mark(nsidMark(netns))
		}
		if netns == (alloc.Netns{}) {
			netns = unknownNetns // Without cookies no nsid is used, but the lease must have some namespace.
		}
		l := alloc.Lease{
			// As in any lease without an owner, the name of the interface only keeps it apart.
			Attachment: alloc.Attachment{Network: network, IfName: fmt.Sprintf("%s@%d", ip, netns.ID)},
			Space:      tx.space,
			Addresses:  []alloc.Address{{IP: ip, Since: since}},
			Netns:      netns,
			Bound:      tx.Now(),
		}
		tx.db.Put(l)
		tx.note(Found, l)
		if !hasFile {
			tx.added, hasFile = append(tx.added, l), true
		}
	}
}

// isOwnerless reports whether a lease was adopted from a file that names no container.
func isOwnerless(l alloc.Lease) bool {
	return l.ContainerID == "" && l.IfName == l.Addresses[0].IP.String()
}
