package agent

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/logfile"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/watch"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

// A runner runs the agent's tasks for one version of the network's configuration.
type runner struct {
	*agent
	network conflist.Network
	conf    *netconf.Config
	leases  lease.Store
	// allBlocks is nil for a network without a kubeconfig.
	allBlocks *watch.Cache[*cluster.BlockRecord]
	// dataDirSource is where the data directory was mounted from at the start.
	dataDirSource string
	// routeCount is nil until the routes have been made.
	routeCount atomic.Pointer[routeCount]
	// strays counts the pods that run with a retained address that is not attached here.
	strays atomic.Int64

	// life ends the runner's tasks, and the watches that they start.
	life    context.Context //nolint:containedctx // A watch outlasts the run of a task that starts it.
	stop    context.CancelFunc
	running sync.WaitGroup
}

func (a *agent) startRunner(ctx context.Context, network conflist.Network) *runner {
	conf := network.Config
	// A change to a lease belongs in the plugin's log, beside all the others.
	log := slog.New(slog.NewMultiHandler(a.Log.Handler(), logfile.New(conf.LogFile, conf.LogLevel).With(slog.String("verb", "agent")).Handler()))
	r := &runner{agent: a, network: network, conf: conf, leases: lease.New(conf.Base, a.host, log)}
	r.life, r.stop = context.WithCancel(ctx)
	r.dataDirSource, _ = mountedFrom(conf.DataDir) // The task reports a failure.
	r.start(task{name: "datadir", every: dataDirInterval, run: r.checkDataDir})
	r.start(task{name: "log", every: repeatInterval, run: r.repeatLog})
	if conf.Reclaim {
		r.start(task{name: "sweep", every: a.SweepInterval, run: r.sweep})
	}
	if conf.Kubeconfig != "" {
		r.followCluster()
	} else if a.Routes {
		a.Log.Warn("--routes has no effect, as the agent cannot find the other nodes; set ipam.kubeconfig")
	}
	return r
}

func (r *runner) start(t task) { r.tasks.start(r.life, &r.running, t) }

// spawn runs fn in the background, for as long as the runner lasts.
func (r *runner) spawn(fn func(context.Context)) { r.running.Go(func() { fn(r.life) }) }

// followCluster starts the work that needs the API server.
func (r *runner) followCluster() {
	// At worst, a snapshot is two intervals and the event lag old: one for the ping, and one for the task.
	interval := min(max(cmp.Or(r.conf.ResyncPeriod, time.Hour)/4, 100*time.Millisecond), 5*time.Second)
	p := &publisher{runner: r, maxSilence: 4*interval + time.Second}
	p.view = newNodeView(&watch.Group{
		Server: &watch.Server{Config: r.credentials, Uptime: r.host.Uptime, Ping: interval},
		Changed: func() {
			p.outdated.Store(true)
			r.tasks.trigger(taskSnapshot)
			r.tasks.trigger(taskRoutes)
		},
	}, r.conf)
	p.labels = r.startLabelKeeper(p.view)
	r.spawn(p.view.Run)
	others := &watch.Group{Server: p.view.Server, Changed: func() { r.tasks.trigger(taskRoutes) }}
	r.allBlocks = watch.NewCache(others, watch.Query{Resource: kube.Blocks, Optional: true}, func(b v1alpha1.IPBlock) *cluster.BlockRecord {
		return new(cluster.BlockRecordOf(b))
	})
	r.start(task{name: taskSnapshot, every: interval, afterFailure: min(interval, time.Second), gatesReadiness: true, run: p.publish})
	r.start(task{name: taskBlocks, every: r.SweepInterval, run: r.reconcileBlocks})
	if r.Account != nil && r.conf.Kubeconfig == r.layout.Kubeconfig() {
		r.start(task{name: taskToken, every: renewInterval, afterFailure: 15 * time.Second, run: func(ctx context.Context) error {
			node, _ := p.view.self()
			return r.renewToken(ctx, node)
		}})
		r.start(task{name: "service-cidrs", every: renewInterval, afterFailure: time.Minute, run: r.addServiceCIDRs})
	}
	r.startReleaser(p.view)
	r.startRouter(p.view, others)
}

// credentials returns the agent's own if it has any, so that it still sees the
// cluster after the plugin's have expired.
func (r *runner) credentials() (*rest.Config, error) {
	if r.Account != nil {
		return r.Account.Config()
	}
	return kube.LoadKubeconfig(r.conf.Kubeconfig)
}

// api returns a new source each time, because a source never reloads its credentials.
func (r *runner) api() *snapshot.API { return snapshot.NewAPI(r.conf, r.host.Now, r.Log) }
