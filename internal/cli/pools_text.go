package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/report/status"
	"github.com/ippool-ipam/ippool-ipam/internal/report/usage"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// These limit the lists in the text output. The JSON has every item.
const (
	mostHolders = 10 // of each retired pool, in the list of all pools
	mostNodes   = 10
	mostSubnets = 3
)

func printUsage(p *terminal.Printer, report usage.Report) {
	if len(report.Pools) == 0 {
		p.Linef("The cluster has no pools, and no node has a podCIDR.")
		return
	}
	printUsageTable(p, report.Pools)
	if len(report.Exhausted) > 0 {
		p.Line()
		p.Line(terminal.Red.Of("Nodes with no address for an ordinary pod: "), terminal.Plain.Of("%s", firstFew(report.Exhausted, mostNodes, ", ")))
	}
	for _, pool := range report.Pools {
		if len(pool.Holders) == 0 {
			continue
		}
		printHolders(p, pool.Name, pool.Holders[:min(len(pool.Holders), mostHolders)])
		if more := len(pool.Holders) - mostHolders; more > 0 {
			p.Line(terminal.Faint.Of("... and %d more; name the pool to see them all", more))
		}
	}
}

func firstFew(items []string, most int, separator string) string {
	if len(items) > most {
		items = append(items[:most:most], fmt.Sprintf("+%d", len(items)-most))
	}
	return strings.Join(items, separator)
}

// printUsageTable has a line for each family, and then says what is wrong with each pool.
func printUsageTable(p *terminal.Printer, pools []usage.Pool) {
	var rows []terminal.Row
	for _, pool := range pools {
		priority := strconv.Itoa(int(pool.Priority))
		if pool.State == usage.Deleted {
			priority = ""
		}
		for _, c := range orNoFamily(pool.Families) {
			state, hasTotal := string(pool.State), pool.State != usage.Deleted
			if isOutranked(pool, c) {
				state, hasTotal = "Outranked", false
			}
			rows = append(rows, countRow(p, []string{pool.Name, priority, state, strconv.Itoa(pool.MatchingNodes)}, c, hasTotal))
		}
	}
	p.Table([]string{"POOL", "PRIORITY", "STATUS", "NODES", "FAMILY", "USED", "TOTAL", "USAGE"}, rows)
	for i, pool := range slices.DeleteFunc(slices.Clone(pools), func(pool usage.Pool) bool { return pool.Message == "" }) {
		if i == 0 {
			p.Line()
		}
		p.Line(terminal.Yellow.Of("%s: ", pool.Name), terminal.Plain.Of("%s", pool.Message))
	}
}

func printUsageByNode(p *terminal.Printer, pool usage.Pool) {
	printUsageTable(p, []usage.Pool{pool})
	var rows []terminal.Row
	for _, node := range pool.Nodes {
		for _, c := range orNoFamily(node.Families) {
			var subnets []string
			for _, subnet := range node.Subnets {
				if subnet.Addr().Is4() == (c.Family == "IPv4") {
					subnets = append(subnets, subnet.String())
				}
			}
			full := "no"
			if node.Full {
				full = "yes"
			}
			outranked := !node.Full && c.Free() == 0 && (pool.Name == selector.DefaultPool || isOutranked(pool, pool.Families.Tightest()))
			hasTotal := !pool.Retains && pool.State != usage.Deleted && !outranked
			rows = append(rows, countRow(p, []string{node.Name, full, firstFew(subnets, mostSubnets, ",")}, c, hasTotal))
		}
	}
	if len(rows) > 0 {
		p.Line()
		p.Table([]string{"NODE", "FULL", "SUBNETS", "FAMILY", "USED", "TOTAL", "USAGE"}, rows)
	}
	if (pool.State.IsRetired() || pool.Retains) && len(pool.Holders) > 0 {
		printHolders(p, pool.Name, pool.Holders)
	}
}

// isOutranked reports that a pool has no free address in a family, and yet is not full.
// Higher pools serve its nodes then, and its total is only what older pods still hold.
func isOutranked(pool usage.Pool, c usage.Count) bool {
	return pool.State == usage.Available && c.Free() == 0 && (c.Used > 0 || pool.Name == selector.DefaultPool)
}

func orNoFamily(families usage.Families) usage.Families {
	if len(families) == 0 {
		return usage.Families{{}}
	}
	return families
}

// countRow adds the columns from FAMILY on. Without hasTotal only what is used means anything.
func countRow(p *terminal.Printer, cells []string, c usage.Count, hasTotal bool) terminal.Row {
	cells = append(cells, c.Family, strconv.FormatUint(c.Used, 10))
	total := strconv.FormatUint(c.Total, 10)
	if c.Total == usage.MaxCount {
		total = ">9e15"
	}
	switch {
	case !hasTotal:
		return terminal.Row{Cells: append(cells, "", "")}
	case c.Total == 0:
		return terminal.Row{Cells: append(cells, total, "")}
	case !p.IsTerminal():
		return terminal.Row{Cells: append(cells, total, fmt.Sprintf("%d%%", c.Used*100/c.Total))}
	}
	return terminal.Row{Cells: append(cells, total), Tail: usageBar(status.Usage{Used: c.Used, Total: c.Total})}
}

func printHolders(p *terminal.Printer, pool string, holders []usage.Holder) {
	var rows []terminal.Row
	for _, h := range holders {
		node := h.Node
		if h.Kept {
			node = "(kept)"
		}
		rows = append(rows, terminal.Row{Cells: []string{h.Address.String(), h.Namespace, h.Name, node}})
	}
	p.Line()
	p.Line(terminal.Bold.Of("On pool %s:", pool))
	p.Table([]string{"ADDRESS", "NAMESPACE", "POD", "NODE"}, rows)
}
