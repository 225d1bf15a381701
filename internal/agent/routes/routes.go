// Package routes keeps the routes to other nodes' extra blocks, to the retained
// addresses that are attached to them and, if asked to, to their podCIDRs.
package routes

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
)

// A Node is what routing needs to know of a Node. It leaves out the labels,
// since every node keeps one for each of the others.
type Node struct {
	Name, UID string
	PodCIDRs  []netip.Prefix
	// Addresses are its InternalIPs.
	Addresses []netip.Addr
}

// NodeOf converts w. A Node with malformed podCIDRs has no pods to route to.
func NodeOf(w cluster.WireNode) *Node {
	parsed, _ := w.Node().Parse()
	n := &Node{Name: w.Metadata.Name, UID: w.Metadata.UID, PodCIDRs: parsed.PodCIDRs}
	for _, a := range w.Status.Addresses {
		if ip, err := netip.ParseAddr(a.Address); err == nil && a.Type == "InternalIP" {
			n.Addresses = append(n.Addresses, ip.Unmap())
		}
	}
	return n
}

// A Cluster is all that the routes of one node follow from.
type Cluster struct {
	Self string
	// RoutePodCIDRs asks for routes to the podCIDRs that nothing else routes.
	RoutePodCIDRs bool
	Nodes         []*Node
	Blocks        []*cluster.BlockRecord
	Subnets       []Subnet
	// Reserved are the pod and service subnets, in which no block may lie.
	Reserved []netip.Prefix
}

// NeedsWork reports whether there is anything to route or to masquerade. It
// does not look at Nodes.
func (c Cluster) NeedsWork() bool {
	index := indexSubnets(c.Subnets)
	return c.RoutePodCIDRs ||
		slices.ContainsFunc(c.Subnets, func(s Subnet) bool { return !s.Flat }) ||
		slices.ContainsFunc(c.Blocks, func(b *cluster.BlockRecord) bool { return isExtra(b) && index.holding(b.Block) == nil })
}

// A Destination is a subnet whose pods are all on one node.
type Destination struct {
	CIDR netip.Prefix
	Node *Node
	// Extra tells a block from a podCIDR.
	Extra bool
}

// IsRetained reports whether d is a retained address. No routed block is that small.
func (d Destination) IsRetained() bool { return d.Extra && d.CIDR.IsSingleIP() }

func (d Destination) complain(why error) error {
	return fmt.Errorf("no route to %s of node %q: %w", d.CIDR, d.Node.Name, why)
}

// destinations returns the podCIDRs and the valid blocks, and a complaint for
// each invalid one that should have had a route.
//
// Nodes create their own blocks, so each block is checked. Of two that overlap, the
// older gets the route, because the newer claim is sure to be withdrawn. A retained
// address keeps its route even inside a newer block.
func (c Cluster) destinations(routed table) (all []Destination, complaints []error) {
	all = make([]Destination, 0, len(c.Nodes)+len(c.Blocks))
	taken := make(disjoint, 0, 2*len(c.Nodes))
	add := func(d Destination) {
		take := taken.add
		if d.IsRetained() {
			take = taken.fits // Inserting thousands would cost the square of their number.
		}
		if other, ok := take(d.CIDR); ok {
			all = append(all, d)
		} else if d.Extra || c.RoutePodCIDRs {
			complaints = append(complaints, d.complain(fmt.Errorf("it overlaps %s; if this lasts, run ippoolctl validate --live", other)))
		}
	}

	nodes := make(map[string]*Node, len(c.Nodes))
	for _, n := range c.Nodes {
		nodes[n.Name] = n
		for _, cidr := range n.PodCIDRs {
			add(Destination{CIDR: cidr, Node: n})
		}
	}
	for _, n := range c.Nodes {
		for _, a := range n.Addresses {
			taken.add(netip.PrefixFrom(a, a.BitLen()))
		}
	}

	index := indexSubnets(c.Subnets)
	blocks := slices.Clone(c.Blocks)
	slices.SortFunc(blocks, byAge)
	for _, b := range blocks {
		d, subnet := Destination{CIDR: b.CIDR, Node: nodes[location(b.Block)], Extra: true}, index.holding(b.Block)
		switch {
		case !isExtra(b), subnet != nil && subnet.Flat, d.Node == nil, !block.BelongsTo(b.Block, d.Node.UID):
		case slices.ContainsFunc(c.Reserved, b.CIDR.Overlaps):
			complaints = append(complaints, d.complain(fmt.Errorf("it overlaps the pod or service subnet %s; move pool %q out of those", c.Reserved, b.Pool)))
		case subnet == nil && d.Node.Name != c.Self && !routed.reaches(b.CIDR):
			complaints = append(complaints, d.complain(fmt.Errorf(
				"pool %q has no subnet that gives it; if you deleted the pool, create it again with disabled: true and whenFull: NextPriority", b.Pool)))
		default:
			add(d)
		}
	}
	return all, complaints
}

// wantedRoutes returns the routes that the node should have, given those that
// it has, and an Outcome that accounts for the rest.
func (c Cluster) wantedRoutes(have tables) (wanted table, out Outcome) {
	out.Destinations, out.Complaints = c.destinations(have.own)
	wanted = make(table, 0, c.expectedRoutes())
	for _, d := range out.Destinations {
		if d.Node.Name == c.Self {
			continue
		}
		switch h, err := c.nextHop(d, have); {
		case err == nil:
			wanted = append(wanted, route{d.CIDR, h})
		case errors.Is(err, errLeftToRouter):
			out.LeftToRouter = append(out.LeftToRouter, d.CIDR)
		case !errors.Is(err, errNotOurs):
			out.Complaints = append(out.Complaints, d.complain(err))
		}
	}
	wanted.sort()
	return wanted, out
}

// location names the node that a block's pods are on. It is empty for a detached address.
func location(b cluster.Block) string {
	if b.Retained != nil {
		return b.Retained.Attachment.Node
	}
	return b.Node
}

func byAge(a, b *cluster.BlockRecord) int {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
}
