package alloc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/diskmap"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/filelock"
)

const (
	storeFile   = "store"
	lockFile    = "lock"
	damagedFile = "store.damaged"
)

// ErrNewerFormat reports a store that a later release wrote. It is left untouched.
var ErrNewerFormat = errors.New("the store is from a newer release")

// errDeleted reports that another process may have a new store under a new lock.
var errDeleted = errors.New("the store was deleted while it was in use")

// maxDeletions is how often one Update starts over.
const maxDeletions = 3

// File is what the store needs of an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Sync() error
}

// A Store is a directory of leases that any number of goroutines and
// processes may use at once.
type Store struct {
	Dir string
	// Now reads the boot-time clock.
	Now func() Instant
	// Wrap, if set, stands between the store and its files, to watch or fail
	// their reads, writes and syncs.
	Wrap func(File) File
}

// Update runs fn with the store to itself, creating the store if need be.
// Only what fn commits is kept. If the store proves damaged it is set aside
// and fn runs once more; see [Tx.Damage]. It also runs again if the directory
// is deleted meanwhile.
//
// The context bounds the wait for the lock, and the error then wraps its own.
func (s Store) Update(ctx context.Context, fn func(*Tx) error) (err error) {
	for range maxDeletions {
		if err = s.update(ctx, fn); !errors.Is(err, errDeleted) {
			break
		}
	}
	return err
}

func (s Store) update(ctx context.Context, fn func(*Tx) error) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	lock, err := filelock.Exclusive(ctx, filepath.Join(s.Dir, lockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %w", errDeleted, err)
	}
	if err != nil {
		return err
	}
	defer lock.Release()
	err = s.run(s.options(false), func(tx *Tx) error {
		tx.lock = lock
		return fn(tx)
	})
	if lock.Deleted() {
		// Whatever fn committed, no other process may ever see it.
		return errDeleted
	}
	return err
}

// View is like Update but creates and changes nothing. fn may stage changes
// to see their effect, and cannot commit them.
func (s Store) View(ctx context.Context, fn func(*Tx) error) error {
	lock, err := filelock.Shared(ctx, filepath.Join(s.Dir, lockFile))
	if err != nil {
		return err
	}
	defer lock.Release()
	return s.run(s.options(true), fn)
}

// Exists reports whether anything was ever committed to the store.
func (s Store) Exists() bool {
	_, err := os.Lstat(s.path())
	return !errors.Is(err, fs.ErrNotExist)
}

func (s Store) path() string { return filepath.Join(s.Dir, storeFile) }

func (s Store) options(readOnly bool) diskmap.Options {
	opts := diskmap.Options{Version: formatVersion, ReadOnly: readOnly}
	if s.Wrap != nil {
		opts.Wrap = func(f diskmap.File) diskmap.File { return s.Wrap(f) }
	}
	return opts
}

func (s Store) run(opts diskmap.Options, fn func(*Tx) error) error {
	db, err := diskmap.Open(s.path(), opts)
	if newer, ok := errors.AsType[*diskmap.VersionError](err); ok {
		return fmt.Errorf("%w: %w; install that release again, or drain the node and remove %q", ErrNewerFormat, newer, s.Dir)
	}
	if err == nil {
		err = transact(&Tx{db: db, now: s.Now()}, fn)
	}
	if !errors.Is(err, diskmap.ErrDamaged) {
		return err
	}
	tx, err := s.salvage(opts, err)
	if err != nil {
		return err
	}
	return transact(tx, fn)
}

func transact(tx *Tx, fn func(*Tx) error) error {
	defer tx.db.Close() // Whatever had to be durable has been synced.
	err := fn(tx)
	if tx.Err() != nil {
		return tx.Err()
	}
	return err
}

// salvage starts a new store from the leases that are still readable. The
// damaged file stays in place until the new one is committed over it, so a
// crash in between loses nothing more.
func (s Store) salvage(opts diskmap.Options, damage error) (*Tx, error) {
	records, err := diskmap.Salvage(s.path())
	if err != nil {
		return nil, err
	}
	tx := &Tx{db: diskmap.New(s.path(), opts), now: s.Now(), damage: damage}
	for key, record := range records {
		if l, ok := decodeLease(record); ok && strings.HasPrefix(key, leasePrefix) {
			tx.Put(withDetails(l, record, func(key string) []byte { return records[key] }))
		}
	}
	if !opts.ReadOnly {
		// The copy is only evidence, and must not stand in the way of a release.
		aside := filepath.Join(s.Dir, damagedFile)
		_ = os.Remove(aside)
		_ = os.Link(s.path(), aside)
	}
	return tx, nil
}
