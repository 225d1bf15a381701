package retain

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// A Stray is a live pod on this node whose address is no longer attached to it,
// as when the node was wrongly declared off and has come back.
type Stray struct {
	IP    netip.Addr
	Lease alloc.Lease
}

// String says what is wrong, and what to do.
func (s Stray) String() string {
	return fmt.Sprintf("%s still has %s, which was detached from this node, so another pod may have it too; stop that sandbox", s.Lease.Holder(), s.IP)
}

// Strays returns the node's strays, by address, and changes nothing. known has the
// addresses that the caller believes to be attached, and may be nil or out of
// date: each other address with a live lease costs a request.
func (m Manager) Strays(ctx context.Context, known []cluster.Retained) ([]Stray, error) {
	byLabel, _ := intentsOf(m.Leases.DataDir).readAll()
	here := ipsOf(filter(known, m.namesStore))
	var all []Stray
	for label, in := range byLabel {
		strays, err := m.straysAmong(ctx, label, filter(in.Addresses, func(ip netip.Addr) bool { return !slices.Contains(here, ip) }))
		if err != nil {
			return nil, err
		}
		all = append(all, strays...)
	}
	slices.SortFunc(all, func(a, b Stray) int { return a.IP.Compare(b.IP) })
	return all, nil
}

// StraysOf is [Manager.Strays] for one holder. retained has any addresses that
// the caller knows to need an attachment, since the intent may have been lost.
func (m Manager) StraysOf(ctx context.Context, holder cluster.Holder, retained []netip.Addr) ([]Stray, error) {
	return m.straysAmong(ctx, holder.Label(), union(retained, intentsOf(m.Leases.DataDir).read(holder.Label()).Addresses))
}

// straysAmong takes no lock. It blames only a lease that was live both before and
// after the list, and so cannot be one whose ADD or DEL was under way.
func (m Manager) straysAmong(ctx context.Context, label string, ips []netip.Addr) (strays []Stray, err error) {
	before, err := m.uses(ctx, ips)
	ips = filter(ips, func(ip netip.Addr) bool { return len(before[ip].live) > 0 })
	if err != nil || len(ips) == 0 {
		return nil, err
	}
	client, err := m.Client()
	if err != nil {
		return nil, err
	}
	own, err := client.RetainedByLabel(ctx, label, kube.Consistent)
	if err != nil {
		return nil, err
	}
	attached := ipsOf(filter(own, m.namesStore))
	ips = filter(ips, func(ip netip.Addr) bool { return !slices.Contains(attached, ip) })
	after, err := m.uses(ctx, ips)
	for _, ip := range ips {
		for _, l := range after[ip].live {
			same := func(earlier alloc.Lease) bool { return earlier.Attachment == l.Attachment && earlier.Bound == l.Bound }
			// Another holder may have come by the address since, and rightly.
			another := l.Pod.Name != "" && HolderOf(l.Attachment, l.Pod).Label() != label
			if slices.ContainsFunc(before[ip].live, same) && !another {
				strays = append(strays, Stray{ip, l})
			}
		}
	}
	return strays, err
}
