package usage

import (
	"errors"
	"slices"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A fullNode has no address for an ordinary pod, unless the main network is one
// that a pool names. The API server does not know the main network's name.
//
// Doubt must count as room. A taint keeps off the very pod that would prove it
// wrong, and so it would stay for good.
type fullNode struct {
	name string
	// unless are the pools with spec.networks on whose networks the node may have room.
	unless []*tally
}

// noteIfFull adds the node to the full ones, if it is one.
func (n *nodeCounter) noteIfFull(on report.OnNode, ordinary report.Outcome) {
	// The plugin does not run on other systems, whatever the pools say.
	if system, labelled := n.node.Labels["kubernetes.io/os"]; labelled && system != "linux" {
		return
	}
	// A selector such as !legacy singles out no pod: it takes nearly all.
	unlabelled := ordinary.Pod
	unlabelled.PodLabels, unlabelled.NamespaceLabels = selector.LabelsOf(nil), selector.LabelsOf(nil)
	if !isSurelyFull(ordinary) || !isSurelyFull(on.Outcome(unlabelled)) {
		return
	}
	full := fullNode{name: n.node.Name}
	for _, name := range n.matching {
		t := n.pool(name)
		for _, network := range t.source.Spec.Networks {
			if unlabelled.Network = strings.TrimSpace(network); !isSurelyFull(on.Outcome(unlabelled)) {
				full.unless = append(full.unless, t)
			}
		}
	}
	n.full = append(n.full, full)
}

func (t *tally) seenOn(mainNetwork bool) {
	t.onMainNetwork, t.onOtherNetwork = t.onMainNetwork || mainNetwork, t.onOtherNetwork || !mainNetwork
}

// exhausted returns [Report.Exhausted], once every pod has been counted.
func (c *counter) exhausted() []string {
	mayBeMain := func(t *tally) bool { return t.onMainNetwork || !t.onOtherNetwork }
	names := []string{}
	for _, node := range c.full {
		if !slices.ContainsFunc(node.unless, mayBeMain) {
			names = append(names, node.name)
		}
	}
	slices.Sort(names)
	return names
}

func isFull(o report.Outcome) bool {
	shortage, ok := errors.AsType[*plan.ShortageError](o.Err)
	return ok && shortage.Shortage() == plan.Full
}

// isSurelyFull allows for a pool with retain, which may keep an address for the pod's name.
func isSurelyFull(o report.Outcome) bool {
	return isFull(o) && !slices.ContainsFunc(o.Plan.Steps, func(step plan.Step) bool {
		return slices.ContainsFunc(step.Subnets, func(s selector.Subnet) bool { return s.Retained })
	})
}
