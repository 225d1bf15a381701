package cli

import (
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/report/usage"
)

func TestAnOutrankedPoolDoesNotLookFull(t *testing.T) {
	for state, want := range map[usage.State]string{
		usage.Available: "default 0 Outranked 1 IPv4 3 - - NODE FULL SUBNETS FAMILY USED TOTAL USAGE a no - IPv4 3 - -",
		usage.Full:      "default 0 Full 1 IPv4 3 3 100% NODE FULL SUBNETS FAMILY USED TOTAL USAGE a yes - IPv4 3 3 100%",
	} {
		var out strings.Builder
		p, families := terminal.NewPrinter(&out), usage.Families{{Family: "IPv4", Used: 3, Total: 3}}
		printUsageByNode(p, usage.Pool{Name: "default", State: state, MatchingNodes: 1, Families: families,
			Nodes: []usage.Node{{Name: "a", Families: families, Full: state == usage.Full}}})
		if err := p.Flush(); err != nil || !strings.HasSuffix(strings.Join(strings.Fields(out.String()), " "), want) {
			t.Errorf("got %v and:\n%s\nwant %s", err, out.String(), want)
		}
	}
}
