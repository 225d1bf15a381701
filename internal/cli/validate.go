package cli

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/clusterconfig"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/internal/report/validate"
)

type validateFlags struct {
	clusterFlags
	output outputFlag
	config clusterconfig.Config
	strict bool
}

func newValidate() *cobra.Command {
	var f validateFlags
	cmd := &cobra.Command{
		Use:   "validate",
		Short: "Check a pod subnet, files or a whole cluster before they break",
		Long: `With no flags, check the pools and every node of the cluster that kubectl uses.
With -f, check kubeadm, kind, pool and CNI files, each alone and against the others.
With --pod-subnet, check that subnet by kubeadm's rules.

Errors make the exit status 1. Warnings do so only with --strict.`,
		Example: `  # How many nodes and pods fit?
  ippoolctl validate --pod-subnet 10.244.0.0/16,fd00:244::/56 --node-mask-ipv4 25

  # Files, with no cluster
  ippoolctl validate -f kubeadm.yaml -f pools/ -f 10-pods.conflist

  # The cluster as it is, and as it would be with one more pool
  ippoolctl validate
  ippoolctl validate --live -f new-pool.yaml`,
		Args:              noArgs("give each file its own -f, or give -f their directory"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              f.run,
	}
	f.register(cmd)
	f.output.register(cmd)
	flags := cmd.Flags()
	flags.Var((*subnetsValue)(&f.config.PodSubnet), "pod-subnet", "pod subnet to check: a `CIDR`, or one of each family with a comma between")
	flags.Var((*subnetsValue)(&f.config.ServiceSubnet), "service-subnet", "service subnet, a `CIDR` or two, that --pod-subnet must keep clear of")
	flags.Var((*maskValue)(&f.config.Masks.IPv4), "node-mask-ipv4", "prefix `length` of each node's part of --pod-subnet (default 24)")
	flags.Var((*maskValue)(&f.config.Masks.IPv6), "node-mask-ipv6", "prefix `length` of each node's part of --pod-subnet (default 64)")
	flags.BoolVar(&f.strict, "strict", false, "exit with status 1 on warnings too")
	return cmd
}

func (f *validateFlags) run(cmd *cobra.Command, _ []string) (err error) {
	ctx, cancel := f.bound(cmd.Context())
	defer cancel()
	var in validate.Input
	switch {
	case strings.TrimSpace(f.config.PodSubnet) != "":
		in.Configs = append(in.Configs, f.config)
	case cmd.Flags().Changed("pod-subnet"):
		return usagef("--pod-subnet is empty; give a CIDR such as 10.244.0.0/16")
	case f.config.ServiceSubnet != "" || f.config.Masks.IPv4 != 0 || f.config.Masks.IPv6 != 0:
		return usagef("--service-subnet and the node masks go with --pod-subnet")
	}
	if in.Files, err = report.ReadFiles(f.files, cmd.InOrStdin()); err != nil {
		return err
	}
	if err := f.readCluster(ctx, &in); err != nil {
		return err
	}
	in.CCENodeMaskSize = cmp.Or(in.CCENodeMaskSize, f.cceOf(in.Conf()).NodeMaskSize)
	rep := validate.Check(in)
	return cmp.Or(f.output.print(cmd, rep, func(p *terminal.Printer) { printValidation(p, rep) }), verdict(rep.Findings, f.strict))
}

// readCluster adds the networks of --conf and, unless the command line has
// all that is to be checked, the cluster.
func (f *validateFlags) readCluster(ctx context.Context, in *validate.Input) error {
	networks, err := f.givenNetworks()
	offline := !f.wantsKubectl() && (len(f.files) > 0 || len(in.Configs) > 0)
	if err == nil && !offline && !f.wantsKubectl() {
		networks, err = f.ownNetworks(false)
	}
	if err != nil {
		return err
	}
	for _, network := range networks {
		f.override(network.Config)
		in.Networks = append(in.Networks, network.Found)
	}

	var live report.Cluster
	switch conf := in.Conf(); {
	case offline:
		return nil
	case f.wantsKubectl() || len(networks) == 0:
		live, err = f.kubectlCluster(conf)
	case conf == nil:
		return nil // No network draws on a cluster.
	default:
		live, err = report.ClusterOf(conf)
	}
	if err != nil {
		return err
	}
	return in.ReadCluster(ctx, live)
}

func printValidation(p *terminal.Printer, rep validate.Report) {
	for _, c := range rep.PodSubnets {
		origin := ""
		if c.Origin != "" {
			origin = c.Origin + ": "
		}
		p.Linef("%s%s holds %s, each with a /%d for %s", origin, c.Subnet, finding.Count(c.Nodes, "node"), c.NodeMask, pods(c.PodsPerNode))
	}
	printFindings(p, rep.Findings)

	var checked []string
	for _, c := range []struct {
		n    int
		noun string
	}{
		{rep.Checked.ClusterConfigs, "cluster configuration"}, {rep.Checked.Networks, "network"},
		{rep.Checked.Nodes, "node"}, {rep.Checked.Pools, "pool"}, {rep.Checked.Blocks, "block"},
	} {
		if c.n > 0 {
			checked = append(checked, finding.Count(c.n, c.noun))
		}
	}
	p.Line(terminal.Bold.Of("Checked %s: %s, %s.", cmp.Or(strings.Join(checked, ", "), "nothing"),
		finding.Count(rep.Findings.Count(finding.Error), "error"), finding.Count(rep.Findings.Count(finding.Warning), "warning")))
}

func pods(n uint64) string {
	if n >= 1<<32 {
		return fmt.Sprintf("about 2^%d pods", bits.Len64(n))
	}
	return finding.Count(n, "pod")
}
