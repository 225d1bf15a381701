package plugin

import (
	"log/slog"
	"net/netip"
	"slices"

	"github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/internal/bridge"
	"github.com/ippool-ipam/ippool-ipam/internal/retain"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// isRetainedOffPlan recognizes the retained address of a repeated ADD whose pool
// has since been deleted, or cannot be read. The node's own record still has it.
func (a *addition) isRetainedOffPlan(ip netip.Addr) bool {
	return a.repeatsRetained && !a.plan.Retains(ip) && slices.Contains(retain.Recorded(a.base.DataDir), ip)
}

// spansNodes reports whether an address is from a routed subnet of a pool with retain.
// Without the pool, a gateway bridge implies that, as no flat subnet shares one.
func (a *addition) spansNodes(addr alloc.Address) bool {
	return a.plan.SpansNodes(addr.Subnet) || a.conf.GatewayBridge != "" && a.isRetainedOffPlan(addr.IP)
}

// announce tells a flat segment where its retained addresses are now. If that
// fails, the neighbours still find out once their caches expire.
func (a *addition) announce() {
	var ips []netip.Addr
	for _, addr := range a.lease.Addresses {
		if (a.plan.Retains(addr.IP) || a.isRetainedOffPlan(addr.IP)) && !a.spansNodes(addr) {
			ips = append(ips, addr.IP)
		}
	}
	if len(ips) == 0 {
		return
	}
	if err := bridge.Announce(a.args.Netns, a.args.IfName, ips); err != nil {
		a.log.Warn("cannot announce the addresses; neighbours may take a minute to reach the pod", slog.Any("addresses", ips), slog.String("error", err.Error()))
	}
}

// joinRetained puts an address of a subnet that spans nodes on the bridge. Its
// peers may be on any node, and may move, so the pod sends everything to its gateway.
func (a *addition) joinRetained(br bridge.Bridge, addr alloc.Address, ip *current.IPConfig, result *current.Result) error {
	podCIDR := a.plan.PodGateway(addr.Subnet)
	first := netip.PrefixFrom(addr.Gateway, addr.Subnet.Bits())
	if addr.IP.Is4() {
		err := br.CheckSole(first)
		if err == nil {
			first, err = br.AddGateway(first, podCIDR)
		}
		if err != nil {
			return err
		}
	}
	onLink := netip.PrefixFrom(addr.IP, first.Bits())
	ip.Address, ip.Gateway = *netipx.PrefixIPNet(onLink), first.Addr().AsSlice()
	result.Routes = a.routesAllByGateway(redirect(result.Routes, podCIDR.Addr(), addr.Gateway), addr, onLink.Masked())
	return br.Receive(addr.IP)
}

// routesAllByGateway returns the routes of an address that will take onLink to be on its link.
func (a *addition) routesAllByGateway(routes []*types.Route, addr alloc.Address, onLink netip.Prefix) []*types.Route {
	isPart := addr.Subnet.Bits() < onLink.Bits()
	var more []netip.Prefix
	if isPart {
		more = append(more, addr.Subnet)
	}
	// Two halves outrank the route to the link. The gateway's comes last, as
	// IPv6 takes no more routes by a gateway that is itself behind a gateway.
	lower := netip.PrefixFrom(onLink.Addr(), onLink.Bits()+1)
	upper := netip.PrefixFrom(netipx.PrefixLastIP(lower).Next(), lower.Bits())
	routes = a.withRoutesTo(routes, append(more, upper, lower), addr.Gateway)
	if !isPart {
		return routes
	}

	// Only a large IPv4 subnet gets here. The bridge plugin heeds scope and table from v1.6.
	if !onLink.Contains(addr.Gateway) {
		// A route by the pod's own address is direct. One with no gateway would be given the podCIDR's.
		routes = slices.Insert(routes, 0, &types.Route{Dst: *netipx.AddrIPNet(addr.Gateway), GW: addr.IP.AsSlice(), Scope: new(unix.RT_SCOPE_LINK)})
	}
	// The ends of onLink may be peers, which the pod's local table takes for broadcasts.
	for _, end := range []netip.Addr{onLink.Addr(), netipx.PrefixLastIP(onLink)} {
		if end != addr.IP {
			inMain := &types.Route{Dst: *netipx.AddrIPNet(end), GW: addr.Gateway.AsSlice()} // CHECK looks only there.
			inLocal := inMain.Copy()
			inLocal.Table = new(unix.RT_TABLE_LOCAL)
			routes = append(routes, inMain, inLocal)
		}
	}
	return routes
}
