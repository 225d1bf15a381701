package usage

import (
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A nodeCounter counts one node.
type nodeCounter struct {
	*counter
	node      cluster.Node
	podCIDRs  []netip.Prefix
	pods      []*Pod
	occupancy alloc.Occupancy
	// matching are the pools that match the node, the highest priority first.
	matching []string
	shares   []*share
}

// A share is what one pool has on the node.
type share struct {
	Node
	pool      *tally
	addresses iprange.Set
	// reached says that a dry run has come to the pool.
	reached bool
}

func (c *counter) newNodeCounter(node cluster.Node, pods []*Pod) *nodeCounter {
	parsed, _ := node.Parse() // An unreadable podCIDR has no addresses.
	return &nodeCounter{counter: c, node: node, podCIDRs: parsed.PodCIDRs, pods: pods, occupancy: occupancyOf(pods)}
}

// countNode adds a node to the pools' tallies.
func (c *counter) countNode(node cluster.Node, pods []*Pod) {
	n := c.newNodeCounter(node, pods)
	c.run.HasRoom = roomBeside(n.occupancy)
	on := c.run.On(node)
	n.matching = on.Pools()
	if len(n.podCIDRs) > 0 {
		c.pool(selector.DefaultPool).MatchingNodes++
	}
	for _, b := range c.run.Blocks(node) {
		n.addBlock(b)
	}

	ordinary := on.Outcome(c.run.Ordinary())
	n.addOutcome(ordinary)
	for _, name := range n.matching {
		t := c.pool(name)
		if t.MatchingNodes++; n.needsDryRun(t) {
			n.tryPodsOf(t, on)
		}
	}
	if explained := n.finish(); explained {
		n.noteIfFull(on, ordinary)
	}
}

// needsDryRun avoids a dry run for every pool on every node. A pool that has
// nothing on the node can only offer a block. While it has free blocks, one dry
// run in the whole cluster is enough to show that.
func (n *nodeCounter) needsDryRun(t *tally) bool {
	if t.Retains {
		return false
	}
	if s := n.find(t); s != nil {
		return !s.reached
	}
	inPodCIDR := slices.ContainsFunc(t.subnets, func(p netip.Prefix) bool { return slices.ContainsFunc(n.podCIDRs, p.Overlaps) })
	return inPodCIDR || len(t.blockSubnets) > 0 && !t.grows || !t.gives && t.obstacle == ""
}

// tryPodsOf goes through the kinds of pod that a pool is for, until one gets to it.
func (n *nodeCounter) tryPodsOf(t *tally, on report.OnNode) {
	for _, pod := range plan.PodsOf(t.source.Spec, n.Conf.Name) {
		if pod == n.run.Ordinary() {
			return
		}
		if n.addOutcome(on.Outcome(pod)); n.find(t) != nil && n.find(t).reached {
			return
		}
	}
}

func (n *nodeCounter) find(t *tally) *share {
	if i := slices.IndexFunc(n.shares, func(s *share) bool { return s.pool == t }); i >= 0 {
		return n.shares[i]
	}
	return nil
}

func (n *nodeCounter) share(pool string) *share {
	s := n.find(n.pool(pool))
	if s == nil {
		s = &share{Node: Node{Name: n.node.Name, Families: Families{}}, pool: n.pool(pool)}
		n.shares = append(n.shares, s)
	}
	return s
}

func (s *share) add(ranges ...alloc.Range) {
	s.addresses = iprange.Of(slices.Concat(s.addresses, alloc.Want{Ranges: ranges}.Spans())...)
}

// addBlock counts a block even if its pool is disabled or outranked, so that
// the pool's total does not depend on who holds what.
func (n *nodeCounter) addBlock(b cluster.Block) {
	s := n.share(b.Pool)
	s.Subnets = append(s.Subnets, b.CIDR)
	s.Families.add(b.CIDR.Addr().Is4(), 0, 0)
	for _, subnet := range s.pool.blockSubnets {
		if plan.Within(b.CIDR, subnet.CIDR) {
			s.add(plan.BlockRange(n.Conf, plan.Avoiding(subnet, n.hosts.In(b.CIDR).WithoutGateway(b.Node, b.CIDR).Prefixes()), b.CIDR))
		}
	}
}

func (n *nodeCounter) addOutcome(o report.Outcome) {
	for _, step := range o.Plan.Steps {
		for _, pool := range step.Pools {
			if s := n.share(pool); !s.reached && !s.pool.Retains {
				s.reached = true
				n.addStep(s, step, o)
			}
		}
	}
}

// addStep adds one pool's part of a step.
func (n *nodeCounter) addStep(s *share, step plan.Step, o report.Outcome) {
	t, gives, obstacle := s.pool, false, ""
	for _, need := range step.Needs {
		need.Ranges = slices.DeleteFunc(slices.Clone(need.Ranges), func(r alloc.Range) bool { return r.Pool != t.Name })
		canClaim := slices.ContainsFunc(need.Claimable, func(c selector.Subnet) bool { return c.Pool == t.Name })
		ranOut := len(need.Ranges) > 0
		for _, x := range need.Obstacles {
			if x.Pool == t.Name {
				ranOut = ranOut || x.Kind == plan.Exhausted
				obstacle = x.String()
			}
		}
		s.add(need.Ranges...)
		s.Full = s.Full || ranOut && !canClaim && !n.run.HasRoom(need)
		gives = gives || ranOut || canClaim
	}
	if t.gives = t.gives || gives; t.obstacle == "" {
		t.obstacle = obstacle
	}
	if obstacle != "" && o.Pod == n.run.Ordinary() && o.Err != nil && !isFull(o) {
		t.obstacle, t.refused = obstacle, append(t.refused, n.node.Name)
	}
}

// finish gives each address to its pool, and adds the shares to the tallies.
// It reports whether every pod's main addresses are from a podCIDR or a block.
func (n *nodeCounter) finish() (explained bool) {
	explained = true
	counted := map[netip.Addr]bool{}
	for _, pod := range n.pods {
		for i, addr := range pod.Addresses {
			if b := n.blocks.find(addr); b != nil && b.Retained != nil {
				n.pool(b.Pool).seenOn(i < pod.Primary)
				continue // Its block has been counted.
			}
			s := n.shareOf(addr)
			if s == nil {
				explained = explained && i >= pod.Primary
				continue
			}
			t := s.pool
			t.seenOn(i < pod.Primary)
			if len(t.Holders) == 0 || t.Holders[len(t.Holders)-1].Pod != pod {
				t.Pods++
			}
			if t.Holders = append(t.Holders, Holder{Address: addr, Pod: pod}); !counted[addr] {
				counted[addr] = true
				s.count(addr.Is4(), 1, 0)
			}
		}
	}
	for _, r := range n.attached[n.node.Name] {
		n.share(r.Pool).Families.add(r.IP.Is4(), 1, 0)
	}
	delete(n.attached, n.node.Name)
	for _, s := range n.shares {
		for i, span := range s.addresses {
			s.count(span.From().Is4(), 0, n.occupancy.Usage(s.addresses[i:i+1]).Free)
		}
		for _, cidr := range n.podCIDRs {
			if s.addresses.Overlaps(iprange.OfPrefixes(cidr)[0]) {
				s.Subnets = append(s.Subnets, cidr)
			}
		}
		// The plan takes a disabled pool for a full one.
		s.Full = s.Full && (s.pool.source == nil || !s.pool.source.Spec.Disabled)
		if len(s.Families) > 0 || s.Full {
			s.pool.Nodes = append(s.pool.Nodes, s.Node)
		}
	}
	return explained
}

func (s *share) count(ipv4 bool, used, free uint64) {
	s.Families.add(ipv4, used, free)
	s.pool.Families.add(ipv4, used, free)
}

// shareOf returns the pool that an address on the node belongs to, or nil.
// In a podCIDR that is the highest that gives the address. One that no pool
// gives any more is left from a disabled pool, or from the default one.
func (n *nodeCounter) shareOf(addr netip.Addr) *share {
	if b := n.blocks.find(addr); b != nil {
		return n.share(b.Pool)
	}
	has := func(p netip.Prefix) bool { return p.Contains(addr) }
	if !slices.ContainsFunc(n.podCIDRs, has) {
		return nil
	}
	var best *share
	for _, s := range n.shares {
		if s.addresses.Overlaps(iprange.Single(addr)) && (best == nil || s.pool.Priority > best.pool.Priority) {
			best = s
		}
	}
	if best != nil {
		return best
	}
	for _, name := range n.matching {
		if t := n.pool(name); t.source.Spec.Disabled && slices.ContainsFunc(t.subnets, has) {
			return n.share(name)
		}
	}
	return n.share(selector.DefaultPool)
}
