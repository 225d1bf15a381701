package retain

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A finder proposes addresses for one want: the requested one, or else those that
// have no block, and only then those whose block has expired.
type finder struct {
	*Claim
	want   plan.RetainedWant
	search block.Search
	// expired are those of the last list that have not been proposed yet.
	expired []cluster.Retained
	// relisted says that the requested address was seen to be the holder's own.
	relisted bool
}

func (c *Claim) newFinder(want plan.RetainedWant) *finder {
	f := &finder{Claim: c, want: want, search: block.Search{
		Client:  c.client,
		Subnets: want.Subnets,
		Seed:    c.intent.label,
		Suits:   func(selector.Subnet, netip.Prefix) bool { return true },
	}}
	for ip := range c.leased {
		f.avoid(single(ip))
	}
	return f
}

func (f *finder) avoid(cidrs ...netip.Prefix) { f.search.Avoid = append(f.search.Avoid, cidrs...) }

// next returns an address that looks free, and its expired block if it has one.
func (f *finder) next(ctx context.Context) (netip.Addr, *cluster.Retained, error) {
	if f.want.IP.IsValid() {
		return f.requested(ctx)
	}
	if len(f.expired) > 0 {
		// The oldest was lost to another ADD, which means that many are at it.
		return f.takeExpired(rand.IntN(len(f.expired)))
	}
	if b, err := f.search.Next(ctx); !errors.Is(err, block.ErrNoBlock) {
		return b.CIDR.Addr(), nil, err
	}
	detached, err := f.client.Retained(ctx, kube.AttachedFields(""))
	if err != nil {
		return netip.Addr{}, nil, err
	}
	f.expired = filter(detached, func(r cluster.Retained) bool {
		return f.want.IsMetBy(r.IP) && r.IsExpired(f.pools, time.Now()) && !slices.ContainsFunc(f.search.Avoid, r.CIDR().Overlaps)
	})
	if len(f.expired) == 0 {
		return netip.Addr{}, nil, ErrFull
	}
	slices.SortStableFunc(f.expired, func(a, b cluster.Retained) int { return a.Released.Compare(b.Released) })
	return f.takeExpired(0)
}

func (f *finder) takeExpired(i int) (netip.Addr, *cluster.Retained, error) {
	r := f.expired[i]
	f.expired = slices.Delete(f.expired, i, i+1)
	return r.IP, &r, nil
}

func (f *finder) requested(ctx context.Context) (netip.Addr, *cluster.Retained, error) {
	ip := f.want.IP
	b, found, err := f.client.Block(ctx, single(ip))
	l, live := f.leased[ip]
	switch r := b.Retained; {
	case err != nil:
		return ip, nil, err
	case live:
		return ip, nil, f.want.Refuse(plan.HeldBy(l, f.Holder.Network), "--force")
	case !found:
		return ip, nil, nil
	case r == nil:
		return ip, nil, f.want.Refuse(fmt.Sprintf("is a block of node %q", b.Node), "")
	case r.Holder == f.Holder && !f.relisted:
		f.relisted = true
		return ip, nil, kube.ErrChanged
	case r.IsExpired(f.pools, time.Now()):
		return ip, r, nil
	case r.IsAttached():
		return ip, nil, f.want.Refuse(fmt.Sprintf("is attached to pod %q on node %q", r.Holder.Pod(), r.Attachment.Node), "--force --forget")
	default:
		return ip, nil, f.want.Refuse(fmt.Sprintf("is kept for pod %q %s", r.Holder.Pod(), keptUntil(*r, f.pools)), "--forget")
	}
}
