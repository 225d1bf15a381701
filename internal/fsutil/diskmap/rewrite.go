package diskmap

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// rewrite replaces the file by one that holds entries, with as many buckets
// as they need. Every page is written out, so that later commits allocate
// nothing and a page of zeros is always damage.
func (m *Map) rewrite(entries map[string][]byte) error {
	pages, err := spread(entries, max(m.buckets, minBuckets))
	if err != nil {
		return err
	}
	temp := m.path + ".new"
	file, _, err := m.opts.open(temp, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if err = writeAll(file, m.opts.Version, pages); err == nil {
		err = os.Rename(temp, m.path)
	}
	if err != nil {
		return errors.Join(err, file.Close(), os.Remove(temp))
	}
	_ = m.Close() // Nothing in the old file matters any more.
	m.file, m.buckets, m.pages, m.journal = file, uint32(len(pages)), pages, journal{}
	return nil
}

// A footprint is where an entry goes, and the room that it takes.
type footprint struct {
	hash uint32
	size int
}

// spread deals entries into at least so many buckets, and enough for all to fit.
func spread(entries map[string][]byte, buckets uint32) (map[uint32]*page, error) {
	footprints := make([]footprint, 0, len(entries))
	for key, value := range entries {
		size := entryHeaderSize + len(key) + len(value)
		if size > pageCapacity {
			return nil, fmt.Errorf("a record of %d bytes is over the limit of %d", size, pageCapacity)
		}
		footprints = append(footprints, footprint{hashOf(key), size})
	}
	buckets, ok := enoughBuckets(footprints, buckets)
	if !ok {
		return nil, fmt.Errorf("%d records do not fit in the largest store", len(entries))
	}
	dealt := make([]map[string][]byte, buckets)
	for key, value := range entries {
		bucket := bucketOf(key, buckets)
		if dealt[bucket] == nil {
			dealt[bucket] = map[string][]byte{}
		}
		dealt[bucket][key] = value
	}
	pages := make(map[uint32]*page, buckets)
	for bucket := range buckets {
		pages[bucket], _ = newPage(bucket, dealt[bucket]) // There are enough for each to fit.
	}
	return pages, nil
}

// enoughBuckets doubles the number of buckets until all entries fit. If the file is
// mostly empty, the overflow comes from a few large entries in one bucket. It then
// adds one bucket at a time, since any other number deals the entries differently.
func enoughBuckets(entries []footprint, buckets uint32) (uint32, bool) {
	const sparse, deals = 4, 256
	total := 0
	for _, e := range entries {
		total += e.size
	}
	for buckets <= maxBuckets {
		last, next := buckets, 2*buckets
		if total*sparse < int(buckets)*pageCapacity {
			last, next = min(buckets+deals, maxBuckets), buckets+max(deals, buckets/4)
		}
		for n := buckets; n <= last; n++ {
			if fitIn(entries, n) {
				return n, true
			}
		}
		buckets = next
	}
	return 0, false
}

func fitIn(entries []footprint, buckets uint32) bool {
	used := make([]int, buckets)
	for _, e := range entries {
		if used[e.hash%buckets] += e.size; used[e.hash%buckets] > pageCapacity {
			return false
		}
	}
	return true
}

func writeAll(file File, version uint32, pages map[uint32]*page) error {
	w := bufio.NewWriterSize(io.NewOffsetWriter(file, 0), slotPages*pageSize)
	buf := make([]byte, bucketOffset(0))
	copy(buf, encodeHeader(version, uint32(len(pages))))
	_, _ = w.Write(buf) // Flush reports the first error.
	for bucket := range uint32(len(pages)) {
		_, _ = w.Write(pages[bucket].appendTo(buf[:0]))
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return file.Sync()
}

func (m *Map) syncDir() error {
	dir, _, err := m.opts.open(filepath.Dir(m.path), os.O_RDONLY)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
