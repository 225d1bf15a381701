package cli

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/internal/report/leases"
	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
)

// shortID is as much of a container's ID as crictl shows.
const shortID = 13

type leasesFlags struct {
	conf    confFlag
	output  outputFlag
	filter  leases.Filter
	address string
}

func newLeases() *cobra.Command {
	var f leasesFlags
	cmd := &cobra.Command{
		Use:   "leases",
		Short: "List who holds which address on this node",
		Long: `List this node's leases that meet all the filters given. A lease is the node's
record that a pod has an address. This command changes nothing.

The STATE column says:
  live       the pod may still be running
  dead       its network namespace is gone, or the node has rebooted since
  retired    the address's pool or range no longer serves new pods
  recovered  the record was lost, and a pod was found with the address`,
		Example: `  # Who has this address?
  ippoolctl leases --address 10.244.1.23

  # Which pods must be deleted before an old pool is empty?
  ippoolctl leases --retired --pool video`,
		Args:              noArgs("filter with --address, --pod or --pool"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              f.run,
	}
	f.conf.register(cmd)
	f.output.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.filter.Pod, "pod", "", "only the pod of this `name` or namespace/name")
	flags.StringVarP(&f.filter.Namespace, "namespace", "n", "", "only pods in this `namespace`")
	flags.StringVar(&f.filter.Pool, "pool", "", "only addresses from the pool of this `name`")
	flags.StringVar(&f.filter.Network, "network", "", "only the CNI network of this `name`")
	flags.StringVar(&f.address, "address", "", "only this `address`, or those in this CIDR")
	flags.BoolVar(&f.filter.Dead, "dead", false, "only dead leases")
	flags.BoolVar(&f.filter.Retired, "retired", false, "only leases whose pool or range no longer serves new pods")
	return cmd
}

func (f *leasesFlags) run(cmd *cobra.Command, _ []string) (err error) {
	if cmd.Flags().Changed("address") {
		if f.filter.Within, err = parseAddressOrCIDR(f.address); err != nil {
			return usagef("--address: %w", err)
		}
	}
	networks, err := f.conf.networks()
	if err != nil {
		return err
	}
	rep, err := leases.List(cmd.Context(), networks, f.filter)
	if err != nil {
		return err
	}
	return f.output.print(cmd, rep, func(p *terminal.Printer) {
		// Standard output has only the table, for grep and wc.
		aside := terminal.NewPrinter(cmd.ErrOrStderr())
		printFindings(aside, rep.Findings)
		if len(rep.Leases) == 0 {
			aside.Linef("No leases found.")
		}
		_ = aside.Flush() // The table is what was asked for.
		printLeases(p, rep.Leases)
	})
}

func parseAddressOrCIDR(text string) (netip.Prefix, error) {
	if strings.Contains(text, "/") {
		return podsubnet.ParseCIDR(text)
	}
	ip, err := parseAddress(text)
	return netip.PrefixFrom(ip, ip.BitLen()), err
}

// parseAddress refuses a prefix length: "release 10.0.0.8/24" could mean more.
func parseAddress(text string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil || ip.Zone() != "" {
		return netip.Addr{}, fmt.Errorf("%q is not an address; write one such as 10.244.1.23, with no prefix length or leading zeros", text)
	}
	return ip.Unmap(), nil
}

func printLeases(p *terminal.Printer, held []report.Lease) {
	if len(held) == 0 {
		return
	}
	var rows []terminal.Row
	for _, l := range held {
		var ips, pools []string
		for _, a := range l.Addresses {
			ips, pools = append(ips, a.IP.String()), append(pools, a.Pool)
		}
		state := terminal.Plain.Of("%s", l.State)
		if l.Retired {
			state = terminal.Yellow.Of("%s,retired", l.State)
		}
		if l.Recovered {
			state = terminal.Yellow.Of("%s,recovered", l.State)
		}
		if l.State == report.Dead {
			state.Style = terminal.Red
		}
		container := l.ContainerID[:min(len(l.ContainerID), shortID)]
		rows = append(rows, terminal.Row{
			Cells: []string{finding.Join(ips), finding.Join(slices.Compact(pools)), l.Pod.Namespace, l.Pod.Name, l.Network, container, l.IfName, age(l.AgeSeconds)},
			Tail:  []terminal.Span{state},
		})
	}
	p.Table([]string{"ADDRESS", "POOL", "NAMESPACE", "POD", "NETWORK", "CONTAINER", "INTERFACE", "AGE", "STATE"}, rows)
}
