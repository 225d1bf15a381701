package diskmap

import (
	"errors"
	"maps"
	"slices"
)

// The journal makes a commit atomic with a single sync. A commit writes its
// pages to a slot, syncs, and then copies them to their places without
// syncing. The next commit uses the other slot, and its sync makes those
// copies durable before a third overwrites the first slot.
//
// A provisional commit stops after the first step, so its pages are only in its
// slot. The next commit includes those pages and reuses that slot. The other slot
// stays as it is, since recovery from a power cut needs it. An earlier release
// takes a provisional commit for that of a writer who was killed before its sync.
type journal struct {
	seq      uint64 // of the newest complete commit
	nextSlot int
	// unplaced are committed pages that may not be in their places yet.
	unplaced map[uint32]*page
	// provisional says that unplaced is all of a provisional commit, and no more.
	provisional bool
}

// recover finds what the last two commits left undone. It writes nothing, so
// a reader sees the same Map as the next writer.
func (m *Map) recover() error {
	var newest commitID
	logged := map[uint32]*page{}
	for slot := range 2 {
		pages, err := m.readSlot(slot)
		if err != nil {
			return err
		}
		for _, p := range pages {
			if p.commit.seq > newest.seq {
				newest, m.journal.nextSlot = p.commit, 1-slot
			}
			if other := logged[p.bucket]; other == nil || other.commit.seq < p.commit.seq {
				logged[p.bucket] = p
			}
		}
	}
	m.journal.unplaced = map[uint32]*page{}
	untouched := 0 // places that have nothing of the newest commit, not even a torn write
	for bucket, p := range logged {
		placed, err := m.readBucket(bucket)
		if err != nil && !errors.Is(err, ErrDamaged) {
			return err
		}
		if err != nil || placed.commit.seq < p.commit.seq {
			m.journal.unplaced[bucket], placed = p, p
			if err == nil && p.commit == newest {
				untouched++
			}
		}
		m.pages[bucket] = placed
	}
	m.journal.seq = newest.seq
	m.journal.provisional = newest.isProvisional() && untouched == int(newest.pages) && untouched == len(m.journal.unplaced)
	return nil
}

// readSlot returns the pages of the commit in a slot, or none if it is torn.
func (m *Map) readSlot(slot int) ([]*page, error) {
	var pages []*page
	for i := range int64(slotPages) {
		p, err := readPage(m.file, slotOffset(slot)+i*pageSize)
		if errors.Is(err, ErrDamaged) {
			break
		}
		if err != nil {
			return nil, err
		}
		pages = append(pages, p)
		if p.commit != pages[0].commit || p.bucket >= m.buckets {
			break
		}
		if len(pages) == int(p.commit.pages) {
			return pages, nil
		}
	}
	return nil, nil
}

// commitInPlace commits at most slotPages pages without allocating disk space.
func (m *Map) commitInPlace(pages map[uint32]*page, provisional bool) error {
	slot := m.journal.nextSlot
	var replaced map[uint32]*page
	if merged := m.withUnplaced(pages); m.journal.provisional && len(merged) <= slotPages {
		// Syncing now keeps what a power cut can undo to one commit.
		pages, replaced, slot, provisional = merged, m.journal.unplaced, 1-slot, false
	} else if err := m.catchUp(); err != nil {
		return err
	}

	id := commitID{seq: m.journal.seq + 1, nonce: newNonce(provisional), pages: uint16(len(pages))}
	for bucket := range pages {
		// With a journal slot lost to damage, a bucket can be ahead of it.
		id.seq = max(id.seq, m.pages[bucket].commit.seq+1)
	}
	for _, p := range pages {
		p.commit = id
	}

	_, err := m.file.WriteAt(encodeSlot(pages), slotOffset(slot))
	if err == nil && !provisional {
		err = m.file.Sync()
	}
	if err != nil {
		// The record may be whole in the page cache, where the next process
		// would take it for a commit.
		previous := make([]byte, pageSize)
		if replaced != nil {
			previous = encodeSlot(replaced)
		}
		_, undoErr := m.file.WriteAt(previous, slotOffset(slot))
		return errors.Join(err, undoErr)
	}

	m.journal = journal{seq: id.seq, nextSlot: 1 - slot, unplaced: pages, provisional: provisional}
	maps.Copy(m.pages, pages)
	if !provisional {
		_ = m.place(id.seq) // The commit stands; the next writer places what this one cannot.
	}
	return nil
}

// withUnplaced adds to pages a copy of each unplaced page that they do not replace.
func (m *Map) withUnplaced(pages map[uint32]*page) map[uint32]*page {
	merged := maps.Clone(pages)
	for bucket, p := range m.journal.unplaced {
		if merged[bucket] == nil {
			merged[bucket] = new(*p)
		}
	}
	return merged
}

// catchUp finishes earlier commits, so that the older slot can be overwritten.
// That slot's pages are placed first, so that the sync makes them durable. The newest
// commit's pages are placed after the sync, as its writer may not have synced its slot.
func (m *Map) catchUp() error {
	if len(m.journal.unplaced) == 0 {
		return nil
	}
	m.journal.provisional = false
	if err := m.place(m.journal.seq - 1); err != nil {
		return err
	}
	if err := m.file.Sync(); err != nil {
		return err
	}
	return m.place(m.journal.seq)
}

// place copies the unplaced pages of the commits up to seq to their places.
func (m *Map) place(seq uint64) error {
	buf := make([]byte, 0, pageSize)
	for bucket, p := range m.journal.unplaced {
		if p.commit.seq > seq {
			continue
		}
		if _, err := m.file.WriteAt(p.appendTo(buf), bucketOffset(bucket)); err != nil {
			return err
		}
		delete(m.journal.unplaced, bucket)
	}
	return nil
}

// encodeSlot puts pages in a fixed order. Otherwise two writes of one commit
// could mix into a record that has one page twice and lacks another.
func encodeSlot(pages map[uint32]*page) []byte {
	record := make([]byte, 0, len(pages)*pageSize)
	for _, bucket := range slices.Sorted(maps.Keys(pages)) {
		record = pages[bucket].appendTo(record)
	}
	return record
}
