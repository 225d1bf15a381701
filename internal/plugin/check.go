package plugin

import (
	"context"
	"log/slog"
	"slices"

	"github.com/containernetworking/cni/pkg/skel"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// Check passes if the attachment has a lease and prevResult, if given, has its
// addresses. A retained address must also be attached to this node still.
func (p Plugin) Check(args *skel.CmdArgs) error {
	return p.run("CHECK", args, func(ctx context.Context, c *call) error {
		previous, given, err := netconf.PrevAddresses(args.StdinData)
		if err != nil {
			return err
		}
		var held alloc.Lease
		err = c.leases.View(ctx, func(tx *lease.Tx) error {
			l, ok := tx.Find(c.attachment())
			if !ok {
				return fail(errcode.Mismatch, "interface %q has no lease on network %q, so its address may go to another pod; recreate the pod", args.IfName, c.base.Name)
			}
			for _, ip := range l.IPs() {
				if given && !slices.Contains(previous, ip) {
					return fail(errcode.Mismatch, "interface %q holds %s, but prevResult has %s; recreate the pod", args.IfName, ip, previous)
				}
			}
			held = l
			return nil
		})
		if err != nil {
			return err
		}
		return c.checkAttached(ctx, held)
	})
}

// checkAttached passes if the API server cannot be asked, as an outage says nothing about the pod.
func (c *call) checkAttached(ctx context.Context, held alloc.Lease) error {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	stray, err := c.findStray(ctx, held)
	if err != nil {
		c.log.Warn("cannot check that a retained address is still attached", slog.String("error", err.Error()))
	}
	if stray != nil {
		return fail(errcode.Mismatch, "%s", stray)
	}
	return nil
}
