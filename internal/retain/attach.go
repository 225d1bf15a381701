package retain

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// ErrFull reports that every address of a want is attached, kept or in use as something else.
var ErrFull = errors.New("no address is free")

// Has reports whether an address that meets want is the holder's already.
func (c *Claim) Has(want plan.RetainedWant) bool {
	return slices.ContainsFunc(c.own, func(r cluster.Retained) bool { return want.IsMetBy(r.IP) && !r.IsExpired(c.pools, time.Now()) })
}

// Attach adds an address that meets want to [Claim.Attached]. Besides [ErrFull] and
// this package's other errors, it may return a [*plan.RequestError].
func (c *Claim) Attach(ctx context.Context, want plan.RetainedWant) error {
	if err := c.readLeases(ctx, want.CIDRs()); err != nil {
		return err
	}
	finder := c.newFinder(want)
	for {
		var err error
		i := c.best(want)
		switch {
		case i < 0:
			err = c.createFree(ctx, finder)
		case !c.isMine(c.own[i]):
			err = c.take(ctx, want, i)
		case !slices.Contains(c.proven, c.own[i].IP):
			err = c.prove(ctx, finder, c.own[i])
		default:
			c.log("attached an address", c.own[i])
			return c.intent.noteProven(c.own[i])
		}
		if errors.Is(err, kube.ErrChanged) {
			// Another claimant was quicker. The cache will do unless the race was for one certain address.
			if i < 0 && !want.IP.IsValid() {
				err = c.list(ctx)
			} else {
				err = c.listAt(ctx, kube.Consistent)
			}
		}
		if err != nil {
			return err
		}
	}
}

// best returns the index of the holder's address for want, or -1. Of several, one
// that the holder has had before comes first, and [Claim.End] drops the others.
func (c *Claim) best(want plan.RetainedWant) int {
	for _, preferred := range []func(cluster.Retained) bool{
		func(r cluster.Retained) bool { return c.isMine(r) && !c.isNew(r) },
		func(r cluster.Retained) bool { return c.intent.verified(r).Verified },
		func(r cluster.Retained) bool { return !c.isNew(r) },
		func(cluster.Retained) bool { return true },
	} {
		if i := slices.IndexFunc(c.own, func(r cluster.Retained) bool { return want.IsMetBy(r.IP) && preferred(r) }); i >= 0 {
			return i
		}
	}
	return -1
}

// take attaches an address that the holder has had before.
func (c *Claim) take(ctx context.Context, want plan.RetainedWant, i int) error {
	r := c.intent.verified(c.own[i])
	if l, live := c.leased[r.IP]; live {
		r.Attachment.Node, r.Attachment.ContainerID = c.Node, l.ContainerID // It was detached by force.
		return &AttachedError{Address: r, Here: true}
	}
	c.Kept = c.Kept || r.KeptFor != ""
	samePool := slices.ContainsFunc(want.Subnets, func(s selector.Subnet) bool { return s.Pool == r.Pool && s.Allowed.Contains(r.IP) })
	// A block's pool cannot change, and a block that is being deleted would vanish under the pod.
	if !samePool || r.Deleting {
		return c.replace(ctx, want, r)
	}
	r.Attachment, r.Released, r.KeptFor = c.attachment, time.Time{}, c.keptFor(r.Pool)
	r, err := c.client.UpdateRetained(ctx, r)
	if err == nil {
		c.own[i], c.version = r, r.Version
	}
	return c.written(err)
}

func (c *Claim) createFree(ctx context.Context, f *finder) error {
	ip, expired, err := f.next(ctx)
	_, refused := errors.AsType[*plan.RequestError](err)
	switch {
	case errors.Is(err, ErrFull):
		// The cache may have lacked the holder's own address.
		if listErr := c.listAt(ctx, kube.Consistent); listErr != nil || c.best(f.want) >= 0 {
			return listErr
		}
		return err
	case refused, errors.Is(err, kube.ErrChanged):
		return err
	case err != nil:
		return c.unavailable(err)
	case expired != nil:
		return c.takeOver(ctx, f, *expired)
	}
	return c.create(ctx, f.want, ip)
}

// takeOver replaces another holder's expired block. If finalizers keep that block
// and any address will do, it has the finder pass over this one.
func (c *Claim) takeOver(ctx context.Context, f *finder, expired cluster.Retained) error {
	err := c.replace(ctx, f.want, expired)
	if !errors.Is(err, kube.ErrFinalizers) || f.want.IP.IsValid() {
		return err
	}
	c.Leases.Log.Warn("passed over an expired address", slog.String("ip", expired.IP.String()), slog.String("error", err.Error()))
	f.avoid(expired.CIDR())
	return nil
}

// replace makes a new block of an address that no pod has.
func (c *Claim) replace(ctx context.Context, want plan.RetainedWant, old cluster.Retained) error {
	switch err := c.client.FreeRetained(ctx, old); {
	case errors.Is(err, kube.ErrFinalizers):
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	case err != nil:
		return c.written(err)
	}
	return c.create(ctx, want, old.IP)
}

func (c *Claim) create(ctx context.Context, want plan.RetainedWant, ip netip.Addr) error {
	pool := want.PoolOf(ip)
	c.created = append(c.created, ip)
	r, err := c.client.CreateRetained(ctx, cluster.Retained{IP: ip, Pool: pool, Holder: c.Holder, Attachment: c.attachment, KeptFor: c.keptFor(pool)})
	if err != nil {
		return c.written(err)
	}
	c.own, c.version = append(c.own, r), r.Version
	return c.list(ctx)
}

// prove looks for another block that overlaps r, and gives way if there is one.
func (c *Claim) prove(ctx context.Context, f *finder, r cluster.Retained) error {
	var rivals []cluster.Block
	if !r.Verified {
		all, err := c.client.Overlapping(ctx, r.CIDR(), kube.NotOlderThan(r.Version))
		if err != nil {
			return c.unavailable(err)
		}
		rivals = filter(all, func(b cluster.Block) bool { return b.CIDR != r.CIDR() })
	}
	if len(rivals) == 0 {
		c.proven = append(c.proven, r.IP)
		return nil
	}
	f.avoid(block.CIDRs(rivals)...)
	if err := c.client.DeleteRetained(ctx, r); err != nil {
		return c.written(err)
	}
	c.own = filter(c.own, func(other cluster.Retained) bool { return other.IP != r.IP })
	if f.want.IP.IsValid() {
		return f.want.Refuse(fmt.Sprintf("is in block %s of node %q", rivals[0].CIDR, rivals[0].Node), "")
	}
	return nil
}

// written tells a write that lost a race from one whose outcome is not known.
func (c *Claim) written(err error) error {
	if err == nil || errors.Is(err, kube.ErrChanged) {
		return err
	}
	return c.unavailable(err)
}

func (c *Claim) keptFor(pool string) string {
	i := slices.IndexFunc(c.pools, func(p selector.Pool) bool { return p.Name == pool })
	if !c.Kept || i < 0 {
		return ""
	}
	return strings.TrimSpace(c.pools[i].Spec.Retain)
}
