// Package controller gives Nodes their podCIDRs from their winning pools, keeps
// the status of IPPools, and detaches and frees the retained addresses that no
// node will. From the usage in that status it also posts Events and, if asked
// to, taints the nodes that have no address left.
//
// It keeps no state of its own and elects no leader. A podCIDR is claimed as
// an extra block is, by creating an IPBlock and finding no overlap. That takes
// no request: once the watch has brought a block, it has brought all earlier ones.
//
// Since several replicas may work for one Node, a claim that has passed is then
// confirmed, by a write to the block. Confirming a claim and giving it up both
// carry its resourceVersion, so only one can happen. Only confirmed blocks are
// written to a Node, and they are deleted only once that can no longer succeed:
// the Node is gone, or has other podCIDRs, which Kubernetes never lets change.
package controller

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/clusterconfig"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/watch"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report/usage"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// Options configure a Controller.
type Options struct {
	// StatusOnly leaves podCIDRs to Kubernetes.
	StatusOnly bool
	// Taint sets the taint of exhausted nodes. Without it, any such taint is removed.
	Taint bool
	// ServiceSubnet is kept clear of podCIDRs, as are those that the cluster tells of.
	ServiceSubnet []netip.Prefix
	CCE           kube.CCE
	Rules         selector.Options
}

// A Controller works on one cluster.
type Controller struct {
	options Options
	client  *kube.Client
	log     *slog.Logger
	events  *recorder

	apiServers recent[[]netip.Addr]
	live       recent[clusterconfig.Live]
	namespaces recent[map[string]bool]

	caches *watch.Group
	nodes  *watch.Cache[cluster.Node]
	pools  *watch.Cache[cluster.WirePool]
	blocks *watch.Cache[cluster.BlockRecord]
	// podCaches are apart, so that no other work waits for Pods or for the permission to list them.
	podCaches *watch.Group
	pods      *watch.Cache[usage.Pod]

	// memory belongs to the status job.
	memory map[string]*poolMemory

	jobs  []*job
	queue workqueue.TypedRateLimitingInterface[*job]
}

// New returns a controller that has made no request yet.
func New(config *rest.Config, options Options, log *slog.Logger) (*Controller, error) {
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	c := &Controller{options: options, client: client, log: log, events: newRecorder(client, log), memory: map[string]*poolMemory{}}
	c.apiServers.read, c.namespaces.read = client.APIServers, c.listNamespaces
	c.live.read = func(ctx context.Context) (clusterconfig.Live, error) { return clusterconfig.Discover(ctx, client) }
	c.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[*job](minBackoff, maxBackoff))

	statusJob := &job{"update the status of pools", statusDelay, c.updateStatuses}
	c.jobs = []*job{
		statusJob,
		{"label blocks", labelDelay, c.labelBlocks},
		{"detach addresses", detachDelay, c.detachAll},
		{"free addresses", freeDelay, c.freeAll},
	}
	if !options.Taint {
		c.jobs = append(c.jobs, &job{"remove taints", untaintDelay, c.removeTaints})
	}
	if !options.StatusOnly {
		c.jobs = append(c.jobs, &job{"assign podCIDRs", assignDelay, c.assignAll})
	}

	start := time.Now()
	c.caches = &watch.Group{Changed: c.enqueueAll, Server: &watch.Server{
		Config: func() (*rest.Config, error) { return config, nil },
		Uptime: func() time.Duration { return time.Since(start) },
		Ping:   resync,
	}}
	c.nodes = watch.NewCache(c.caches, watch.Query{Resource: kube.Nodes}, cluster.WireNode.Node)
	c.pools = watch.NewCache(c.caches, watch.Query{Resource: kube.Pools}, watch.Whole[cluster.WirePool])
	c.blocks = watch.NewCache(c.caches, watch.Query{Resource: kube.Blocks}, cluster.BlockRecordOf)
	c.podCaches = &watch.Group{Server: c.caches.Server, Changed: func() { c.queue.AddAfter(statusJob, statusJob.delay) }}
	c.pods = watch.NewCache(c.podCaches, watch.Query{Resource: kube.Pods, Fields: usage.PodFields}, c.keepOfPod)
	return c, nil
}

// Run works until ctx ends. Failures are logged and retried.
func (c *Controller) Run(ctx context.Context) {
	c.log.Info("watching Nodes, pools, blocks and Pods", slog.Bool("statusOnly", c.options.StatusOnly), slog.Bool("taintExhausted", c.options.Taint))
	var workers sync.WaitGroup
	for _, j := range c.jobs {
		c.queue.Add(j)
		workers.Go(func() {
			for c.processNext(ctx) {
			}
		})
	}
	workers.Go(func() { c.podCaches.Run(ctx) })
	c.caches.Run(ctx)
	c.queue.ShutDown()
	workers.Wait()
}

// outage returns why a cache is not following the cluster, if one is not.
func (c *Controller) outage() error {
	current, err := watch.Status(c.caches)
	if current != 0 && errors.Is(err, watch.ErrNotSynced) {
		return nil // Between the first list and the watch, the objects are good already.
	}
	return err
}

// Health serves /healthz and /readyz. Only the latter fails for an outage of
// the API server, which a restart would not fix. It also fails until unwanted
// taints are gone, so that an uninstall can wait for that.
func (c *Controller) Health() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := cmp.Or(c.outage(), c.leftoverTaint()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	return mux
}
