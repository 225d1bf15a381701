package cli

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ippool-ipam/ippool-ipam/internal/install"
)

func newUninstall() *cobra.Command {
	var (
		un     install.Uninstaller
		conf   confDirFlags
		output outputFlag
	)
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Put this node back on host-local",
		Long: `Uninstall switches the node's network back to host-local, and removes the plugin
and its credentials. Running pods keep their addresses. The plugin's program stays
while any pod has an address from it, so run uninstall again once those are gone.`,
		Args: noArgs(""),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if un.ConfDir, un.Conf, err = conf.resolve(); err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), 2*installTimeout)
			defer cancel()
			report, err := un.Uninstall(ctx)
			return printChanges(cmd, output, report, un.DryRun, err)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&un.BinDir, "bin-dir", install.DefaultBinDir, "the runtime's `directory` of CNI plugins")
	conf.register(flags, "also switch back this `file`, which install did not switch")
	flags.BoolVar(&un.DryRun, "dry-run", false, "say what would change, and change nothing")
	output.register(cmd)
	// Uninstall accepts and ignores install's other flags, so that the overlay need only change the verb.
	newInstall().Flags().VisitAll(func(flag *pflag.Flag) {
		if flags.Lookup(flag.Name) == nil {
			flag.Hidden, flag.Annotations = true, nil
			flags.AddFlag(flag)
		}
	})
	return cmd
}
