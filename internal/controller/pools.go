package controller

import (
	"context"

	"github.com/ippool-ipam/ippool-ipam/internal/cce"
	"github.com/ippool-ipam/ippool-ipam/internal/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// latestPools reads the pools consistently. A missing CRD is an error here,
// unlike on a node, since no choice made without those pools could be undone.
func (c *Controller) latestPools(ctx context.Context) ([]selector.Pool, error) {
	own, err := kube.List[v1alpha1.IPPool](ctx, c.client, kube.Pools, "", kube.Consistent)
	if err != nil {
		return nil, err
	}
	var pools []selector.Pool
	for _, p := range own {
		pools = append(pools, cluster.PoolOf(p))
	}
	from := c.options.CCE
	if from.Namespace == "" {
		return pools, nil
	}
	foreign, err := kube.List[cce.IPPool](ctx, c.client, from.Pools(), "", kube.Consistent)
	if err != nil {
		return nil, err
	}
	subnets, err := kube.List[cce.Subnet](ctx, c.client, from.Subnets(), "", kube.Consistent)
	if err != nil {
		return nil, err
	}
	return append(pools, cce.Convert(foreign, subnets, from.NodeMaskSize)...), nil
}
