package plan

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A Miss is a step that could not serve a pod, and the need that it failed.
// Need is nil if the step has no subnet for the node at all.
type Miss struct {
	Step Step
	Need *Need
}

// A ShortageError reports that no step of a plan could serve a pod.
type ShortageError struct {
	Node    string
	Network string
	Misses  []Miss
}

// A Shortage is the gist of a ShortageError.
type Shortage int

// The shortages.
const (
	NothingUsable Shortage = iota // no pool or subnet suits this node
	Full                          // those that do are full
	NotYet                        // waiting may fix it
)

// Shortage returns the cause that an operator should look at first.
func (e *ShortageError) Shortage() Shortage {
	switch {
	case e.awaitsPodCIDR() || len(e.obstacles(Outage)) > 0:
		return NotYet
	case len(e.obstacles(BridgeConflict)) == 0 && slices.ContainsFunc(e.Misses, Miss.isFull):
		return Full
	}
	return NothingUsable
}

func (e *ShortageError) Error() string {
	// The text of an outage ends in another error, which needs the room.
	if outages := e.obstacles(Outage); len(outages) > 0 {
		return fmt.Sprintf("pool %q %s", outages[0].Pool, outages[0].Text)
	}
	return e.Reason().String()
}

const seeStatus, seeExplain = `see "ippoolctl status"`, `see "ippoolctl explain"`

// Reason returns the parts of the error's message. To stay short it gives one
// cause with its fix, and leaves any others to ippoolctl explain.
func (e *ShortageError) Reason() Reason {
	switch {
	case e.Node == "":
		return e.rangesReason()
	case len(e.Misses) == 0:
		cause := fmt.Sprintf("network %q uses only the pools that name it in spec.networks, and none of them applies to this pod on node %q", e.Network, e.Node)
		return Reason{Cause: cause, More: seeExplain}
	case e.awaitsPodCIDR():
		return AwaitingPodCIDR(e.Node)
	}
	full := e.Shortage() == Full
	if o, ok := e.culprit(); ok {
		format := "gets no %s address: %s"
		if full {
			format = "has no free %s address: %s"
		}
		return Reason{Node: e.Node, OfNode: true, Cause: fmt.Sprintf(format, Need{IPv4: o.Subnet.Addr().Is4()}.Family(), o)}
	}
	if full {
		return e.fullReason()
	}
	switch miss := e.Misses[0]; {
	case miss.Need != nil:
		return Reason{Node: e.Node, Cause: miss.lack(), More: seeExplain}
	case len(miss.Step.Subnets) == 0:
		return Reason{Node: e.Node, Cause: miss.Step.has() + " no subnet", Fix: "add one"}
	default:
		return Reason{Node: e.Node, Cause: miss.Step.has() + " subnets only for other zones", Fix: "add one for the node's topology.kubernetes.io/zone", More: seeExplain}
	}
}

// culprit returns the obstacle whose fix would give the pod an address, if there
// is one. Nothing that is wrong with a subnet counts if that is full anyway.
func (e *ShortageError) culprit() (Obstacle, bool) {
	exhausted := map[poolSubnet]bool{}
	for _, o := range e.obstacles(Exhausted) {
		exhausted[poolSubnet{o.Pool, o.Subnet}] = true
	}
	unusable := slices.DeleteFunc(e.obstacles(Unusable), func(o Obstacle) bool { return exhausted[poolSubnet{o.Pool, o.Subnet}] })
	if all := slices.Concat(e.obstacles(Outage), e.obstacles(BridgeConflict), unusable); len(all) > 0 {
		return all[0], true
	}
	return Obstacle{}, false
}

