package alloc

import (
	"encoding/binary"
	"hash/fnv"
	"net/netip"
	"slices"
	"time"
)

// An address record is either the IDs of the leases that hold the address, or
// the moment at which it was freed. The second is no longer than the first,
// so freeing never needs room.
const (
	heldTag  = 'H'
	freedTag = 'F'

	freedSize = 1 + 8 + 8
)

func (tx *Tx) holderIDs(space string, ip netip.Addr) []leaseID {
	record := tx.db.Get(addressKey(space, ip))
	if len(record) == 0 || record[0] == freedTag {
		return nil
	}
	if !tx.expect(record[0] == heldTag && (len(record)-1)%len(leaseID{}) == 0, "an address record is malformed") {
		return nil
	}
	var ids []leaseID
	for id := range slices.Chunk(record[1:], len(leaseID{})) {
		ids = append(ids, leaseID(id))
	}
	return ids
}

// setHolders keeps the address record and its bit in step. An address left
// without holders starts to cool, if asked.
func (tx *Tx) setHolders(space string, ip netip.Addr, ids []leaseID, cool bool) {
	key := addressKey(space, ip)
	switch {
	case len(ids) > 0:
		record := []byte{heldTag}
		for _, id := range ids {
			record = append(record, id[:]...)
		}
		tx.db.Put(key, record)
	case cool:
		record := binary.LittleEndian.AppendUint64([]byte{freedTag}, bootHash(tx.now.Boot))
		tx.db.Put(key, binary.LittleEndian.AppendUint64(record, uint64(tx.now.Uptime)))
	default:
		tx.db.Delete(key)
	}
	tx.setBit(space, ip, len(ids) > 0)
}

// coolingFor returns how long ago an address whose bit is clear was freed,
// and whether that is less than cooldown.
func (tx *Tx) coolingFor(space string, ip netip.Addr, cooldown time.Duration) (time.Duration, bool) {
	record := tx.db.Get(addressKey(space, ip))
	if record == nil || !tx.expect(isFreed(record), "an address is held but its bit is clear") {
		return 0, false
	}
	return tx.freedWithin(record, cooldown)
}

func (tx *Tx) freedWithin(record []byte, cooldown time.Duration) (time.Duration, bool) {
	age := tx.now.Uptime - time.Duration(binary.LittleEndian.Uint64(record[9:]))
	return age, binary.LittleEndian.Uint64(record[1:]) == bootHash(tx.now.Boot) && age < cooldown
}

// cooledOff reports whether a record is of an address that has been free for
// longer than cooldown. Such a record can be dropped.
func (tx *Tx) cooledOff(record []byte, cooldown time.Duration) bool {
	if !isFreed(record) {
		return false
	}
	_, cooling := tx.freedWithin(record, cooldown)
	return !cooling
}

func isFreed(record []byte) bool { return len(record) == freedSize && record[0] == freedTag }

func bootHash(boot string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(boot))
	return h.Sum64()
}
