package plugin

import (
	"context"
	"errors"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
)

// Status fails only if no ADD could succeed until someone acts. It has to be
// lenient: a failure turns the node NotReady, and gets its pods evicted.
func (p Plugin) Status(args *skel.CmdArgs) error {
	return p.run("STATUS", args, func(ctx context.Context, c *call) error {
		conf, err := netconf.Parse(args.StdinData)
		if err != nil {
			return err
		}
		if err := c.leases.Probe(ctx); err != nil {
			return fail(types.ErrPluginNotAvailable, "%s", c.describe(err).Msg)
		}
		if !conf.UsesKubernetes() {
			return nil
		}
		if err := c.awaitNode(ctx, conf); err != nil {
			return fail(types.ErrPluginNotAvailable, "%v", err)
		}
		return nil
	})
}

// awaitNode asks the source only if the cached snapshot, however old, will not do.
func (c *call) awaitNode(ctx context.Context, conf *netconf.Config) error {
	src := snapshot.New(conf, c.Host.Now, c.log)
	if cached := src.Cached().Snapshot; cached != nil && isReady(conf, *cached) {
		// If manifests were good once, a later mistake in them must not make the node NotReady.
		if conf.Manifests != "" || !c.Host.Rebooted(cached.Taken) {
			return nil
		}
	}
	snap, err := src.Await(ctx, 0)
	if err != nil || isReady(conf, snap) {
		return err
	}
	message := plan.AwaitingPodCIDR(snap.Node.Name).String()
	if snap.Outage != nil {
		message = duringOutage(message, snap.Outage)
	}
	return errors.New(message)
}

func isReady(conf *netconf.Config, s snapshot.Snapshot) bool {
	return len(s.Node.PodCIDRs) > 0 || len(conf.RangeSets) > 0 || conf.ExpectsRanges || plan.NewPlanner(conf, s.Pools).Matches(s.Node)
}
