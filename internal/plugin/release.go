package plugin

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/retain"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// loadRetainer serves the verbs that have read no snapshot, and only the base of the configuration.
func (c *call) loadRetainer() (retain.Manager, error) {
	conf, err := netconf.Parse(c.args.StdinData)
	if err != nil {
		return retain.Manager{}, err
	}
	if conf.Kubeconfig == "" {
		return retain.Manager{}, errors.New("the network has no ipam.kubeconfig")
	}
	return retain.Manager{Leases: c.leases, Node: snapshot.NodeName(conf.NodeName, conf.Kubeconfig), Client: snapshot.NewAPI(conf, c.Host.Now, c.log).Client}, nil
}

// holderOf prefers the pod of a lease, since not every runtime repeats CNI_ARGS.
func (c *call) holderOf(l alloc.Lease) cluster.Holder {
	if l.Pod.Name == "" {
		args, _ := netconf.ParseArgs(c.args.Args) // Arguments that are wrong name no pod.
		l.Pod = args.Pod
	}
	return retain.HolderOf(c.attachment(), l.Pod)
}

// releaseRetained tries briefly to detach the addresses of a sandbox that DEL has just freed.
func (c *call) releaseRetained(ctx context.Context, freed alloc.Lease) {
	holder := c.holderOf(freed)
	if !retain.MayHold(c.base.DataDir, holder) {
		return
	}
	brief, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	m, err := c.loadRetainer()
	if err == nil {
		err = m.Release(brief, holder, c.args.ContainerID)
	}
	if err != nil {
		c.scanRetained(ctx)
	}
	c.logUnreleased(err)
}

// scanRetained makes any scan of the kernel that is owed for the node's retained
// addresses, as after a wipe. The agent cannot, and releases none of them until then.
func (c *call) scanRetained(ctx context.Context) {
	var addresses []netip.Prefix
	for _, ip := range retain.Recorded(c.base.DataDir) {
		addresses = append(addresses, netip.PrefixFrom(ip, ip.BitLen()))
	}
	if len(addresses) > 0 && c.base.Shared {
		_ = c.leases.Recover(ctx, addresses...) // If this fails, the scan stays owed.
	}
}

// releaseAllRetained tries briefly to detach every address that has no live lease.
func (c *call) releaseAllRetained(ctx context.Context) {
	if !c.base.Shared || !retain.MayHoldAny(c.base.DataDir) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	m, err := c.loadRetainer()
	if err == nil {
		_, err = m.Reconcile(ctx)
	}
	c.logUnreleased(err)
}

func (c *call) logUnreleased(err error) {
	if err != nil {
		c.log.Warn("cannot release a retained address yet; the agent or a later ADD will", slog.String("error", err.Error()))
	}
}

// findStray returns an address of the lease that has been detached from this node, or nil.
// retained has the addresses that a plan shows to be retained, in case the node's record is lost.
func (c *call) findStray(ctx context.Context, l alloc.Lease, retained ...netip.Addr) (*retain.Stray, error) {
	holder := c.holderOf(l)
	if len(retained) == 0 && !retain.MayHold(c.base.DataDir, holder) {
		return nil, nil
	}
	m, err := c.loadRetainer()
	if err != nil {
		return nil, err
	}
	strays, err := m.StraysOf(ctx, holder, retained)
	for _, stray := range strays {
		if stray.Lease.Attachment == l.Attachment {
			return &stray, nil
		}
	}
	return nil, err
}
