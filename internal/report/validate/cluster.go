package validate

import (
	"cmp"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/kube/clusterconfig"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
)

// checkCluster makes a dry run of an ADD for every kind of pod on every node.
func (c *checker) checkCluster(objects cluster.Objects, discovered clusterconfig.Live) {
	c.Checked.Nodes, c.Checked.Pools, c.Checked.Blocks = len(objects.Nodes), len(objects.Pools), len(objects.Blocks)
	slices.SortFunc(objects.Nodes, func(a, b cluster.Node) int { return cmp.Compare(a.Name, b.Name) })
	conf := c.conf
	if conf == nil {
		var found finding.List
		conf, found = report.AssumedFrom(discovered, objects, "")
		c.Findings = append(c.Findings, found...)
	}
	run := report.NewDryRun(conf, objects, nil)
	run.Attached = c.attached
	uses, demand, needsBlocks, routed := poolUses{}, report.Demand{}, false, false
	podCIDRsInUse := !c.noPodCIDRs && slices.ContainsFunc(objects.Nodes, func(n cluster.Node) bool { return len(n.PodCIDRs) > 0 })
	for _, node := range objects.Nodes {
		for i, outcome := range run.Outcomes(node) {
			unknowable := c.injected && len(node.PodCIDRs) == 0 && outcome.DependsOnPodCIDR()
			uses.add(outcome, unknowable)
			demand.Add(outcome)
			needsBlocks = needsBlocks || outcome.NeedsRoutedBlock()
			routed = routed || outcome.UsesRoutedBlocks()
			if unknowable {
				c.Findings.Add(finding.Note, finding.Unchecked, "", "nodes without a podCIDR get their ranges at run time, which only they know; run status on them")
				continue
			}
			c.judge(run, node, outcome, i == 0, podCIDRsInUse)
		}
		c.checkPodCIDRs(node)
	}
	c.Findings = append(c.Findings, run.Shortages(demand)...)
	if needsBlocks && c.conf == nil {
		c.Findings = append(c.Findings, report.Unconfigured())
	}
	if routed {
		c.noteRouting()
	}
	c.checkPools(run, objects, uses)
	c.checkOverlaps(objects)
	c.checkBlocks(objects)
	c.checkInUse(objects)
	for _, overlap := range run.Overlaps() {
		c.Findings.Add(finding.Warning, finding.PoolOverlap, "pool/"+overlap.InnerPool, "%s", overlap)
	}
}

func (c *checker) judge(run *report.DryRun, node cluster.Node, outcome report.Outcome, ordinary, podCIDRsInUse bool) {
	found := run.Health(node, outcome)
	switch {
	case len(node.PodCIDRs) > 0 || !ordinary:
	case outcome.AwaitsPodCIDR():
		found[0].Check = finding.PodCIDRMissing
	case podCIDRsInUse:
		found.Add(finding.Warning, finding.PodCIDRMissing, "node/"+node.Name, "it has no podCIDR, while other nodes do; check that whatever assigns them has subnets left")
	}
	c.Findings = append(c.Findings, found...)
}

func (c *checker) checkPodCIDRs(node cluster.Node) {
	parsed, _ := node.Parse() // The dry run has reported an unreadable podCIDR.
	for _, cidr := range parsed.PodCIDRs {
		// With ipam.podSubnet set, the dry run has reported this too.
		if len(c.podSubnet) > 0 && !plan.Within(cidr, c.podSubnet...) && (c.conf == nil || len(c.conf.PodSubnet) == 0) {
			c.Findings.Add(finding.Warning, finding.PodCIDROutside, "node/"+node.Name,
				"its podCIDR %s is outside the pod subnet %s; drain and delete the Node so that it gets a new one", cidr, finding.Join(c.podSubnet))
		}
		c.warnOfServices("node/"+node.Name, "its podCIDR", cidr, c.serviceSubnet, "drain and delete the Node so that it gets a new one")
	}
}
