package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/report/release"
)

type releaseFlags struct {
	conf    confFlag
	kube    kubeFlags
	output  outputFlag
	request release.Request
}

func newRelease() *cobra.Command {
	var f releaseFlags
	cmd := &cobra.Command{
		Use:   "release ADDRESS",
		Short: "Free one address",
		Long: `Free an address by removing its lease, which is the node's record that a pod has
it. A dual-stack pod's other address is freed too.

A lease that is not proven dead needs --force. If its pod is in fact running, a
second pod may then get the same address: check with crictl first.

An address of a pool with retain can be released from anywhere, through kubectl's
cluster. --force detaches it from its node, so that its pod can start elsewhere.
Make sure first that the machine is off or the container is gone: if not, two pods
will have the address. --forget frees an address that is kept for a pod.`,
		Example: `  ippoolctl release 10.244.1.23

  # An address that host-local leaked, but only if this container still holds it
  ippoolctl release 10.244.1.23 --force --container 3f9a1c0b72de4

  # From a laptop: a retained address whose node is off
  ippoolctl release 10.60.0.7 --force

  # One that is kept for a pod that will not come back
  ippoolctl release 10.60.0.7 --forget`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usagef("release takes one address, such as 10.244.1.23, but got %d", len(args))
			}
			return nil
		},
		ValidArgsFunction: f.completeAddress,
		RunE:              f.run,
	}
	f.conf.register(cmd)
	f.output.register(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.request.Force, "force", false, "free the lease even if it is not proven dead")
	f.kube.register(flags)
	complete(cmd, "context", f.kube.completeContext)
	flags.BoolVar(&f.request.Forget, "forget", false, "stop keeping a retained address for its pod")
	flags.BoolVar(&f.request.DryRun, "dry-run", false, "say what would be freed, and change nothing")
	flags.StringVar(&f.request.Container, "container", "", "only if the holder's container `ID` starts with this")
	flags.StringVar(&f.request.Network, "network", "", "only if the holder is on the CNI network of this `name`")
	return cmd
}

func (f *releaseFlags) run(cmd *cobra.Command, args []string) (err error) {
	if f.request.IP, err = parseAddress(args[0]); err != nil {
		return usageError{err}
	}
	if cmd.Flags().Changed("container") && f.request.Container == "" {
		return usagef("--container is empty, and would match any holder")
	}
	rep, err := f.release(cmd.Context())
	if err != nil {
		return err
	}
	return f.output.print(cmd, rep, func(p *terminal.Printer) {
		if len(rep.Freed) > 0 {
			printFreed(p, rep)
		}
		printRetained(p, rep)
	})
}

// release tries this node and then kubectl's cluster, unless a flag chooses one.
func (f *releaseFlags) release(ctx context.Context) (release.Report, error) {
	if f.request.Forget || f.kube != (kubeFlags{}) {
		return f.releaseInCluster(ctx)
	}
	networks, notHere := f.conf.networks()
	if notHere == nil {
		rep, err := f.request.Do(ctx, networks)
		if !errors.Is(err, release.ErrNoLease) {
			return rep, err
		}
		notHere = err
	}
	if f.conf.given != "" {
		return release.Report{}, notHere
	}
	switch rep, err := f.releaseInCluster(ctx); {
	case errors.Is(err, errNoCluster):
		return rep, errors.Join(notHere, errors.New("for an address of a pool with retain, pass --kubeconfig"))
	case errors.Is(err, release.ErrNotRetained) && len(networks) > 0:
		return rep, notHere
	default:
		return rep, err
	}
}

func (f *releaseFlags) releaseInCluster(ctx context.Context) (release.Report, error) {
	live, err := (&clusterFlags{kube: f.kube}).kubectlCluster(nil)
	if err != nil {
		return release.Report{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return f.request.InCluster(ctx, live.Client)
}

func (f *releaseFlags) completeAddress(cmd *cobra.Command, args []string, _ string) (offers []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	networks, _ := f.conf.networks() // A shell has no place for an error.
	for _, ip := range release.HeldAddresses(cmd.Context(), networks) {
		offers = append(offers, ip.String())
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}
