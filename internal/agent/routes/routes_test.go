package routes

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

func node(name string, words ...string) *Node {
	n := &Node{Name: name, UID: "uid-" + name}
	for _, word := range words {
		if cidr, err := netip.ParsePrefix(word); err == nil {
			n.PodCIDRs = append(n.PodCIDRs, cidr)
		} else {
			n.Addresses = append(n.Addresses, netip.MustParseAddr(word))
		}
	}
	return n
}

func blockOf(cidr, node string, created int64) *cluster.BlockRecord {
	b := cluster.Block{Name: cidr, CIDR: netip.MustParsePrefix(cidr), Node: node, NodeUID: "uid-" + node, Pool: "video"}
	return &cluster.BlockRecord{Block: b, Created: time.Unix(created, 0)}
}

// retained returns an address of the pool db, which is detached if node is empty.
func retained(ip, node string, created int64) *cluster.BlockRecord {
	r := &cluster.Retained{IP: netip.MustParseAddr(ip), Attachment: v1alpha1.Attachment{Node: node}}
	b := cluster.Block{Name: ip, CIDR: r.CIDR(), Node: v1alpha1.NodeRetained, Pool: "db", Retained: r}
	return &cluster.BlockRecord{Block: b, Created: time.Unix(created, 0)}
}

var dbPool = selector.Pool{Name: "db", Spec: v1alpha1.IPPoolSpec{Retain: "1h", Subnets: []v1alpha1.Subnet{
	{CIDR: "10.50.0.0/16"}, {CIDR: "172.21.0.0/24", Gateway: "172.21.0.1"},
}}}

func routeTo(dst, via string) route {
	return route{netip.MustParsePrefix(dst), hop{Via: netip.MustParseAddr(via)}}
}

