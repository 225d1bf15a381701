package blocks

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// maxAttempts bounds one claim's load on the API server when many nodes compete.
const maxAttempts = 8

// ErrNoBlock reports that every block of the subnets is taken or excluded.
var ErrNoBlock = errors.New("no block is free")

// Claim gets the node one more block, from the first of subnets that has one.
// The caller passes the blocks that it found full: if another call has added
// to those in the meantime, that block will do.
func (k Keeper) Claim(ctx context.Context, subnets []selector.Subnet, full []cluster.Block) error {
	s, err := k.begin(ctx)
	if err != nil {
		return err
	}
	defer s.end()
	if err := s.settle(ctx); err != nil {
		return err
	}
	isNew := func(b cluster.Block) bool { return !slices.Contains(CIDRs(full), b.CIDR) }
	if slices.ContainsFunc(s.state.Usable(s.Snapshot.Node), isNew) {
		return nil
	}

	all, err := s.client.Blocks(ctx, kube.Cached)
	if err != nil {
		return err
	}
	seed, current := s.Snapshot.Node.Name, false
	for attempt := range maxAttempts {
		b, ok := s.choose(subnets, seed, all)
		if !ok && current {
			return ErrNoBlock
		}
		if !ok {
			// The list may be behind, or show this node's own lost claim.
			if all, err = s.client.Blocks(ctx, kube.Consistent); err != nil {
				return err
			}
			current = true
			continue
		}
		var held bool
		if held, all, err = s.acquire(ctx, b); held || err != nil {
			return err
		}
		// Two nodes that both gave way would otherwise meet again at the next block.
		seed, current = fmt.Sprintf("%s/%d", s.Snapshot.Node.Name, attempt), false
	}
	return fmt.Errorf("other nodes were quicker in each of %d attempts", maxAttempts)
}

func (s *turn) choose(subnets []selector.Subnet, seed string, all []cluster.Block) (cluster.Block, bool) {
	taken := slices.Concat(CIDRs(all), s.Conf.PodSubnet, s.Conf.ServiceSubnet, s.Node.PodCIDRs)
	for _, e := range s.state.Entries {
		taken = append(taken, e.CIDR)
	}
	for _, subnet := range subnets {
		hasAddresses := func(block netip.Prefix) bool {
			return subnet.Allowed.OverlapsPrefix(block) && len(plan.BlockRange(s.Conf, subnet, block).Usable()) > 0
		}
		if cidr, ok := Choose(subnet, seed, taken, hasAddresses); ok {
			return cluster.Block{CIDR: cidr, Pool: subnet.Pool}, true
		}
	}
	return cluster.Block{}, false
}
