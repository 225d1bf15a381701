package controller

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

func newNode(name string, podCIDRs ...string) cluster.Node {
	return cluster.Node{Name: name, UID: name + "-uid", PodCIDRs: podCIDRs}
}

// tentative returns a claim for node a.
func tentative(cidr string) cluster.BlockRecord {
	return cluster.BlockRecord{Block: claimOn(newNode("a"), netip.MustParsePrefix(cidr), "p")}
}

func confirmed(cidr string) cluster.BlockRecord {
	b := tentative(cidr)
	b.Confirmed = true
	return b
}

func extra(node, cidr string) cluster.BlockRecord {
	b := tentative(cidr)
	b.Node, b.NodeUID, b.PodCIDR = node, newNode(node).UID, false
	return b
}

func poolWith(subnets ...v1alpha1.Subnet) selector.Pool {
	return selector.Pool{Name: "p", Spec: v1alpha1.IPPoolSpec{Subnets: subnets}}
}

// summary lists the changes, with a semicolon between them.
func summary(todo changes) string {
	var items []string
	for _, o := range todo.offers {
		items = append(items, fmt.Sprint("offer ", o.node.Name, " ", block.CIDRs(o.claims)))
	}
	for _, b := range todo.unrecorded {
		items = append(items, "record "+b.CIDR.String())
	}
	for _, b := range todo.unwanted {
		items = append(items, "delete "+b.CIDR.String())
	}
	for _, b := range todo.orphans {
		items = append(items, "orphan "+b.CIDR.String())
	}
	for _, w := range todo.warnings {
		items = append(items, w.reason+" "+w.node.Name)
	}
	return strings.Join(items, "; ")
}

func TestPlanChanges(t *testing.T) {
	const low, high, v6 = "10.0.0.0/25", "10.0.0.128/25", "fd00::/64"
	pools := selector.Compile([]selector.Pool{poolWith(
		v1alpha1.Subnet{CIDR: "10.0.0.0/24", NodeMaskSize: 25}, v1alpha1.Subnet{CIDR: v6, NodeMaskSize: 64})}, selector.Options{})
	waiting := []cluster.Node{newNode("a")}
	inherited := confirmed(low)
	inherited.NodeUID = "earlier"
	deleting := confirmed(low)
	deleting.Deleting = true

	for name, tc := range map[string]struct {
		nodes  []cluster.Node
		blocks []cluster.BlockRecord
		want   string
	}{
		"all done":                     {[]cluster.Node{newNode("a", low)}, []cluster.BlockRecord{confirmed(low)}, ""},
		"a begun claim goes on":        {waiting, []cluster.BlockRecord{tentative(low)}, "offer a [10.0.0.0/25 fd00::/64]"},
		"whichever it is":              {waiting, []cluster.BlockRecord{tentative(high)}, "offer a [10.0.0.128/25 fd00::/64]"},
		"a second claim is given up":   {waiting, []cluster.BlockRecord{tentative(low), tentative(high)}, "offer a [10.0.0.0/25 fd00::/64]; delete 10.0.0.128/25"},
		"unless it is confirmed":       {waiting, []cluster.BlockRecord{confirmed(low), confirmed(high)}, "offer a [10.0.0.0/25 fd00::/64]"},
		"until the Node has the other": {[]cluster.Node{newNode("a", low)}, []cluster.BlockRecord{confirmed(low), confirmed(high)}, "delete 10.0.0.128/25"},
		"a rival wins":                 {waiting, []cluster.BlockRecord{tentative(low), extra("b", "10.0.0.0/28")}, "offer a [10.0.0.128/25 fd00::/64]; delete 10.0.0.0/25"},
		"a podCIDR wins":               {[]cluster.Node{newNode("a"), newNode("b", "10.0.0.0/26")}, []cluster.BlockRecord{tentative(low)}, "offer a [10.0.0.128/25 fd00::/64]; record 10.0.0.0/26; delete 10.0.0.0/25"},
		"half of dual stack goes back": {waiting, []cluster.BlockRecord{tentative(low), extra("b", v6)}, "delete 10.0.0.0/25; PodCIDRNotAssigned a"},
		"one block serves one Node":    {[]cluster.Node{newNode("a"), newNode("b")}, []cluster.BlockRecord{extra("c", low)}, "offer a [10.0.0.128/25 fd00::/64]; PodCIDRNotAssigned b"},
		"a deleted Node":               {nil, []cluster.BlockRecord{confirmed(low), extra("a", high)}, "orphan 10.0.0.0/25"},
		"an earlier Node":              {waiting, []cluster.BlockRecord{inherited}, "offer a [10.0.0.128/25 fd00::/64]; orphan 10.0.0.0/25"},
		"a block that is deleted":      {waiting, []cluster.BlockRecord{deleting}, "offer a [10.0.0.128/25 fd00::/64]"},
		"a podCIDR given twice":        {[]cluster.Node{newNode("a", low), newNode("b", low)}, []cluster.BlockRecord{confirmed(low)}, "PodCIDROverlap b"},
	} {
		v, err := newView(tc.nodes, tc.blocks)
		if err != nil {
			t.Fatal(err)
		}
		if got := summary(planChanges(v, pools, nil, nil)); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tc.want)
		}
	}
}

