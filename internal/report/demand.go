package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// Demand counts the nodes that must claim a block before their next pod can
// start. Each of them may see a free block, although there are too few for all.
type Demand map[string]queue

// A queue is the nodes that would claim from the same subnets.
type queue struct {
	subnets []selector.Subnet
	nodes   map[string]bool
}

// Add counts the node of an outcome, if it has nothing else to fall back on.
func (d Demand) Add(o Outcome) {
	if len(o.Serving) != 1 {
		return
	}
	for _, need := range o.Serving[0].Needs {
		if len(need.Ranges)+len(need.Retained) > 0 {
			continue
		}
		var cidrs []string
		for _, s := range need.Claimable {
			cidrs = append(cidrs, s.CIDR.String())
		}
		key := strings.Join(cidrs, ", ")
		if d[key].nodes == nil {
			d[key] = queue{need.Claimable, map[string]bool{}}
		}
		d[key].nodes[o.Node] = true
	}
}

// Shortages returns the subnets that have fewer free blocks than nodes want.
func (d *DryRun) Shortages(demand Demand) finding.List {
	var found finding.List
	for _, cidrs := range slices.Sorted(maps.Keys(demand)) {
		q := demand[cidrs]
		var free uint64
		for _, s := range q.subnets {
			free += d.FreeBlocks(s)
		}
		if wanted := uint64(len(q.nodes)); wanted > free {
			found.Add(finding.Error, finding.BlockShortage, "pool/"+q.subnets[0].Pool,
				"%d nodes need a block of %s, where there is room for %d, so %d will get no address; add a subnet or raise nodeMaskSize",
				wanted, cidrs, free, wanted-free)
		}
	}
	return found
}
