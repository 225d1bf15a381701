package controller

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

const assignDelay = 200 * time.Millisecond

// assignAll serves a batch of waiting Nodes, and tidies up podCIDR blocks.
// Whatever it writes comes back by the watch, and causes the next reconcile.
func (c *Controller) assignAll(ctx context.Context, v view) error {
	pools, retained, err := c.poolsFor(ctx, v.nodes)
	if err != nil {
		return err
	}
	hosts, err := c.hosts(ctx, v)
	if err != nil {
		return err
	}
	live, err := c.live.get(ctx)
	if err != nil {
		return err
	}
	services := slices.Concat(c.options.ServiceSubnet, live.ServiceSubnet, live.NodesServiceSubnet(), retained)
	todo := planChanges(v, pools, services, hosts)

	return errors.Join(
		each(todo.unwanted, func(b cluster.BlockRecord) error { return c.deleteBlock(ctx, b) }),
		each(todo.orphans, func(b cluster.BlockRecord) error { return c.deleteOrphan(ctx, b) }),
		each(todo.offers, func(o offer) error { return c.serve(ctx, v, o) }),
		each(todo.unrecorded, func(b cluster.Block) error { return c.client.CreateBlock(ctx, b) }),
		each(todo.warnings, func(w warning) error { return c.events.postOnNode(ctx, w) }),
	)
}

// poolsFor reads the pools if a node is waiting. It asks for the latest: a
// podCIDR from a pool that has just been outranked could never be taken back.
// Pools with retain give no podCIDR. It returns their subnets, which podCIDRs must avoid.
func (c *Controller) poolsFor(ctx context.Context, nodes []cluster.Node) (*selector.Set, []netip.Prefix, error) {
	var pools []selector.Pool
	if slices.ContainsFunc(nodes, isWaiting) {
		var err error
		if pools, err = c.client.LatestPools(ctx, c.options.CCE); err != nil {
			return nil, nil, err
		}
	}
	retained := cluster.SubnetsOf(slices.DeleteFunc(slices.Clone(pools), func(p selector.Pool) bool { return !cluster.Retains(p) })...)
	return selector.Compile(slices.DeleteFunc(pools, cluster.Retains), c.options.Rules), retained, nil
}

// deleteOrphan does not take the cache's word that a Node is gone: another
// replica may have seen it come.
func (c *Controller) deleteOrphan(ctx context.Context, b cluster.BlockRecord) error {
	switch n, err := c.client.Node(ctx, b.Node); {
	case errors.Is(err, kube.ErrNoNode):
	case err != nil || block.BelongsTo(b.Block, n.UID):
		return err
	}
	return c.deleteBlock(ctx, b)
}

// serve creates an offer's blocks, or completes the offer if they exist. A later
// reconcile judges the new blocks, because a view that has a block also has all that
// were created before it. A claim that has lost is not offered again.
func (c *Controller) serve(ctx context.Context, v view, o offer) error {
	var won []cluster.BlockRecord
	for _, claim := range o.claims {
		if b, exists := v.find(o.node, claim.CIDR); exists && v.hasWon(b) {
			won = append(won, b)
		} else if err := c.client.CreateBlock(ctx, claim); err != nil {
			return c.reportFailure(ctx, o.node, err)
		}
	}
	if len(won) < len(o.claims) {
		c.enqueueAll()
		return nil
	}
	return c.complete(ctx, o, won)
}

// complete sets the podCIDRs of a node whose claims have all won.
func (c *Controller) complete(ctx context.Context, o offer, won []cluster.BlockRecord) error {
	for _, b := range won {
		if err := c.confirm(ctx, b); lostRace(err) {
			c.enqueueAll()
			return nil
		} else if err != nil {
			return c.reportFailure(ctx, o.node, err)
		}
	}
	if err := c.setPodCIDRs(ctx, o.node, o.claims); err != nil {
		return c.reportFailure(ctx, o.node, err)
	}
	c.log.Info("assigned podCIDRs", slog.String("node", o.node.Name), slog.Any("podCIDRs", block.CIDRs(o.claims)))
	return nil
}

// reportFailure posts a failed request on the Node that it leaves waiting. If
// the Node is gone or has been served by another replica, nothing has failed.
func (c *Controller) reportFailure(ctx context.Context, n cluster.Node, failure error) error {
	switch now, err := c.client.Node(ctx, n.Name); {
	case errors.Is(err, kube.ErrNoNode), err == nil && (now.UID != n.UID || len(now.PodCIDRs) > 0):
		return nil
	case err != nil:
		return failure
	}
	return errors.Join(failure, c.events.postOnNode(ctx, noPodCIDR(n, failure)))
}
