// Package plugin carries out the CNI verbs. It is where configuration, snapshot,
// plan and lease store meet, and where their errors get their codes.
package plugin

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/logfile"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/counters"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/hostlocal"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// A Plugin is the verbs on one host. Their errors are of type [*types.Error].
type Plugin struct {
	Host *liveness.Host
}

// A call is one invocation of a verb.
type call struct {
	Plugin
	args   *skel.CmdArgs
	base   netconf.Base
	log    *slog.Logger
	leases lease.Store
}

// run gives a verb its deadline and its log, and its error a code.
func (p Plugin) run(verb string, args *skel.CmdArgs, do func(context.Context, *call) error) error {
	c := &call{Plugin: p, args: args, base: netconf.ParseBase(args.StdinData)}
	c.log = logfile.New(c.base.LogFile, c.base.LogLevel).With(slog.String("verb", verb))
	c.leases = lease.New(c.base, p.Host, c.log)
	c.leases.InPlugin = true
	ctx, cancel := context.WithTimeout(context.Background(), c.base.Timeout)
	defer cancel()

	err := do(ctx, c)
	if err == nil {
		return nil
	}
	failure := c.describe(err)
	if verb == "DEL" {
		failure.Msg = unmistakable(failure.Msg)
	}
	pod, _ := netconf.ParseArgs(args.Args)
	c.log.Error("failed",
		// The keys are those of the lease store's lines, so that one query finds both.
		slog.Group("lease",
			slog.String("network", clip(c.base.Name)),
			slog.String("containerID", clip(args.ContainerID)),
			slog.String("ifName", args.IfName),
			slog.String("podNamespace", pod.Pod.Namespace),
			slog.String("podName", pod.Pod.Name)),
		slog.Uint64("code", uint64(failure.Code)),
		slog.String("error", failure.Msg))
	caller := counters.CallerOf(alloc.Attachment{Network: clip(c.base.Name), ContainerID: clip(args.ContainerID)}, pod.Pod)
	counters.In(netconf.NodeDir(c.base.DataDir)).AddFailure(counters.Failure{Time: time.Now(), Verb: verb, Caller: caller, Code: failure.Code, Message: failure.Msg})
	return failure
}

func (c *call) attachment() alloc.Attachment {
	return alloc.Attachment{Network: c.base.Name, ContainerID: c.args.ContainerID, IfName: c.args.IfName}
}

func clip(id string) string { return id[:min(len(id), hostlocal.MaxContainerID)] }

func fail(code uint, format string, args ...any) *types.Error {
	return types.NewError(code, fmt.Sprintf(format, args...), "")
}
