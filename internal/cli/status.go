package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/status"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

const failuresShown = 5

func newStatus() *cobra.Command {
	var (
		conf   confFlag
		output outputFlag
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show how full this node is, and why its pods get no address",
		Long: `Show how each pool and range of this node is used, whether the next pod will get
an address, and if not, the cause and the fix. It changes nothing.

A COOLING address was freed a moment ago, and is reused only if no other is free.
A DEAD one is still on record for a pod that is gone.

Errors and warnings make the exit status 1; notes do not.`,
		Example: `  # On a node whose pods are stuck in ContainerCreating
  sudo ippoolctl status

  # Count the free addresses, for a script
  ippoolctl status -o json | jq '[.networks[].ranges[].usage.free] | add'`,
		Args:              noArgs("it reports on the node that it runs on; for another node, use explain NODE"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			networks, err := conf.networks()
			if err != nil {
				return err
			}
			rep := status.Read(cmd.Context(), conf.path(), networks)
			return cmp.Or(output.print(cmd, rep, func(p *terminal.Printer) { printStatus(p, rep) }), verdict(rep.Findings, true))
		},
	}
	conf.register(cmd)
	output.register(cmd)
	return cmd
}

// printStatus ends with the findings, which is where the eye lands.
func printStatus(p *terminal.Printer, rep status.Report) {
	for _, n := range rep.Networks {
		printNetwork(p, n)
		p.Line()
	}
	printFindings(p, rep.Findings)
	if verdict(rep.Findings, true) == nil {
		p.Line(terminal.Green.Of("No problems found."))
	}
}

func printNetwork(p *terminal.Printer, n status.Network) {
	on := ""
	if n.Node != "" {
		on = " on node " + n.Node
	}
	p.Line(terminal.Bold.Of("Network %s%s", n.Name, on), terminal.Plain.Of(" (%s)", n.Conf))
	if s := n.Source; s != nil && s.Path != "" {
		snapshot := "no snapshot yet"
		if s.Snapshot != nil {
			snapshot = "snapshot taken " + ago(*s.Snapshot)
		}
		p.Linef("Source: %s %s; %s", s.Kind, s.Path, snapshot)
		if s.LastError != nil {
			p.Line(terminal.Yellow.Of("Last refresh failed %s: ", ago(s.LastError.Moment)), terminal.Plain.Of("%s", s.LastError.Message))
		}
	}
	for _, b := range n.Blocks {
		p.Linef("Block: %s of pool %s, %s", b.CIDR, b.Pool, b.Phase)
	}
	if len(n.Ranges) > 0 {
		p.Line()
		printRanges(p, n)
		printMaps(p, n.Ranges)
	}
	if len(n.Failures) > 0 {
		p.Line()
		p.Linef("Recent failures (%d):", len(n.Failures))
	}
	for _, f := range n.Failures[:min(len(n.Failures), failuresShown)] {
		p.Linef("  %s ago, %s for %s, code %d: %s", age(new(int64(time.Since(f.Time).Seconds()))), f.Verb, f.Subject(), f.Code, f.Message)
	}
}

func ago(m status.Moment) string {
	if m.AgeSeconds == nil {
		return "before this boot"
	}
	return age(m.AgeSeconds) + " ago"
}

func printRanges(p *terminal.Printer, n status.Network) {
	var rows []terminal.Row
	for _, r := range n.Ranges {
		subnet := ""
		if r.Subnet.IsValid() {
			subnet = r.Subnet.String()
		}
		pod := selector.Workload{NamespaceLabels: r.NamespaceLabels, PodLabels: r.PodLabels}
		pod.Namespace, pod.Network = r.Namespace, cmp.Or(r.Network, n.Name)
		role := string(r.Role)
		if kind := report.DescribePod(pod, n.Name); kind != "" {
			role += " for pods " + kind
		}
		u := r.Usage
		row := terminal.Row{Cells: []string{r.Pool, subnet, role, fmt.Sprint(u.Used), fmt.Sprint(u.Free), fmt.Sprint(u.Cooling), fmt.Sprint(u.Dead)}, Tail: usageBar(u)}
		if r.Retained {
			row.Tail = append(row.Tail, terminal.Faint.Of(" on all nodes"))
		}
		if r.Role == status.Retired {
			row.Tail = []terminal.Span{terminal.Faint.Of("%d still held", u.Total)}
		}
		rows = append(rows, row)
	}
	p.Table([]string{"POOL", "SUBNET", "ROLE", "USED", "FREE", "COOLING", "DEAD", "USAGE"}, rows)
}
