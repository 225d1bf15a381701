package lease

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/hostlocal"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// sharedSpace is the address space of all networks that get their ranges from
// Kubernetes. Any other network has a space of its own, named after it.
const sharedSpace = ""

// A Store is the record as one network sees it.
type Store struct {
	DataDir string
	Network string
	// Shared says that the network is known to get its ranges from Kubernetes. All
	// such networks share one address space, so a transaction covers them all.
	Shared bool
	// Reclaim lets dead leases be taken without anyone asking for it.
	Reclaim bool
	Host    *liveness.Host
	// InPlugin says that the caller is the plugin. Only that is sure to run in
	// the host's network namespace and to see the host's boot ID.
	InPlugin bool
	// Log gets a line for each change, once it is committed.
	Log *slog.Logger
	// Wrap, if set, stands between the Store and the files that it writes.
	Wrap func(alloc.File) alloc.File
}

// New returns the lease store of a network.
func New(network netconf.Base, host *liveness.Host, log *slog.Logger) Store {
	return Store{DataDir: network.DataDir, Network: network.Name, Shared: network.Shared, Reclaim: network.Reclaim, Host: host, Log: log}
}

// A mode is what a transaction may write.
type mode int

const (
	viewing       mode = iota // nothing
	removingFiles             // only address files, as there is no store yet
	releasing                 // what needs no new space
	allocating                // anything
)

// Add runs fn in a transaction that may allocate, and commits if fn succeeds.
// fn may run again, if the store proves damaged or is deleted meanwhile.
func (s Store) Add(ctx context.Context, fn func(*Tx) error) error {
	return s.db().Update(ctx, s.transaction(ctx, allocating, fn))
}

// Update is like Add for transactions that only release. It creates no state
// and works on a full disk.
func (s Store) Update(ctx context.Context, fn func(*Tx) error) error {
	if db := s.db(); db.Exists() {
		return db.Update(ctx, s.transaction(ctx, releasing, fn))
	}
	return s.db().View(ctx, s.transaction(ctx, removingFiles, fn))
}

// View runs fn on what the next transaction would see, and changes nothing.
// fn may release leases to see the effect, but that is never committed.
func (s Store) View(ctx context.Context, fn func(*Tx) error) error {
	return s.db().View(ctx, s.transaction(ctx, viewing, fn))
}

func (s Store) transaction(ctx context.Context, mode mode, fn func(*Tx) error) func(*alloc.Tx) error {
	return func(db *alloc.Tx) error {
		tx := &Tx{store: s, db: db, mode: mode, census: s.Host.Census(), scan: sync.OnceValue(s.Host.Scan)}
		tx.deadline, _ = ctx.Deadline()
		defer tx.unlock()
		if err := tx.begin(ctx); err != nil {
			return err
		}
		if mode == allocating && tx.has(Adopted) {
			// Commit now, as fn may fail on a full range. A reboot can only prove
			// a lease dead if the store has it.
			if err := tx.commit(); err != nil {
				return err
			}
		}
		if err := fn(tx); err != nil || mode == viewing {
			return err
		}
		if mode == allocating {
			db.SetMark(bootMark, tx.bootHash())
		}
		return tx.commit()
	}
}

func (s Store) db() alloc.Store {
	return alloc.Store{Dir: netconf.NodeDir(s.DataDir), Now: s.Host.Now, Wrap: s.Wrap}
}

func (s Store) dir(network string) hostlocal.Dir {
	return hostlocal.Dir{Path: filepath.Join(s.DataDir, network), Wrap: s.Wrap}
}
