package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/ippool-ipam/ippool-ipam/internal/controller"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/printable"
	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

type controllerFlags struct {
	kube          kubeFlags
	cce           kube.CCE
	statusOnly    bool
	taint         bool
	serviceSubnet string
	rules         string
	healthAddress string
}

func newController() *cobra.Command {
	var f controllerFlags
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Keep the pools' status, and optionally give new Nodes their podCIDRs",
		Long: `Give podCIDRs to each Node that has none, from the matching pools of the highest
priority. Keep the status that "kubectl get ippools" shows. Any number of replicas
may run.

In pools with retain, detach the addresses of Nodes that are deleted or tainted
node.kubernetes.io/out-of-service, and free the addresses that have expired.

kube-controller-manager must run with --allocate-node-cidrs=false. Where it does
assign podCIDRs, pass --status-only.

With --taint-exhausted, a node that has no address for an ordinary pod gets the taint
ippool-ipam.io/exhausted:NoSchedule until it has one. Without the flag, that taint is
removed from every node, so give all replicas the same flags.`,
		Example: `  # Assign podCIDRs, clear of the service subnet
  ippoolctl controller --service-subnet 10.96.0.0/12

  # Where Kubernetes assigns them
  ippoolctl controller --status-only`,
		Args:              noArgs(""),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.run(cmd.Context(), slog.New(slog.NewTextHandler(printable.Writer(cmd.ErrOrStderr()), nil)))
		},
	}
	flags := cmd.Flags()
	f.kube.register(flags)
	flags.BoolVar(&f.statusOnly, "status-only", false, "do everything but assign podCIDRs")
	flags.BoolVar(&f.taint, "taint-exhausted", false, "keep new pods off the nodes that have no address left, with a taint")
	flags.Var((*subnetsValue)(&f.serviceSubnet), "service-subnet", "the cluster's service `subnet`, to keep podCIDRs out of")
	flags.StringVar(&f.rules, "pod-subnet-rules", "enforce", "whether to enforce kubeadm's `rules` for the size of subnets: enforce or warn")
	flags.StringVar(&f.cce.Namespace, "cce-namespace", "", "also use CCE's pools in this `namespace`")
	flags.Var((*maskValue)(&f.cce.NodeMaskSize), "cce-node-mask-size", "prefix `length` of the podCIDRs from CCE's subnets")
	flags.StringVar(&f.healthAddress, "health-address", "127.0.0.1:9766", "`address` for /healthz and /readyz; empty for none")
	complete(cmd, "context", f.kube.completeContext)
	return cmd
}

func (f controllerFlags) options() (controller.Options, error) {
	options := controller.Options{StatusOnly: f.statusOnly, Taint: f.taint, CCE: f.cce, Rules: selector.Options{RelaxSizeRules: f.rules == "warn"}}
	switch {
	case f.rules != "enforce" && f.rules != "warn":
		return options, usagef("--pod-subnet-rules is %q; use enforce or warn", f.rules)
	case (f.cce.Namespace == "") != (f.cce.NodeMaskSize == 0):
		return options, usagef("--cce-namespace and --cce-node-mask-size go together; pass both or neither")
	case f.cce.NodeMaskSize > 126:
		return options, usagef("--cce-node-mask-size is %d; use a prefix length, such as 26", f.cce.NodeMaskSize)
	case f.serviceSubnet == "":
		return options, nil
	}
	var err error
	if options.ServiceSubnet, err = podsubnet.Parse(f.serviceSubnet); err != nil {
		return options, usagef("--service-subnet: %w", err)
	}
	return options, nil
}

func (f controllerFlags) run(ctx context.Context, log *slog.Logger) error {
	options, err := f.options()
	if err != nil {
		return err
	}
	config, err := f.kube.restConfig()
	if err != nil {
		return err
	}
	c, err := controller.New(config, options, log)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	if f.healthAddress != "" {
		listener, err := net.Listen("tcp", f.healthAddress)
		if err != nil {
			return fmt.Errorf("--health-address: %w; choose another, or pass an empty one for none", err)
		}
		server := &http.Server{Handler: c.Health(), ReadHeaderTimeout: 10 * time.Second}
		context.AfterFunc(ctx, func() { _ = server.Close() }) // The process is ending anyway.
		group.Go(func() error {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
	}
	c.Run(ctx)
	return group.Wait()
}
