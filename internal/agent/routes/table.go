package routes

import (
	"net/netip"
	"slices"
)

// A hop is where a route sends traffic.
type hop struct {
	Via netip.Addr
	// Link is an interface's index. If it is zero, the kernel finds Via's.
	Link int
	// OnLink says that Via is in none of the link's subnets, as on a tunnel.
	OnLink bool
}

// satisfies reports whether the kernel's hop is what asking for want gives.
func (h hop) satisfies(want hop) bool {
	if want.Link == 0 {
		h.Link = 0
	}
	return h == want
}

// A route sends a node's podCIDR or block towards the node.
type route struct {
	Dst netip.Prefix
	hop
}

// A table is routes in the order of their destinations. It takes a fraction
// of the memory of a map.
type table []route

// sort keeps the kernel's order for one destination, which is best first.
func (t table) sort() { slices.SortStableFunc(t, func(a, b route) int { return a.Dst.Compare(b.Dst) }) }

func (t table) find(dst netip.Prefix) (hop, bool) {
	i, found := slices.BinarySearchFunc(t, dst, func(r route, dst netip.Prefix) int { return r.Dst.Compare(dst) })
	if !found {
		return hop{}, false
	}
	return t[i].hop, true
}

func (t table) reaches(dst netip.Prefix) bool {
	_, found := t.find(dst)
	return found
}

// tables are the routes of the main table, by who made them.
type tables struct {
	own table
	// foreign has a zero hop for a route that cannot be copied, such as one with several.
	foreign table
	// connected are the subnets of the node's own addresses.
	connected table
}

// disjoint is a sorted list of prefixes that do not overlap.
type disjoint []netip.Prefix

// add returns the prefix that is in the way, if it cannot add p.
func (d *disjoint) add(p netip.Prefix) (netip.Prefix, bool) {
	other, ok := d.fits(p)
	if ok {
		*d = slices.Insert(*d, d.place(p), p)
	}
	return other, ok
}

// fits is add without the change.
func (d *disjoint) fits(p netip.Prefix) (netip.Prefix, bool) {
	i := d.place(p)
	for _, neighbour := range (*d)[max(i-1, 0):min(i+1, len(*d))] {
		if neighbour.Overlaps(p) {
			return neighbour, false
		}
	}
	return netip.Prefix{}, true
}

func (d *disjoint) place(p netip.Prefix) int {
	i, _ := slices.BinarySearchFunc(*d, p, func(a, b netip.Prefix) int { return a.Addr().Compare(b.Addr()) })
	return i
}
