package agent

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/watch"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/retain"
)

// releaseInterval is short, as a pod on another node may be waiting for the address.
const releaseInterval = 5 * time.Second

// A releaser finishes the releases of retained addresses, and reports the pods
// that still run with one that was detached. It watches the node's attachments
// only once a pool has retain, or the node has such an address.
type releaser struct {
	*runner
	view     nodeView
	manager  retain.Manager
	group    *watch.Group
	attached *watch.Cache[cluster.BlockRecord]
	// watching says that the group has been started.
	watching bool
	// logged are the strays of the last run.
	logged []netip.Addr
}

func (r *runner) startReleaser(view nodeView) {
	group := &watch.Group{Server: view.Server, Changed: func() {}}
	rel := &releaser{
		runner:   r,
		view:     view,
		manager:  retain.Manager{Leases: r.leases, Node: view.name, Client: view.Server.Client},
		group:    group,
		attached: watch.NewCache(group, watch.Query{Resource: kube.Blocks, Fields: kube.AttachedFields(view.name), Optional: true}, cluster.BlockRecordOf),
	}
	r.start(task{name: "retained", every: min(r.SweepInterval, releaseInterval), run: rel.run})
}

func (r *releaser) run(ctx context.Context) error {
	if !r.watching {
		if !slices.ContainsFunc(r.view.pools(), cluster.Retains) && !retain.MayHoldAny(r.conf.DataDir) {
			return nil
		}
		r.watching = true
		r.spawn(r.group.Run)
	}
	if err := r.checkDataDir(ctx); err != nil {
		return err
	}
	current, watchErr := watch.Status(r.group)
	var attached []cluster.Retained
	for _, b := range r.attached.Objects() {
		if b.Retained != nil {
			attached = append(attached, *b.Retained)
		}
	}
	adoptErr := r.manager.Adopt(ctx, attached)
	_, err := r.manager.Reconcile(ctx)
	if current != 0 {
		err = cmp.Or(r.reportStrays(ctx, attached), err)
	}
	return cmp.Or(err, adoptErr, watchErr)
}

func (r *releaser) reportStrays(ctx context.Context, attached []cluster.Retained) error {
	strays, err := r.manager.Strays(ctx, attached)
	if err != nil {
		return err
	}
	var ips []netip.Addr
	for _, stray := range strays {
		if ips = append(ips, stray.IP); !slices.Contains(r.logged, stray.IP) {
			r.leases.Log.Error(stray.String(), slog.String("ip", stray.IP.String()))
		}
	}
	r.logged = ips
	r.strays.Store(int64(len(strays)))
	return nil
}
