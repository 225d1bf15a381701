package selector

import (
	"net/netip"

	"go4.org/netipx"
)

// Decision is the result of [Set.Select]. It shares memory with the Set, and
// must not be modified.
type Decision struct {
	// Tiers are in the order in which to try them, the winners first. The list
	// ends at the first tier that is broken or does not give way. It is empty
	// only if some pool names the pod's network and no such pool applies.
	Tiers []Tier `json:"tiers"`
	// Verdicts has an entry for each pool, the default one too, from the
	// highest priority down.
	Verdicts []Verdict `json:"verdicts"`
	// Warnings are the problems that break none of the Tiers.
	Warnings []Problem `json:"warnings,omitempty"`
}

// Tier is the pools of one priority that apply to the pod.
type Tier struct {
	Priority int32    `json:"priority"`
	Pools    []string `json:"pools"`             // the default pool first, then by name
	Subnets  []Subnet `json:"subnets,omitempty"` // by pool, then as written; dropped ones too
	Routes   []Route  `json:"routes,omitempty"`
	// Broken has the problems of the tier's pools, and of pools that might have
	// beaten or joined them if their selectors were readable. If there are any,
	// the pod may use neither this tier nor a later one.
	Broken []Problem `json:"broken,omitempty"`
	// NextPriority is whether all the pools give way when they are full.
	NextPriority bool     `json:"nextPriority,omitempty"`
	Disabled     []string `json:"disabled,omitempty"` // those of Pools that are disabled
}

// Families reports the IP families in which the tier must give a pod an address.
// Subnets of other zones do not count. Subnets that are dropped for any other
// reason do, so their family is full rather than absent.
func (t Tier) Families() (ipv4, ipv6 bool) {
	for _, s := range t.Subnets {
		if s.Dropped != OtherZone {
			ipv4 = ipv4 || s.CIDR.Addr().Is4()
			ipv6 = ipv6 || s.CIDR.Addr().Is6()
		}
	}
	return ipv4, ipv6
}

// Subnet is a pool's subnet as it applies to one pod on one node.
type Subnet struct {
	Pool         string       `json:"pool"`
	CIDR         netip.Prefix `json:"cidr"`
	NodeMaskSize int          `json:"nodeMaskSize,omitempty"`
	Gateway      netip.Addr   `json:"gateway,omitzero"` // set for a flat segment
	Zone         string       `json:"zone,omitempty"`
	ZoneAlias    string       `json:"-"` // see Pool.ZoneAliases
	// Retained says that the pool has retain. The subnet then gives single
	// addresses to any node and, unless it is flat, its first host is their gateway.
	Retained bool `json:"retained,omitempty"`
	// TakesRequests says that the pool has retain and a condition on namespaces, so
	// that its pods may ask for the subnet's addresses by annotation.
	TakesRequests bool `json:"-"`
	// Allowed is the part of CIDR that the pod may use. It lacks what this tier or
	// a higher one excludes, and what is reserved for other pods. Without
	// NodeMaskSize or Retained it is also cut to the node's podCIDR. Network,
	// gateway and broadcast addresses are still in it, for the allocator to skip.
	// It is never nil, and is empty if the subnet is dropped.
	Allowed *netipx.IPSet `json:"-"`
	Dropped Reason        `json:"dropped,omitempty"` // empty if the subnet is usable
}

// Reason says why a subnet is of no use to a pod. It completes the sentence
// "the subnet is ...".
type Reason string

// The reasons. If several hold, the first is given.
const (
	OtherZone      Reason = "for another zone"
	PoolDisabled   Reason = "in a disabled pool"
	OutsidePodCIDR Reason = "outside the node's podCIDR and has no nodeMaskSize"
	AllExcluded    Reason = "wholly excluded"
	Reserved       Reason = "reserved for other namespaces"
)

// Route is a route that a pool adds.
type Route struct {
	Pool string       `json:"pool"`
	Dst  netip.Prefix `json:"dst"`
	GW   netip.Addr   `json:"gw,omitzero"`
}
