package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/explain"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

var (
	verdictStyles = map[selector.Outcome]terminal.Style{selector.Wins: terminal.Green, selector.Fallback: terminal.Cyan, selector.Broken: terminal.Red}
	effectStyles  = map[explain.Effect]terminal.Style{explain.NoAddress: terminal.Red, explain.LosesFamily: terminal.Red, explain.Gains: terminal.Green}
)

func printExplanation(p *terminal.Printer, rep explain.Report) {
	if rep.Pod != nil {
		printPod(p, *rep.Pod)
	}
	if rep.Pod != nil && rep.Node != nil {
		p.Line()
	}
	if rep.Node != nil {
		kind := report.DescribePod(rep.Node.Workload, "")
		if rep.Pod != nil {
			kind = "like it"
			if rep.Pod.State == explain.HasAddress && rep.Node.Result.Code == 0 {
				kind += ", while there is room,"
			}
		}
		printNode(p, *rep.Node, kind)
	}
	if rep.Node != nil && rep.WhatIf != nil {
		p.Line()
	}
	if rep.WhatIf != nil {
		printWhatIf(p, *rep.WhatIf)
	}
	if len(rep.Findings) > 0 {
		p.Line()
		printFindings(p, rep.Findings)
	}
}

func printNode(p *terminal.Printer, n explain.Explanation, kind string) {
	if n.Name == "" {
		p.Line(terminal.Bold.Of("Network %s", n.Network), terminal.Plain.Of(" has only ranges"))
	} else {
		p.Line(terminal.Bold.Of("Node %s", n.Name), terminal.Plain.Of(", podCIDR %s", cmp.Or(finding.Join(n.PodCIDRs), "none")))
		p.Line()
		printPools(p, n.Pools)
	}
	for _, tier := range n.Tiers {
		p.Line()
		printTier(p, tier)
	}
	p.Line()
	for _, b := range n.Blocks {
		p.Linef("The node holds block %s of pool %s.", b.CIDR, b.Pool)
	}
	printResult(p, kind, n.Result)
	for _, other := range n.Others {
		printResult(p, report.DescribePod(other.Workload, n.Network), other.Result)
	}
}

func printPools(p *terminal.Printer, pools []explain.Pool) {
	var rows []terminal.Row
	for _, pool := range pools {
		rows = append(rows, terminal.Row{
			Cells: []string{pool.Name, fmt.Sprint(pool.Priority), pool.Selector},
			Tail:  []terminal.Span{verdictStyles[pool.Verdict].Of("%s", pool.Reason)},
		})
	}
	p.Table([]string{"POOL", "PRIORITY", "NODE SELECTOR", "VERDICT"}, rows)
	for _, pool := range pools {
		if len(pool.Notes) > 0 && pool.Verdict != selector.SelectorMismatch {
			p.Line()
			p.Linef("Pool %s:", pool.Name)
			for _, note := range pool.Notes {
				p.Linef("  %s", note)
			}
		}
	}
}

func printTier(p *terminal.Printer, t explain.Tier) {
	if len(t.Pools) > 0 {
		p.Line(terminal.Bold.Of("Priority %d: %s", t.Priority, strings.Join(t.Pools, ", ")))
	}
	of := func(pool string) string {
		if len(t.Pools) > 1 {
			return " of " + pool
		}
		return ""
	}
	for _, r := range t.Ranges {
		band := ""
		if len(r.Band) > 0 {
			band = ", static band " + finding.Join(r.Band)
		}
		p.Linef("  usable   %s%s: %d via %s, dynamic %s%s", r.Subnet, of(r.Pool), r.Size, r.Gateway, cmp.Or(finding.Join(r.Dynamic), "none"), band)
	}
	for _, c := range t.Claimable {
		p.Linef("  claims   %s%s: /%d blocks, %d free", c.Subnet, of(c.Pool), c.NodeMaskSize, c.FreeBlocks)
	}
	for _, r := range t.Retained {
		p.Linef("  retains  %s%s: single addresses via %s, %d free in the cluster", r.Subnet, of(r.Pool), r.Gateway, r.Free)
	}
	for _, l := range t.Limited {
		p.Line(terminal.Yellow.Of("  limited  "), terminal.Plain.Of("%s%s %s", l.Subnet, of(l.Pool), l.Text))
	}
	for _, d := range t.Dropped {
		p.Line(terminal.Yellow.Of("  dropped  "), terminal.Plain.Of("%s%s %s", d.Subnet, of(d.Pool), d.Text))
	}
	for _, r := range t.Routes {
		via := ""
		if r.GW.IsValid() {
			via = " via " + r.GW.String()
		}
		p.Linef("  route    %s%s%s", r.Dst, via, of(r.Pool))
	}
}

func printResult(p *terminal.Printer, kind string, r explain.Result) {
	pods := strings.TrimSpace("New pods " + kind)
	switch {
	case r.Code != 0:
		p.Line(terminal.Red.Of("%s get no address (code %d).", pods, r.Code))
	case len(r.Pools) == 0:
		p.Line(terminal.Green.Of("%s get %s.", pods, strings.Join(r.Families, " and ")))
	default:
		p.Line(terminal.Green.Of("%s get %s from %s.", pods, strings.Join(r.Families, " and "), poolOrder(r)))
	}
}

func poolOrder(r explain.Result) string {
	if len(r.Fallback) == 0 {
		return finding.Join(r.Pools)
	}
	return finding.Join(r.Pools) + ", then " + finding.Join(r.Fallback)
}

func printWhatIf(p *terminal.Printer, w explain.WhatIf) {
	p.Line(terminal.Bold.Of("%d of %s would change.", w.Changed, finding.Count(w.Compared, "node")), terminal.Plain.Of(" Running pods keep their addresses."))
	if len(w.Changes) == 0 {
		return
	}
	var rows []terminal.Row
	for _, c := range w.Changes {
		effect := []terminal.Span{effectStyles[c.Effect].Of("%s", c.Effect)}
		if kind := report.DescribePod(selector.Workload{NamespaceLabels: c.NamespaceLabels, PodLabels: c.PodLabels}, ""); kind != "" {
			effect = append(effect, terminal.Plain.Of(" for pods %s", kind))
		}
		rows = append(rows, terminal.Row{
			Cells: []string{c.Node, c.Namespace, c.Network, summary(c.Before), summary(c.After)},
			Tail:  effect,
		})
	}
	p.Line()
	p.Table([]string{"NODE", "NAMESPACE", "NETWORK", "BEFORE", "AFTER", "EFFECT"}, rows)
}

// summary has enough of a result to tell it from most others.
func summary(r explain.Result) string {
	if r.Code != 0 {
		return fmt.Sprintf("code %d", r.Code)
	}
	if len(r.Pools) == 0 {
		return ""
	}
	var parts []string
	for _, span := range r.Usable {
		parts = append(parts, span.String())
	}
	for _, subnet := range r.Claimable {
		parts = append(parts, "blocks of "+subnet.String())
	}
	for _, subnet := range r.Retained {
		parts = append(parts, "retained in "+subnet.String())
	}
	if most := 2; len(parts) > most {
		parts = append(parts[:most], "...")
	}
	return fmt.Sprintf("%s (%s)", poolOrder(r), strings.Join(parts, ", "))
}
