package plugin

import (
	"net/netip"
	"slices"

	"github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"
	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

func (a *addition) result() (types.Result, error) {
	result := &current.Result{CNIVersion: current.ImplementedSpecVersion, Routes: a.routes(), DNS: a.dns}
	for _, addr := range a.lease.Addresses {
		result.IPs = append(result.IPs, &current.IPConfig{
			Address: *netipx.PrefixIPNet(netip.PrefixFrom(addr.IP, addr.Subnet.Bits())),
			Gateway: addr.Gateway.AsSlice(),
		})
	}
	if err := a.joinBridge(result); err != nil {
		return nil, err
	}
	a.announce()
	return result.GetAsVersion(a.conf.CNIVersion)
}

func (a *addition) routes() []*types.Route {
	if !a.conf.UsesKubernetes() {
		return a.conf.Routes
	}
	var routes []*types.Route
	added := map[string]bool{}
	add := func(r *types.Route) {
		hasFamily := slices.ContainsFunc(a.lease.IPs(), func(ip netip.Addr) bool { return ip.Is4() == (r.Dst.IP.To4() != nil) })
		// The kernel refuses a route that it already has, and so would the main plugin.
		if key := r.String(); hasFamily && !added[key] {
			routes, added[key] = append(routes, r), true
		}
	}
	for _, r := range a.conf.Routes {
		add(r)
	}
	for _, r := range a.poolRoutes {
		if canFollow(a.lease, r) {
			add(&types.Route{Dst: *netipx.PrefixIPNet(r.Dst), GW: r.GW.AsSlice()})
		}
	}
	return routes
}

// canFollow leaves out the route of a tied pool whose gateway is on a segment
// that the pod is not on.
func canFollow(lease alloc.Lease, r selector.Route) bool {
	return !r.GW.IsValid() || slices.ContainsFunc(lease.Addresses, func(a alloc.Address) bool {
		return a.Pool == r.Pool || a.Subnet.Contains(r.GW)
	})
}