// chooseAfter chooses between a pool of one block, once edited, and one of a lower priority.
func chooseAfter(edit func(*v1alpha1.IPPoolSpec)) ([]cluster.Block, error) {
	pool := poolWith(v1alpha1.Subnet{CIDR: "10.0.0.0/24", NodeMaskSize: 24})
	edit(&pool.Spec)
	lower := selector.Pool{Name: "lower", Spec: v1alpha1.IPPoolSpec{Priority: -1, Subnets: []v1alpha1.Subnet{{CIDR: "10.9.0.0/24", NodeMaskSize: 24}}}}
	return newChooser(selector.Compile([]selector.Pool{pool, lower}, selector.Options{}), view{}, nil, nil).choose(newNode("a"))
}

func TestChooseFollowsPriority(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*v1alpha1.IPPoolSpec)
		want string
	}{
		"the higher wins":     {func(*v1alpha1.IPPoolSpec) {}, "10.0.0.0/24"},
		"it falls back":       {func(p *v1alpha1.IPPoolSpec) { p.Disabled, p.WhenFull = true, v1alpha1.WhenFullNextPriority }, "10.9.0.0/24"},
		"it is for a network": {func(p *v1alpha1.IPPoolSpec) { p.Networks = []string{"storage"} }, "10.9.0.0/24"},
	} {
		if claims, err := chooseAfter(c.edit); err != nil || len(claims) != 1 || claims[0].CIDR.String() != c.want {
			t.Errorf("%s: got %v, %v, want %s", name, block.CIDRs(claims), err, c.want)
		}
	}
}

func TestChooseSaysWhyItHasNoPodCIDR(t *testing.T) {
	for want, edit := range map[string]func(*v1alpha1.IPPoolSpec){
		"in a disabled pool":  func(p *v1alpha1.IPPoolSpec) { p.Disabled = true },
		"spec.nodeSelector":   func(p *v1alpha1.IPPoolSpec) { p.NodeSelector = "a in b" },
		"has no nodeMaskSize": func(p *v1alpha1.IPPoolSpec) { p.Subnets[0].NodeMaskSize = 0 },
		"has a gateway":       func(p *v1alpha1.IPPoolSpec) { p.Subnets[0].Gateway = "10.0.0.254" },
		"for the node's zone": func(p *v1alpha1.IPPoolSpec) { p.Subnets[0].Zone = "far" },
		"no free /24 block":   func(p *v1alpha1.IPPoolSpec) { p.Subnets[0].Exclude = []string{"10.0.0.2-10.0.0.254"} },
		`none of 64 subnets has one; 10.0.0.0/24 of pool "p" has no nodeMaskSize`: func(p *v1alpha1.IPPoolSpec) {
			p.Subnets = nil
			for i := range 64 {
				p.Subnets = append(p.Subnets, v1alpha1.Subnet{CIDR: fmt.Sprintf("10.0.%d.0/24", i)})
			}
		},
		`10.0.0.0/24 of pool "p" has no free /24 block`: func(p *v1alpha1.IPPoolSpec) {
			p.Subnets[0].Exclude = []string{"10.0.0.2-10.0.0.254"}
			p.Subnets = append([]v1alpha1.Subnet{{CIDR: "10.1.0.0/24"}}, p.Subnets...)
		},
	} {
		if claims, err := chooseAfter(edit); len(claims) > 0 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, %v, want only an error with %q", block.CIDRs(claims), err, want)
		} else if message := noPodCIDR(newNode("a"), err).message; len(message) >= 240 {
			t.Errorf("the Event is too long: %s", message)
		}
	}
}
