package usage

import (
	"context"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/clusterconfig"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
)

// PodFields is a field selector that spares the server from sending Pods that hold no address.
const PodFields = "spec.hostNetwork=false,status.phase!=Succeeded,status.phase!=Failed"

// Read reads a cluster from its API server. progress may be nil; see [ReadPods].
func Read(ctx context.Context, c report.Cluster, progress func(pods int)) (in Input, err error) {
	var pods []Pod
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		pods, err = ReadPods(ctx, c.Client, "", progress)
		return err
	})
	group.Go(func() (err error) {
		in, err = ReadAllButPods(ctx, c)
		return err
	})
	err = group.Wait()
	in.Pods = pods
	return in, err
}

// ReadAllButPods is for a caller that needs to know the cluster to choose its Pods.
func ReadAllButPods(ctx context.Context, c report.Cluster) (Input, error) {
	live, err := c.Discover(ctx)
	if err != nil {
		return Input{}, err
	}
	c.CCE = live.CCE(c.CCE)
	objects, err := c.Read(ctx, "")
	if err != nil {
		return Input{}, err
	}
	return Input{Objects: objects, Conf: Assume(live, objects), Now: time.Now()}, nil
}

// ReadPods returns the Pods that hold addresses: all, or those of one node.
// Unless progress is nil, it is told after each page how many have been read.
func ReadPods(ctx context.Context, client *kube.Client, node string, progress func(pods int)) ([]Pod, error) {
	query := url.Values{"limit": {"1000"}, "fieldSelector": {PodFields}}
	if node != "" {
		query.Set("fieldSelector", PodFields+",spec.nodeName="+node)
	}
	var pods []Pod
	for {
		page, err := kube.ListPage(ctx, client, kube.Pods, query, func(w WirePod) {
			if pod := w.Pod(); len(pod.Addresses) > 0 {
				pods = append(pods, pod)
			}
		})
		if err != nil || page.Continue == "" {
			return pods, err
		}
		if query.Set("continue", page.Continue); progress != nil {
			progress(len(pods))
		}
	}
}

// Assume returns the configuration that the cluster's DaemonSet gives its nodes,
// as far as it bears on usage. The network has a name that no pool can have chosen.
func Assume(live clusterconfig.Live, objects cluster.Objects) *netconf.Config {
	conf, _ := report.AssumedFrom(live, objects, "") // A pool that needs the pod subnet says so itself.
	conf.ServiceSubnet = live.NodesServiceSubnet()
	conf.RelaxSizeRules = live.Installed["podSubnetRules"] == "warn"
	return conf
}
