package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"net/http"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// reconcileTimeout bounds the time that an ADD spends on blocks it does not need.
const reconcileTimeout = 2 * time.Second

// reconcileBlocks only logs a failure, so that no pod waits for it to succeed.
func (a *addition) reconcileBlocks(ctx context.Context, blocks block.Manager) {
	due, err := blocks.Due(ctx)
	if due {
		ctx, cancel := context.WithTimeout(ctx, min(reconcileTimeout, timeLeft(ctx)/3))
		defer cancel()
		err = blocks.Reconcile(ctx)
	}
	if err != nil {
		a.log.Warn("cannot reconcile the node's blocks; the next ADD will try again", slog.String("error", err.Error()))
	}
}

// claimBlock gets a block for need, or returns why its subnets give none.
func (a *addition) claimBlock(ctx context.Context, blocks block.Manager, need plan.Need, full []cluster.Block) []plan.Obstacle {
	claimCtx, cancel := withTimeToSpare(ctx)
	defer cancel()
	err := cmp.Or(blocks.Snapshot.Outage, claimCtx.Err())
	if err == nil {
		err = blocks.Claim(claimCtx, need.Claimable, full)
	}
	switch {
	case err == nil:
		a.backoff().hit(ctx, subnetsQuestion(need.Claimable))
		return nil
	case errors.Is(err, block.ErrNoBlock):
		a.backoff().miss(ctx, subnetsQuestion(need.Claimable), "")
		return refusalsOf(need, "")
	case isDenial(err):
		a.backoff().miss(ctx, subnetsQuestion(need.Claimable), err.Error())
	}
	return refusalsOf(need, err.Error())
}

// isDenial recognizes the answers that last until someone acts: those of RBAC,
// of a missing CRD, and of an admission policy.
func isDenial(err error) bool {
	return kube.HasStatus(err, http.StatusForbidden) || kube.HasStatus(err, http.StatusNotFound) || kube.HasStatus(err, http.StatusUnprocessableEntity)
}

// standingRefusals returns why claims for need have kept failing, or nil if
// one may succeed now.
func (a *addition) standingRefusals(ctx context.Context, blocks block.Manager, need plan.Need) []plan.Obstacle {
	backoff, question := a.backoff(), subnetsQuestion(need.Claimable)
	permit := backoff.admit(ctx, question)
	defer permit.Release()
	switch {
	case permit.refused:
		return refusalsOf(need, permit.denial)
	case !permit.probes:
		return nil
	case permit.denial != "":
		backoff.allowOneMiss(ctx, question) // Only a claim can tell whether it is still denied.
		return nil
	}
	askCtx, cancel := context.WithTimeout(ctx, timeLeft(ctx)/2)
	defer cancel()
	if full, err := blocks.LooksFull(askCtx, need.Claimable); full && err == nil {
		return refusalsOf(need, "")
	}
	backoff.hit(ctx, question)
	return nil
}

// subnetsQuestion is the backoff's name for "have these subnets a free block?".
// A new subnet makes it a new question.
func subnetsQuestion(subnets []selector.Subnet) string {
	hash := fnv.New64a()
	for _, s := range subnets {
		fmt.Fprintln(hash, s.CIDR, s.NodeMaskSize)
	}
	return fmt.Sprintf("block-%x", hash.Sum64())
}

// refusalsOf says why need's subnets gave no block. An empty failure means that they are full.
func refusalsOf(need plan.Need, failure string) []plan.Obstacle {
	refusals := make([]plan.Obstacle, len(need.Claimable))
	for i, s := range need.Claimable {
		refusals[i] = plan.NoFreeBlock(s)
		if failure != "" {
			refusals[i] = plan.NewObstacle(plan.Outage, s, "gave no block: "+failure)
		}
	}
	return refusals
}

// withTimeToSpare ends early enough for the call to write its lease.
func withTimeToSpare(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, timeLeft(ctx)*9/10)
}

func timeLeft(ctx context.Context) time.Duration {
	deadline, _ := ctx.Deadline() // Every call has one.
	return time.Until(deadline)
}
