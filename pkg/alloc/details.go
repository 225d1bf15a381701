package alloc

import (
	"bytes"
	"slices"
)

// Two records that cannot share a page make the store grow until they are in
// different buckets. Its size would grow with the square of the number of such
// records, so a large lease is stored in two forms. The short form has only what
// keeps its addresses safe, and every release can read it. The whole lease is
// stored beside it, in small pieces.
const (
	largeLease = 2000
	pieceSize  = 512
)

func essentials(l Lease) Lease {
	l.Pod, l.Netns.Path, l.Addresses = Pod{}, "", slices.Clone(l.Addresses)
	for i, a := range l.Addresses {
		l.Addresses[i] = Address{IP: a.IP, Since: a.Since}
	}
	return l
}

// mayHaveDetails reports whether l looks like a short form. No other lease has pieces to look for.
func mayHaveDetails(l Lease) bool {
	return l.Pod == Pod{} && !slices.ContainsFunc(l.Addresses, func(a Address) bool { return a.Subnet.IsValid() })
}

func (tx *Tx) putLease(id leaseID, l Lease) {
	whole := encodeLease(l)
	brief := whole
	if len(whole) > largeLease {
		brief = encodeLease(essentials(l))
	}
	tx.db.Put(leaseKey(id), brief)
	if len(brief) == len(whole) {
		return
	}
	tx.deleteDetails(id) // An earlier release may have left some.
	for i, piece := range slices.Collect(slices.Chunk(whole, pieceSize)) {
		tx.db.Put(detailKey(id, i), piece)
	}
}

func (tx *Tx) deleteLease(id leaseID) {
	if stored, _ := decodeLease(tx.db.Get(leaseKey(id))); mayHaveDetails(stored) {
		tx.deleteDetails(id)
	}
	tx.db.Delete(leaseKey(id))
}

func (tx *Tx) deleteDetails(id leaseID) {
	for i := range pieces(id, tx.db.Get) {
		tx.db.Delete(detailKey(id, i))
	}
}

// withDetails returns the whole of a lease that was decoded from record. Pieces
// that do not match it are from before an earlier release changed the lease.
func withDetails(l Lease, record []byte, get func(key string) []byte) Lease {
	if !mayHaveDetails(l) {
		return l
	}
	whole, ok := decodeLease(slices.Concat(pieces(idOf(l.Attachment), get)...))
	if ok && bytes.Equal(encodeLease(essentials(whole)), record) {
		return whole
	}
	return l
}

func pieces(id leaseID, get func(key string) []byte) (all [][]byte) {
	for piece := get(detailKey(id, 0)); piece != nil; piece = get(detailKey(id, len(all))) {
		all = append(all, piece)
	}
	return all
}
