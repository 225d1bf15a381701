package plan

import (
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// A RequestError reports a requested address that cannot be had.
type RequestError struct {
	Origin  string
	Problem string
	// Held says that a lease on this node has the address, whatever the pools say.
	Held bool

	// describe stands in for a Problem that takes too long to write while the
	// lease store is locked.
	describe func() string
}

// HeldBy completes the sentence "the address ..." for a request on a network. It is
// shorter than [alloc.Lease.Holder], as the error must also say what to do.
func HeldBy(l alloc.Lease, network string) string {
	holder := "an unknown owner"
	switch {
	case l.Pod.Name != "":
		holder = fmt.Sprintf("pod %q", l.Pod.Namespace+"/"+l.Pod.Name)
	case l.ContainerID != "":
		holder = fmt.Sprintf("container %.13q", l.ContainerID)
	}
	if l.Network != network {
		holder += fmt.Sprintf(" on network %q", l.Network)
	}
	return "is held by " + holder
}

func (e *RequestError) Error() string {
	if e.describe != nil {
		return e.Origin + ": " + e.describe()
	}
	return e.Origin + ": " + e.Problem
}

// withOrders does the part of allocating that needs no lease store, and so no lock.
func (p Plan) withOrders() Plan {
	for _, step := range p.Steps {
		for i := range step.Needs {
			step.Needs[i].order = alloc.NewOrder(step.Needs[i].Ranges)
		}
	}
	return p
}

// Wants returns what to allocate for each need of a step. Call it once the step has
// no [Step.RetainedWants]. Its error is a [*RequestError], or the request's Denied.
func (s Step) Wants(request netconf.Request) ([]alloc.Want, error) {
	if request.Denied != nil && !s.waives(request) {
		return nil, request.Denied
	}
	wants := make([]alloc.Want, len(s.Needs))
	for i, need := range s.Needs {
		wants[i] = alloc.Want{Ranges: need.Ranges, Order: need.order, SpareBand: len(need.Claimable) > 0}
	}
	for _, ip := range request.IPs {
		i := slices.IndexFunc(s.Needs, func(need Need) bool { _, ok := need.rangeOf(ip); return ok })
		if i < 0 {
			return nil, &RequestError{Origin: request.Origin, describe: func() string { return s.refuse(ip) }}
		}
		if wants[i].IP.IsValid() {
			return nil, &RequestError{Origin: request.Origin, Problem: fmt.Sprintf("asks for both %s and %s, but the interface gets one address from their ranges; keep one", wants[i].IP, ip)}
		}
		wants[i].IP = ip
	}
	for i, need := range s.Needs {
		if r, ok := need.retainedRange(need.attached.IP); ok {
			wants[i] = alloc.Want{Ranges: []alloc.Range{r}, IP: need.attached.IP}
		}
	}
	return wants, nil
}

func (n Need) rangeOf(ip netip.Addr) (alloc.Range, bool) {
	if r, ok := n.retainedRange(ip); ok {
		return r, true
	}
	return alloc.Want{Ranges: n.Ranges}.RangeOf(ip)
}

// IsEmpty reports whether some need of the step has no address and no way to get
// one, and returns that need. A step without needs is empty too.
func (s Step) IsEmpty() (*Need, bool) {
	for i, need := range s.Needs {
		if len(need.Ranges) == 0 && len(need.Claimable) == 0 && len(need.Retained) == 0 {
			return &s.Needs[i], true
		}
	}
	return nil, len(s.Needs) == 0
}

func (s Step) refuse(ip netip.Addr) string {
	owner := "the network's ranges"
	if len(s.Pools) > 0 {
		owner = s.String() + " on this node"
	}
	var usable []netipx.IPRange
	listed := map[alloc.Range]bool{}
	for _, need := range s.Needs {
		ranges := slices.Clip(need.Ranges)
		for _, subnet := range need.Retained {
			ranges = append(ranges, RetainedRange(subnet))
		}
		for _, r := range ranges {
			if ip == r.Gateway {
				return fmt.Sprintf("%s is the gateway of %s; ask for another address", ip, r.Subnet)
			}
			// Tied pools often give the same range.
			if r.Pool = ""; need.IPv4 == ip.Is4() && !listed[r] {
				usable, listed[r] = append(usable, r.Usable()...), true
			}
		}
	}
	if len(usable) == 0 && slices.ContainsFunc(s.Needs, func(n Need) bool { return n.IPv4 == ip.Is4() }) {
		return fmt.Sprintf("%s is not an address of %s, which holds no block of that family yet; remove the request, or ask again once it holds one", ip, owner)
	}
	if len(usable) == 0 {
		return fmt.Sprintf("%s is of a family that %s cannot give; remove it from the request", ip, owner)
	}
	return fmt.Sprintf("%s is not an address of %s; ask for one in %s", ip, owner, brief(usable, netipx.IPRange.String))
}
