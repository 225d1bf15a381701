// Package plan turns a selection of pools into the address ranges that an ADD
// tries, and into the reasons why it has no others. It does no I/O, so the
// plugin and the CLI cannot disagree.
package plan

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A Planner is a network's configuration and a cluster's pools.
type Planner struct {
	conf     *netconf.Config
	pools    []selector.Pool
	set      *selector.Set
	spanning []netip.Prefix // see Plan
	// groups is lazy, as only a node that holds blocks needs it.
	groups func() namespaceGroups
	// gateways is lazy, as only a flat or retained subnet needs it.
	gateways func() iprange.Set
}

// NewPlanner compiles pools once for any number of nodes.
func NewPlanner(conf *netconf.Config, pools []selector.Pool) *Planner {
	set := selector.Compile(pools, selector.Options{RelaxSizeRules: conf.RelaxSizeRules})
	return &Planner{
		conf:     conf,
		pools:    pools,
		set:      set,
		spanning: spanningSubnets(pools),
		groups:   sync.OnceValue(func() namespaceGroups { return groupNamespaces(pools) }),
		gateways: sync.OnceValue(func() iprange.Set { return gatewaysOf(set) }),
	}
}

// OnNetwork returns the planner of another network, without compiling the pools
// again. The two networks must agree on ipam.podSubnetRules.
func (p *Planner) OnNetwork(conf *netconf.Config) *Planner {
	other := *p
	other.conf = conf
	return &other
}

// Problems returns what is wrong with the pools.
func (p *Planner) Problems() []selector.Problem { return p.set.Problems() }

// Overlaps returns the pools that seem to overlap by mistake.
func (p *Planner) Overlaps() []selector.Overlap { return p.set.Overlaps() }

// Match finds the pools that match a node. The result holds on every network.
func (p *Planner) Match(node cluster.Node) *selector.Match { return p.set.Match(node.Labels) }

// Matches reports whether any pool's selector matches a node, or might.
func (p *Planner) Matches(node cluster.Node) bool { return len(p.Match(node).Pools()) > 0 }

// A Node is a Planner applied to a node whose podCIDRs are valid.
type Node struct {
	selector.Node
	// Warnings are the pod subnet rules that are broken to no harm.
	Warnings []string

	planner *Planner
	match   *selector.Match
	// podRanges are the podCIDRs, or the configured ranges that stand in for them.
	podRanges []netconf.Range
}

// An InvalidError reports a node, pool or pod subnet that breaks the rules. Of
// several problems it has the first.
type InvalidError struct {
	Node    string
	Problem string
}

func (e *InvalidError) Error() string { return e.Reason().String() }

// Reason returns the parts of the error's message.
func (e *InvalidError) Reason() Reason {
	return Reason{Node: e.Node, OfNode: true, Cause: "gets no address: " + e.Problem}
}

// Node checks a node against the pod subnet rules. Its error is an [*InvalidError].
func (p *Planner) Node(node cluster.Node) (*Node, error) {
	return p.MatchedNode(node, p.Match(node))
}

// MatchedNode is [Planner.Node] for a caller that has the node's [Planner.Match].
func (p *Planner) MatchedNode(node cluster.Node, match *selector.Match) (*Node, error) {
	parsed, err := node.Parse()
	if err != nil {
		return nil, &InvalidError{Node: node.Name, Problem: err.Error()}
	}
	n := &Node{Node: parsed, planner: p, match: match, podRanges: slices.Concat(p.conf.RangeSets...)}
	if len(n.podRanges) == 0 {
		for _, cidr := range parsed.PodCIDRs {
			n.podRanges = append(n.podRanges, netconf.WholeSubnet(cidr))
		}
	}
	n.PodCIDRs = nil
	for _, r := range n.podRanges {
		if !slices.Contains(n.PodCIDRs, r.Subnet) {
			n.PodCIDRs = append(n.PodCIDRs, r.Subnet)
		}
	}
	if problem := n.checkPodSubnet(); problem != "" {
		return nil, &InvalidError{Node: node.Name, Problem: problem}
	}
	return n, nil
}

// checkPodSubnet notes the warnings, and returns the first problem or "".
func (n *Node) checkPodSubnet() string {
	conf := n.planner.conf
	for _, subnet := range conf.PodSubnet {
		nodeMask := subnet.Bits() // Without a podCIDR, only the subnet itself can be judged.
		if i := slices.IndexFunc(n.PodCIDRs, sameFamily(subnet)); i >= 0 {
			nodeMask = n.PodCIDRs[i].Bits()
		}
		for _, f := range podsubnet.CheckPrefix(subnet, nodeMask) {
			switch text := "ipam.podSubnet: " + f.Message; {
			case f.Warning || f.Rule.IsSize() && conf.RelaxSizeRules:
				n.Warnings = append(n.Warnings, text)
			case f.Rule.IsSize():
				return text + `, or set ipam.podSubnetRules to "warn"`
			default:
				return text
			}
		}
	}
	for _, cidr := range n.PodCIDRs {
		if len(conf.PodSubnet) > 0 && !Within(cidr, conf.PodSubnet...) {
			return fmt.Sprintf("its podCIDR %s is outside ipam.podSubnet %s; set that to the cluster's pod subnet", cidr, conf.PodSubnet)
		}
	}
	return ""
}

// Uses reports whether some pod on the node, in any namespace, with any labels
// and on any network, could be given an address from a block.
func (n *Node) Uses(b cluster.Block) (selector.Subnet, bool) {
	i := slices.IndexFunc(n.planner.pools, func(p selector.Pool) bool { return p.Name == b.Pool })
	if i < 0 {
		return selector.Subnet{}, false
	}
	for _, pod := range n.planner.groups().podsOf(n.planner.pools[i].Spec, "") {
		for _, tier := range n.match.Tiers(n.PodCIDRs, pod) {
			if j := slices.IndexFunc(tier.Subnets, func(s selector.Subnet) bool { return owns(s, b) }); j >= 0 {
				return tier.Subnets[j], true
			}
		}
	}
	return selector.Subnet{}, false
}

func owns(s selector.Subnet, b cluster.Block) bool {
	return s.Dropped == "" && s.NodeMaskSize != 0 && s.Pool == b.Pool && Within(b.CIDR, s.CIDR)
}

// Within reports whether one of outers has all of inner.
func Within(inner netip.Prefix, outers ...netip.Prefix) bool {
	return slices.ContainsFunc(outers, func(outer netip.Prefix) bool {
		return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
	})
}

func sameFamily(a netip.Prefix) func(netip.Prefix) bool {
	return func(b netip.Prefix) bool { return a.Addr().Is4() == b.Addr().Is4() }
}
