package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/retain"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// repeatOrFail fails with cause, and touches nothing, unless the attachment
// already has a lease.
func (a *addition) repeatOrFail(ctx context.Context, cause error) error {
	if errors.Is(cause, snapshot.ErrOtherMachine) {
		return cause // The leases on this disk are another machine's.
	}
	held := false
	// Without a snapshot or labels, nothing shows that a dead lease's address is still this node's.
	blind := errors.Is(cause, snapshot.ErrUnavailable) || errors.Is(cause, snapshot.ErrNoLabels)
	_ = a.leases.View(ctx, func(tx *lease.Tx) error { // If this fails too, cause is still the one to report.
		l, ok := tx.Lease(a.attachment())
		held = ok && (!blind || !tx.Dead(l))
		return nil
	})
	if !held {
		return cause
	}
	return a.commit(ctx, &attempt{request: a.request, err: cause})
}

// repeat answers an ADD for an attachment that has a lease. It reports whether
// the lease is kept; if not, it has released it.
func (a *addition) repeat(tx *lease.Tx, held alloc.Lease, p plan.Plan, request netconf.Request) (bool, error) {
	if a.isAttached(tx, held) {
		// A result would be worse: ptp would fail to make the interface again,
		// and roll back with a DEL that frees a live address.
		return false, fail(errcode.Attached, "interface %q is already attached with %s; send DEL before another ADD", held.IfName, held.IPs())
	}
	held, current := p.Describe(held)
	refusal := checkRepeatable(held, request)
	// A dead lease is not revived where a new one would be better or safer.
	rebooted := a.Host.Rebooted(held.Bound)
	outdated := len(p.Steps) > 0 && !current && (rebooted || !p.IsOnNode(held))
	// A power cut can undo a DEL after its address or block has gone to another node. Only a plan would tell.
	outdated = outdated || len(p.Steps) == 0 && rebooted && a.conf.Kubeconfig != ""
	// Only the API server can give a retained address back.
	retained := a.conf.Kubeconfig != "" && (slices.ContainsFunc(held.IPs(), p.Retains) || retain.MayHold(a.base.DataDir, a.holderOf(held)))
	revivable := refusal == nil && !outdated && !retained && !tx.Contested(held)
	switch {
	case !revivable && tx.Dead(held):
		tx.Release(held.Attachment, lease.Reclaimed)
		return false, nil
	case refusal != nil:
		return false, refusal
	}
	held.Netns, held.Pod = a.netns, cmp.Or(a.pod, held.Pod)
	tx.Rebind(held)
	a.lease, a.poolRoutes, a.repeatsRetained = held, poolRoutesOf(held, p), retained
	return true, nil
}

// poolRoutesOf returns the routes of the step that has the lease's pool. A lease
// records none, and another pool that has its address by now did not give it its routes.
func poolRoutesOf(l alloc.Lease, p plan.Plan) []selector.Route {
	for _, step := range p.Steps {
		if slices.ContainsFunc(l.Addresses, func(a alloc.Address) bool { return slices.Contains(step.Pools, a.Pool) }) {
			return step.Routes
		}
	}
	return nil
}

// checkRepeatable says why a lease cannot be the answer to a request.
func checkRepeatable(l alloc.Lease, request netconf.Request) error {
	if slices.ContainsFunc(request.IPs, func(ip netip.Addr) bool { return !slices.Contains(l.IPs(), ip) }) {
		return &plan.RequestError{Origin: request.Origin, Problem: fmt.Sprintf(
			"asks for %s, but interface %q already holds %s; send DEL first", request.IPs, l.IfName, l.IPs())}
	}
	if slices.ContainsFunc(l.Addresses, func(a alloc.Address) bool { return !a.Subnet.IsValid() }) {
		return fail(errcode.Attached, "interface %q holds %s from host-local, which is in none of the network's ranges now; send DEL before another ADD", l.IfName, l.IPs())
	}
	return nil
}

func (a *addition) isAttached(tx *lease.Tx, held alloc.Lease) bool {
	if held.Netns == (alloc.Netns{}) {
		held.Netns = a.netns // host-local records none; this one is the likeliest.
	}
	return tx.Attached(held)
}
