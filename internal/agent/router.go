package agent

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/agent/masquerade"
	"github.com/ippool-ipam/ippool-ipam/internal/agent/routes"
	"github.com/ippool-ipam/ippool-ipam/internal/bridge"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/statefile"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/watch"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A router keeps pods reachable across nodes. It is the only part of the agent
// that watches other nodes. It watches their blocks once a pool can give any,
// and the Nodes themselves once there is something to route or masquerade.
type router struct {
	*runner
	view nodeView
	// blocks is the group of runner.allBlocks, and peers that of nodes.
	blocks, peers               *watch.Group
	nodes                       *watch.Cache[*routes.Node]
	watchesBlocks, watchesNodes bool

	// subnets are those that were in use at the last run, as they are on disk.
	subnets []routes.Subnet
	// warned has the warnings of the last run, which are not logged again.
	warned map[string]bool

	// policy is nil until the router has work and has seen the cluster.
	policy atomic.Pointer[masquerade.Policy]
	tables masquerade.Tables
}

type routeCount struct{ present, missing, leftToRouter int }

func (r *runner) startRouter(view nodeView, blocks *watch.Group) {
	peers := &watch.Group{Server: view.Server, Changed: blocks.Changed}
	router := &router{runner: r, view: view, blocks: blocks, peers: peers, warned: map[string]bool{}}
	router.nodes = watch.NewCache(peers, watch.Query{Resource: kube.Nodes}, routes.NodeOf)
	router.subnets, _ = router.subnetsFile().Read() // Without it, only deleted pools are forgotten.
	r.start(task{name: taskMasquerade, every: r.SweepInterval, afterFailure: 5 * time.Second, run: router.masquerade})
	// Routes gate readiness only with --routes, so that no pool can stall a rollout.
	r.start(task{name: taskRoutes, every: r.SweepInterval, afterFailure: 5 * time.Second, gatesReadiness: r.Routes, run: router.sync})
}

// sync leaves the routes alone until it has seen the whole cluster. During an
// outage it maintains those that it last knew to be right.
func (r *router) sync(context.Context) error {
	if current, err := watch.Status(r.view.Group); current == 0 {
		return err
	}
	pools := r.view.pools()
	if !r.watchesBlocks {
		if !r.Routes && len(r.subnets) == 0 && !slices.ContainsFunc(pools, concernsRouter) {
			r.routeCount.Store(&routeCount{})
			return nil
		}
		r.watchesBlocks = true
		r.spawn(r.blocks.Run)
	}
	if current, err := watch.Status(r.blocks); current == 0 {
		return err
	}
	current, watchErr := watch.Status(r.view.Group, r.blocks, r.peers)
	c := routes.Cluster{
		Self: r.view.name, RoutePodCIDRs: r.Routes, Nodes: r.nodes.Objects(), Blocks: r.allBlocks.Objects(),
		Reserved: slices.Concat(r.conf.PodSubnet, r.conf.ServiceSubnet),
	}
	c.Subnets = routes.SubnetsInUse(pools, c.Blocks, r.subnets)
	if !r.watchesNodes {
		// A subnet that is no longer in use may have left routes and rules to remove.
		if !c.NeedsWork() && !(routes.Cluster{Subnets: r.subnets}).NeedsWork() {
			r.routeCount.Store(&routeCount{})
			return r.remember(c)
		}
		r.watchesNodes = true
		r.spawn(r.peers.Run)
		r.spawn(func(ctx context.Context) { routes.Watch(ctx, r.peers.Changed) })
	}
	if current == 0 {
		return r.unlessLeftToOthers(watchErr)
	}

	out, err := routes.Sync(c)
	if err != nil {
		return err
	}
	r.policy.Store(new(policyFor(r.network, c, out.Destinations)))
	r.tasks.trigger(taskMasquerade)
	r.routeCount.Store(&routeCount{present: out.Present, missing: len(out.Complaints), leftToRouter: len(out.LeftToRouter)})
	r.log(out)
	if isFailure(watchErr) {
		return watchErr
	}
	return r.remember(c)
}

// unlessLeftToOthers turns a refusal to list Nodes into a warning, if the agent has
// only a kubelet's credential and was not asked to route.
func (r *router) unlessLeftToOthers(err error) error {
	if r.Routes || r.Account != nil || !kube.HasStatus(err, http.StatusForbidden) {
		return err
	}
	r.warn(r.warned, "the agent does not route or masquerade extra blocks, as its credential may not watch the other Nodes; do that by other means, or run the DaemonSet")
	return nil
}

func concernsRouter(p selector.Pool) bool {
	isRouted := func(s v1alpha1.Subnet) bool { return s.Gateway == "" }
	return cluster.HasBlocks(p) || p.Spec.Masquerade != nil || cluster.Retains(p) && slices.ContainsFunc(p.Spec.Subnets, isRouted)
}

// remember saves the subnets, so that a deleted pool's blocks are routed after a reboot.
// Before it forgets a subnet that spanned nodes, it takes its gateway off the bridge.
func (r *router) remember(c routes.Cluster) error {
	if reflect.DeepEqual(c.Subnets, r.subnets) {
		return nil
	}
	for _, subnet := range c.AbandonedSince(r.subnets) {
		if err := bridge.Bridge(r.conf.GatewayBridge).RemoveGateway(subnet); err != nil {
			return err
		}
	}
	if err := r.subnetsFile().Write(c.Subnets); err != nil {
		return fmt.Errorf("recording the subnets in use: %w", err)
	}
	r.subnets = c.Subnets
	return nil
}

func (r *router) subnetsFile() statefile.File[[]routes.Subnet] {
	return statefile.File[[]routes.Subnet]{Path: filepath.Join(netconf.NodeDir(r.conf.DataDir), "subnets"), Version: 1, Durable: true}
}

func (r *router) log(out routes.Outcome) {
	if out.Added+out.Removed > 0 {
		r.Log.Info("changed the routes", slog.Int("added", out.Added), slog.Int("removed", out.Removed), slog.Int("present", out.Present))
	}
	earlier := r.warned
	r.warned = map[string]bool{}
	for _, complaint := range out.Complaints {
		r.warn(earlier, complaint.Error())
	}
	if left := out.LeftToRouter; len(left) > 0 {
		r.warn(earlier, "some blocks get no route, as this node has none to their nodes' podCIDRs; add their routes on the router that carries the podCIDRs",
			slog.Int("blocks", len(left)), slog.String("first", left[0].String()))
	}
}

// warn notes a warning of this run, and logs it unless the earlier run had it too.
func (r *router) warn(earlier map[string]bool, message string, attrs ...any) {
	if !earlier[message] {
		r.Log.Warn(message, attrs...)
	}
	r.warned[message] = true
}
