package forecast

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/finding"
	"github.com/ippool-ipam/ippool-ipam/internal/ipam"
	"github.com/ippool-ipam/ippool-ipam/internal/plan"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// An Outcome is what an ADD would do for one pod on one node.
type Outcome struct {
	Node string
	Pod  selector.Pod
	Plan plan.Plan
	// Serving is the rest of the plan, from the step that would serve the pod.
	// It is empty if Err is set.
	Serving []plan.Step
	// Err is the error that the plugin would return.
	Err error

	ordinary selector.Pod
}

// walk takes the steps as an ADD does.
func (o *Outcome) walk(hasRoom func(plan.Need) bool) {
	shortage := &plan.ShortageError{Node: o.Plan.Node, Network: o.Plan.Network}
	for i, step := range o.Plan.Steps {
		if o.Err = step.Err(o.Plan.Node); o.Err != nil {
			return
		}
		need, missed := step.IsEmpty()
		if !missed && hasRoom != nil {
			if full := slices.IndexFunc(step.Needs, func(n plan.Need) bool { return len(n.Claimable) == 0 && !hasRoom(n) }); full >= 0 {
				need, missed = &step.Needs[full], true
			}
		}
		if !missed {
			o.Serving = o.Plan.Steps[i:]
			return
		}
		shortage.Misses = append(shortage.Misses, plan.Miss{Step: step, Need: need})
	}
	o.Err = shortage
}

// referral is how the plugin's messages send the reader to this very program.
var referral = regexp.MustCompile(`; run "ippoolctl (status|explain)"[^;]*$`)

// Failure returns the plugin's message and code, if the ADD would fail.
func (o Outcome) Failure() (message string, code uint) {
	if o.Err == nil {
		return "", 0
	}
	return referral.ReplaceAllString(o.Err.Error(), ""), ipam.Code(o.Err)
}

// Findings returns the failure of the ADD, or else any bridge conflict that
// will make one fail once the addresses before it are taken.
func (o Outcome) Findings() finding.List {
	subject := "node/" + o.Node
	if o.Node == "" {
		subject = "network/" + o.Pod.Network
	}
	prefix := ""
	if audience := Audience(o.Pod, o.ordinary.Network); audience != "" {
		prefix = "for pods " + audience + ": "
	}
	conflict, conflicts := o.bridgeConflict()

	var found finding.List
	if message, code := o.Failure(); o.Err != nil {
		check := finding.NoAddress
		if conflicts {
			check = finding.BridgeConflict
		}
		if rest, ok := strings.CutPrefix(message, fmt.Sprintf("node %q", o.Node)); ok { // The subject names it.
			message = strings.TrimPrefix("it"+rest, "it: ")
		}
		found = append(found, finding.Finding{Severity: finding.Error, Check: check, Subject: subject, Message: prefix + message, Code: code})
	} else if conflicts {
		found.Add(finding.Warning, finding.BridgeConflict, subject, "%s%s", prefix, conflict)
	}
	return found
}

func (o Outcome) bridgeConflict() (plan.Obstacle, bool) {
	for _, step := range o.Plan.Steps {
		for _, need := range step.Needs {
			if i := slices.IndexFunc(need.Obstacles, func(x plan.Obstacle) bool { return x.Kind == plan.BridgeConflict }); i >= 0 {
				return need.Obstacles[i], true
			}
		}
	}
	return plan.Obstacle{}, false
}

// NeedsRoutedBlock reports whether the plan counts on claiming an IPv4 subnet
// of its own, which a gateway bridge may be unable to take.
func (o Outcome) NeedsRoutedBlock() bool {
	for _, step := range o.Plan.Steps {
		for _, need := range step.Needs {
			if need.IPv4 && slices.ContainsFunc(need.Claimable, func(s selector.Subnet) bool { return !s.Gateway.IsValid() }) {
				return true
			}
		}
	}
	return false
}

// Audience says how a pod differs from an ordinary one on a network, as in
// `in namespace "video"`. It is empty if the pod does not.
func Audience(pod selector.Pod, network string) string {
	var parts []string
	if pod.Namespace != "" {
		parts = append(parts, fmt.Sprintf("in namespace %q", pod.Namespace))
	}
	if pod.Network != network {
		parts = append(parts, fmt.Sprintf("on network %q", pod.Network))
	}
	return strings.Join(parts, " ")
}

// ProblemFinding returns a pool's problem as a finding.
func ProblemFinding(p selector.Problem, severity finding.Severity) finding.Finding {
	if p.Warning {
		severity = finding.Warning
	}
	return finding.Finding{Severity: severity, Check: finding.PoolSpec, Subject: "pool/" + p.Pool, Message: p.Field + ": " + p.Message}
}

// Unconfigured is the finding that blocks were judged by [Assumed].
func Unconfigured() finding.Finding {
	return finding.Finding{Severity: finding.Note, Check: finding.Unchecked,
		Message: "extra blocks need ipam.podSubnet, and cannot work under a gateway bridge that holds another IPv4 subnet; pass --conf with the nodes' conflist to check both"}
}

// Gives reports whether a pool has addresses for the node in a step, or a
// block for it to claim.
func Gives(step plan.Step, pool string) bool {
	return slices.ContainsFunc(step.Needs, func(need plan.Need) bool {
		return slices.ContainsFunc(need.Ranges, func(r alloc.Range) bool { return r.Pool == pool }) ||
			slices.ContainsFunc(need.Claimable, func(s selector.Subnet) bool { return s.Pool == pool })
	})
}

// AwaitsPodCIDR reports whether the ADD would fail for want of both a podCIDR
// and a pool.
func (o Outcome) AwaitsPodCIDR() bool {
	steps := o.Plan.Steps
	return o.Err != nil && len(steps) == 1 && len(steps[0].Subnets) == 0 && slices.Equal(steps[0].Pools, []string{selector.DefaultPool})
}
