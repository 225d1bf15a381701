package retain

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/filelock"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// adoptPeriod is how often the plugin looks for attachments that have no intent.
const adoptPeriod = 5 * time.Minute

// Release detaches the addresses of a sandbox whose DEL has freed its lease.
func (m Manager) Release(ctx context.Context, holder cluster.Holder, containerID string) error {
	in, err := m.lockIntent(ctx, holder.Label())
	if err != nil {
		return err
	}
	defer in.Release()
	_, err = m.releaseUnused(ctx, in, containerID, kube.NotOlderThan(in.Version))
	return err
}

// Reconcile finishes the releases that are due, except those of the given holders,
// and counts the addresses that it has detached. It makes no request if none is due.
func (m Manager) Reconcile(ctx context.Context, except ...cluster.Holder) (released int, failure error) {
	byLabel, ips := intentsOf(m.Leases.DataDir).readAll()
	for _, holder := range except {
		delete(byLabel, holder.Label())
	}
	uses, err := m.uses(ctx, ips)
	if err != nil {
		return 0, err
	}
	for label, in := range byLabel {
		due := len(in.Addresses) == 0 || slices.ContainsFunc(in.Addresses, func(ip netip.Addr) bool { return uses[ip].isOver() })
		if due && ctx.Err() == nil {
			n, err := m.finish(ctx, label)
			released, failure = released+n, cmp.Or(failure, err)
		}
	}
	return released, cmp.Or(failure, ctx.Err())
}

// finish leaves an intent alone while a call has it.
func (m Manager) finish(ctx context.Context, label string) (int, error) {
	in, err := m.lockIntent(filelock.WithoutWaiting(ctx), label)
	if filelock.IsBusy(err) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer in.Release()
	return m.releaseUnused(ctx, in, "", kube.Consistent)
}

// releaseUnused detaches those of a holder's addresses that no pod here has.
// deleted is the sandbox that the runtime is deleting, if any.
func (m Manager) releaseUnused(ctx context.Context, in *lockedIntent, deleted string, consistency kube.Consistency) (released int, err error) {
	client, err := m.Client()
	if err != nil {
		return 0, err
	}
	own, err := client.RetainedByLabel(ctx, in.label, consistency)
	if err != nil {
		return 0, err
	}
	own = filter(own, m.namesStore)
	uses, err := m.vacate(ctx, union(in.Addresses, ipsOf(own)))
	if err != nil {
		return 0, err
	}
	// The intent keeps the strays' addresses too.
	left := filter(in.Addresses, func(ip netip.Addr) bool { return len(uses[ip].live) > 0 && !slices.Contains(ipsOf(own), ip) })
	for _, r := range own {
		// After a wipe, the deleted sandbox may have a recovered lease for a moment more.
		ended := deleted != "" && r.Attachment.ContainerID == deleted &&
			!slices.ContainsFunc(uses[r.IP].live, func(l alloc.Lease) bool { return !lease.Recovered(l) })
		detached := false
		if ended || uses[r.IP].isOver() {
			detached, err = m.detach(ctx, client, in, r)
		}
		switch {
		case err != nil:
			return released, err
		case detached:
			released++
		default:
			left = append(left, r.IP)
		}
	}
	return released, in.keep(left)
}

func (m Manager) detach(ctx context.Context, client *kube.Client, in *lockedIntent, r cluster.Retained) (bool, error) {
	// If a wipe has deleted the lock, an ADD may be at work on this address.
	if may, err := m.mayJudge(ctx, client, r); !may || in.Deleted() {
		return false, err
	}
	switch _, err := client.UpdateRetained(ctx, in.verified(r).Detached(time.Now())); {
	case errors.Is(err, kube.ErrChanged):
		return false, nil // The next Reconcile judges it anew.
	case err != nil:
		return false, err
	}
	m.log("detached an address", r)
	return true, nil
}

// Adopt makes an intent for each of addresses that is attached here and has none,
// as after a wipe, or a request that took effect long after its ADD gave up.
func (m Manager) Adopt(ctx context.Context, addresses []cluster.Retained) error {
	all := intentsOf(m.Leases.DataDir)
	for _, r := range filter(addresses, m.namesStore) {
		label := r.Holder.Label()
		if exists(filepath.Join(all.dir, label)) {
			continue
		}
		switch in, err := m.lockIntent(filelock.WithoutWaiting(ctx), label); {
		case err == nil:
			in.Release()
		case !filelock.IsBusy(err):
			return err
		}
	}
	return nil
}

// AdoptListed is [Manager.Adopt] for a caller that has no watch.
func (m Manager) AdoptListed(ctx context.Context) error {
	client, err := m.Client()
	if err != nil {
		return err
	}
	addresses, err := client.Retained(ctx, kube.AttachedFields(m.Node))
	if err != nil {
		return err
	}
	return m.Adopt(ctx, addresses)
}

// AdoptionIsDue reports true once in each period. The first call only starts the first period.
func (m Manager) AdoptionIsDue() bool {
	stamp := filepath.Join(netconf.NodeDir(m.Leases.DataDir), "retained.checked")
	info, err := os.Stat(stamp)
	if err == nil && time.Since(info.ModTime()).Abs() < adoptPeriod {
		return false
	}
	return os.WriteFile(stamp, []byte("\n"), 0o600) == nil && err == nil
}
