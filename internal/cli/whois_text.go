package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/internal/report/whois"
)

// historyShown is how many holders are listed, of those nearest to the time in question.
const historyShown = 10

func printWhois(p *terminal.Printer, rep whois.Report) {
	when, has := "", "is held"
	if !rep.At.IsZero() {
		when, has = "At "+stamp(rep.At)+", ", "was held"
	}
	for _, h := range rep.Holders {
		p.Line(terminal.Plain.Of("%s%s %s by ", when, rep.Address, has), terminal.Bold.Of("%s", h.Who()), terminal.Plain.Of("%s.", whereHeld(h)))
	}
	subject := "It"
	switch {
	case len(rep.Holders) > 0:
	case rep.Findings.Count(finding.Error) > 0:
		p.Line(terminal.Red.Of("There is no telling who had %s at %s.", rep.Address, stamp(rep.At)))
	case !rep.At.IsZero() && len(rep.Asked) == 1:
		p.Linef("%sno pod on node %s had %s.", when, rep.Asked[0], rep.Address)
	case !rep.At.IsZero() && len(rep.Asked) > 1:
		p.Linef("%sno pod on any of %d nodes had %s.", when, len(rep.Asked), rep.Address)
	case rep.At.IsZero() && rep.Place.Role == whois.ForPods:
		p.Line(terminal.Green.Of("%s is free: no pod has it.", rep.Address))
	default:
		subject = rep.Address.String()
	}
	if subject == "It" && !rep.At.IsZero() {
		subject = "Now it"
	}
	p.Linef("%s %s.", subject, describePlace(rep.Place))
	printHistory(p, rep)
	if len(rep.Findings) > 0 {
		p.Line()
		printFindings(p, rep.Findings)
	}
}

func whereHeld(h whois.Holder) string {
	text := " on node " + h.Node
	if h.Pool != "" {
		text += ", from pool " + h.Pool
	}
	if h.Network != "" && h.Interface != "" && h.Interface != "eth0" {
		text += fmt.Sprintf(", as %s on network %s", h.Interface, h.Network)
	}
	return text
}

// describePlace completes a sentence about the address.
func describePlace(place whois.Place) string {
	pools := "pool " + strings.Join(place.Pools, ", pool ")
	within := fmt.Sprintf("%s of node %s", place.Range, place.Node)
	if !place.Range.IsValid() {
		within = "a subnet of " + pools
	}
	switch place.Role {
	case whois.Retained:
		r := place.Retained
		if place.Node != "" {
			return fmt.Sprintf("is retained by %s for %s, and attached to node %s", pools, r.Pod(), place.Node)
		}
		return fmt.Sprintf("is attached to no node, and %s keeps it for %s %s", pools, r.Pod(), untilExpiry(r.Expires))
	case whois.Gateway:
		return "is the gateway of " + within
	case whois.OfNode:
		return "is an address of Node " + cmp.Or(place.Host, "that is not known by name")
	case whois.APIServer:
		return "is an address of the API server"
	case whois.Service:
		return `is in the service subnet; see "kubectl get services -A"`
	case whois.ForPods:
		if !place.Range.IsValid() {
			return "is in " + pools + ", and on no node"
		}
		return fmt.Sprintf("is in %s, within %s", pools, within)
	case whois.Withheld:
		return fmt.Sprintf(`is in %s, but no new pod gets it; "ippoolctl explain %s" lists the addresses that they get`, within, cmp.Or(place.Node, "NODE"))
	case whois.Outside:
	}
	return "is in no pool, podCIDR or block"
}

func untilExpiry(expires time.Time) string {
	if expires.IsZero() {
		return "for ever"
	}
	return "until " + stamp(expires)
}

func printHistory(p *terminal.Printer, rep whois.Report) {
	if len(rep.History) == 0 {
		return
	}
	later := slices.IndexFunc(rep.History, func(h whois.Holder) bool { return h.From.After(rep.At) })
	end := len(rep.History)
	if !rep.At.IsZero() && later >= 0 {
		end = min(end, max(later+historyShown/2, historyShown))
	}
	shown := rep.History[max(0, end-historyShown):end]
	var rows []terminal.Row
	for _, h := range shown {
		rows = append(rows, terminal.Row{Cells: []string{stamp(h.From), stamp(h.Until), string(h.Ended), h.Node, h.Pool, h.Network, h.Who()}})
	}
	p.Line()
	p.Table([]string{"FROM", "UNTIL", "ENDED", "NODE", "POOL", "NETWORK", "HOLDER"}, rows)
	if more := len(rep.History) - len(shown); more > 0 {
		p.Line(terminal.Faint.Of("... and %d more; -o json lists them all", more))
	}
}

// stamp is a time as --at takes it, and empty if unknown.
func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}
