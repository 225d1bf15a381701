package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/install"
)

const (
	installTimeout = 30 * time.Second
	// maxInstallPause keeps a fault on every node from crowding the API server.
	maxInstallPause = 30 * time.Second
)

type installFlags struct {
	install.Installer
	conf     confDirFlags
	account  accountFlags
	settings []string
	wait     time.Duration
	output   outputFlag
}

func newInstall() *cobra.Command {
	var f installFlags
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Put the plugin, its credentials and its network on this node",
		Long: `Install copies the plugin, and switches the node's network from host-local to it,
keeping a backup. A node without a network gets a new one, unless a provider such as
flannel is about to write one. Run it again to upgrade.

It first checks, with the plugin's credentials, that a pod would get an address.
If none would, it leaves a working network as it is.`,
		Example: `  # By hand. A kubelet may not read the cluster's pod subnet, so give it.
  ippoolctl install --kubeconfig /etc/kubernetes/kubelet.conf --set podSubnet=10.244.0.0/16 --dry-run
  ippoolctl install --kubeconfig /etc/kubernetes/kubelet.conf --set podSubnet=10.244.0.0/16`,
		Args: noArgs(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.complete(); err != nil {
				return err
			}
			report, err := f.install(cmd.Context())
			if err == nil && !f.DryRun {
				if err := install.ReportRelease(); err != nil {
					complain("warning", fmt.Errorf("validate will report this node's release as out of date: %w", err))
				}
			}
			return printChanges(cmd, f.output, report, f.DryRun, err)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.NodeKubeconfig, "kubeconfig", "", "kubeconfig `file` for the plugin, which is not copied (default: in a pod, a token of its service account)")
	flags.StringVar(&f.NodeName, "node-name", "", "the Node's `name` (default: that in the kubelet's certificate, or the hostname)")
	flags.StringArrayVar(&f.settings, "set", nil, "set a `key=value` in the network's ipam object, such as cooldown=1m; may be repeated")
	flags.StringVar(&f.Plugin, "plugin", "", "the ippool-ipam `program` to install (default: the one beside ippoolctl)")
	flags.StringVar(&f.BinDir, "bin-dir", install.DefaultBinDir, "the runtime's `directory` of CNI plugins")
	f.conf.register(flags, "the network's `file` (default: the one that the runtime uses for pods)")
	flags.BoolVar(&f.SwitchOnly, "switch-only", false, "only switch an existing network, and never write a new one")
	flags.BoolVar(&f.NoProvider, "no-provider", false, "in a pod, write a new network even if another DaemonSet may be about to write one")
	flags.StringSliceVar(&f.AllowPlugins, "allow-plugin", nil, "accept the main CNI plugin of this `name`, even if it is not known to work or is not in --bin-dir; may be repeated")
	cmd.MarkFlagsMutuallyExclusive("switch-only", "no-provider")
	flags.StringVar(&f.Template.File, "template", "", "conflist `file` for a new network (default: ptp and portmap)")
	flags.StringVar(&f.Template.CNIVersion, "cni-version", "", "CNI `version` of a new network (default: the template's, 1.0.0)")
	flags.BoolVar(&f.Template.Masquerade, "masquerade", false, "in a new network, masquerade the pods' traffic with the node's address")
	f.account.register(flags)
	flags.DurationVar(&f.wait, "wait", 0, "keep trying for this long, as for a node that has no podCIDR yet")
	flags.BoolVar(&f.DryRun, "dry-run", false, "say what would change, and change nothing")
	f.output.register(cmd)
	return cmd
}

// complete turns the flags into an Installer.
func (f *installFlags) complete() (err error) {
	if f.Settings, err = install.ParseSettings(f.settings); err != nil {
		return usagef("--set: %w", err)
	}
	if f.ConfDir, f.Conf, err = f.conf.resolve(); err != nil {
		return err
	}
	switch account := f.account.account(); {
	case f.NodeKubeconfig != "":
		f.NodeKubeconfig, err = filepath.Abs(f.NodeKubeconfig)
	case account != nil:
		f.Account = *account
	default:
		return usagef("outside a pod, name the credentials that the plugin is to use, such as --kubeconfig /etc/kubernetes/kubelet.conf")
	}
	if err == nil && f.Plugin == "" {
		var self string
		self, err = os.Executable()
		f.Plugin = filepath.Join(filepath.Dir(self), netconf.PluginType)
	}
	return err
}

func (f *installFlags) install(ctx context.Context) (install.Report, error) {
	deadline, said := time.Now().Add(f.wait), ""
	for pause := time.Second; ; pause = min(pause*3/2, maxInstallPause) {
		bounded, cancel := context.WithTimeout(ctx, installTimeout)
		report, err := f.Install(bounded)
		cancel()
		if err == nil || len(report.Changes) > 0 || !time.Now().Before(deadline) {
			return report, err
		}
		if said != err.Error() {
			said = err.Error()
			complain("waiting", err)
		}
		select {
		case <-ctx.Done():
			return report, errors.Join(err, context.Cause(ctx))
		case <-time.After(min(pause, time.Until(deadline))):
		}
	}
}

// printChanges also prints the changes that were made before a failure, and returns the failure.
func printChanges(cmd *cobra.Command, output outputFlag, report install.Report, dryRun bool, failure error) error {
	if failure != nil && len(report.Changes) == 0 {
		return failure
	}
	return errors.Join(failure, output.print(cmd, report, func(p *terminal.Printer) {
		if report.Selection != "" {
			p.Linef("%s", report.Selection)
		}
		for _, c := range report.Changes {
			if dryRun {
				p.Linef("would %s %s", c.Action, c.Path)
			} else {
				p.Linef("%sd %s", c.Action, c.Path)
			}
		}
		if len(report.Changes) == 0 {
			p.Linef("nothing to change")
		}
		for _, note := range report.Notes {
			p.Message(terminal.Cyan.Of("note: "), note)
		}
	}))
}
