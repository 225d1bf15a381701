package validate

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A poolUse is the furthest that a pool gets on any node. A pool that matches
// no node has none.
type poolUse struct {
	beatenBy []string // on some node
	reached  bool     // an ADD would try it
	gives    bool     // and find addresses in it
	obstacle string   // why not, on some node
}

type poolUses map[string]*poolUse

// add counts one outcome. If the node's ranges are unknowable, every pool that is reached counts as giving.
func (uses poolUses) add(outcome report.Outcome, unknowable bool) {
	for _, v := range outcome.Plan.Decision.Verdicts {
		if v.Outcome != selector.SelectorMismatch && uses[v.Pool] == nil {
			uses[v.Pool] = &poolUse{}
		}
		if v.Outcome == selector.Outranked {
			uses[v.Pool].beatenBy = v.By
		}
	}
	for _, step := range outcome.Plan.Steps {
		gives := report.Givers(step)
		for _, pool := range step.Pools {
			if use := uses[pool]; use != nil && !use.gives {
				use.reached, use.gives = true, unknowable || gives[pool]
			}
		}
	}
	for _, need := range outcome.Needs() {
		for _, o := range need.Obstacles {
			if use := uses[o.Pool]; use.obstacle == "" {
				use.obstacle = fmt.Sprintf("subnet %s %s", o.Subnet, o.Text)
			}
		}
	}
}

func (c *checker) checkPools(run *report.DryRun, objects cluster.Objects, uses poolUses) {
	broken := map[string]bool{}
	for _, problem := range run.Problems() {
		broken[problem.Pool] = broken[problem.Pool] || !problem.Warning
		c.Findings = append(c.Findings, report.ProblemFinding(problem, finding.Error))
	}
	for _, pool := range objects.Pools {
		if broken[pool.Name] {
			continue
		}
		c.checkSubnets(pool)
		if len(objects.Nodes) > 0 && !pool.Spec.Disabled {
			c.checkUse(pool, uses[pool.Name])
		}
	}
}

func (c *checker) checkUse(pool selector.Pool, use *poolUse) {
	switch subject := "pool/" + pool.Name; {
	case use == nil:
		c.Findings.Add(finding.Warning, finding.PoolUnmatched, subject, "its selector %q matches no node; label some, or correct it", pool.Spec.NodeSelector)
	case !use.reached && len(use.beatenBy) > 0:
		c.Findings.Add(finding.Warning, finding.PoolNeverWins, subject,
			"it is outranked on every node that it matches, as by %s; raise its priority of %d, or set whenFull: NextPriority on those above it",
			strings.Join(use.beatenBy, ", "), pool.Spec.Priority)
	case use.reached && !use.gives && use.obstacle != "":
		c.Findings.Add(finding.Warning, finding.PoolUnusable, subject, "it gives no node an address: %s", use.obstacle)
	case use.reached && !use.gives && len(pool.Spec.Subnets) > 0:
		c.Findings.Add(finding.Warning, finding.PoolUnusable, subject, "it gives no node an address; check its zones against the nodes' topology.kubernetes.io/zone")
	}
}

// checkSubnets compares a pool's subnets with the cluster's own.
func (c *checker) checkSubnets(pool selector.Pool) {
	subject := "pool/" + pool.Name
	for _, s := range pool.Spec.Subnets {
		cidr, _ := podsubnet.ParseCIDR(s.CIDR) // The pool is not broken.
		c.warnOfServices(subject, "its subnet", cidr, c.serviceSubnet, "move it, or see that ipam.serviceSubnet is set, which keeps pods out of the overlap")
		switch {
		case cluster.Retains(pool):
			c.checkRetainedSubnet(pool, cidr)
		case s.NodeMaskSize == 0 && len(c.podSubnet) > 0 && !slices.ContainsFunc(c.podSubnet, func(p netip.Prefix) bool { return p.Overlaps(cidr) }):
			c.Findings.Add(finding.Warning, finding.PoolUnusable, subject,
				"its subnet %s is outside the pod subnet %s, so it is in no podCIDR; set nodeMaskSize to give nodes blocks of it", cidr, finding.Join(c.podSubnet))
		case s.NodeMaskSize != 0 && plan.Within(cidr, c.podSubnet...):
			c.Findings.Add(finding.Note, finding.PoolUnusable, subject,
				"its subnet %s is inside the pod subnet %s, where no extra block is claimed; it serves only the nodes whose podCIDRs it overlaps", cidr, finding.Join(c.podSubnet))
		}
	}
}
