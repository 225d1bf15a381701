package validate

import (
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// checkRetainedSubnet compares a subnet of a pool with retain with the nodes' settings.
func (c *checker) checkRetainedSubnet(pool selector.Pool, cidr netip.Prefix) {
	switch subject := "pool/" + pool.Name; {
	case c.conf != nil && c.conf.Manifests != "":
		c.Findings.Add(finding.Error, finding.PoolUnusable, subject,
			"retain needs the API server, but network %q reads ipam.manifests; set ipam.kubeconfig instead, or use a pool without retain", c.conf.Name)
	case plan.Within(cidr, c.podSubnet...):
		c.Findings.Add(finding.Error, finding.PoolUnusable, subject,
			"its subnet %s is inside the pod subnet %s, where every address belongs to one node; with retain, use a subnet outside it", cidr, finding.Join(c.podSubnet))
	case slices.ContainsFunc(c.podSubnet, cidr.Overlaps):
		c.Findings.Add(finding.Warning, finding.PoolUnusable, subject,
			"its subnet %s contains the pod subnet %s, where it gives no address; with retain, use a subnet outside it", cidr, finding.Join(c.podSubnet))
	}
}

// checkRetained finds the retained addresses that wait for the controller or an operator.
func (c *checker) checkRetained(b cluster.Block, nodes map[string]cluster.Node, pools []selector.Pool) {
	r, subject := *b.Retained, "block/"+b.Name
	if why := r.WhyAbandoned(nodes[r.Attachment.Node]); why != "" {
		c.Findings.Add(finding.Warning, finding.BlockOrphaned, subject,
			`it is still attached although %s, so pod %q cannot move; start the controller, or run "ippoolctl release --force %s"`, why, r.Holder.Pod(), r.IP)
	} else if why := r.WhyPoolless(pools); why != "" {
		c.Findings.Add(finding.Note, finding.BlockOrphaned, subject, "%s; the controller frees %s once pod %q has released it", why, r.IP, r.Holder.Pod())
	}
}
