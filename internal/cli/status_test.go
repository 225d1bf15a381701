package cli

import (
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/report/status"
)

// A retained subnet has none if its only hosts are other subnets' gateways.
func TestStatusShowsARangeWithoutAddresses(t *testing.T) {
	var out strings.Builder
	p := terminal.NewPrinter(&out)
	printNetwork(p, status.Network{Name: "pods", Ranges: []status.Range{{Pool: "db", Role: status.Active, Retained: true}}})
	if err := p.Flush(); err != nil || !strings.Contains(out.String(), "- on all nodes") {
		t.Errorf("got %v and:\n%s", err, out.String())
	}
}
