package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
)

// refreshQuestion is the backoff's name for "has the Node or a pool changed?".
const refreshQuestion = "refresh"

// fromPools allocates by the cached snapshot if it can, and otherwise by a
// fresh one.
func (a *addition) fromPools(ctx context.Context) error {
	a.source = snapshot.New(a.conf, a.Host.Now, a.log)
	v := a.newView(a.readSnapshot(ctx))
	if v.err == nil && !v.Snapshot.Fresh && v.Urgent(ctx) {
		v = a.newView(a.source.Refresh(ctx))
	}
	// Only a pool with retain can waive a denial, and only a snapshot tells that there is none.
	if v.err == nil && a.request.Denied != nil && !slices.ContainsFunc(v.Snapshot.Pools, cluster.Retains) {
		return a.request.Denied
	}
	v.final = v.Snapshot.Fresh || v.Snapshot.Unreachable()
	err := a.allocateOrClaim(ctx, &v) // Most calls succeed here, without a request.

	if dependsOnSnapshot(err) && !v.Snapshot.Fresh {
		v = a.finalView(ctx, a.acceptableAge(err))
		err = a.allocateOrClaim(ctx, &v)
	}
	if dependsOnSnapshot(err) && a.conf.Kubeconfig != "" {
		a.backoff().miss(ctx, refreshQuestion, "")
		return withOutage(err, v.Snapshot.Outage)
	}
	return err
}

// A view is a snapshot that is ready to plan from, or the reason why there is none.
type view struct {
	block.Manager
	err error
	// final says that no better snapshot is to be had. Until then, a pod that
	// needs a block does not make do with the static band or a lower priority.
	final bool
}

func (a *addition) newView(snap snapshot.Snapshot, err error) view {
	if err != nil {
		return view{err: err}
	}
	blocks, err := block.NewManager(a.conf, a.leases, a.source, snap)
	return view{Manager: blocks, err: err}
}

// finalView waits for a snapshot that is younger than maxAge.
func (a *addition) finalView(ctx context.Context, maxAge time.Duration) view {
	v := a.newView(a.source.Await(ctx, maxAge))
	v.final = true
	return v
}

// isBest reports whether the view is fresh, or the API server has had its chance to give one.
func (v view) isBest() bool { return v.Snapshot.Fresh || v.final && v.Snapshot.Outage != nil }

// allocateOrClaim plans and allocates. While labels, a retained address or a new
// block would help, it gets them and repeats. It renews v for a retained address.
func (a *addition) allocateOrClaim(ctx context.Context, v *view) error {
	if v.err != nil {
		return a.repeatOrFail(ctx, v.err)
	}
	if err := a.readAnnotations(ctx, v.Snapshot); err != nil {
		return err
	}
	if v.Snapshot.Fresh {
		a.reconcileBlocks(ctx, v.Manager)
		a.reconcileRetained(ctx, v.Snapshot, false)
	}
	var refusals []plan.Obstacle
	for {
		try := a.planFromPools(v.Manager, refusals)
		err := a.commitIfSure(ctx, try)
		need, needsBlock := claimable(err)

		var more []plan.Obstacle
		switch {
		case err == nil && try.lacks.labels:
			if err := a.readLabels(ctx, v.Snapshot, *try.plan.Doubt); err != nil {
				return a.repeatOrFail(ctx, err)
			}
		case err == nil && len(try.lacks.addresses) > 0 && !v.isBest():
			*v = a.finalView(ctx, 0)
			return a.allocateOrClaim(ctx, v)
		case err == nil && len(try.lacks.addresses) > 0:
			if more, err = a.attachRetained(ctx, v.Snapshot, try.lacks.addresses); err != nil {
				return err
			}
		case needsBlock:
			if more = a.standingRefusals(ctx, v.Manager, need); more != nil {
				break
			}
			if !v.final {
				return err
			}
			more = a.claimBlock(ctx, v.Manager, need, try.local.Blocks)
		default:
			a.logPlan(try.plan)
			return err
		}
		refusals = append(refusals, more...)
	}
}

// acceptableAge is how old a snapshot may be for an ADD that has failed with err.
func (a *addition) acceptableAge(err error) time.Duration {
	if _, ok := claimable(err); ok || !a.backoff().isOn(refreshQuestion) {
		return 0
	}
	return backoffPeriod
}

func dependsOnSnapshot(err error) bool {
	return is[*plan.ShortageError](err) || is[*plan.InvalidError](err) || is[*plan.RequestError](err) || errors.Is(err, snapshot.ErrOtherMachine)
}

// claimable returns the need that err is about, if a new block would meet it.
func claimable(err error) (plan.Need, bool) {
	if shortage, ok := errors.AsType[*plan.ShortageError](err); ok {
		return shortage.Claimable()
	}
	return plan.Need{}, false
}

// withOutage tells an operator who has fixed the cluster why err persists.
func withOutage(err, outage error) error {
	refusal, refused := errors.AsType[*plan.RequestError](err)
	if outage == nil || refused && refusal.Held || strings.Contains(err.Error(), outage.Error()) {
		return err
	}
	return fail(errcode.Of(err), "%s", duringOutage(err.Error(), outage))
}

// duringOutage gives the outage in place of a message's fix, as the node sees no
// change to the cluster until the outage ends. ippoolctl status has both in full.
func duringOutage(message string, outage error) string {
	cause, _, _ := strings.Cut(message, "; ")
	return fmt.Sprintf(`%s; this used a cached copy of the pools (%s); see "ippoolctl status"`, cause, snapshot.Gist(outage))
}
