package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/kube/clusterconfig"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/watch"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report/usage"
)

// podsGrace is how long the watch of Pods may be down before usage counts as
// unknown. It is long enough for a watch to start anew.
const podsGrace = 2 * time.Minute

// errPodsPending says that the last usage stands for now.
var errPodsPending = errors.New("waiting for the list of Pods")

// keepOfPod drops the Pod's name, which no count needs, and shares one string for the
// name of its node. Memory matters here, as a new list holds every Pod twice.
func (c *Controller) keepOfPod(w usage.WirePod) usage.Pod {
	pod := w.Pod()
	if node, known := c.nodes.Get(pod.Node); known {
		pod.Node = node.Name
	}
	return usage.Pod{Node: pod.Node, Addresses: pod.Addresses, Primary: pod.Primary}
}

// usage counts the cluster as the caches have it.
func (c *Controller) usage(ctx context.Context, v view, pools []cluster.WirePool, live clusterconfig.Live) (usage.Report, error) {
	if err := c.podsOutage(); err != nil {
		return usage.Report{}, err
	}
	in := usage.Input{Objects: cluster.Objects{Nodes: v.nodes, Blocks: v.all}, Now: time.Now()}
	var err error
	if in.Objects.APIServer, err = c.apiServers.get(ctx); err != nil {
		return usage.Report{}, err
	}
	for _, p := range pools {
		in.Objects.Pools = append(in.Objects.Pools, p.Pool())
	}
	// CCE's pools are not watched.
	if cce := live.CCE(c.options.CCE); cce.Namespace != "" {
		if in.Objects.Pools, err = c.client.Pools(ctx, cce); err != nil {
			return usage.Report{}, err
		}
	}
	in.Pods, in.Conf = c.pods.Objects(), usage.Assume(live, in.Objects)
	in.Conf.RelaxSizeRules = in.Conf.RelaxSizeRules || c.options.Rules.RelaxSizeRules
	return usage.Compute(in), nil
}

func (c *Controller) podsOutage() error {
	current, err := watch.Status(c.podCaches)
	switch {
	case err == nil || current != 0 && errors.Is(err, watch.ErrNotSynced):
		return nil
	case errors.Is(err, watch.ErrNotSynced) || current != 0 && c.podCaches.Server.Uptime()-current < podsGrace:
		return errPodsPending
	}
	return fmt.Errorf("cannot count the addresses in use: %w", err)
}
