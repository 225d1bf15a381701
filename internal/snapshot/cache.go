package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/filelock"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/statefile"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A Record is what the cache holds.
type Record struct {
	// Snapshot is the last good one, or nil.
	Snapshot *Snapshot `json:"snapshot,omitempty"`
	// Failure is why the last refresh failed, or nil.
	Failure *RefreshError `json:"failure,omitempty"`
	// Digest identifies the manifests that Snapshot was read from.
	Digest string `json:"digest,omitempty"`
}

// Fallback returns the snapshot if it may serve during an outage.
func (r Record) Fallback(now alloc.Instant, maxStale time.Duration) *Snapshot {
	if r.Snapshot == nil {
		return nil
	}
	if age, sameBoot := now.Since(r.Snapshot.Taken); !sameBoot || age > maxStale {
		return nil
	}
	return r.Snapshot
}

// A RefreshError is a refresh that brought no answer.
type RefreshError struct {
	At      alloc.Instant `json:"at"`
	Message string        `json:"message"`
	// Gist is the result of [Gist]. Earlier releases record none.
	Gist string `json:"gist,omitempty"`
	// Hung says that it took all the time it was given.
	Hung bool `json:"hung,omitempty"`
	// Patient says that it was given nearly all of its call's time, and not just a brief wait.
	Patient bool `json:"patient,omitempty"`
	// Credential identifies what was tried, without revealing it.
	Credential string `json:"credential,omitempty"`
}

func (e *RefreshError) Error() string { return e.Message }

// The first release would take a pool that selects by labels for one that serves
// every pod. A record with such a pool has a version that it does not read.
const (
	firstVersion  = 1
	labelsVersion = 2
)

// A cache is a Record on disk. Losing it costs one refresh, so it is not
// synced and a damaged one counts as empty.
type cache struct{ file statefile.File[Record] }

// cacheOf returns the cache that all networks with the same source share.
func cacheOf(c *netconf.Config) cache {
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %d", c.Kubeconfig, c.Manifests, c.NodeName, c.CCENamespace, c.CCENodeMaskSize))
	path := filepath.Join(netconf.NodeDir(c.DataDir), fmt.Sprintf("snapshot-%x", key[:6]))
	return cache{statefile.File[Record]{Path: path, Version: labelsVersion}}
}

func (c cache) read() Record {
	record, _ := c.file.Read()
	if record.Snapshot != nil && !record.Snapshot.KnowsLabels {
		if _, err := os.Stat(c.labelsMarker()); err == nil {
			return Record{}
		}
	}
	return record
}

// labelsMarker exists once the node has had a pool that selects by labels or has
// retain. From then on, a snapshot of the first release may have lost those fields.
func (c cache) labelsMarker() string { return c.file.Path + ".labels" }

// save writes a record in the oldest version that is safe for it.
func (c cache) save(record Record) error {
	if record.Snapshot == nil || !slices.ContainsFunc(record.Snapshot.Pools, isTooNew) {
		c.file.Version = firstVersion
	} else if err := os.WriteFile(c.labelsMarker(), nil, 0o600); err != nil {
		return err
	}
	return c.file.Write(record)
}

// isTooNew reports whether the first release would drop a field that says who gets which addresses.
func isTooNew(p selector.Pool) bool { return cluster.UsesLabels(p) || cluster.Retains(p) }

// lock makes the caller the only one to refresh. Readers take no lock.
func (c cache) lock(ctx context.Context) (filelock.Lock, error) {
	if err := os.MkdirAll(filepath.Dir(c.file.Path), 0o700); err != nil {
		return filelock.Lock{}, err
	}
	return filelock.Exclusive(ctx, c.file.Path+".lock")
}

// write replaces the record or, if it cannot, leaves none: a newer snapshot
// is known to exist, so the old one is no longer the last good one.
func (c cache) write(record Record) error {
	if err := c.save(record); err != nil {
		return errors.Join(err, c.remove())
	}
	return nil
}

func (c cache) remove() error {
	if err := os.Remove(c.file.Path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
