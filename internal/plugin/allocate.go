package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// commit tries to get the lease on disk, in one transaction. If the plan proves
// outdated, it gives up the lock to make another.
func (a *addition) commit(ctx context.Context, try *attempt) error {
	for {
		outdated := false
		err := a.leases.Add(ctx, func(tx *lease.Tx) error {
			tx.Witness(a.netns)
			if outdated = a.isOutdated(try); outdated {
				return nil
			}
			return a.repeatOrAllocate(tx, try)
		})
		if err != nil || !outdated {
			return err
		}
		*try = *a.planFromPools(*try.blocks, try.local.Refusals)
	}
}

func (a *addition) repeatOrAllocate(tx *lease.Tx, try *attempt) error {
	a.plan, try.lacks = try.plan, lack{}
	if held, ok := tx.Lease(a.attachment()); ok {
		if try.plan.Doubt != nil {
			if _, current := try.plan.Describe(held); !current {
				try.lacks.labels = true // The lease may be from a step that the plan lacks.
				return nil
			}
		}
		// A lease outlives the pools that it came from, even broken ones.
		if kept, err := a.repeat(tx, held, try.plan, try.request); kept || err != nil {
			return err
		}
	}
	if try.err != nil {
		return try.err
	}
	if a.claim != nil {
		if err := a.claim.Check(); err != nil {
			return err
		}
	}
	return a.allocate(tx, try)
}

// allocate takes the addresses of the first step that has all of them.
func (a *addition) allocate(tx *lease.Tx, try *attempt) error {
	request := try.request
	policy := alloc.Policy{
		Cooldown: a.conf.Cooldown,
		// With no band and no pools, behave just as host-local does.
		FollowRequests: !a.conf.UsesKubernetes() && a.conf.StaticBand == netconf.Band{Fixed: true},
	}
	for search := try.plan.Search(); ; {
		step, err := search.Next()
		if err != nil {
			return err
		}
		wants, err := step.Wants(request)
		if err != nil {
			return err
		}
		if try.lacks.addresses = leadingRetained(search.Remaining(), request); len(try.lacks.addresses) > 0 {
			return nil
		}
		a.poolRoutes = step.Routes
		a.lease, err = tx.Allocate(alloc.Lease{Attachment: a.attachment(), Pod: a.pod, Netns: a.netns}, wants, policy)
		if taken, ok := errors.AsType[*alloc.TakenError](err); ok {
			return a.refuseTaken(request, taken)
		}
		full, ok := errors.AsType[*alloc.FullError](err)
		if !ok {
			return err
		}
		search.Pass(&step.Needs[full.Want])
	}
}

func (a *addition) refuseTaken(request netconf.Request, taken *alloc.TakenError) error {
	cause := taken.Error()
	if taken.Holder.Network != "" {
		cause = fmt.Sprintf("address %s %s", taken.IP, plan.HeldBy(taken.Holder, a.conf.Name))
	}
	return &plan.RequestError{Origin: cmp.Or(request.Origin, "the pod's retained address"), Held: true, Problem: fmt.Sprintf(
		"%s; ask for another, or if that holder is gone run \"ippoolctl release %s\" on the node", cause, taken.IP)}
}

// leadingRetained returns the steps up to the first that wants no retained address.
func leadingRetained(steps []plan.Step, request netconf.Request) []plan.Step {
	if i := slices.IndexFunc(steps, func(s plan.Step) bool { return len(s.RetainedWants(request)) == 0 }); i >= 0 {
		return steps[:i]
	}
	return steps
}
