package report

import (
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// CheckDataDirs names the networks that draw on one podCIDR but keep their
// leases apart, so that neither knows what the other has given out.
func CheckDataDirs(networks []*netconf.Config, objects cluster.Objects) (found finding.List) {
	networks = slices.DeleteFunc(slices.Clone(networks), func(conf *netconf.Config) bool { return conf == nil || !conf.UsesKubernetes() })
	for i, b := range networks {
		for _, a := range networks[:i] {
			if netconf.SameDir(a.DataDir, b.DataDir) {
				continue
			}
			if shared, ok := sharedPodCIDR(a, b, objects); ok {
				found.Add(finding.Error, finding.DataDirs, "network/"+b.Name,
					"networks %q and %q both draw on %s, but keep their leases apart, so two pods can get one address; drain the node and give both the same ipam.dataDir",
					a.Name, b.Name, shared)
			}
		}
	}
	return found
}

// sharedPodCIDR describes a podCIDR in which two networks give the same addresses.
func sharedPodCIDR(a, b *netconf.Config, objects cluster.Objects) (string, bool) {
	if len(objects.Nodes) == 0 {
		return "the node's podCIDR", seemsToUsePodCIDR(a, objects.Pools) && seemsToUsePodCIDR(b, objects.Pools)
	}
	supplyOfA, supplyOfB := podCIDRSupply(a, objects.Pools), podCIDRSupply(b, objects.Pools)
	for _, node := range objects.Nodes {
		ofB := supplyOfB(node)
		for _, r := range supplyOfA(node) {
			if slices.ContainsFunc(ofB, func(other alloc.Range) bool { return r.Allowed.Overlaps(other.Allowed) }) {
				return "the podCIDR " + r.Subnet.String(), true
			}
		}
	}
	return "", false
}

// seemsToUsePodCIDR is for when no Node is known.
func seemsToUsePodCIDR(conf *netconf.Config, pools []selector.Pool) bool {
	hasOwnPool := slices.ContainsFunc(pools, func(p selector.Pool) bool { return slices.Contains(p.Spec.Networks, conf.Name) })
	return !hasOwnPool && !conf.NoPodSubnet && len(conf.RangeSets) == 0
}

// podCIDRSupply returns what a network's pods can get on a node without an
// extra block.
func podCIDRSupply(conf *netconf.Config, pools []selector.Pool) func(cluster.Node) []alloc.Range {
	planner, kinds := plan.NewPlanner(conf, pools), plan.PodKinds(pools, conf.Name)
	return func(node cluster.Node) (all []alloc.Range) {
		n, err := planner.Node(node)
		if err != nil {
			return nil // It gives no address at all, which other checks report.
		}
		for _, pod := range kinds {
			if pod.Network != conf.Name {
				continue
			}
			for _, step := range n.Plan(pod, plan.Local{}).Steps {
				for _, need := range step.Needs {
					all = append(all, need.Ranges...)
				}
			}
		}
		return all
	}
}
