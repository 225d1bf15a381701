package plugin

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/retain"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

func (a *addition) holder() cluster.Holder { return retain.HolderOf(a.attachment(), a.pod) }

// retainer is for a network with a kubeconfig, as only its plans have retained subnets.
func (a *addition) retainer(s snapshot.Snapshot) retain.Manager {
	return retain.Manager{Leases: a.leases, Node: s.Node.Name, Client: a.source.(*snapshot.API).Client}
}

// attachRetained gets the addresses that the first of steps wants from the API
// server. It returns the subnets that the next plan must do without.
func (a *addition) attachRetained(ctx context.Context, s snapshot.Snapshot, steps []plan.Step) ([]plan.Obstacle, error) {
	ctx, cancel := withTimeToSpare(ctx)
	defer cancel()
	if steps[0].TakesRequests() && a.lacksAnnotations() {
		return nil, a.readRetainedRequest(ctx, s)
	}
	if err := a.beginClaim(ctx, s); err != nil {
		return nil, err
	}
	wants := steps[0].RetainedWants(a.request)
	hasAddress := func(step plan.Step) bool { return slices.ContainsFunc(step.RetainedWants(a.request), a.claim.Has) }
	if len(a.claim.Attached()) == 0 && slices.IndexFunc(steps, hasAddress) > 0 {
		// The pod keeps its address, even though a higher priority may have room by now.
		var refusals []plan.Obstacle
		for _, want := range wants {
			refusals = append(refusals, obstaclesOf(want, plan.PassedOver)...)
		}
		return refusals, nil
	}
	for _, want := range wants {
		if err := a.attach(ctx, s, want); errors.Is(err, retain.ErrFull) {
			return obstaclesOf(want, plan.NoFreeAddress), nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func obstaclesOf(want plan.RetainedWant, obstacle func(selector.Subnet) plan.Obstacle) (all []plan.Obstacle) {
	for _, s := range want.Subnets {
		all = append(all, obstacle(s))
	}
	return all
}

// readRetainedRequest is readAnnotations for a pod whose pool lets it ask. That
// needs the API server anyway, so a Pod that cannot be read is an error.
func (a *addition) readRetainedRequest(ctx context.Context, s snapshot.Snapshot) error {
	a.askedForAnnotations = true
	pod, err := a.readPod(ctx, s)
	if err == nil {
		a.request, err = a.conf.AnnotationRequest(netconf.Args{Pod: a.pod}, pod.Annotations)
	}
	return err
}

// readPod returns empty metadata if the cluster has no such Pod.
func (a *addition) readPod(ctx context.Context, s snapshot.Snapshot) (cluster.Metadata, error) {
	if s.Outage != nil {
		return cluster.Metadata{}, fmt.Errorf("%w without the API server: %w", retain.ErrUnavailable, s.Outage)
	}
	pod, err := a.podSource(s).Pod(ctx)
	if err != nil && !kube.IsNotFound(err) {
		return pod, fmt.Errorf("%w without reading Pod %q: %w", retain.ErrUnavailable, a.holder().Pod(), err)
	}
	return pod, nil
}

func (a *addition) beginClaim(ctx context.Context, s snapshot.Snapshot) error {
	if a.claim != nil {
		return nil
	}
	kept, err := a.isOfStatefulSet(ctx, s)
	if err != nil {
		return err
	}
	a.claim, err = a.retainer(s).Begin(ctx, s, retain.Sandbox{Holder: a.holder(), ContainerID: a.args.ContainerID, Kept: kept})
	return err
}

// isOfStatefulSet reads the Pod only if its name ends in an ordinal, as in "db-0".
func (a *addition) isOfStatefulSet(ctx context.Context, s snapshot.Snapshot) (bool, error) {
	stem := strings.TrimRight(a.pod.Name, "0123456789")
	if !a.namesPod() || stem == a.pod.Name || !strings.HasSuffix(stem, "-") {
		return false, nil
	}
	pod, err := a.readPod(ctx, s)
	return pod.OfStatefulSet, err
}

// attach spares the API server the search of subnets that have kept being full.
func (a *addition) attach(ctx context.Context, s snapshot.Snapshot, want plan.RetainedWant) error {
	if want.IP.IsValid() || a.claim.Has(want) {
		return a.claim.Attach(ctx, want)
	}
	backoff, question := a.backoff(), subnetsQuestion(want.Subnets)
	permit := backoff.admit(ctx, question)
	defer permit.Release()
	if permit.refused {
		return retain.ErrFull
	}
	err := a.claim.Attach(ctx, want)
	if errors.Is(err, retain.ErrFull) && a.reconcileRetained(ctx, s, true) {
		err = a.claim.Attach(ctx, want)
	}
	if errors.Is(err, retain.ErrFull) {
		backoff.miss(ctx, question, "")
	} else if err == nil {
		backoff.hit(ctx, question)
	}
	return err
}

// confirmRepeated fails if a retained address of a repeated ADD has been detached from this node.
func (a *addition) confirmRepeated(ctx context.Context) error {
	if !a.repeatsRetained {
		return nil
	}
	retained := slices.DeleteFunc(a.lease.IPs(), func(ip netip.Addr) bool { return !a.plan.Retains(ip) })
	stray, err := a.findStray(ctx, a.lease, retained...)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", retain.ErrUnavailable, err)
	case stray != nil:
		return fail(errcode.Attached, "interface %q holds %s, which was detached from this node; send DEL before another ADD", a.lease.IfName, stray.IP)
	}
	return nil
}
