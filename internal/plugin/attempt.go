package plugin

import (
	"log/slog"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// An attempt is a plan for this pod, made before the lease store is locked.
type attempt struct {
	plan plan.Plan
	// request has the addresses that the pod asks for, with any offset resolved.
	request netconf.Request
	// err is why there is no plan. It does not stop a repeated ADD.
	err error

	// blocks and local are what a plan from pools was made of.
	blocks *block.Manager
	local  plan.Local

	// lacks is what the API server must give before another attempt can do better.
	lacks lack
}

// A lack has at most one field set. If one is, the attempt has neither failed nor made a lease.
type lack struct {
	// labels says that the outcome depends on labels that have not been read yet.
	labels bool
	// addresses are the steps that want retained addresses next, in order.
	addresses []plan.Step
}

func (a *addition) planFromRanges() *attempt {
	p, request, err := plan.ForRanges(a.conf, a.request)
	return &attempt{plan: p, request: request, err: err}
}

func (a *addition) planFromPools(blocks block.Manager, refusals []plan.Obstacle) *attempt {
	local, err := block.Local(a.conf, blocks.Snapshot)
	if err != nil {
		return &attempt{request: a.request, err: err}
	}
	local.Refusals = refusals
	if a.claim != nil {
		local.Attached = a.claim.Attached()
	}
	p, request, err := blocks.Node.ForRequest(a.workload, a.namesPod(), local, a.request)
	return &attempt{plan: p, request: request, err: err, blocks: &blocks, local: local}
}

// isOutdated reports whether the node's blocks have changed since the plan was
// made. Only the lease store's lock keeps a block from being returned, so this
// must be asked under it.
func (a *addition) isOutdated(try *attempt) bool {
	if try.blocks == nil {
		return false
	}
	now, err := block.Local(a.conf, try.blocks.Snapshot)
	return err != nil || !slices.Equal(now.Blocks, try.local.Blocks)
}

func (a *addition) logPlan(p plan.Plan) {
	for _, v := range p.Decision.Verdicts {
		a.log.Debug("considered a pool", slog.String("pool", v.Pool), slog.Any("verdict", reasonOf(v)))
	}
	for _, warning := range p.Warnings {
		a.log.Warn(warning)
	}
}

// reasonOf formats a verdict only if it is logged, as that may name every pool of a tier.
type reasonOf selector.Verdict

func (v reasonOf) LogValue() slog.Value { return slog.StringValue(selector.Verdict(v).Reason()) }
