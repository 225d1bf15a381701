package agent

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/install"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
)

// renewInterval is well under the 12 minutes that a pod's token has left when
// the kubelet replaces it.
const renewInterval = 5 * time.Minute

// repair switches the network again if its provider has put it back on host-local.
func (a *agent) repair(ctx context.Context) error {
	report, err := a.layout.Reconcile(ctx)
	a.logReport("switched the network from host-local", report)
	// Any other error says nothing about the pools, so the last verdict stands.
	if held, ok := errors.AsType[*install.HeldError](err); ok || err == nil {
		a.held.Store(held)
	}
	return err
}

// renewWhileIdle renews the token while there is no runner to do so, as when
// the network is waiting to be switched.
func (a *agent) renewWhileIdle(ctx context.Context) error {
	name := a.layout.NodeName()
	if a.runner.Load() != nil || name == "" {
		return nil
	}
	return a.renewToken(ctx, cluster.Node{Name: name})
}

func (a *agent) renewToken(ctx context.Context, node cluster.Node) error {
	report, err := a.layout.Renew(ctx, *a.Account, node, time.Now())
	a.logReport("renewed the plugin's credentials", report)
	return err
}

func (a *agent) addServiceCIDRs(ctx context.Context) error {
	report, err := a.layout.AvoidNewServiceCIDRs(ctx)
	a.logReport("added a ServiceCIDR to serviceSubnet", report)
	return err
}

func (a *agent) logReport(message string, report install.Report) {
	for _, c := range report.Changes {
		a.Log.Info(message, slog.String("file", c.Path))
	}
	for _, note := range report.Notes {
		a.Log.Warn(note)
	}
}
