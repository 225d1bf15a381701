package block

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// maxAttempts bounds one claim's load on the API server when many nodes compete.
const maxAttempts = 8

// Claim gets the node one more block, from the first of subnets that has one.
// The caller passes the blocks that it found full: if another call has added
// to those in the meantime, that block will do.
func (m Manager) Claim(ctx context.Context, subnets []selector.Subnet, full []cluster.Block) error {
	t, err := m.begin(ctx)
	if err != nil {
		return err
	}
	defer t.end()
	if err := t.recheck(ctx); err != nil {
		return err
	}
	isNew := func(b cluster.Block) bool { return !slices.Contains(CIDRs(full), b.CIDR) }
	if slices.ContainsFunc(t.state.Usable(t.Snapshot.Node), isNew) {
		return nil
	}

	search := m.search(t.client, subnets, t.state)
	for range maxAttempts {
		b, err := search.Next(ctx)
		if err != nil {
			return err
		}
		if held, err := t.acquire(ctx, t.claimOn(b)); held || err != nil {
			return err
		}
	}
	return fmt.Errorf("other nodes were quicker in each of %d attempts; try again", maxAttempts)
}

// LooksFull reports whether the API server's cache shows no free block in subnets.
func (m Manager) LooksFull(ctx context.Context, subnets []selector.Subnet) (bool, error) {
	if m.Snapshot.Outage != nil {
		return false, m.Snapshot.Outage
	}
	t, err := m.begin(ctx)
	if err != nil {
		return false, err
	}
	defer t.end()
	return m.search(t.client, subnets, t.state).looksFull(ctx)
}

// IsFull reports whether [Manager.All] is known to leave a subnet no free block.
func (m Manager) IsFull(subnet selector.Subnet) bool {
	if m.All == nil {
		return false
	}
	canServe := func(cidr netip.Prefix) bool { return m.canServe(subnet, cidr) }
	_, found := Choose(subnet, m.Snapshot.Node.Name, m.offLimits(m.All), canServe)
	return !found
}

func (m Manager) search(client *kube.Client, subnets []selector.Subnet, state State) *Search {
	return &Search{Client: client, Subnets: subnets, Seed: m.Snapshot.Node.Name, Avoid: m.offLimits(state.cidrs()), Suits: m.canServe}
}

// offLimits adds to blocks the ranges in which the node may claim nothing.
func (m Manager) offLimits(blocks []netip.Prefix) []netip.Prefix {
	return slices.Concat(blocks, m.Conf.PodSubnet, m.Conf.ServiceSubnet, m.Node.PodCIDRs)
}

func (m Manager) canServe(subnet selector.Subnet, cidr netip.Prefix) bool {
	return plan.CanServe(m.Conf, subnet, cidr)
}
