package alloc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// A meter counts a store's use of its files, and skips the slow syncs.
type meter struct{ reads, writes, syncs int }

type meteredFile struct {
	File
	*meter
}

func (m *meter) wrap(f File) File { return meteredFile{f, m} }

func (f meteredFile) ReadAt(b []byte, at int64) (int, error) {
	f.reads += len(b)
	return f.File.ReadAt(b, at)
}

func (f meteredFile) WriteAt(b []byte, at int64) (int, error) {
	f.writes += len(b)
	return f.File.WriteAt(b, at)
}

func (f meteredFile) Sync() error {
	f.syncs++
	return nil
}

func newStore(t testing.TB) Store {
	return Store{Dir: filepath.Join(t.TempDir(), "store"), Now: func() Instant { return Instant{Boot: "boot"} }, Wrap: new(meter).wrap}
}

func owner(id string) Attachment { return Attachment{Network: "net", ContainerID: id, IfName: "eth0"} }

func holding(id string, ips ...netip.Addr) Lease {
	l := Lease{Attachment: owner(id)}
	for _, ip := range ips {
		l.Addresses = append(l.Addresses, Address{IP: ip})
	}
	return l
}

func update(t testing.TB, s Store, fn func(*Tx)) {
	t.Helper()
	if err := s.Update(t.Context(), func(tx *Tx) error { fn(tx); return tx.Commit() }); err != nil {
		t.Fatal(err)
	}
}

// allocate commits even if Allocate fails, which must have staged nothing.
func allocate(t testing.TB, s Store, id string, wants []Want, policy Policy) (grant Grant, err error) {
	t.Helper()
	update(t, s, func(tx *Tx) { grant, err = tx.Allocate(Lease{Attachment: owner(id)}, wants, policy) })
	return grant, err
}

func fill(t testing.TB, s Store, first netip.Addr, n int) {
	update(t, s, func(tx *Tx) {
		for i, ip := 0, first; i < n; i, ip = i+1, ip.Next() {
			tx.Put(holding(fmt.Sprintf("%064d", i), ip))
		}
	})
}

func TestCostDoesNotGrowWithLeases(t *testing.T) {
	for _, held := range []int{1, 11_000} {
		store, wants := newStore(t), []Want{{Ranges: []Range{wholeRange("10.0.0.0/16")}}}
		fill(t, store, ip("10.0.1.1"), held)
		if _, err := allocate(t, store, "warm-up", wants, Policy{}); err != nil {
			t.Fatal(err)
		}
		var cost meter
		store.Wrap = cost.wrap
		if _, err := allocate(t, store, "a", wants, Policy{}); err != nil {
			t.Fatal(err)
		}
		update(t, store, func(tx *Tx) { tx.Release(owner("a")) })
		const page = 4096
		if cost.syncs != 2 || cost.writes > 14*page || cost.reads > 40*page {
			t.Errorf("with %d held, an allocation and a release cost %+v", held, cost)
		}
	}
}

func TestClashingLeasesBothHoldTheAddress(t *testing.T) {
	store, wants := newStore(t), []Want{{Ranges: []Range{wholeRange("10.0.0.0/30")}}}
	update(t, store, func(tx *Tx) {
		tx.Put(holding("a", ip("10.0.0.2")))
		tx.Put(holding("b", ip("10.0.0.2")))
		tx.Release(owner("a"))
	})
	if _, err := allocate(t, store, "c", wants, Policy{}); !errors.As(err, new(*FullError)) {
		t.Fatalf("while b holds the address: %v", err)
	}
	update(t, store, func(tx *Tx) { tx.Release(owner("b")) })
	if _, err := allocate(t, store, "c", wants, Policy{}); err != nil {
		t.Fatalf("once both are released: %v", err)
	}
}

func TestAllocateRefusesMisuse(t *testing.T) {
	store, want := newStore(t), Want{Ranges: []Range{wholeRange("10.0.0.0/24")}}
	if _, err := allocate(t, store, "a", []Want{want, want}, Policy{}); err == nil {
		t.Error("one lease got the same address twice")
	}
	if _, err := allocate(t, store, "a", []Want{want}, Policy{}); err != nil {
		t.Fatal(err)
	}
	if _, err := allocate(t, store, "a", []Want{want}, Policy{}); err == nil {
		t.Error("a second lease replaced the first")
	}
}

