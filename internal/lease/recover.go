package lease

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// startGrace is how long a main plugin may take to set an address that it was
// given just before the record was lost.
const startGrace = time.Second

// Recovered reports whether a lease was made from a scan of the kernel. Such a lease
// has a namespace and one address, and nothing is known of its container.
func Recovered(l alloc.Lease) bool { return l.ContainerID == "" && l.Netns != alloc.Netns{} }

// Recover scans the kernel for addresses in subnets that a pod holds without a
// lease, and makes a lease of each. It does nothing if the subnets have been scanned
// already. An error means that the scan was incomplete, and will be made again.
func (tx *Tx) Recover(subnets ...netip.Prefix) error {
	if tx.Scanned(subnets...) {
		return nil
	}
	return tx.recoverIn(subnets, nil)
}

// Recover is [Tx.Recover] in a transaction of its own. It does nothing outside
// the plugin, since no other program's scan counts as complete.
func (s Store) Recover(ctx context.Context, subnets ...netip.Prefix) error {
	if !s.InPlugin {
		return nil
	}
	var scanned bool
	err := s.View(ctx, func(tx *Tx) error {
		scanned = tx.Scanned(subnets...)
		return nil
	})
	if err != nil || scanned {
		return err
	}
	// Calls that start together all come this far, and only the first need scan.
	return s.scan(ctx, func(tx *Tx) error { return tx.Recover(subnets...) })
}

// Rescan is for a block that another store may have used since the last scan. The
// plugin scans at once, and covers the node's other subnets too. Any other program
// leaves the block's scan to the next ADD.
func (s Store) Rescan(ctx context.Context, block netip.Prefix, others []netip.Prefix) error {
	if s.InPlugin {
		return s.scan(ctx, func(tx *Tx) error { return tx.recoverIn(append([]netip.Prefix{block}, others...), nil) })
	}
	// Update would report success on a full disk, and lose the mark.
	return s.Add(ctx, func(tx *Tx) error {
		tx.oweScanOf(block)
		return nil
	})
}

func (s Store) scan(ctx context.Context, find func(*Tx) error) error {
	return s.Add(ctx, func(tx *Tx) error {
		if find(tx) != nil {
			tx.oweScan()
		}
		return nil
	})
}

// recoverFor comes before every allocation. A scan that fails stops no ADD: a
// caller without privileges has nothing but the record to go by.
func (tx *Tx) recoverFor(wants []alloc.Want) error {
	var (
		subnets  []netip.Prefix
		gateways []netip.Addr
	)
	for _, want := range wants {
		for _, r := range want.Ranges {
			subnets, gateways = append(subnets, r.Subnet), append(gateways, r.Gateway)
		}
	}
	if tx.Scanned(subnets...) {
		return nil
	}
	_ = tx.recoverIn(subnets, gateways)
	if tx.mode == allocating && tx.has(Found) {
		// Commit now, as the ADD may fail on a full range. host-local and earlier
		// releases do not scan, and avoid only the addresses that are on disk.
		return tx.commit()
	}
	return nil
}

func (tx *Tx) recoverIn(subnets []netip.Prefix, gateways []netip.Addr) error {
	wanted := func(ip netip.Addr) bool {
		return slices.ContainsFunc(subnets, func(p netip.Prefix) bool { return p.Contains(ip) }) && !slices.Contains(gateways, ip)
	}
	scan := tx.scan()
	others, err := tx.account(scan, wanted)
	wiped := tx.mode == allocating && tx.wasWiped() && (scan.Starting || len(scan.Holders) > 0)
	if wiped || tx.mode == allocating && tx.has(Found) {
		// A pod that was given its address just before the record was lost may not have it yet.
		tx.store.Host.AwaitStartingPods(tx.grace())
		scan = tx.store.Host.Scan()
		tx.scan, tx.census = func() liveness.Scan { return scan }, tx.store.Host.Census()
		others, err = tx.account(scan, wanted)
	}
	if err = cmp.Or(err, scan.Err); err == nil && tx.store.InPlugin {
		tx.markScanned(subnets, others)
	}
	if tx.mode == allocating && tx.store.InPlugin {
		tx.store.trace(tx.store.Network).leave()
	}
	return err
}

func (tx *Tx) grace() time.Duration {
	if tx.deadline.IsZero() {
		return startGrace
	}
	return min(startGrace, time.Until(tx.deadline)/2)
}
