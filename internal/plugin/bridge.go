package plugin

import (
	"log/slog"
	"net/netip"
	"slices"

	"github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"
	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/internal/bridge"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// joinBridge readies the network's gateway bridge for the pod, and restates the
// addresses from extra blocks and retained subnets so that the bridge plugin takes
// them. It does nothing on a node that has neither.
func (a *addition) joinBridge(result *current.Result) error {
	br := bridge.Bridge(a.conf.GatewayBridge)
	if br == "" || !a.conf.UsesKubernetes() {
		return nil
	}
	a.allowForwarding(br)
	for i, addr := range a.lease.Addresses {
		if len(a.plan.Steps) == 0 {
			result.Routes = redirectAll(result.Routes, br, addr.Gateway)
		}
		var err error
		switch {
		case a.spansNodes(addr):
			err = a.joinRetained(br, addr, result.IPs[i], result)
		case a.isFromBlock(br, addr):
			err = a.joinFromBlock(br, addr, result.IPs[i], result)
		case addr.IP.Is4() && a.plan.HasExtraSubnets():
			err = a.joinFromPodCIDR(br)
		}
		if err != nil {
			return fail(types.ErrIOFailure, "cannot add the gateway %s to bridge %q: %v", addr.Gateway, br, err)
		}
	}
	return nil
}

// allowForwarding covers all the bridge's extra subnets, so that any ADD undoes a flush of the rules.
func (a *addition) allowForwarding(br bridge.Bridge) {
	var blocks []netip.Prefix
	if a.plan.HasExtraSubnets() {
		blocks = slices.DeleteFunc(br.AllSubnets(), func(s netip.Prefix) bool { return !a.plan.IsExtraSubnet(s) })
	}
	for _, addr := range a.lease.Addresses {
		if (a.spansNodes(addr) || a.isFromBlock(br, addr)) && !slices.Contains(blocks, addr.Subnet) {
			blocks = append(blocks, addr.Subnet)
		}
	}
	if err := br.AllowForwarding(blocks); err != nil {
		a.log.Warn("cannot add rules to the FORWARD chain; if its policy is DROP, the blocks' pods are cut off",
			slog.Any("blocks", blocks), slog.String("error", err.Error()))
	}
}

// isFromBlock asks the bridge if the plan does not know, as when an ADD is
// repeated while the pools are broken.
func (a *addition) isFromBlock(br bridge.Bridge, addr alloc.Address) bool {
	return a.plan.IsExtraBlock(addr.Subnet) || !a.plan.IsOnNode(a.lease) && slices.Index(br.Subnets(), addr.Subnet) > 0
}

func (a *addition) joinFromPodCIDR(br bridge.Bridge) error {
	if held := br.Subnets(); len(held) > 0 && a.plan.GivesWay(held[0]) {
		return br.PutFirst(a.plan.PodGateway(held[0]))
	}
	return nil
}

func (a *addition) joinFromBlock(br bridge.Bridge, addr alloc.Address, ip *current.IPConfig, result *current.Result) error {
	podCIDR := a.plan.GatewayBefore(addr.Subnet)
	result.Routes = redirect(result.Routes, podCIDR.Addr(), addr.Gateway)
	if addr.IP.Is6() {
		return nil // The bridge plugin takes any number of IPv6 gateways.
	}
	own := netip.PrefixFrom(addr.Gateway, addr.Subnet.Bits())
	first, err := br.AddGateway(own, podCIDR)
	if err != nil || first == own {
		return err
	}
	ip.Address, ip.Gateway = *netipx.PrefixIPNet(netip.PrefixFrom(addr.IP, first.Bits())), first.Addr().AsSlice()
	result.Routes = a.routesByOwnGateway(result.Routes, addr, first.Bits())
	return nil
}

// routesByOwnGateway returns the routes of an IPv4 address that is presented
// with another subnet's prefix length and gateway.
func (a *addition) routesByOwnGateway(routes []*types.Route, addr alloc.Address, bits int) []*types.Route {
	// The shorter prefix would make the neighbouring blocks seem to be on the link.
	var neighbours netipx.IPSetBuilder
	neighbours.AddPrefix(netip.PrefixFrom(addr.IP, bits).Masked())
	neighbours.RemovePrefix(addr.Subnet)
	set, _ := neighbours.IPSet() // Both prefixes are valid.
	return a.withRoutesTo(routes, set.Prefixes(), addr.Gateway)
}

// withRoutesTo adds routes, and the default route that the bridge plugin would add.
// It names gateway in each of that family, or the plugin would fill in another.
func (a *addition) withRoutesTo(routes []*types.Route, more []netip.Prefix, gateway netip.Addr) []*types.Route {
	if a.conf.BridgeIsDefaultGateway {
		more = slices.Insert(more, 0, netip.PrefixFrom(gateway, 0).Masked())
	}
	routes = slices.Clone(routes)
	for _, prefix := range more {
		dst := netipx.PrefixIPNet(prefix)
		if !slices.ContainsFunc(routes, func(r *types.Route) bool { return r.Dst.String() == dst.String() }) {
			routes = append(routes, &types.Route{Dst: *dst})
		}
	}
	for i, r := range routes {
		if r.GW == nil && (r.Dst.IP.To4() != nil) == gateway.Is4() {
			routes[i] = via(r, gateway)
		}
	}
	return routes
}

// redirect replaces one gateway with another.
func redirect(routes []*types.Route, from, to netip.Addr) []*types.Route {
	routes = slices.Clone(routes)
	for i, r := range routes {
		if gateway, ok := netipx.FromStdIP(r.GW); ok && gateway == from {
			routes[i] = via(r, to)
		}
	}
	return routes
}

// redirectAll replaces each of the bridge's gateways with the pod's own. It serves
// a repeated ADD that has no plan to tell which of them is the podCIDR's.
func redirectAll(routes []*types.Route, br bridge.Bridge, own netip.Addr) []*types.Route {
	for _, gateway := range br.Gateways() {
		if gateway.Addr().Is4() == own.Is4() {
			routes = redirect(routes, gateway.Addr(), own)
		}
	}
	return routes
}

func via(r *types.Route, gateway netip.Addr) *types.Route {
	changed := *r
	changed.GW = gateway.AsSlice()
	return &changed
}
