package alloc

import (
	"iter"
	"net/netip"
)

// Usage counts the addresses that Allocate may hand out unasked. Each is in
// exactly one of the four states.
type Usage struct {
	Used    uint64 // held by a lease that is not known to be dead
	Dead    uint64 // held by dead leases only
	Cooling uint64
	Free    uint64
}

// Total is the number of addresses counted.
func (u Usage) Total() uint64 { return u.Used + u.Dead + u.Cooling + u.Free }

// A State is what Allocate makes of an address.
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
	spans := spansOf(ranges, Range.unasked)
	u := Usage{Free: Want{Ranges: ranges}.Size()}
	for ip, state := range tx.States(space, policy) {
		if spanOf(spans, ip) < 0 {
			continue
		}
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
