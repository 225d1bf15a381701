// Package controller gives Nodes their podCIDRs from their winning pools, and
// keeps the status of IPPools.
//
// It keeps no state of its own and elects no leader. A podCIDR is claimed as
// an extra block is, by creating an IPBlock and finding no overlap in a
// consistent list. Since several replicas may work for one Node, a claim that
// has passed is then confirmed, by a write to the block. Confirming a claim and
// giving it up both carry its resourceVersion, so only one can happen. Only
// confirmed blocks are written to a Node, and they are deleted only once that
// can no longer succeed: the Node is gone, or has other podCIDRs, which
// Kubernetes never lets change.
package controller

import (
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"sync"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// Options configure a Controller.
type Options struct {
	// StatusOnly leaves podCIDRs to Kubernetes.
	StatusOnly bool
	// ServiceSubnet is kept clear of podCIDRs.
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

	nodes  mirror[node]
	pools  mirror[v1alpha1.IPPool]
	blocks mirror[block]

	assigning, reporting *loop
}

// New returns a controller that has made no request yet.
func New(config *rest.Config, options Options, log *slog.Logger) (*Controller, error) {
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	watcher, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c := &Controller{options: options, client: client, log: log, events: newRecorder(client, log)}
	c.assigning = newLoop("assign podCIDRs", assignPause, c.assignAll)
	c.reporting = newLoop("update the status of pools", statusPause, c.updateStatuses)
	changed := func() {
		c.assigning.wake()
		c.reporting.wake()
	}
	c.nodes = newMirror(watcher, kube.Nodes, nodeOf, changed)
	c.pools = newMirror(watcher, kube.Pools, poolOf, changed)
	c.blocks = newMirror(watcher, kube.Blocks, blockOf, changed)
	return c, nil
}

// Run works until ctx ends. Failures are logged and retried.
func (c *Controller) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, informer := range []cache.Controller{c.nodes, c.pools, c.blocks} {
		wg.Go(func() { informer.RunWithContext(ctx) })
	}
	if !cache.WaitForCacheSync(ctx.Done(), c.isReady) {
		return
	}
	c.log.Info("watching Nodes, pools and blocks", slog.Bool("statusOnly", c.options.StatusOnly))
	wg.Go(func() { c.reporting.run(ctx, c.log) })
	if !c.options.StatusOnly {
		wg.Go(func() { c.assigning.run(ctx, c.log) })
	}
}

func (c *Controller) isReady() bool {
	return c.nodes.HasSynced() && c.pools.HasSynced() && c.blocks.HasSynced()
}

// Health serves /healthz and /readyz. Neither fails for a later outage of the
// API server, which a restart would not mend.
func (c *Controller) Health() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !c.isReady() {
			http.Error(w, "Nodes, IPPools and IPBlocks have not been read yet; if this lasts, apply conf/crds and conf/rbac/controller", http.StatusServiceUnavailable)
		}
	})
	return mux
}
