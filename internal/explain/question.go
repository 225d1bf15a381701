package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/ippool-ipam/ippool-ipam/internal/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/finding"
	"github.com/ippool-ipam/ippool-ipam/internal/forecast"
	"github.com/ippool-ipam/ippool-ipam/internal/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/suggest"
	"github.com/ippool-ipam/ippool-ipam/internal/survey"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A Question is about one node, or about a change to a cluster, or both.
type Question struct {
	// Conf is nil if the network's configuration is not at hand.
	Conf    *netconf.Config
	Objects cluster.Objects
	// Here is set if the cluster was read on one of its nodes.
	Here *survey.Node

	// Node is the one to explain. It may be left out of a what-if, which then
	// covers every node, and if there is only one node.
	Node string
	Pod  selector.Pod

	// Applied, if set, are objects to imagine applied.
	Applied *cluster.Objects
	// Labels are edits to imagine made: to Node, or else to the nodes that
	// Selector matches.
	Labels   []LabelEdit
	Selector labels.Selector
}

// A Report answers a Question.
type Report struct {
	// Node is as it would be after any change.
	Node     *Node        `json:"node,omitempty"`
	WhatIf   *WhatIf      `json:"whatIf,omitempty"`
	Findings finding.List `json:"findings"`
}

// IsWhatIf reports whether the question is about a change.
func (q Question) IsWhatIf() bool { return q.Applied != nil || len(q.Labels) > 0 }

// Answer fails only if the node to explain is not in the cluster.
func (q Question) Answer() (Report, error) {
	var report Report
	if q.Here != nil {
		report.Findings = slices.Clone(q.Here.Findings)
	}
	changed := q.change()
	after := q.state(changed)
	nodes, err := q.subjects(after)
	if err != nil {
		return Report{}, err
	}
	if q.IsWhatIf() {
		whatIf, found := compare(q.state(q.Objects), after, nodes)
		report.WhatIf, report.Findings = &whatIf, append(report.Findings, found...)
	}
	pod := selector.Pod{Namespace: q.Pod.Namespace, Network: cmp.Or(q.Pod.Network, after.Ordinary().Network)}
	if q.Node != "" || !q.IsWhatIf() {
		node, found := forNode(after.Forecaster, changed.Pools, nodes[0], pod)
		report.Node, report.Findings = &node, append(report.Findings, found...)
	}
	if q.Conf == nil && slices.ContainsFunc(nodes, func(n cluster.Node) bool { return after.Outcome(n, pod).NeedsRoutedBlock() }) {
		report.Findings = append(report.Findings, forecast.Unconfigured())
	}
	report.Findings = report.Findings.Sorted()
	return report, nil
}

func (q Question) change() cluster.Objects {
	objects := survey.Overlay(q.Objects, *cmp.Or(q.Applied, &cluster.Objects{}))
	for i, node := range objects.Nodes {
		if node.Name == q.Node || q.Node == "" && (q.Selector == nil || q.Selector.Matches(labels.Set(node.Labels))) {
			objects.Nodes[i] = relabel(node, q.Labels)
		}
	}
	return objects
}

func (q Question) state(objects cluster.Objects) state {
	s := state{forecast.New(cmp.Or(q.Conf, forecast.Assumed(q.Pod.Network)), objects), map[string]cluster.Node{}}
	for _, node := range objects.Nodes {
		s.nodes[node.Name] = node
	}
	if q.Here != nil {
		s.Know(q.Here.Self.Name, q.Here.Facts)
	}
	return s
}

// subjects returns the nodes that the question is about, by name.
func (q Question) subjects(s state) ([]cluster.Node, error) {
	names := slices.Sorted(maps.Keys(s.nodes))
	switch _, exists := s.nodes[q.Node]; {
	case q.Conf != nil && !q.Conf.UsesKubernetes():
		return []cluster.Node{{}}, nil
	case exists:
		names = []string{q.Node}
	case q.Node != "":
		if nearest, ok := suggest.Nearest(q.Node, names); ok {
			return nil, fmt.Errorf("there is no Node %q; did you mean %q?", q.Node, nearest)
		}
		return nil, fmt.Errorf("there is no Node %q", q.Node)
	case len(names) != 1 && !q.IsWhatIf():
		return nil, &AmbiguousError{len(names)}
	}
	nodes := make([]cluster.Node, len(names))
	for i, name := range names {
		nodes[i] = s.nodes[name]
	}
	return nodes, nil
}

// An AmbiguousError reports a question that should have named a node.
type AmbiguousError struct{ Nodes int }

func (e *AmbiguousError) Error() string {
	return fmt.Sprintf("the cluster has %d nodes; name the one to explain, or check them all with validate", e.Nodes)
}
