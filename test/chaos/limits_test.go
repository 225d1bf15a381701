//go:build e2e

package chaos_test

import (
	"errors"
	"net/netip"
	"slices"
	"time"
)

// A limit is a documented reason for which two live pods may share an address.
// This file decides when one applies, from what the test did and never from
// the plugin's state.
type limit string

const (
	noLimit limit = ""
	// Deleting a Node frees its extra blocks at once, whatever runs in them.
	nodeDeleted limit = "its Node was deleted"
	// The controller and release --force take an operator's word that a sandbox is gone.
	declaredGone limit = "it was declared gone"
	// Two dataDirs know nothing of each other's leases in the podCIDR.
	sharedPodCIDR limit = "two dataDirs draw on one podCIDR"
	// Today's build cannot undo what the first release did when a fault struck.
	ranFirstRelease limit = "the first release met a fault"
)

// limitFor returns the limit that allows q to have an address of p.
func (p *pod) limitFor(q *pod, addr netip.Addr) limit {
	switch {
	case p.exposed, p.m.blocksExposed && p.m.isInExtraBlock(addr):
		return ranFirstRelease
	case p.m != q.m && p.declaredGone && retainSubnets.contains(addr):
		return declaredGone
	case p.m != q.m && slices.Contains(p.stranded, addr):
		return nodeDeleted
	case p.m == q.m && p.network != q.network && p.m.podCIDRs.contains(addr):
		return sharedPodCIDR
	}
	return noLimit
}

func (m *machine) isInExtraBlock(addr netip.Addr) bool {
	return !m.podCIDRs.contains(addr) && !retainSubnets.contains(addr)
}

type podHistory struct {
	// declaredGone says that release --force has named it, or that the controller
	// has run while its Node was deleted or out of service.
	declaredGone bool
	// hadToWait says that another sandbox had its holder's address when its ADD began, or raced for it.
	hadToWait bool
	// stranded holds its addresses in blocks of a deleted Node, until a new Node claims them again.
	stranded []netip.Addr
	// unrecorded says that its lease was wiped, and today's build has yet to make an ADD on its network.
	unrecorded bool
	// exposed says that the first release has lost its lease, or should not have started it.
	exposed bool
}

type networkHistory struct {
	// mayServe holds the subnets that any snapshot which the plugin may still use allows.
	mayServe []dualStack
	// staleNode says that the snapshot may be of a Node that has been deleted since.
	staleNode bool
	// told says that the API server has answered today's build since that deletion.
	told bool
}

type machineHistory struct {
	// blocksExposed says that the first release has used the machine's blocks from a
	// second record: another dataDir, or a clone. Either may go on to return them.
	blocksExposed bool
	// slowUntil is when the plugin asks the API server again, if it found it too slow.
	slowUntil time.Time

	// These describe its state since that was last wiped.
	wiped, missedDEL, tornStore, tornAddressFile, rebuiltByFirstRelease bool
}

// needsReboot reports whether some address may come free only after a reboot. A lease
// that was rebuilt from its address file has no namespace, so only its DEL frees it.
// That DEL may have been missed, or the file may name no container. This is so for a
// torn file, and for a lease recovered after a wipe if the first release rebuilds it.
func (m *machine) needsReboot() bool {
	return m.tornStore && (m.missedDEL || m.tornAddressFile || m.wiped && m.rebuiltByFirstRelease)
}

// cannotRecognize reports whether the address's pool, block and lease may all be gone.
// Status cannot then tell that a pool gave it, but no other node can give it either.
func (m *machine) cannotRecognize(addr netip.Addr, blocks []block) bool {
	for name := range m.w.pools {
		if poolSubnets[name].contains(addr) {
			return false
		}
	}
	return (m.wiped || m.tornStore) && !slices.ContainsFunc(blocks, func(b block) bool { return b.cidr.Contains(addr) })
}

// asksAPIServer reports whether each ADD is sure to get an answer from the API server.
func (m *machine) asksAPIServer() bool { return m.isConnected() && !m.caches && !m.isSlow() }

func (m *machine) isSlow() bool { return time.Now().Before(m.slowUntil) }

// noteAdd records what an ADD may have learnt of the cluster, and which limits now apply.
func (p *pod) noteAdd(o outcome) {
	m, n := p.m, p.network
	m.noteCall()
	if o.took > 1900*time.Millisecond {
		m.slowUntil = time.Now().Add(30 * time.Second) // as docs/configuration.md says
	}

	answered := m.asksAPIServer() && !errors.Is(o.err, errKilled)
	if answered && m.hasOwnToken() {
		n.networkHistory = networkHistory{}
	}
	if m.isConnected() {
		n.mayServe = append(n.mayServe, m.entitlement()...)
	}
	if m.release.old {
		p.noteAddByFirstRelease()
		return
	}

	n.told = n.staleNode && (n.told || answered)
	if n.staleNode && !n.told {
		p.strand()
	}
	for _, other := range m.pods {
		other.unrecorded = other.unrecorded && (o.err != nil || other.network != n)
	}
}

func (p *pod) noteAddByFirstRelease() {
	m, n := p.m, p.network
	// It serves a deleted Node's blocks from its snapshot, and acts as a clone's original.
	p.exposed, n.told = n.staleNode || m.clonedFrom != nil, false
	if m.clonedFrom != nil {
		m.clonedFrom.blocksExposed = true
	}
	if m.second != nil {
		m.blocksExposed = true
	}
	// It takes a 404 to mean that there are no pools, and caches that.
	if m.hidden == "/apis/" {
		n.mayServe = append(n.mayServe, m.podCIDRs)
	}
}

// noteCall precedes any call that may write to the store. After a wipe, the
// first release starts an empty one, which today's build has no reason to doubt.
func (m *machine) noteCall() {
	m.rebuiltByFirstRelease = m.rebuiltByFirstRelease || m.tornStore && m.release.old
	for _, p := range m.pods {
		p.exposed = p.exposed || p.unrecorded && m.release.old
	}
}

func (m *machine) noteBlindGC() {
	m.noteCall()
	for _, p := range m.pods {
		p.exposed = p.exposed || m.release.old
	}
}

func (m *machine) noteWipe() {
	m.machineHistory = machineHistory{wiped: true, blocksExposed: m.blocksExposed, slowUntil: m.slowUntil}
	for _, p := range m.pods {
		p.unrecorded = true
	}
}

// noteBoot follows a boot, after which no earlier snapshot may serve.
func (m *machine) noteBoot() {
	for _, n := range m.networks() {
		n.networkHistory = networkHistory{}
	}
}

func (m *machine) noteClone(original *machine) {
	m.machineHistory = original.machineHistory
	m.missedDEL = m.missedDEL || original.hasPods()
}

func (m *machine) noteNodeDeleted() {
	for _, n := range m.networks() {
		n.staleNode, n.told = true, false
	}
	for _, p := range m.pods {
		p.strand()
	}
}

func (p *pod) strand() {
	p.stranded = slices.DeleteFunc(slices.Clone(p.addrs), func(addr netip.Addr) bool { return !p.m.isInExtraBlock(addr) })
}

// noteBlocks ends the limit for addresses in a block of the pod's present Node that overlaps no other.
func (p *pod) noteBlocks(blocks []block) {
	for _, own := range blocks {
		overlaps := func(b block) bool { return b != own && b.cidr.Overlaps(own.cidr) }
		if p.m.isRegistered() && own.nodeUID == p.m.nodeUID && !slices.ContainsFunc(blocks, overlaps) {
			p.stranded = slices.DeleteFunc(p.stranded, own.cidr.Contains)
		}
	}
}
