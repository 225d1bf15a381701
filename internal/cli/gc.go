package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/report/release"
)

func newGC() *cobra.Command {
	var f releaseFlags
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Free the addresses of this node's dead pods",
		Long: `Free this node's dead leases. A lease is the node's record that a pod has an
address. It is dead if the pod's network namespace is gone, or the node has rebooted
since. A lease in doubt is kept, so gc is safe to run while pods start.

Retained addresses that are left without a lease are released in the cluster too.`,
		Example: `  ippoolctl gc --dry-run
  ippoolctl gc`,
		Args:              noArgs("to free one address, use release"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			networks, err := f.conf.networks()
			if err != nil {
				return err
			}
			rep, err := release.GC(cmd.Context(), networks, f.request.DryRun)
			if err != nil && len(rep.Freed) == 0 {
				return err
			}
			return errors.Join(err, f.output.print(cmd, rep, func(p *terminal.Printer) { printFreed(p, rep) }))
		},
	}
	f.conf.register(cmd)
	f.output.register(cmd)
	cmd.Flags().BoolVar(&f.request.DryRun, "dry-run", false, "list what would be freed, and change nothing")
	return cmd
}
