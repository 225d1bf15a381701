package status

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A Range is addresses of one pool in one subnet, and how they are used.
type Range struct {
	Pool string `json:"pool,omitempty"`
	// Subnet is absent for retired addresses that host-local gave outside the podCIDRs.
	Subnet  netip.Prefix `json:"subnet,omitzero"`
	Gateway netip.Addr   `json:"gateway,omitzero"`
	Role    Role         `json:"role"`
	// Retained says that the pool has retain. Usage is then that of the whole cluster.
	Retained bool `json:"retained,omitempty"`
	// Namespace, Network and the labels are set if only such pods draw on the range.
	Namespace       string          `json:"namespace,omitempty"`
	Network         string          `json:"network,omitempty"`
	NamespaceLabels selector.Labels `json:"namespaceLabels,omitzero"`
	PodLabels       selector.Labels `json:"podLabels,omitzero"`
	Usage           Usage           `json:"usage"`
	Band            Part            `json:"band,omitzero"`
	Dynamic         Part            `json:"dynamic,omitzero"`
}

// A Role says when a range is drawn on.
type Role string

// The roles.
const (
	Active   Role = "active"   // it serves new pods
	Fallback Role = "fallback" // when the ranges of higher priorities are full
	Retired  Role = "retired"  // never again, but it still has leases
)

// Usage counts addresses. Each is in exactly one state.
type Usage struct {
	Total   uint64 `json:"total"`
	Used    uint64 `json:"used"`
	Free    uint64 `json:"free"`
	Cooling uint64 `json:"cooling"` // freed less than the cooldown ago
	Dead    uint64 `json:"dead"`
}

func (u Usage) plus(v Usage) Usage {
	return Usage{u.Total + v.Total, u.Used + v.Used, u.Free + v.Free, u.Cooling + v.Cooling, u.Dead + v.Dead}
}

// one is the usage of a single address that is not free.
var one = map[alloc.State]Usage{alloc.Used: {Used: 1}, alloc.Cooling: {Cooling: 1}, alloc.Dead: {Dead: 1}}

// A Part is the static band of a range, or the rest.
type Part struct {
	Addresses []netipx.IPRange `json:"addresses"`
	Usage     Usage            `json:"usage"`

	taken map[uint64]alloc.State // by position in Addresses
}

// IsZero reports whether the part has no addresses.
func (p Part) IsZero() bool { return len(p.Addresses) == 0 }

// Map divides the addresses among at most n cells, and returns for each the
// state in it that matters most: dead, then used, then cooling.
func (p Part) Map(n int) []alloc.State {
	order := []alloc.State{alloc.Free, alloc.Cooling, alloc.Used, alloc.Dead}
	cells := make([]alloc.State, min(uint64(n), p.Usage.Total))
	for position, state := range p.taken {
		if cell := &cells[position*uint64(len(cells))/p.Usage.Total]; slices.Index(order, state) > slices.Index(order, *cell) {
			*cell = state
		}
	}
	return cells
}

func (c checker) partOf(spans []netipx.IPRange) Part {
	p := Part{Addresses: spans, taken: map[uint64]alloc.State{}}
	for _, span := range spans {
		for ip, state := range c.Addresses.In(span) {
			p.taken[p.Usage.Total+distance(span.From(), ip)] = state
			p.Usage = p.Usage.plus(one[state])
		}
		p.Usage.Total += distance(span.From(), span.To()) + 1
	}
	p.Usage.Free = p.Usage.Total - uint64(len(p.taken))
	return p
}

// usageOf counts the addresses that ranges hand out without a request.
func (c checker) usageOf(ranges []alloc.Range) Usage {
	return c.partOf(alloc.Want{Ranges: ranges}.Spans()).Usage
}

// distance is exact for any span that is handed out without a request.
func distance(from, to netip.Addr) uint64 {
	a, b := from.As16(), to.As16()
	return binary.BigEndian.Uint64(b[8:]) - binary.BigEndian.Uint64(a[8:])
}

// A rangeTable collects the ranges that outcomes draw on.
type rangeTable struct {
	checker
	run     *report.DryRun
	rows    []Range
	current []alloc.Range // what is not retired
	// listed has the addresses of the rows. A row stands for any later range of
	// its pool and subnet that overlaps it, which other pods see more or less of.
	listed map[poolSubnet]*iprange.Union
}

type poolSubnet struct {
	pool   string
	subnet netip.Prefix
}

func (t *rangeTable) add(o report.Outcome) {
	for i, need := range o.Needs() {
		for _, usable := range need.Ranges {
			if t.list(usable) {
				row := t.rowOf(o, i, usable)
				row.Band, row.Dynamic = t.partOf(usable.Static()), t.partOf(usable.Dynamic())
				row.Usage = row.Band.Usage.plus(row.Dynamic.Usage)
				t.rows = append(t.rows, row)
			}
		}
		for _, s := range need.Retained {
			// Only the cluster knows how these are used.
			if usable := plan.RetainedRange(s); t.list(usable) && t.AllBlocks {
				row, room := t.rowOf(o, i, usable), t.run.RoomIn(s)
				row.Retained, row.Usage = true, Usage{Total: room.Used + room.Free, Used: room.Used, Free: room.Free}
				t.rows = append(t.rows, row)
			}
		}
	}
}

func (t *rangeTable) rowOf(o report.Outcome, step int, r alloc.Range) Range {
	row := Range{Pool: r.Pool, Subnet: r.Subnet, Gateway: r.Gateway, Role: Active, Namespace: o.Pod.Namespace}
	row.NamespaceLabels, row.PodLabels = o.Pod.NamespaceLabels, o.Pod.PodLabels
	if step > 0 {
		row.Role = Fallback
	}
	if o.Pod.Network != t.Conf.Name {
		row.Network = o.Pod.Network
	}
	return row
}

// list reports whether r needs a row of its own, and if so notes its addresses.
func (t *rangeTable) list(r alloc.Range) bool {
	key := poolSubnet{r.Pool, r.Subnet}
	if t.listed[key] == nil {
		t.listed[key] = new(iprange.Union)
	}
	addresses := r.Allowed.Ranges()
	if t.listed[key].Overlaps(addresses) {
		return false
	}
	t.listed[key].Add(addresses)
	t.current = append(t.current, r)
	return true
}

// withRetired returns the rows, then whatever else has leases.
func (t *rangeTable) withRetired(leases []report.Lease) []Range {
	return append(t.rows, retired(alloc.Want{Ranges: t.current}, leases)...)
}

func retired(current alloc.Want, leases []report.Lease) (ranges []Range) {
	for _, l := range leases {
		for _, a := range l.Addresses {
			if _, ok := current.RangeOf(a.IP); ok {
				continue
			}
			i := slices.IndexFunc(ranges, func(row Range) bool { return row.Pool == a.Pool && row.Subnet == a.Subnet })
			if i < 0 {
				i, ranges = len(ranges), append(ranges, Range{Pool: a.Pool, Subnet: a.Subnet, Role: Retired})
			}
			ranges[i].Gateway = cmp.Or(ranges[i].Gateway, a.Gateway) // host-local records none.
			held := Usage{Total: 1, Used: 1}
			if l.State == report.Dead {
				held = Usage{Total: 1, Dead: 1}
			}
			ranges[i].Usage = ranges[i].Usage.plus(held)
		}
	}
	return ranges
}