func TestViewCreatesNothing(t *testing.T) {
	store := newStore(t)
	err := store.View(t.Context(), func(tx *Tx) error {
		tx.Put(holding("a", ip("10.0.0.2")))
		return tx.Commit()
	})
	if _, statErr := os.Stat(store.Dir); err == nil || !os.IsNotExist(statErr) {
		t.Errorf("Commit gave %v, and the directory %v", err, statErr)
	}
}

func TestContextBoundsTheLockWait(t *testing.T) {
	store := newStore(t)
	update(t, store, func(*Tx) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if err := store.Update(ctx, func(*Tx) error { return nil }); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
	})
	update(t, store, func(*Tx) {}) // The waiter that gave up must not keep the lock.
}

func TestDamagedStoreIsSetAsideAndSalvaged(t *testing.T) {
	store := newStore(t)
	fill(t, store, ip("10.0.0.1"), 200)
	damaged, err := os.ReadFile(store.path())
	if err != nil {
		t.Fatal(err)
	}
	damaged[len(damaged)-100] ^= 1
	if err := os.WriteFile(store.path(), damaged, 0o600); err != nil {
		t.Fatal(err)
	}
	var saved int
	var damage error
	update(t, store, func(tx *Tx) { saved, damage = len(tx.Leases()), tx.Damage() })
	if damage == nil || saved < 180 {
		t.Errorf("saved %d leases of 200, with damage %v", saved, damage)
	}
	if aside, err := os.ReadFile(filepath.Join(store.Dir, damagedFile)); !bytes.Equal(aside, damaged) {
		t.Errorf("the damaged file was not kept: %v", err)
	}
	update(t, store, func(tx *Tx) {
		if n := len(tx.Leases()); tx.Damage() != nil || n != saved {
			t.Errorf("the new store has %d leases, and damage %v", n, tx.Damage())
		}
	})
}

var (
	compareNetip = cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})
	fullLease    = Lease{
		Attachment: owner("a"),
		Space:      "space",
		Addresses: []Address{
			{IP: ip("10.0.0.5"), Subnet: prefix("10.0.0.0/24"), Gateway: ip("10.0.0.1"), Pool: "video", Since: time.Unix(1e9, 5)},
			{IP: ip("fd00::5")},
		},
		Pod:   Pod{Namespace: "ns", Name: "pod", UID: "uid"},
		Netns: Netns{Path: "/run/netns/a", Inode: 1, Cookie: 2, ID: 3, HostCookie: 4},
		Bound: Instant{Boot: "boot", Uptime: time.Hour},
	}
)

func TestLeaseKeepsEveryField(t *testing.T) {
	store := newStore(t)
	update(t, store, func(tx *Tx) { tx.Put(fullLease) })
	update(t, store, func(tx *Tx) {
		if diff := cmp.Diff([]Lease{fullLease}, tx.Leases(), compareNetip); diff != "" {
			t.Error(diff)
		}
	})
}

// FuzzStore plants a record behind a valid checksum. The store may call it
// damage, but must go on working.
func FuzzStore(f *testing.F) {
	target := ip("10.0.0.5")
	keys := []string{leaseKey(idOf(owner("a"))), addressKey("", target), chunkKey("", target), cursorKey("", ip("10.0.0.2")), addressKey("", netip.Addr{})}
	for i := range keys {
		f.Add(uint8(i), encodeLease(fullLease))
		f.Add(uint8(i), bytes.Repeat([]byte{heldTag}, freedSize))
		f.Add(uint8(i), bytes.Repeat([]byte{0xff}, len(chunk{})))
	}
	f.Fuzz(func(t *testing.T, key uint8, record []byte) {
		if len(record) == 0 || len(record) > 1000 {
			t.Skip()
		}
		store, ranges := newStore(t), []Range{wholeRange("10.0.0.0/28")}
		update(t, store, func(tx *Tx) {
			tx.Put(holding("a", target))
			tx.db.Put(keys[int(key)%len(keys)], record)
		})
		update(t, store, func(tx *Tx) { tx.Usage("", ranges, Policy{}); tx.Release(owner("a")) })
		if _, err := allocate(t, store, "b", []Want{{Ranges: ranges}}, Policy{}); err != nil {
			t.Error(err)
		}
	})
}
