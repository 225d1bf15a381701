package cluster

import (
	"fmt"
	"net/netip"
	"slices"
	"sort"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A Host is an address of a Node or of the API server, and so not one to give.
type Host struct {
	Addr netip.Addr `json:"addr"`
	// Node is empty for the API server, and for an address from a pool's
	// status, which does not say whose it is.
	Node      string `json:"node,omitempty"`
	APIServer bool   `json:"apiServer,omitempty"`
}

func (h Host) String() string {
	switch {
	case h.Node != "":
		return fmt.Sprintf("%s (Node %q)", h.Addr, h.Node)
	case h.APIServer:
		return fmt.Sprintf("%s (the API server)", h.Addr)
	}
	return fmt.Sprintf("%s (a Node or the API server)", h.Addr)
}

// Hosts are sorted by address, and have each address once.
type Hosts []Host

// HostsOf returns the addresses of Nodes and of the API server.
func HostsOf(nodes []Node, apiServer []netip.Addr) Hosts {
	var hosts []Host
	for _, n := range nodes {
		for _, addr := range n.Addresses {
			hosts = append(hosts, Host{Addr: addr, Node: n.Name})
		}
	}
	for _, addr := range apiServer {
		hosts = append(hosts, Host{Addr: addr, APIServer: true})
	}
	return JoinHosts(hosts)
}

// PublishedHosts returns the addresses that the status of pools lists.
func PublishedHosts(pools []selector.Pool) Hosts {
	var hosts []Host
	for _, p := range pools {
		for _, addr := range p.NodeAddresses {
			hosts = append(hosts, Host{Addr: addr})
		}
	}
	return JoinHosts(hosts)
}

// JoinHosts merges lists. Of hosts with one address, it keeps the first.
func JoinHosts(lists ...[]Host) Hosts {
	all := slices.Concat(lists...)
	slices.SortStableFunc(all, func(a, b Host) int { return a.Addr.Compare(b.Addr) })
	return slices.CompactFunc(all, func(a, b Host) bool { return a.Addr == b.Addr })
}

// In returns the hosts inside a subnet.
func (h Hosts) In(subnet netip.Prefix) Hosts {
	first := subnet.Masked().Addr()
	h = h[sort.Search(len(h), func(i int) bool { return !h[i].Addr.Less(first) }):]
	return h[:sort.Search(len(h), func(i int) bool { return !subnet.Contains(h[i].Addr) })]
}

// InAny returns the hosts inside any of the subnets.
func (h Hosts) InAny(subnets []netip.Prefix) Hosts {
	var inside []Host
	var last netip.Prefix
	for _, subnet := range slices.SortedFunc(slices.Values(subnets), netip.Prefix.Compare) {
		if !last.Overlaps(subnet) {
			inside, last = append(inside, h.In(subnet)...), subnet
		}
	}
	return inside
}

// WithoutGateway leaves out the gateway of a node's routed podCIDR or block. The
// Node may report that as an address of its own, since it is on one of its interfaces.
func (h Hosts) WithoutGateway(node string, routed netip.Prefix) Hosts {
	return slices.DeleteFunc(slices.Clone(h), func(host Host) bool { return host.Node == node && host.Addr == routed.Addr().Next() })
}

// Prefixes returns each address as a prefix of full length.
func (h Hosts) Prefixes() []netip.Prefix {
	prefixes := make([]netip.Prefix, len(h))
	for i, host := range h {
		prefixes[i] = netip.PrefixFrom(host.Addr, host.Addr.BitLen())
	}
	return prefixes
}

// String names the first few, as a message must fit in an Event.
func (h Hosts) String() string { return h.NameFirst(3) }

// NameFirst names up to n hosts and counts the rest.
func (h Hosts) NameFirst(n int) string {
	var names []string
	for _, host := range h[:min(len(h), n)] {
		names = append(names, host.String())
	}
	if len(h) > n {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(h)-n)
	}
	return strings.Join(names, ", ")
}
