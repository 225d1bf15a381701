package counters

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

const (
	// recent outlasts the kubelet's pauses between attempts to start a pod.
	recent = 5 * time.Minute
	// maxFailures is more than the 110 pods that a kubelet runs by default.
	maxFailures = 128
	maxMessage  = 4 << 10
)

// A Failure is a call that the plugin refused. Its JSON is part of ippoolctl's output.
type Failure struct {
	Time time.Time `json:"time"`
	Verb string    `json:"verb"`
	Caller
	Code    uint   `json:"code"`
	Message string `json:"message"`
}

// A Caller is the pod or container that a call was made for.
type Caller struct {
	Network     string `json:"network"`
	ContainerID string `json:"containerID,omitempty"`
	Pod         struct {
		Namespace string `json:"namespace,omitempty"`
		Name      string `json:"name,omitempty"`
	} `json:"pod,omitzero"`
}

// CallerOf returns the holder of a lease, or the one who asked for it.
func CallerOf(a alloc.Attachment, pod alloc.Pod) Caller {
	c := Caller{Network: a.Network, ContainerID: a.ContainerID}
	c.Pod.Namespace, c.Pod.Name = pod.Namespace, pod.Name
	return c
}

// Subject names the pod if it is known, since each retry has a new container.
func (c Caller) Subject() string {
	switch {
	case c.Pod.Name != "":
		return "pod/" + c.Pod.Namespace + "/" + c.Pod.Name
	case c.ContainerID != "":
		return "container/" + c.ContainerID
	}
	return "network/" + c.Network
}

// Is reports whether two calls were for the same subject on the same network.
func (c Caller) Is(other Caller) bool {
	return c.Network == other.Network && c.Subject() == other.Subject()
}

// AddFailure counts a failed call, and records it as its caller's latest.
func (f Files) AddFailure(failure Failure) {
	_ = os.MkdirAll(filepath.Dir(f.failures.Path), 0o700) // A node's first call may fail.
	f.updateTotals(func(t *Totals) { t.Failures[failure.Code]++ })
	failure.Message = failure.Message[:min(len(failure.Message), maxMessage)]
	update(f.failures, func(all *[]Failure) {
		others := without(*all, failure.Caller)
		*all = slices.Insert(others[:min(len(others), maxFailures-1)], 0, failure)
	})
}

// RecentFailures returns each caller's latest failure in the last five
// minutes, the newest first. An unreadable file has none.
func (f Files) RecentFailures() []Failure {
	if info, err := os.Stat(f.failures.Path); err != nil || time.Since(info.ModTime()) > recent {
		return nil // This is all that ForgetFailure costs on a healthy node.
	}
	all, _ := f.failures.Read()
	return slices.DeleteFunc(all, Failure.isOld)
}

// ForgetFailure drops the failure of a caller whose lease is being released. The
// lease was the only sign that the caller got an address after all.
func (f Files) ForgetFailure(c Caller) {
	if slices.ContainsFunc(f.RecentFailures(), func(failure Failure) bool { return failure.Is(c) }) {
		update(f.failures, func(all *[]Failure) { *all = without(*all, c) })
	}
}

func (f Failure) isOld() bool { return time.Since(f.Time) > recent }

func without(all []Failure, c Caller) []Failure {
	return slices.DeleteFunc(all, func(f Failure) bool { return f.isOld() || f.Is(c) })
}
