// Package agent does in the background what the plugin would otherwise do
// while a pod waits, or not at all. The plugin never depends on it: all that
// the two share is files, and a snapshot that the agent stops renewing simply
// grows old.
package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/install"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/credential"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
)

const (
	// confInterval is how soon an edit of the network's configuration is noticed.
	confInterval = time.Second
	// repairGrace spares the watches a restart while an overwritten network is
	// being switched again.
	repairGrace = 5 * time.Second
)

// Options configure an agent.
type Options struct {
	ConfDir string
	// Conf, if set, is the network's file. Otherwise that is the first in
	// ConfDir to use the plugin.
	Conf string
	// Account, if set, is what the agent acts as. Otherwise it uses the
	// network's kubeconfig, and renews nothing.
	Account *credential.Account
	// SweepInterval is the time between looks for dead leases and empty blocks.
	SweepInterval time.Duration
	Routes        bool
	Log           *slog.Logger
	// PluginLog gets a copy of the plugin's log.
	PluginLog io.Writer
}

type agent struct {
	Options
	layout install.Layout
	host   *liveness.Host
	tasks  *tasks
	// repeater belongs to the runner while there is one.
	repeater *repeater
	// exit ends Run.
	exit context.CancelCauseFunc
	// runner is nil while the node has no network that uses the plugin.
	runner atomic.Pointer[runner]
	// confSeen is when the node last had such a network.
	confSeen time.Time
	// held is set while the network stays on host-local only because its pools give no address.
	held atomic.Pointer[install.HeldError]
}

// Run looks after the node, and serves metrics and health on listener unless
// that is nil. When the context ends it leaves everything as it is.
func Run(ctx context.Context, options Options, listener net.Listener) (err error) {
	a := &agent{Options: options, layout: install.Layout{ConfDir: options.ConfDir}, host: liveness.Here(), tasks: newTasks(options.Log)}
	a.repeater = newRepeater(options.PluginLog)
	defer a.repeater.close()
	ctx, a.exit = context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer func() {
		a.exit(nil)
		running.Wait()
		a.stopRunner()
		if cause := context.Cause(ctx); errors.Is(cause, errDataDirLost) {
			err = cause
		}
	}()
	a.tasks.start(ctx, &running, task{name: "repair", every: confInterval, afterFailure: 30 * time.Second, run: a.repair})
	a.tasks.start(ctx, &running, task{name: "configuration", every: confInterval, gatesReadiness: true, run: func(context.Context) error {
		return a.followConf(ctx)
	}})
	if a.Account != nil {
		a.tasks.start(ctx, &running, task{name: "standby-token", every: renewInterval, afterFailure: 15 * time.Second, run: a.renewWhileIdle})
	}
	if listener == nil {
		<-ctx.Done()
		return nil
	}
	return a.serve(ctx, listener)
}

// followConf starts a runner that lasts until ctx ends or the configuration
// changes. A file that cannot be read stops no runner, as someone may be editing it.
func (a *agent) followConf(ctx context.Context) error {
	network, err := a.loadConf()
	if held := a.held.Load(); held != nil && errors.Is(err, conflist.ErrOtherIPAM) {
		// The node works, and its pods need routes to the blocks of others. Being
		// unready would stall a rollout. The repair task logs the cause.
		network, err = held.Network, nil
	}
	if errors.Is(err, conflist.ErrOtherIPAM) {
		if time.Since(a.confSeen) > repairGrace {
			a.stopRunner()
			a.repeater.announce(errOtherIPAM)
		}
		return fmt.Errorf("%w; run ippoolctl install", err)
	}
	if err != nil {
		return err
	}
	a.confSeen = time.Now()
	if r := a.runner.Load(); r == nil || !bytes.Equal(r.network.Plugin, network.Plugin) {
		a.stopRunner()
		a.Log.Info("serving a network", slog.String("network", network.Config.Name), slog.String("file", network.Path))
		a.runner.Store(a.startRunner(ctx, network))
	}
	return nil
}

func (a *agent) loadConf() (conflist.Network, error) {
	if a.Conf != "" {
		return conflist.Load(a.Conf)
	}
	return conflist.Find(a.ConfDir)
}

func (a *agent) stopRunner() {
	if r := a.runner.Swap(nil); r != nil {
		r.stop()
		r.running.Wait()
	}
}
