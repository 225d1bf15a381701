package plugin

import (
	"context"
	"os"
	"strings"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/hostlocal"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/retain"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// Add gives the attachment a lease, and returns once that is on disk.
func (p Plugin) Add(args *skel.CmdArgs) (result types.Result, err error) {
	err = p.run("ADD", args, func(ctx context.Context, c *call) error {
		a, err := c.newAddition()
		if err != nil {
			return err
		}
		pin := c.Host.Pin(args.Netns)
		defer pin.Release()
		a.netns = pin.Netns

		if a.conf.UsesKubernetes() {
			err = a.fromPools(ctx)
			a.endClaim(ctx, err == nil)
			a.rememberLabels(ctx, err == nil)
			if a.claim == nil { // A claim has scanned its own subnets, and reconciled the others.
				a.scanRetained(ctx)
			}
		} else {
			err = a.commit(ctx, a.planFromRanges())
		}
		if err == nil {
			err = a.confirmRepeated(ctx)
		}
		if err == nil {
			result, err = a.result()
		}
		return err
	})
	return result, err
}

// An addition is an ADD whose input is valid.
type addition struct {
	*call
	conf    *netconf.Config
	pod     alloc.Pod
	request netconf.Request
	dns     types.DNS
	netns   alloc.Netns
	source  snapshot.Source

	// workload has the labels that metadata has given so far.
	workload selector.Workload
	metadata snapshot.PodSource
	// askedForAnnotations says that the ADD has tried to read them from the Pod.
	askedForAnnotations bool
	// claim is nil unless the ADD has tried a pool with retain.
	claim *retain.Claim
	// repeatsRetained says that lease is an earlier ADD's, and may have retained addresses.
	repeatsRetained bool

	// lease is what was granted, by plan. poolRoutes are those of the pools that gave it.
	lease      alloc.Lease
	plan       plan.Plan
	poolRoutes []selector.Route
}

// newAddition finds every fault that it can before any state is touched.
func (c *call) newAddition() (*addition, error) {
	conf, err := netconf.Parse(c.args.StdinData)
	if err != nil {
		return nil, err
	}
	args, err := netconf.ParseArgs(c.args.Args)
	if err != nil {
		return nil, err
	}
	a := &addition{call: c, conf: conf, pod: args.Pod}
	a.workload.Namespace = a.pod.Namespace
	if a.request, err = conf.Request(args); err != nil {
		return nil, err
	}
	if a.dns, err = conf.DNS(); err != nil {
		return nil, err
	}
	switch {
	case !conf.UsesKubernetes() && len(conf.RangeSets) == 0:
		return nil, fail(types.ErrInvalidNetworkConfig, "runtimeConfig.ipRanges: the runtime passed no ranges; check that the node has a podCIDR, or set ipam.ranges")
	case len(c.args.ContainerID) > hostlocal.MaxContainerID:
		return nil, fail(types.ErrInvalidEnvironmentVariables, "CNI_CONTAINERID is %d bytes long; the limit is %d", len(c.args.ContainerID), hostlocal.MaxContainerID)
	case c.isOwnNetns():
		return nil, fail(types.ErrInvalidNetNS, "CNI_NETNS %q is the plugin's own network namespace; pass the pod's", c.args.Netns)
	}
	return a, nil
}

// isOwnNetns is a check that skel makes too, but only after the lease is made.
func (c *call) isOwnNetns() bool {
	if c.args.NetnsOverride == "1" || strings.EqualFold(c.args.NetnsOverride, "true") {
		return false
	}
	pod, err := os.Stat(c.args.Netns)
	if err != nil {
		return false
	}
	own, err := os.Stat("/proc/thread-self/ns/net")
	return err == nil && os.SameFile(pod, own)
}
