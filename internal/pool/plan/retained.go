package plan

import (
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// RetainedRange returns the addresses of a subnet of a pool with retain. A routed
// one keeps its first host back, as the gateway on every node.
func RetainedRange(s selector.Subnet) alloc.Range {
	r := alloc.Range{Subnet: s.CIDR, Gateway: s.Gateway, Pool: s.Pool, Allowed: s.Allowed}
	if !r.Gateway.IsValid() {
		r.Gateway = s.CIDR.Addr().Next()
	}
	return r
}

func gatewaysOf(set *selector.Set) iprange.Set {
	var gateways []netipx.IPRange
	for _, ip := range set.Gateways() {
		gateways = append(gateways, iprange.Single(ip))
	}
	return iprange.Of(gateways...)
}

// addRetained adds what a subnet of a pool with retain can give on this node.
func (d draft) addRetained(need *Need, s selector.Subnet) {
	used, linksErr := d.local.inUse(s)
	used = d.inBlock(used, s, s.CIDR)
	r := RetainedRange(s)
	clusters := slices.Concat(d.conf.PodSubnet, d.conf.ServiceSubnet, d.PodCIDRs)
	r.Allowed = without(s.Allowed, slices.Concat(used.prefixes(), clusters))
	// A gateway draws all of its subnet's traffic, so a routed subnet can share no part.
	routed, shared := !s.Gateway.IsValid(), slices.IndexFunc(clusters, s.CIDR.Overlaps)
	bridge := d.bridgeSubnets(need)

	obstacle, blocked := d.refusals[poolSubnet{s.Pool, s.CIDR}]
	if !blocked {
		obstacle, blocked = claimObstacle(d.conf, s)
	}
	switch {
	case blocked:
	case linksErr != nil:
		obstacle = NewObstacle(Outage, s, "gives no address while the node's own addresses cannot be read: "+linksErr.Error())
	case !routed && len(bridge) > 0 && !FitsBridge(s, s.CIDR.Bits(), bridge[0]):
		obstacle = bridgeConflict(s, d.conf.GatewayBridge, bridge[0])
	case routed && !used.isEmpty():
		obstacle = NewObstacle(Unusable, s, Avoids(s, used))
	case routed && shared >= 0:
		obstacle = NewObstacle(Unusable, s, fmt.Sprintf("cannot be routed, as it overlaps %s; use a subnet outside the pod and service subnets", clusters[shared]))
	case !hasGateway(s, r):
		obstacle = NewObstacle(Unusable, s, fmt.Sprintf("cannot be routed, as its gateway %s is excluded; take that out of exclude", r.Gateway))
	case r.IsEmpty():
		obstacle = empty(s, s.CIDR)
	default:
		s.Allowed = iprange.Set(r.Usable()).Without(d.planner.gateways()).IPSet()
		need.Retained = append(need.Retained, s)
		return
	}
	need.Obstacles = append(need.Obstacles, obstacle)
}

// NoFreeAddress returns the obstacle of a retained subnet that is full.
func NoFreeAddress(s selector.Subnet) Obstacle {
	return NewObstacle(Exhausted, s, "has every address attached or kept")
}

// PassedOver returns the obstacle of a retained subnet whose pod has an address in a later step.
func PassedOver(s selector.Subnet) Obstacle {
	return NewObstacle(Unusable, s, "is passed over, as the pod has an address of a lower priority")
}

// noteAttached gives each need the address that the ADD has attached for it, if any.
// It may come from an earlier step that has the same subnet, but had no room in the other family.
func (s Step) noteAttached(attached []cluster.Retained) {
	for i, need := range s.Needs {
		for _, r := range attached {
			if (RetainedWant{Subnets: need.Retained}).IsMetBy(r.IP) {
				s.Needs[i].attached = r
			}
		}
	}
}

// retainedRange returns the range of a retained subnet that has ip. Of several, it
// prefers that of the pool which the address is attached from.
func (n Need) retainedRange(ip netip.Addr) (r alloc.Range, found bool) {
	for _, s := range n.Retained {
		if s.Allowed.Contains(ip) && (!found || s.Pool == n.attached.Pool) {
			r, found = RetainedRange(s), true
		}
	}
	return r, found
}

// A RetainedWant asks the API server for one address.
type RetainedWant struct {
	// Subnets are of one family, and allow only what a pod may be given.
	Subnets []selector.Subnet
	// IP, if valid, is the only address that will do. Origin has asked for it.
	IP     netip.Addr
	Origin string
}

// RetainedWants returns the addresses that must be attached before the step can
// serve a request, IPv4 first. Pools with retain come before those tied with them,
// unless the request names an address of the others.
func (s Step) RetainedWants(request netconf.Request) (wants []RetainedWant) {
	for _, need := range s.Needs {
		want := RetainedWant{Subnets: need.Retained, Origin: request.Origin}
		if i := slices.IndexFunc(request.IPs, func(ip netip.Addr) bool { return ip.Is4() == need.IPv4 }); i >= 0 {
			want.IP = request.IPs[i]
		}
		switch {
		case len(need.Retained) == 0, need.attached.IP.IsValid(), want.IP.IsValid() && !want.IsMetBy(want.IP):
		case need.IPv4:
			wants = slices.Insert(wants, 0, want)
		default:
			wants = append(wants, want)
		}
	}
	return wants
}

// IsMetBy reports whether ip will do.
func (w RetainedWant) IsMetBy(ip netip.Addr) bool {
	return (!w.IP.IsValid() || w.IP == ip) && w.PoolOf(ip) != ""
}

// PoolOf returns the first pool that gives ip, or "".
func (w RetainedWant) PoolOf(ip netip.Addr) string {
	if i := slices.IndexFunc(w.Subnets, func(s selector.Subnet) bool { return s.Allowed.Contains(ip) }); i >= 0 {
		return w.Subnets[i].Pool
	}
	return ""
}

// CIDRs returns the prefixes of the subnets.
func (w RetainedWant) CIDRs() (cidrs []netip.Prefix) {
	for _, s := range w.Subnets {
		cidrs = append(cidrs, s.CIDR)
	}
	return cidrs
}

// Refuse returns the error for a requested address that is not free. why completes
// the sentence "the address ...". release has the flags with which "ippoolctl release"
// would free it, and is empty if none would.
func (w RetainedWant) Refuse(why, release string) error {
	problem := fmt.Sprintf("address %s %s; ask for another", w.IP, why)
	if release != "" {
		problem += fmt.Sprintf(", or if that holder is gone run \"ippoolctl release %s %s\"", release, w.IP)
	}
	return &RequestError{Origin: w.Origin, Problem: problem}
}

// Retains reports whether ip is in a subnet of a pool with retain that the plan may use,
// and in none of the node's own blocks.
func (p Plan) Retains(ip netip.Addr) bool {
	return !Within(netip.PrefixFrom(ip, ip.BitLen()), p.onNode...) && slices.ContainsFunc(p.Steps, func(step Step) bool {
		return slices.ContainsFunc(step.Needs, func(need Need) bool { _, ok := need.retainedRange(ip); return ok })
	})
}

// TakesRequests reports whether the pods of one of the step's pools may ask for its
// addresses by annotation, whatever ipam.requestNamespaces says.
func (s Step) TakesRequests() bool {
	return slices.ContainsFunc(s.Subnets, func(subnet selector.Subnet) bool { return subnet.TakesRequests })
}

// waives reports whether every address of a request is in a subnet that takes requests.
func (s Step) waives(request netconf.Request) bool {
	return !slices.ContainsFunc(request.IPs, func(ip netip.Addr) bool {
		return !slices.ContainsFunc(s.Subnets, func(subnet selector.Subnet) bool { return subnet.TakesRequests && subnet.CIDR.Contains(ip) })
	})
}
