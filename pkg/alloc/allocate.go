package alloc

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// A Policy says which addresses to take when free ones run out.
type Policy struct {
	// Cooldown is how long a freed address is passed over for other ones.
	Cooldown time.Duration
	// Dead reports whether a lease may be taken from its holder. If it is nil,
	// none may.
	Dead func(Lease) bool
	// Avoid reports whether an address is in use in a way that the store does
	// not record. It may be nil.
	Avoid func(netip.Addr) bool
	// FollowRequests continues the round-robin after a requested address.
	FollowRequests bool
}

// A Grant is the outcome of Allocate.
type Grant struct {
	Lease Lease
	// Reclaimed are the dead leases that were released to make room.
	Reclaimed []Lease
}

// A FullError reports that the Want at this index has no address left.
type FullError struct{ Want int }

func (e *FullError) Error() string { return fmt.Sprintf("no address is left for want %d", e.Want) }

// A TakenError reports that a requested address is held.
type TakenError struct {
	IP netip.Addr
	// Holder is zero if Policy.Avoid reported the address.
	Holder Lease
}

func (e *TakenError) Error() string {
	if e.Holder.Attachment == (Attachment{}) {
		return fmt.Sprintf("address %s is in use on another network", e.IP)
	}
	return fmt.Sprintf("address %s is held by %s", e.IP, e.Holder.Holder())
}

// Allocate gives lease one address for each want and stages it, or fails and
// stages nothing. The attachment must have no lease, and the ranges of
// different wants must not overlap.
//
// It takes, in this order: the next free address above the band; one from a
// dead lease; the one that has been cooling longest; and then the same three
// from the band.
func (tx *Tx) Allocate(lease Lease, wants []Want, policy Policy) (Grant, error) {
	if held, ok := tx.Lease(lease.Attachment); ok {
		return Grant{}, fmt.Errorf("%s already has a lease", held.Holder())
	}
	p := picker{tx: tx, space: lease.Space, Policy: policy}
	picks := make([]pick, len(wants))
	for i, want := range wants {
		var err error
		if picks[i], err = p.pick(i, want); err != nil {
			return Grant{}, err
		}
		if slices.ContainsFunc(picks[:i], func(other pick) bool { return other.ip == picks[i].ip }) {
			return Grant{}, fmt.Errorf("address %s is in the ranges of two wants", picks[i].ip)
		}
	}

	var reclaimed []Lease
	lease.Addresses, lease.Bound = nil, tx.now
	since := time.Now().UTC()
	for i, pick := range picks {
		for _, dead := range tx.Holders(lease.Space, pick.ip) {
			tx.Release(dead.Attachment)
			reclaimed = append(reclaimed, dead)
		}
		if pick.cursor != "" {
			tx.db.Put(pick.cursor, pick.ip.AsSlice())
		}
		r, _ := wants[i].RangeOf(pick.ip)
		lease.Addresses = append(lease.Addresses, Address{IP: pick.ip, Subnet: r.Subnet, Gateway: r.Gateway, Pool: r.Pool, Since: since})
	}
	tx.Put(lease)
	// Records expire only in this space, since another may have a longer cooldown.
	addresses := addressKey(lease.Space, netip.Addr{})
	tx.expired = func(key string, record []byte) bool {
		return strings.HasPrefix(key, addresses) && tx.cooledOff(record, policy.Cooldown)
	}
	return Grant{Lease: lease, Reclaimed: reclaimed}, nil
}
