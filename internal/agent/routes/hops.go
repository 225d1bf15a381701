package routes

import (
	"errors"
	"net/netip"
	"slices"
)

var (
	// errNotOurs is no failure: the node has the route, or is not asked to make it.
	errNotOurs = errors.New("not this package's to route")
	// errLeftToRouter reports a block whose node's podCIDR has no next hop to copy.
	errLeftToRouter = errors.New("left to a router")
)

// nextHop returns the way to another node's podCIDR or block. A block goes the
// way of its node's podCIDR, whether that is a segment or a tunnel.
func (c Cluster) nextHop(d Destination, have tables) (hop, error) {
	switch {
	case have.connected.reaches(d.CIDR) && d.Extra:
		return hop{}, errors.New("an interface of this node has an address in it; if that is a gateway left on a bridge, remove it")
	case d.IsRetained(): // It needs a route even if it has one, since ptp's vanishes with its pod.
	case have.connected.reaches(d.CIDR), have.foreign.reaches(d.CIDR):
		return hop{}, errNotOurs
	case !d.Extra:
		return c.hopToPodCIDR(d.CIDR, d.Node, have)
	}
	i := slices.IndexFunc(d.Node.PodCIDRs, func(p netip.Prefix) bool { return p.Addr().Is4() == d.CIDR.Addr().Is4() })
	if i < 0 {
		return d.Node.hopTo(d.CIDR)
	}
	podCIDR := d.Node.PodCIDRs[i]
	if h, found := have.foreign.find(podCIDR); found {
		if h == (hop{}) {
			return h, errLeftToRouter
		}
		return h, nil
	}
	h, err := c.hopToPodCIDR(podCIDR, d.Node, have)
	if errors.Is(err, errNotOurs) {
		err = errLeftToRouter
	}
	return h, err
}

// hopToPodCIDR keeps a route that an earlier run with --routes made, as pods may depend on it.
func (c Cluster) hopToPodCIDR(podCIDR netip.Prefix, to *Node, have tables) (hop, error) {
	if c.RoutePodCIDRs {
		return to.hopTo(podCIDR)
	}
	if h, found := have.own.find(podCIDR); found {
		return h, nil
	}
	return hop{}, errNotOurs
}

// hopTo goes straight to the node, which the kernel allows only on a shared segment.
func (n *Node) hopTo(dst netip.Prefix) (hop, error) {
	i := slices.IndexFunc(n.Addresses, func(a netip.Addr) bool { return a.Is4() == dst.Addr().Is4() })
	if i < 0 {
		return hop{}, errors.New("the node has no InternalIP of that family; pass its kubelet one with --node-ip")
	}
	return hop{Via: n.Addresses[i]}, nil
}