func TestWantedRoutesOnlyValidBlocks(t *testing.T) {
	earlierNode, podCIDR := blockOf("10.50.0.0/26", "b", 1), blockOf("10.0.2.0/24", "b", 1)
	earlierNode.NodeUID, podCIDR.PodCIDR = "gone", true
	poolless := blockOf("10.50.0.0/26", "b", 1)
	poolless.Pool = "deleted"
	toB := routeTo("10.50.0.0/26", "192.0.2.2")

	for name, c := range map[string]struct {
		blocks    []*cluster.BlockRecord
		have      table
		want      table
		complaint string
	}{
		"another node's":             {blocks: []*cluster.BlockRecord{blockOf("10.50.0.0/26", "b", 1)}, want: table{toB}},
		"its own":                    {blocks: []*cluster.BlockRecord{blockOf("10.50.0.0/26", "a", 1)}},
		"of no node":                 {blocks: []*cluster.BlockRecord{blockOf("10.50.0.0/26", "z", 1)}},
		"of an earlier Node":         {blocks: []*cluster.BlockRecord{earlierNode}, have: table{toB}},
		"that is a podCIDR":          {blocks: []*cluster.BlockRecord{podCIDR}},
		"of a flat segment":          {blocks: []*cluster.BlockRecord{blockOf("172.20.0.0/28", "b", 1)}},
		"outside its pool":           {blocks: []*cluster.BlockRecord{blockOf("11.0.0.0/26", "b", 1)}, complaint: "has no subnet"},
		"of a deleted pool":          {blocks: []*cluster.BlockRecord{poolless}, complaint: "disabled: true and whenFull: NextPriority"},
		"wider than its pool":        {blocks: []*cluster.BlockRecord{blockOf("192.0.0.0/16", "b", 1)}, complaint: "has no subnet"},
		"over a podCIDR":             {blocks: []*cluster.BlockRecord{blockOf("10.0.1.64/26", "b", 1)}, complaint: "overlaps 10.0.1.0/24"},
		"over a node":                {blocks: []*cluster.BlockRecord{blockOf("192.0.2.0/26", "b", 1)}, complaint: "overlaps 192.0.2.1/32"},
		"in the service subnet":      {blocks: []*cluster.BlockRecord{blockOf("10.96.0.0/26", "b", 1)}, complaint: "service subnet"},
		"without a next hop":         {blocks: []*cluster.BlockRecord{blockOf("fd00:50::/64", "b", 1)}, complaint: "no InternalIP"},
		"attached elsewhere":         {blocks: []*cluster.BlockRecord{retained("10.50.0.9", "b", 1)}, want: table{routeTo("10.50.0.9/32", "192.0.2.2")}},
		"attached here":              {blocks: []*cluster.BlockRecord{retained("10.50.0.9", "a", 1)}, have: table{routeTo("10.50.0.9/32", "192.0.2.2")}},
		"detached":                   {blocks: []*cluster.BlockRecord{retained("10.50.0.9", "", 1)}, have: table{routeTo("10.50.0.9/32", "192.0.2.2")}},
		"attached on a flat segment": {blocks: []*cluster.BlockRecord{retained("172.21.0.9", "b", 1)}},
		"attached outside its pool":  {blocks: []*cluster.BlockRecord{retained("11.0.0.9", "b", 1)}, complaint: "has no subnet"},
		"attached inside an earlier block": {
			blocks: []*cluster.BlockRecord{blockOf("10.50.0.0/26", "b", 1), retained("10.50.0.9", "c", 2)}, want: table{toB}, complaint: "overlaps 10.50.0.0/26",
		},
		"whose pool has gone": {
			blocks: []*cluster.BlockRecord{blockOf("11.0.0.0/26", "b", 1)},
			have:   table{routeTo("11.0.0.0/26", "192.0.2.2")},
			want:   table{routeTo("11.0.0.0/26", "192.0.2.2")},
		},
		"with a later rival": {
			blocks: []*cluster.BlockRecord{blockOf("10.50.0.0/27", "c", 2), blockOf("10.50.0.0/26", "b", 1)}, want: table{toB}, complaint: `node "c": it overlaps`,
		},
		"inside this node's": {
			blocks: []*cluster.BlockRecord{blockOf("10.50.0.0/24", "a", 1), blockOf("10.50.0.64/26", "b", 2)}, complaint: "overlaps 10.50.0.0/24",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, out := Cluster{
				Self:          "a",
				RoutePodCIDRs: true,
				Nodes:         []*Node{node("a", "192.0.2.1", "10.0.1.0/24"), node("b", "192.0.2.2", "10.0.2.0/24"), node("c", "192.0.2.3")},
				Blocks:        c.blocks,
				Reserved:      []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")},
				Subnets: SubnetsInUse([]selector.Pool{dbPool, {Name: "video", Spec: v1alpha1.IPPoolSpec{Subnets: []v1alpha1.Subnet{
					{CIDR: "10.0.0.0/8", NodeMaskSize: 26},
					{CIDR: "192.0.2.0/24", NodeMaskSize: 26},
					{CIDR: "11.0.0.0/24"},
					{CIDR: "172.20.0.0/24", NodeMaskSize: 28, Gateway: "172.20.0.1"},
					{CIDR: "fd00:50::/56", NodeMaskSize: 64},
				}}}}, c.blocks, nil),
			}.wantedRoutes(tables{own: c.have})
			want := append(table{routeTo("10.0.2.0/24", "192.0.2.2")}, c.want...)
			if want.sort(); !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			if err := errors.Join(out.Complaints...); (err == nil) != (c.complaint == "") || !strings.Contains(fmt.Sprint(err), c.complaint) {
				t.Errorf("complaints: %v, want %q", err, c.complaint)
			}
		})
	}
}