// fullReason names the first full pools, which are those that an operator would
// add to, and the pool at which the search ended.
func (e *ShortageError) fullReason() Reason {
	i := slices.IndexFunc(e.Misses, Miss.isFull)
	first, last := e.Misses[i], e.Misses[len(e.Misses)-1].Step
	r := Reason{Node: e.Node, Cause: first.lack(), Fix: first.Step.howToAddRoom(), More: seeStatus}
	if i == len(e.Misses)-1 {
		r.Cause += " (" + first.Need.whyFull() + ")"
	} else {
		r.Cause += fmt.Sprintf(", and no pool down to %q has room", last.Pools[0])
	}
	if !last.NextPriority {
		r.Fix += ", or set whenFull: NextPriority"
	}
	return r
}

func (s Step) howToAddRoom() string {
	switch {
	case len(s.Disabled) == len(s.Pools):
		return "set disabled: false"
	case slices.Equal(s.Pools, []string{selector.DefaultPool}):
		return "add a pool"
	}
	return "add a subnet"
}

// rangesReason is the reason of a network that has no pools.
func (e *ShortageError) rangesReason() Reason {
	miss := e.Misses[0]
	cause := fmt.Sprintf("network %q has no free %s address", e.Network, miss.Need.Family())
	if o, ok := e.culprit(); ok && !miss.isFull() {
		return Reason{Cause: fmt.Sprintf("%s: %s", cause, o)}
	}
	return Reason{Cause: fmt.Sprintf("%s (%s)", cause, miss.Need.whyFull()), Fix: "free some, or widen ipam.ranges", More: seeStatus}
}

// AwaitingPodCIDR says what to check when a node has neither podCIDR nor pool.
func AwaitingPodCIDR(node string) Reason {
	return Reason{Node: node, OfNode: true, Cause: "has no podCIDR yet and no IPPool applies to it",
		Fix: "check that kube-controller-manager runs with --allocate-node-cidrs and has subnets left, or add an IPPool for the node"}
}

func (e *ShortageError) awaitsPodCIDR() bool {
	return len(e.Misses) == 1 && e.Misses[0].Step.AwaitsPodCIDR()
}

// AwaitsPodCIDR reports whether the step is that of a node with neither podCIDR nor pool.
func (s Step) AwaitsPodCIDR() bool {
	return len(s.Subnets) == 0 && slices.Equal(s.Pools, []string{selector.DefaultPool})
}

// obstacles returns a new list of those of one kind.
func (e *ShortageError) obstacles(kind ObstacleKind) (all []Obstacle) {
	for _, m := range e.Misses {
		if m.Need != nil {
			all = append(all, m.Need.Obstacles...)
		}
	}
	return slices.DeleteFunc(all, func(o Obstacle) bool { return o.Kind != kind })
}

func (m Miss) isFull() bool {
	return m.Need != nil && (len(m.Need.Ranges) > 0 || slices.ContainsFunc(m.Need.Obstacles, Obstacle.isExhausted))
}

func (m Miss) lack() string {
	return fmt.Sprintf("%s no free %s address", m.Step.has(), m.Need.Family())
}

// has begins a sentence about the step's pools.
func (s Step) has() string {
	if len(s.Pools) > 1 {
		return s.String() + " have"
	}
	return s.String() + " has"
}

// String names the step's pools and priority.
func (s Step) String() string {
	noun := "pool"
	if len(s.Pools) > 1 {
		noun = "pools"
	}
	return fmt.Sprintf("%s %s (priority %d)", noun, brief(s.Pools, strconv.Quote), s.Priority)
}

// Family returns "IPv4" or "IPv6".
func (n Need) Family() string {
	if n.IPv4 {
		return "IPv4"
	}
	return "IPv6"
}

// whyFull says why the node can get no more addresses, or else how many it has.
func (n Need) whyFull() string {
	if i := slices.IndexFunc(n.Obstacles, Obstacle.isExhausted); i >= 0 {
		return fmt.Sprintf("subnet %s %s", n.Obstacles[i].Subnet, n.Obstacles[i].Text)
	}
	subnets := brief(n.Ranges, func(r alloc.Range) string { return r.Subnet.String() })
	return fmt.Sprintf("all %d usable in %s are taken", alloc.Want{Ranges: n.Ranges}.Size(), subnets)
}
