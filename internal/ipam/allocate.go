package ipam

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/ledger"
	"github.com/ippool-ipam/ippool-ipam/internal/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// A planner returns the plan and the addresses that the request comes to. It
// runs under the allocation lock, since that is what keeps blocks from being
// returned.
type planner func() (plan.Plan, netconf.Request, error)

// A growth interrupts an allocation that a new block would serve. The claim
// is made outside the lock, and the allocation starts over.
type growth struct{ need plan.Need }

func (g *growth) Error() string { return "the node needs another " + g.need.Family() + " block" }

// commit makes one attempt to get the lease on disk.
func (a *addition) commit(ctx context.Context, makePlan planner) error {
	return a.leases.Add(ctx, func(tx *ledger.Tx) error {
		tx.Witness(a.netns)
		p, request, planErr := makePlan()
		if held, ok := tx.Lease(a.attachment()); ok {
			// A lease outlives the pools that it came from, even broken ones.
			if kept, err := a.repeat(tx, held, p, request); kept || err != nil {
				return err
			}
		}
		if planErr != nil {
			return planErr
		}
		return a.allocate(tx, p, request)
	})
}

func (a *addition) allocate(tx *ledger.Tx, p plan.Plan, request netconf.Request) error {
	policy := alloc.Policy{
		Cooldown: a.conf.Cooldown,
		// With no band and no pools, behave just as host-local does.
		FollowRequests: !a.conf.UsesKubernetes() && a.conf.StaticBand == netconf.Band{Fixed: true},
	}
	shortage := &plan.ShortageError{Node: p.Node, Network: p.Network}
	for _, step := range p.Steps {
		if err := step.Err(p.Node); err != nil {
			return err
		}
		if need, empty := step.IsEmpty(); empty {
			shortage.Misses = append(shortage.Misses, plan.Miss{Step: step, Need: need})
			continue
		}
		wants, err := step.Wants(request)
		if err != nil {
			return err
		}
		a.step = step
		a.lease, err = tx.Allocate(alloc.Lease{Attachment: a.attachment(), Pod: a.pod, Netns: a.netns}, wants, policy)
		if taken, ok := errors.AsType[*alloc.TakenError](err); ok {
			return &plan.RequestError{Origin: request.Origin, Problem: fmt.Sprintf(
				"%v; ask for another, or if that holder is gone run \"ippoolctl release %s\" on the node", taken, taken.IP)}
		}
		full, ok := errors.AsType[*alloc.FullError](err)
		if !ok {
			return err
		}
		need := step.Needs[full.Want]
		if len(need.Claimable) > 0 {
			return &growth{need}
		}
		shortage.Misses = append(shortage.Misses, plan.Miss{Step: step, Need: &need})
	}
	return shortage
}

// repeat answers an ADD for an attachment that has a lease. It reports whether
// the lease is kept; if not, it has released it.
func (a *addition) repeat(tx *ledger.Tx, held alloc.Lease, p plan.Plan, request netconf.Request) (bool, error) {
	if a.isAttached(tx, held) {
		// A result would be worse: ptp would fail to make the interface again,
		// and roll back with a DEL that frees a live address.
		return false, fail(CodeAttached, "%s is already attached with %s; send DEL before another ADD", held.Holder(), held.IPs())
	}
	granted := !slices.ContainsFunc(request.IPs, func(ip netip.Addr) bool { return !slices.Contains(held.IPs(), ip) })
	described, step, current := p.Describe(held)
	complete := !slices.ContainsFunc(described.Addresses, func(addr alloc.Address) bool { return !addr.Subnet.IsValid() })
	switch {
	case tx.Dead(held) && (!granted || !complete), a.Host.Rebooted(held.Bound) && !current && len(p.Steps) > 0:
		tx.Release(held.Attachment, ledger.Reclaimed)
		return false, nil
	case !granted:
		return false, &plan.RequestError{Origin: request.Origin, Problem: fmt.Sprintf(
			"asks for %s, but %s already holds %s; send DEL first", request.IPs, held.Holder(), held.IPs())}
	case !complete:
		return false, fail(CodeAttached, "%s holds %s from host-local, which is in none of the network's ranges now; send DEL before another ADD", held.Holder(), held.IPs())
	}
	described.Netns, described.Pod = a.netns, cmp.Or(a.pod, held.Pod)
	tx.Rebind(described)
	a.lease, a.step = described, step
	return true, nil
}

func (a *addition) isAttached(tx *ledger.Tx, held alloc.Lease) bool {
	if held.Netns == (alloc.Netns{}) {
		held.Netns = a.netns // host-local records none; this one is the likeliest.
	}
	return tx.Attached(held)
}