func TestBlockGoesTheWayOfItsNodesPodCIDR(t *testing.T) {
	const podCIDR, block = "10.0.2.0/24", "10.50.0.0/26"
	tunnel := hop{Via: netip.MustParseAddr("10.0.2.0"), Link: 7, OnLink: true}
	through := func(dst string, h hop) table { return table{{netip.MustParsePrefix(dst), h}} }
	direct := table{routeTo(podCIDR, "192.0.2.2"), routeTo(block, "192.0.2.2")}

	for name, c := range map[string]struct {
		routePodCIDRs, noPodCIDR bool
		have                     tables
		want                     table
		missing, leftToRouter    int
	}{
		"a tunnel":                    {have: tables{foreign: through(podCIDR, tunnel)}, want: through(block, tunnel)},
		"a tunnel, with --routes":     {routePodCIDRs: true, have: tables{foreign: through(podCIDR, tunnel)}, want: through(block, tunnel)},
		"--routes":                    {routePodCIDRs: true, want: direct},
		"a route from --routes":       {have: tables{own: direct[:1]}, want: direct},
		"no podCIDR":                  {noPodCIDR: true, want: direct[1:]},
		"only a default route":        {have: tables{foreign: through("0.0.0.0/0", tunnel)}, leftToRouter: 1},
		"a route that cannot be used": {have: tables{foreign: through(podCIDR, hop{})}, leftToRouter: 1},
		"someone else's route":        {have: tables{foreign: direct}},
		"a gateway left on a bridge":  {have: tables{foreign: direct[:1], connected: through(block, hop{Link: 3})}, missing: 1},
	} {
		b := node("b", "192.0.2.2", podCIDR)
		if c.noPodCIDR {
			b.PodCIDRs = nil
		}
		got, out := Cluster{
			Self: "a", RoutePodCIDRs: c.routePodCIDRs, Nodes: []*Node{b}, Blocks: []*cluster.BlockRecord{blockOf(block, "b", 1)},
			Subnets: []Subnet{{Pool: "video", CIDR: netip.MustParsePrefix("10.50.0.0/16"), Blocks: true}},
		}.wantedRoutes(c.have)
		if !slices.Equal(got, c.want) || len(out.Complaints) != c.missing || len(out.LeftToRouter) != c.leftToRouter {
			t.Errorf("%s: got %v, %v and %v; want %v", name, got, out.Complaints, out.LeftToRouter, c.want)
		}
	}
}

func TestSubnetIsInUseForAsLongAsItHasABlock(t *testing.T) {
	pools := []selector.Pool{{Name: "video", Spec: v1alpha1.IPPoolSpec{Subnets: []v1alpha1.Subnet{
		{CIDR: "10.50.0.0/16", NodeMaskSize: 26}, {CIDR: "10.60.0.0/16", NodeMaskSize: 26},
	}}}}
	blocks := []*cluster.BlockRecord{blockOf("10.50.0.0/26", "b", 1)}
	var subnets []Subnet
	for _, step := range []struct {
		name   string
		pools  []selector.Pool
		blocks []*cluster.BlockRecord
		want   int
	}{
		{"a pool alone", pools, nil, 0},
		{"a block", pools, blocks, 1},
		{"the same again", pools, blocks, 1},
		{"the pool is deleted", nil, blocks, 1},
		{"the block is returned", nil, nil, 0},
	} {
		subnets = SubnetsInUse(step.pools, step.blocks, subnets)
		if work := (Cluster{Blocks: step.blocks, Subnets: subnets}).NeedsWork(); len(subnets) != step.want || work != (step.want > 0) {
			t.Fatalf("%s: got %v and work %v, want %d subnets", step.name, subnets, work, step.want)
		}
	}
}

func TestSubnetThatSpansNodesIsAbandonedWithItsPoolAndItsLastAddress(t *testing.T) {
	pools, kept := []selector.Pool{dbPool}, []*cluster.BlockRecord{retained("10.50.0.9", "", 1)}
	var earlier []Subnet
	for _, step := range []struct {
		name             string
		pools            []selector.Pool
		blocks           []*cluster.BlockRecord
		inUse, abandoned int
	}{
		{"a pool alone", pools, nil, 0, 0},
		{"an address", pools, kept, 1, 0},
		{"it expires", pools, nil, 1, 0},
		{"the pool is deleted", nil, kept, 1, 0},
		{"the address is deleted", nil, nil, 0, 1},
	} {
		c := Cluster{Blocks: step.blocks, Subnets: SubnetsInUse(step.pools, step.blocks, earlier)}
		if abandoned := c.AbandonedSince(earlier); len(c.Subnets) != step.inUse || len(abandoned) != step.abandoned {
			t.Fatalf("%s: %v are in use and %v abandoned", step.name, c.Subnets, abandoned)
		}
		earlier = c.Subnets
	}
}

func TestDisjointAgreesWithASearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var fast disjoint
		var slow []netip.Prefix
		for range 30 {
			p := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(random.Uint32())}), 26+random.IntN(7)).Masked()
			want := !slices.ContainsFunc(slow, p.Overlaps)
			if _, got := fast.add(p); got != want {
				t.Fatalf("adding %s to %s gave %v", p, slow, got)
			}
			if want {
				slow = append(slow, p)
			}
		}
	}
}
