package report

import (
	"context"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/clusterconfig"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
)

// Discover returns what the cluster tells of its networks. Manifests tell nothing.
func (c Cluster) Discover(ctx context.Context) (clusterconfig.Live, error) {
	if c.Client == nil {
		return clusterconfig.Live{}, nil
	}
	return clusterconfig.Discover(ctx, c.Client)
}

// AssumedFrom is [Assumed] with the podSubnet that the cluster's DaemonSet gives
// its nodes. It warns if that is unknown and a pool needs it.
func AssumedFrom(live clusterconfig.Live, objects cluster.Objects, network string) (*netconf.Config, finding.List) {
	conf := Assumed(network)
	if live.Installed == nil {
		return conf, nil
	}
	var found finding.List
	switch subnets, verdict := live.NodesPodSubnet(objects); verdict {
	case clusterconfig.Undecided:
	case clusterconfig.Known:
		// Install does not set it on a node whose podCIDR contradicts it, so no pod fails for that.
		conf.PodSubnet = subnets
		planner := plan.NewPlanner(conf, nil)
		if slices.ContainsFunc(objects.Nodes, func(n cluster.Node) bool { _, err := planner.Node(n); return err != nil }) {
			conf = Assumed(network)
		}
	case clusterconfig.Unknown, clusterconfig.Unset:
		conf.NoPodSubnet = false
		if verdict == clusterconfig.Unknown && slices.ContainsFunc(objects.Pools, usesIPBlocks) {
			found.Add(finding.Warning, finding.PodSubnet, "",
				"the cluster's pod subnet is unknown, so no extra block is claimed; pass --set=podSubnet=CIDR to ippoolctl install or, if the nodes' conflist has it already, pass that with --conf")
		}
	}
	return conf, found
}
