package alloc

import (
	"iter"
	"maps"
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// Usage counts the addresses that Allocate may hand out without a request. Each is in
// exactly one of the four states.
type Usage struct {
	Used    uint64 // held by a lease that is not known to be dead
	Dead    uint64 // held by dead leases only
	Cooling uint64
	Free    uint64
}

// Total is the number of addresses counted.
func (u Usage) Total() uint64 { return u.Used + u.Dead + u.Cooling + u.Free }

// A State says whether Allocate may hand out an address.
type State int

// The states of an address, as in [Usage].
const (
	Free State = iota
	Cooling
	Dead
	Used
)

// Usage counts the addresses of ranges, static bands included.
func (tx *Tx) Usage(space string, ranges []Range, policy Policy) Usage {
	return NewOccupancy(tx.States(space, policy)).Usage(Want{Ranges: ranges}.Spans())
}

// An Occupancy is the addresses of a space that are not [Free]. It is read
// from the store once, and then counts any number of ranges without it.
type Occupancy struct {
	addresses []netip.Addr // in ascending order
	states    map[netip.Addr]State
}

// NewOccupancy collects what [Tx.States] yields.
func NewOccupancy(states iter.Seq2[netip.Addr, State]) Occupancy {
	o := Occupancy{states: maps.Collect(states)}
	o.addresses = slices.SortedFunc(maps.Keys(o.states), netip.Addr.Compare)
	return o
}

// In yields the addresses of span that are not free.
func (o Occupancy) In(span netipx.IPRange) iter.Seq2[netip.Addr, State] {
	return func(yield func(netip.Addr, State) bool) {
		first, _ := slices.BinarySearchFunc(o.addresses, span.From(), netip.Addr.Compare)
		for _, ip := range o.addresses[first:] {
			if !span.Contains(ip) || !yield(ip, o.states[ip]) {
				return
			}
		}
	}
}

// Usage counts the addresses of spans, which must not overlap.
func (o Occupancy) Usage(spans []netipx.IPRange) Usage {
	var u Usage
	for _, span := range spans {
		u.Free += sizeOf(span)
		for _, state := range o.In(span) {
			u.Free--
			switch state {
			case Used:
				u.Used++
			case Dead:
				u.Dead++
			default:
				u.Cooling++
			}
		}
	}
	return u
}

// States yields every address of a space that is not [Free]. It reads the
// whole store.
func (tx *Tx) States(space string, policy Policy) iter.Seq2[netip.Addr, State] {
	p := picker{tx: tx, space: space, Policy: policy}
	prefix := addressKey(space, netip.Addr{})
	return func(yield func(netip.Addr, State) bool) {
		for key, record := range tx.db.All(prefix) {
			ip, ok := netip.AddrFromSlice([]byte(key[len(prefix):]))
			if !tx.expect(ok, "an address key is malformed") {
				return
			}
			if state := p.state(ip, record); state != Free && !yield(ip, state) {
				return
			}
		}
	}
}

func (p picker) state(ip netip.Addr, record []byte) State {
	if isFreed(record) {
		if _, cooling := p.tx.freedWithin(record, p.Cooldown); cooling {
			return Cooling
		}
		return Free
	}
	if _, alive := p.liveHolder(ip); alive {
		return Used
	}
	return Dead
}
