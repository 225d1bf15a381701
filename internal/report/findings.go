package report

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// Failure returns the plugin's reason and code, if the ADD would fail.
func (o Outcome) Failure() (reason plan.Reason, code uint) {
	if shortage, ok := errors.AsType[*plan.ShortageError](o.Err); ok {
		return shortage.Reason(), errcode.Of(shortage)
	}
	if invalid, ok := errors.AsType[*plan.InvalidError](o.Err); ok {
		return invalid.Reason(), errcode.Of(invalid)
	}
	return plan.Reason{}, 0
}

// Findings returns the failure of the ADD, or else any bridge conflict that
// will make one fail once the addresses before it are taken.
func (o Outcome) Findings() finding.List {
	conflict, conflicts := o.bridgeConflict()
	if o.Err == nil && !conflicts {
		return nil
	}
	subject := "node/" + o.Node
	if o.Node == "" {
		subject = "network/" + o.Pod.Network
	}
	prefix := ""
	if kind := DescribePod(o.Pod, o.network); kind != "" {
		prefix = "for pods " + kind + ": "
	}
	if o.Err == nil {
		return finding.List{{Severity: finding.Warning, Check: finding.BridgeConflict, Subject: subject, Message: prefix + conflict.String()}}
	}

	reason, code := o.Failure()
	check, message := finding.NoAddress, reason.AboutNode()
	if conflicts {
		check = finding.BridgeConflict
		if strings.HasSuffix(message, conflict.String()) {
			message = conflict.String() // It is long enough by itself, and the code says that pods fail.
		}
	}
	return finding.List{{Severity: finding.Error, Check: check, Subject: subject, Message: prefix + message, Code: code}}
}

func (o Outcome) bridgeConflict() (plan.Obstacle, bool) {
	for _, need := range o.Needs() {
		if i := slices.IndexFunc(need.Obstacles, func(x plan.Obstacle) bool { return x.Kind == plan.BridgeConflict }); i >= 0 {
			return need.Obstacles[i], true
		}
	}
	return plan.Obstacle{}, false
}

// DescribePod says how a pod differs from an ordinary one on a network, as in
// `in namespace "video"`. It is empty if the pod does not.
func DescribePod(pod selector.Workload, network string) string {
	var parts []string
	if labels := pod.PodLabels.String(); labels != "" {
		parts = append(parts, fmt.Sprintf("labelled %q", labels))
	}
	switch labels := pod.NamespaceLabels.String(); {
	case pod.Namespace != "" && labels != "":
		parts = append(parts, fmt.Sprintf("in namespace %q labelled %q", pod.Namespace, labels))
	case pod.Namespace != "":
		parts = append(parts, fmt.Sprintf("in namespace %q", pod.Namespace))
	case labels != "":
		parts = append(parts, fmt.Sprintf("in namespaces labelled %q", labels))
	}
	if pod.Network != network {
		parts = append(parts, fmt.Sprintf("on network %q", pod.Network))
	}
	return strings.Join(parts, " ")
}

// ProblemFinding returns a pool's problem as a finding of at most the given severity.
func ProblemFinding(p selector.Problem, severity finding.Severity) finding.Finding {
	if p.Warning && severity == finding.Error {
		severity = finding.Warning
	}
	return finding.Finding{Severity: severity, Check: finding.PoolSpec, Subject: "pool/" + p.Pool, Message: p.Field + ": " + p.Message}
}

// Unconfigured is the finding that blocks were judged by [Assumed].
func Unconfigured() finding.Finding {
	return finding.Finding{Severity: finding.Note, Check: finding.Unchecked,
		Message: "the nodes' conflist was not checked; pass a copy with --conf to check that it has ipam.podSubnet, and that its bridge can take the extra blocks"}
}
