package controller

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

// watchEventsPerSecond is what changes of usage may cost the API server. It
// sends each write of a status to the agent of every node, and usage changes
// with every pod.
const watchEventsPerSecond = 200

// An urgency says how long a new status can wait.
type urgency int

const (
	unchanged urgency = iota
	// counts is a change of numbers only. All pools share one budget for those.
	counts
	// state is a change in whether the pool is available, or in use at all.
	state
	// immediate is a change that follows from the spec, or that nodes act on.
	immediate
)

func urgencyOf(old, next v1alpha1.IPPoolStatus) urgency {
	switch same := equality.Semantic.DeepEqual; {
	case same(old, next):
		return unchanged
	case same(withoutCounts(old), withoutCounts(next)):
		return counts
	case same(withoutUsage(old), withoutUsage(next)):
		return state
	}
	return immediate
}

// withoutCounts drops the numbers. It keeps whether any address is in use, since
// that decides whether deleting the pool warns.
func withoutCounts(s v1alpha1.IPPoolStatus) v1alpha1.IPPoolStatus {
	inUse := isInUse(s)
	s.MatchingNodes, s.BlocksUsed, s.BlocksTotal = 0, 0, 0
	s.AddressesUsed, s.AddressesTotal, s.Families, s.Pods = nil, nil, nil, nil
	if inUse {
		s.Pods = new(int64(1))
	}
	s.Conditions = slices.Clone(s.Conditions)
	for i, c := range s.Conditions {
		if c.Type == v1alpha1.ConditionAvailable {
			s.Conditions[i].Message = ""
		}
	}
	return s
}

func withoutUsage(s v1alpha1.IPPoolStatus) v1alpha1.IPPoolStatus {
	s = withoutCounts(s)
	s.Pods, s.Conditions = nil, slices.DeleteFunc(s.Conditions, isAvailability)
	return s
}

func isInUse(s v1alpha1.IPPoolStatus) bool {
	return s.Pods != nil && *s.Pods > 0 || s.AddressesUsed != nil && *s.AddressesUsed > 0
}

// wait returns the least time between two writes of one pool's status.
func (u urgency) wait(nodes, changedPools int) time.Duration {
	oneWrite := time.Duration(nodes) * time.Second / watchEventsPerSecond
	switch u {
	case counts:
		return oneWrite * time.Duration(changedPools)
	case state:
		return oneWrite
	default:
		return 0
	}
}
