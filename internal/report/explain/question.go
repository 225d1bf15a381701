package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/clusterconfig"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/internal/report/usage"
	"github.com/ippool-ipam/ippool-ipam/internal/suggest"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A Question is about one node, or about a change to a cluster, or both.
type Question struct {
	// Conf is nil if the network's configuration is not at hand.
	Conf    *netconf.Config
	Objects cluster.Objects
	// Here is set if the cluster was read on one of its nodes.
	Here *report.NodeState

	// Node is the one to explain. It may be left out of a what-if, which then
	// covers every node, and if there is only one node.
	Node string
	Pod  selector.Pod
	// PodLabels are the pod's, and NamespaceLabels are edits to imagine made to its namespace's.
	PodLabels, NamespaceLabels []LabelEdit

	// Applied, if set, are objects to imagine applied.
	Applied *cluster.Objects
	// Labels are edits to imagine made: to Node, or else to all nodes, as far
	// as Selector matches.
	Labels   []LabelEdit
	Selector labels.Selector

	// discovered stands in for Conf, as far as it can.
	discovered clusterconfig.Live
	client     *kube.Client // of the API server that Objects are from, or nil
	// subject is the Pod that the question is about, or nil.
	subject *subject
	// hasRoom is nil unless it is known which of Node's addresses are taken.
	hasRoom func(plan.Need) bool
	notes   finding.List
}

// A Report answers a Question.
type Report struct {
	Pod *Pod `json:"pod,omitempty"`
	// Node is as it would be after any change. For a Pod without a node it is the first of its exhausted ones.
	Node     *Explanation `json:"node,omitempty"`
	WhatIf   *WhatIf      `json:"whatIf,omitempty"`
	Findings finding.List `json:"findings"`
}

// IsWhatIf reports whether the question is about a change.
func (q Question) IsWhatIf() bool { return q.Applied != nil || len(q.Labels) > 0 }

// Answer fails only if the node to explain is not in the cluster.
func (q Question) Answer() (Report, error) {
	if q.subject != nil && q.Node == "" {
		return Report{Pod: &q.subject.Pod, Findings: finding.List{}}, nil
	}
	var rep Report
	changed := report.Overlay(q.Objects, *cmp.Or(q.Applied, &cluster.Objects{}))
	conf := q.Conf
	if conf == nil {
		conf, rep.Findings = report.AssumedFrom(q.discovered, changed, q.Pod.Network)
	}
	before := report.NewDryRun(conf, q.subject.asSeen(q.Objects), q.Here)
	if q.Here != nil {
		rep.Findings = append(rep.Findings, q.Here.Findings...)
	}
	if relabelled := q.relabel(changed.Nodes); relabelled == 0 && q.Selector != nil && !q.Selector.Empty() {
		rep.Findings.Add(finding.Warning, finding.Unchecked, "", "the selector %q matches no node, so --label had no effect", q.Selector)
	}
	after := before.After(q.subject.asSeen(changed))
	nodes, err := q.pickNodes(changed.Nodes)
	if err != nil {
		return Report{}, err
	}
	if q.IsWhatIf() {
		whatIf, found := compare(before, after, nodes)
		rep.WhatIf, rep.Findings = &whatIf, append(rep.Findings, found...)
	}
	pod, notes := q.workload(changed, cmp.Or(q.Pod.Network, after.Ordinary().Network))
	rep.Findings = slices.Concat(rep.Findings, notes, q.notes)
	if q.Node != "" || !q.IsWhatIf() {
		after.HasRoom = q.hasRoom
		node, found := q.forNode(after, changed.Pools, nodes[0], pod)
		rep.Node, rep.Findings = &node, append(rep.Findings, found...)
	}
	if q.Conf == nil && slices.ContainsFunc(nodes, func(n cluster.Node) bool { return after.Outcome(n, pod).NeedsRoutedBlock() }) {
		rep.Findings = append(rep.Findings, report.Unconfigured())
	}
	if q.subject != nil {
		q.subject.judge(&rep, usage.Input{Objects: changed, Conf: conf, Now: time.Now()}, q.IsWhatIf())
	}
	rep.Findings = rep.Findings.Sorted()
	return rep, nil
}

// pickNodes returns the nodes that the question is about, by name.
func (q Question) pickNodes(all []cluster.Node) ([]cluster.Node, error) {
	all = slices.SortedFunc(slices.Values(all), func(a, b cluster.Node) int { return cmp.Compare(a.Name, b.Name) })
	names := make([]string, len(all))
	for i, node := range all {
		names[i] = node.Name
	}
	switch i := slices.Index(names, q.Node); {
	case q.Conf != nil && !q.Conf.UsesKubernetes():
		return []cluster.Node{{}}, nil
	case i >= 0:
		return all[i : i+1], nil
	case q.subject != nil:
		return nil, fmt.Errorf("pod %s is on node %q, which is not in the cluster; delete the pod, so that it can be recreated on another", q.subject.key(), q.Node)
	case q.Node != "":
		if nearest, ok := suggest.Nearest(q.Node, names); ok {
			return nil, fmt.Errorf("there is no Node %q; did you mean %q?", q.Node, nearest)
		}
		return nil, fmt.Errorf("there is no Node %q", q.Node)
	case len(all) != 1 && !q.IsWhatIf():
		return nil, fmt.Errorf("the cluster has %d nodes; %w", len(all), ErrAmbiguous)
	}
	return all, nil
}

// ErrAmbiguous reports a question that should have named a node.
var ErrAmbiguous = errors.New("name the one to explain, or check them all with validate")
