package release

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/internal/retain"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
)

// detachTimeout keeps an outage from holding up a command whose own work is done.
const detachTimeout = 10 * time.Second

// detachUnused tells the API server of the retained addresses that no longer have
// a lease. A failure is only a finding, since the agent or a later ADD tries again.
func detachUnused(ctx context.Context, network report.Network, command string) (found finding.List) {
	conf := network.Config
	if conf == nil || conf.Kubeconfig == "" {
		return nil
	}
	api := snapshot.NewAPI(conf, network.Host.Now, slog.New(slog.DiscardHandler))
	last := api.Cached().Snapshot
	if !retain.MayHoldAny(conf.DataDir) && (last == nil || !slices.ContainsFunc(last.Pools, cluster.Retains)) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, detachTimeout)
	defer cancel()
	m := retain.Manager{Leases: lease.New(conf.Base, network.Host, logOf(network, command)), Node: snapshot.NodeName(conf.NodeName, conf.Kubeconfig), Client: api.Client}
	err := m.AdoptListed(ctx)
	if err == nil {
		_, err = m.Reconcile(ctx)
	}
	if err != nil {
		found.Add(finding.Warning, finding.ReleasePending, "network/"+conf.Name,
			"retained addresses stay attached here until the agent or a later ADD releases them: %v", err)
	}
	return found
}
