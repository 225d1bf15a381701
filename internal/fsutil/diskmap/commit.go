package diskmap

import (
	"bytes"
	"errors"
	"maps"
)

// Commit makes the staged changes durable: all of them, or on error none.
// While it changes few buckets and grows none, it needs no free disk space.
//
// Entries for which expired returns true are dropped from the buckets that
// are being written anyway, which collects garbage at no cost. It may be nil.
func (m *Map) Commit(expired func(key string, value []byte) bool) error {
	return m.commit(expired, false)
}

// CommitProvisionally is like Commit, but may leave the sync to the next commit.
// Other processes see the changes at once. Until that sync, a power cut or a writer
// that is killed in the middle of the journal can undo them, but only as a whole.
func (m *Map) CommitProvisionally() error { return m.commit(nil, true) }

func (m *Map) commit(expired func(string, []byte) bool, provisional bool) error {
	if m.opts.ReadOnly {
		return errors.New("the store is open for reading only")
	}
	changes, undo := m.staged, map[string][]byte{}
	for key, value := range changes {
		if old := m.committed(key); !bytes.Equal(old, value) {
			undo[key] = old
		} else {
			delete(changes, key)
		}
	}
	if m.err != nil {
		return m.err
	}
	m.undo = undo
	defer clear(changes)
	if len(changes) == 0 {
		return nil
	}
	if expired == nil {
		expired = func(string, []byte) bool { return false }
	}
	if pages, ok := m.changedPages(expired); ok {
		return m.commitInPlace(pages, provisional)
	}
	entries := m.collect("")
	if m.err != nil {
		return m.err
	}
	maps.DeleteFunc(entries, expired)
	if err := m.rewrite(entries); err != nil {
		return err
	}
	if err := m.syncDir(); err != nil {
		// The new file is in place for every other process to see.
		m.staged = undo
		return errors.Join(err, m.rewrite(m.collect("")))
	}
	return nil
}

// Revert commits the opposite of the last commit.
func (m *Map) Revert() error {
	m.staged = map[string][]byte{}
	maps.Copy(m.staged, m.undo)
	return m.Commit(nil)
}

// changedPages returns the buckets as the staged changes leave them, and
// whether the file and the journal have room for that.
func (m *Map) changedPages(expired func(string, []byte) bool) (map[uint32]*page, bool) {
	if m.file == nil {
		return nil, false
	}
	changed := map[uint32]map[string][]byte{}
	for key, value := range m.staged {
		bucket := bucketOf(key, m.buckets)
		if changed[bucket] == nil {
			changed[bucket] = m.page(bucket).entries()
			maps.DeleteFunc(changed[bucket], expired)
		}
		assign(changed[bucket], key, value)
	}
	pages := map[uint32]*page{}
	for bucket, entries := range changed {
		var fits bool
		if pages[bucket], fits = newPage(bucket, entries); !fits {
			return nil, false
		}
	}
	return pages, len(pages) <= slotPages
}
