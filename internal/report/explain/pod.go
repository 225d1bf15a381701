package explain

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/internal/report/usage"
	"github.com/ippool-ipam/ippool-ipam/internal/retain"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

// A PodState is how far a pod has come with its network.
type PodState string

// The states.
const (
	Unscheduled PodState = "unscheduled"
	Waiting     PodState = "waiting" // for a sandbox, on its node
	HasAddress  PodState = "has-address"
	Finished    PodState = "finished"
	HostNetwork PodState = "host-network"
)

// A Pod is what has become of the pod that a question names.
type Pod struct {
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Node      string   `json:"node,omitempty"`
	State     PodState `json:"state"`
	// Addresses are those that it has, on all its networks.
	Addresses []PodAddress `json:"addresses,omitempty"`
	// Retained are those that pools with retain have for its name, wherever they are attached.
	Retained []cluster.Retained `json:"retained,omitempty"`
	// Scheduler is why the scheduler has found no node for it.
	Scheduler string `json:"scheduler,omitempty"`
	// Exhausted names the nodes that the taint for a lack of addresses keeps it off.
	Exhausted []string `json:"exhaustedNodes,omitempty"`
}

// A PodAddress is an address and its pool, which is empty if it is from none.
type PodAddress struct {
	IP   netip.Addr `json:"ip"`
	Pool string     `json:"pool,omitempty"`
	// Secondary says that it is on one of Multus's further networks.
	Secondary bool `json:"secondary,omitempty"`
}

// A subject is a Pod with what is needed to judge it.
type subject struct {
	Pod
	held usage.Pod
	// requests says that an annotation asks for particular addresses.
	requests bool
	// latest is the newest Event that shows whether it has a sandbox.
	latest event
	found  finding.List
}

func (s *subject) key() string { return s.Namespace + "/" + s.Name }

// hasSandbox is true a little earlier than the Pod shows it.
func (s *subject) hasSandbox() bool { return s.State == HasAddress || s.latest.Reason == reasonPulling }

func (s *subject) add(severity finding.Severity, check finding.Check, format string, args ...any) {
	s.found.Add(severity, check, "pod/"+s.key(), format, args...)
}

// asSeen returns a cluster in which the pod's own retained addresses are free,
// as they are to it. A nil subject sees the cluster as it is.
func (s *subject) asSeen(objects cluster.Objects) cluster.Objects {
	if s != nil {
		objects.Blocks = slices.DeleteFunc(slices.Clone(objects.Blocks), func(b cluster.Block) bool {
			return b.Retained != nil && b.Retained.Holder.Pod() == s.key()
		})
	}
	return objects
}

// judge completes a report whose node has been explained for the pod.
func (s subject) judge(rep *Report, in usage.Input, isWhatIf bool) {
	for _, r := range cluster.RetainedIn(in.Objects.Blocks) {
		if r.Holder.Pod() == s.key() && !r.IsExpired(in.Objects.Pools, in.Now) {
			s.Retained = append(s.Retained, r)
		}
	}
	if s.requests {
		s.add(finding.Note, finding.Unchecked, "its annotations ask for particular addresses; the pools are explained as if they did not")
	}
	switch s.State {
	case HasAddress:
		s.judgeAddresses(rep, in)
	case Waiting:
		s.judgeAttachments(in.Objects.Nodes)
		if s.found.Count(finding.Error)+rep.Findings.Count(finding.Error) == 0 && !isWhatIf {
			s.judgeEvents(in.Now)
		}
	case Unscheduled:
		s.judgeTaints(*rep.Node)
	case Finished, HostNetwork:
	}
	rep.Pod, rep.Findings = &s.Pod, append(rep.Findings, s.found...)
}

func (s *subject) judgeAddresses(rep *Report, in usage.Input) {
	// What is wrong for new pods is no fault of one that runs.
	for i, f := range rep.Findings {
		if f.Severity == finding.Error {
			rep.Findings[i].Severity = finding.Warning
		}
	}
	result := rep.Node.Result
	for i, addr := range s.held.Addresses {
		a := PodAddress{IP: addr, Pool: usage.PoolOf(in, s.held, addr), Secondary: i >= s.held.Primary}
		s.Addresses = append(s.Addresses, a)
		switch {
		case a.Secondary || s.requests || rep.Node.Network != in.Conf.Name || slices.Contains(result.Pools, a.Pool):
		case a.Pool == "":
			s.add(finding.Warning, finding.BlockMissing, `%s is in no podCIDR or block of its node; run "ippoolctl status" there, unless another plugin gave it`, addr)
		case slices.Contains(result.Fallback, a.Pool):
			s.add(finding.Note, finding.OtherPool, "pool %q serves it only when %s is full; either that was so when the pod started, or the pools have changed since", a.Pool, finding.Join(result.Pools))
		default:
			s.add(finding.Note, finding.OtherPool, "pool %q would not serve it today, so pools or labels have changed since it started; it keeps its address until it is recreated", a.Pool)
		}
	}
}

// judgeAttachments finds the retained addresses that an earlier pod of the name has not let go.
func (s *subject) judgeAttachments(nodes []cluster.Node) {
	i := slices.IndexFunc(nodes, func(n cluster.Node) bool { return n.Name == s.Node })
	for _, r := range s.Retained {
		if r.IsAttached() && !r.IsAttachedTo(nodes[i]) {
			err := &retain.AttachedError{Address: r}
			s.found = append(s.found, finding.Finding{
				Severity: finding.Error, Check: finding.StillAttached, Subject: "pod/" + s.key(), Message: err.Error(), Code: errcode.Of(err),
			})
		}
	}
}

// judgeEvents is for what only the node knows, such as a request for a held
// address, a full pool of a second network, or a sandbox that no Pod shows.
func (s *subject) judgeEvents(now time.Time) {
	switch s.latest.Reason {
	case reasonNoSandbox:
		// The kubelet and the runtime put some 200 characters before a plugin's own error.
		_, cause, _ := strings.Cut(s.latest.Message, " failed (add): ")
		s.add(finding.Error, finding.FailedCall, "%s", cmp.Or(cause, s.latest.Message))
		s.add(finding.Note, finding.FailedCall, "its sandbox last failed %s ago, and the kubelet will try again",
			duration.HumanDuration(max(now.Sub(s.latest.LastTimestamp.Time), 0)))
	case reasonPulling:
		s.add(finding.Note, finding.Unchecked, "its sandbox has started, and the kubelet reports the address once it has pulled the image")
	}
}

// judgeTaints takes the explanation of the first of the exhausted nodes.
func (s *subject) judgeTaints(first Explanation) {
	fix := `add room to their pools, which "ippoolctl pools" lists`
	if first.Result.Code == 0 {
		fix = "this pod would get an address on " + first.Name + ", so give it a toleration"
	}
	s.add(finding.Error, finding.NoAddress, "the taint %s keeps it off %s (%s); %s",
		v1alpha1.TaintExhausted, finding.Count(len(s.Exhausted), "node"), finding.FirstFew(s.Exhausted), fix)
}
