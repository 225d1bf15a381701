package block

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

const (
	// sampleSize is how many blocks one request asks about. If a tenth of a subnet
	// is free, wherever that lies, one sample in 10,000 has none of it.
	sampleSize = 96
	// neighbours is how many blocks of a sample lie side by side. The rest are scattered.
	neighbours = 8
	// maxChecks is how many of a sample may turn out to overlap blocks of other
	// sizes before it is cheaper to read the whole subnet.
	maxChecks = 12
	// blindAttempts is how many single addresses are proposed without a look for other
	// blocks round them. In a subnet that is filling up, losing a race is the usual cause
	// of another attempt, and each request that it takes makes the next loss likelier.
	blindAttempts = 4
)

// ErrNoBlock reports that every block of the subnets is taken or excluded.
var ErrNoBlock = errors.New("no block is free")

// A Search finds blocks that look free, for one claim. It asks the API server about
// a sample of each subnet, and reads a whole subnet only if the sample is taken.
type Search struct {
	Client *kube.Client
	// Subnets are tried in order. One without a NodeMaskSize gives single addresses.
	Subnets []selector.Subnet
	// Seed says where to start. See [Choose].
	Seed string
	// Avoid has the addresses that are in use as something else.
	Avoid []netip.Prefix
	// Suits says whether a block of a subnet would do.
	Suits func(selector.Subnet, netip.Prefix) bool

	// taken has the blocks that were seen, and those that Next has returned.
	taken         []netip.Prefix
	hasUnlabelled bool
	attempt       int
}

// Next returns the CIDR and pool of a block to claim. If that claim loses, call
// it again. It returns [ErrNoBlock] only if consistent lists show no free block.
//
// The first few attempts at a single address take one request each, and do not see larger
// or unlabelled blocks. Those are rare in such a subnet, and the claim's proof sees them.
func (s *Search) Next(ctx context.Context) (cluster.Block, error) {
	b, err := s.first(ctx, s.probe)
	if errors.Is(err, ErrNoBlock) {
		// The cache may be behind, or have shown claims that were given up since.
		s.taken, s.hasUnlabelled = nil, false
		b, err = s.first(ctx, func(ctx context.Context, subnet selector.Subnet) (netip.Prefix, error) {
			return s.scan(ctx, subnet, kube.Consistent)
		})
	}
	if err == nil {
		s.taken = append(s.taken, b.CIDR)
		s.attempt++
	}
	return b, err
}

// looksFull reports whether the API server's cache shows no free block.
func (s *Search) looksFull(ctx context.Context) (bool, error) {
	_, err := s.first(ctx, s.probe)
	if errors.Is(err, ErrNoBlock) {
		return true, nil
	}
	return false, err
}

// first returns a block of the first subnet for which find gives a valid prefix.
func (s *Search) first(ctx context.Context, find func(context.Context, selector.Subnet) (netip.Prefix, error)) (cluster.Block, error) {
	for _, subnet := range s.Subnets {
		subnet.NodeMaskSize = cmp.Or(subnet.NodeMaskSize, subnet.CIDR.Addr().BitLen())
		if cidr, err := find(ctx, subnet); cidr.IsValid() || err != nil {
			return cluster.Block{CIDR: cidr, Pool: subnet.Pool}, err
		}
	}
	return cluster.Block{}, ErrNoBlock
}

// probe looks for a free block in the API server's cache.
func (s *Search) probe(ctx context.Context, subnet selector.Subnet) (netip.Prefix, error) {
	sample := s.sample(subnet)
	if len(sample) == 0 {
		return netip.Prefix{}, nil
	}
	if err := s.learn(s.Client.CIDRsAmong(ctx, sample)); err != nil {
		return netip.Prefix{}, err
	}
	checks := 0
	for _, cidr := range sample {
		if s.isTaken(cidr) {
			continue
		}
		if cidr.IsSingleIP() && s.attempt < blindAttempts {
			return cidr, nil
		}
		if err := s.read(ctx, cidr, kube.Cached); err != nil {
			return netip.Prefix{}, err
		}
		if !s.isTaken(cidr) {
			return cidr, nil
		}
		if checks++; checks == maxChecks {
			break
		}
	}
	if _, ok := s.choose(subnet, 0, nil); !ok {
		return netip.Prefix{}, nil
	}
	return s.scan(ctx, subnet, kube.Cached)
}

// scan reads all that overlaps a subnet, and so finds its last free block.
func (s *Search) scan(ctx context.Context, subnet selector.Subnet, consistency kube.Consistency) (netip.Prefix, error) {
	if err := s.read(ctx, subnet.CIDR, consistency); err != nil {
		return netip.Prefix{}, err
	}
	if cidr, ok := s.choose(subnet, 0, nil); ok {
		return cidr, nil
	}
	return netip.Prefix{}, nil
}

// sample returns blocks that are not known to be taken, best first.
func (s *Search) sample(subnet selector.Subnet) (sample []netip.Prefix) {
	for i := range sampleSize {
		cidr, ok := s.choose(subnet, max(0, i+1-neighbours), sample)
		if !ok {
			break
		}
		sample = append(sample, cidr)
	}
	return sample
}

// choose starts at another place for each draw. It does so for each attempt too,
// or two claimants that both gave way would meet again at the next block.
func (s *Search) choose(subnet selector.Subnet, draw int, except []netip.Prefix) (netip.Prefix, bool) {
	seed := s.Seed
	if s.attempt > 0 || draw > 0 {
		seed = fmt.Sprintf("%s/%d/%d", s.Seed, s.attempt, draw)
	}
	return Choose(subnet, seed, slices.Concat(s.Avoid, s.taken, except), func(cidr netip.Prefix) bool { return s.Suits(subnet, cidr) })
}

// read learns of every block that overlaps cidr.
func (s *Search) read(ctx context.Context, cidr netip.Prefix, consistency kube.Consistency) error {
	if !s.hasUnlabelled {
		if err := s.learn(s.Client.UnlabelledCIDRs(ctx, consistency)); err != nil {
			return err
		}
		s.hasUnlabelled = true
	}
	return s.learn(s.Client.CIDRsAround(ctx, cidr, consistency))
}

func (s *Search) learn(taken []netip.Prefix, err error) error {
	s.taken = append(s.taken, taken...)
	return err
}

func (s *Search) isTaken(cidr netip.Prefix) bool { return slices.ContainsFunc(s.taken, cidr.Overlaps) }
