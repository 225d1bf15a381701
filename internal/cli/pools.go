package cli

import (
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/report/usage"
	"github.com/ippool-ipam/ippool-ipam/internal/suggest"
)

// poolsTimeout allows for listing every Pod of a large cluster.
const poolsTimeout = 10 * time.Minute

type poolsFlags struct {
	cluster clusterFlags
	output  outputFlag
}

func newPools() *cobra.Command {
	var f poolsFlags
	cmd := &cobra.Command{
		Use:   "pools [NAME]",
		Short: "Show how many addresses each pool has left, and who is on a retired one",
		Long: `Show how many addresses each pool has, and how many are in use. With NAME, show
that pool node by node. The pool "default" is the nodes' own podCIDRs. A pool that
is disabled or deleted is retired, and the pods that are still on it are listed.

A total includes the blocks that nodes can still claim. An IPv6 block counts as
65,536 addresses, which is how many it gives to pods that request none in particular.

It needs the permission to list Pods, Nodes, IPPools and IPBlocks in the whole
cluster. A full pool does not change the exit status.`,
		Example: `  # All pools
  ippoolctl pools

  # One pool, by node
  ippoolctl pools video

  # Every address in use in it, with its pod
  ippoolctl pools video -o json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return usagef("pools takes one name at most, but got %q; leave them out to see all pools", args)
			}
			return nil
		},
		ValidArgsFunction: f.cluster.completion(offerPools),
		RunE:              f.run,
	}
	f.cluster.registerKubectl(cmd, poolsTimeout)
	f.output.register(cmd)
	return cmd
}

func (f *poolsFlags) run(cmd *cobra.Command, args []string) error {
	report, err := f.read(cmd)
	if err != nil {
		return err
	}
	if len(args) == 0 {
		for i := range report.Pools {
			p := &report.Pools[i]
			if p.Nodes = nil; !p.State.IsRetired() {
				p.Holders = nil
			}
		}
		return f.output.print(cmd, report, func(p *terminal.Printer) { printUsage(p, report) })
	}
	pool, found := report.Pool(args[0])
	if !found {
		var names []string
		for _, p := range report.Pools {
			names = append(names, p.Name)
		}
		if name, ok := suggest.Nearest(args[0], names); ok {
			return fmt.Errorf("there is no pool %q; did you mean %q?", args[0], name)
		}
		return fmt.Errorf("there is no pool %q; leave the name out to see all pools", args[0])
	}
	return f.output.print(cmd, pool, func(p *terminal.Printer) { printUsageByNode(p, pool) })
}

func (f *poolsFlags) read(cmd *cobra.Command) (usage.Report, error) {
	live, err := f.cluster.kubectlCluster(nil)
	if err != nil {
		return usage.Report{}, err
	}
	ctx, cancel := f.cluster.bound(cmd.Context())
	defer cancel()
	progress := terminal.StartProgress(cmd.ErrOrStderr(), "Reading the cluster")
	defer progress.Stop()
	in, err := usage.Read(ctx, live, func(pods int) { progress.Setf("Reading the cluster: %d pods so far", pods) })
	if kube.HasStatus(err, http.StatusForbidden) {
		return usage.Report{}, fmt.Errorf("%w\nthe totals are also in \"kubectl get ippools\", which needs only the permission to list IPPools", err)
	} else if err != nil {
		return usage.Report{}, err
	}
	return usage.Compute(in), nil
}
