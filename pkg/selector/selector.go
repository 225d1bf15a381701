// Package selector decides which pools serve a pod on a node, and with which
// addresses. It does no I/O and returns its reasons as data, so that an error
// message, a log line and an explanation cannot disagree.
//
// [Compile] parses the pools once, and [Set.Select] then decides for any node and
// pod. For pools that select by the labels of pods or namespaces, use [Set.Match]
// and [Match.Select]. The order in which the pools are given never matters.
package selector

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

// DefaultPool names the built-in pool of a node's own podCIDRs. It has
// priority 0 and gives way to the next priority when it is full.
const DefaultPool = "default"

// zoneLabel is the node label that a subnet's zone is compared with.
const zoneLabel = "topology.kubernetes.io/zone"

// Node is what selection needs to know of a node.
type Node struct {
	Name     string            `json:"name"`
	Labels   map[string]string `json:"labels,omitempty"`
	PodCIDRs []netip.Prefix    `json:"podCIDRs,omitempty"`
}

// Pod is what selection needs to know of a pod's interface.
type Pod struct {
	Namespace string `json:"namespace,omitempty"`
	Network   string `json:"network,omitempty"` // the name of the CNI network
}

// Pool is a pool as its author wrote it.
type Pool struct {
	Name string              `json:"name"`
	Spec v1alpha1.IPPoolSpec `json:"spec"`
	// Problems were found while the pool was converted from another schema.
	// They count like those that Compile finds.
	Problems []Problem `json:"problems,omitempty"`
	// ZoneAliases gives, for a subnet's zone, another name that a node's label may have for it.
	ZoneAliases map[string]string `json:"zoneAliases,omitempty"`
	// Notes are shown to people, and have no effect.
	Notes []string `json:"notes,omitempty"`
	// NodeAddresses are the addresses of Nodes and of the API server that the
	// pool's status lists. Selection ignores them, so the caller must skip them.
	NodeAddresses []netip.Addr `json:"nodeAddresses,omitempty"`
	// NodeAddressesKnown says that the status was made for this very Spec.
	NodeAddressesKnown bool `json:"nodeAddressesKnown,omitempty"`
	// NodeAddressesTime is when a controller last confirmed them.
	NodeAddressesTime time.Time `json:"nodeAddressesTime,omitzero"`
}

// Problem is something wrong with a pool. Unless it is a warning, it makes the
// pool broken.
type Problem struct {
	Pool    string `json:"pool"`
	Field   string `json:"field"`             // such as spec.subnets[0].cidr
	Message string `json:"message"`           // the cause and the fix
	Size    bool   `json:"size,omitempty"`    // Options.RelaxSizeRules makes it a warning
	Warning bool   `json:"warning,omitempty"` // the pool works nonetheless
}

// String names the pool, the field, the cause and the fix.
func (p Problem) String() string {
	return fmt.Sprintf("pool %q: %s: %s", p.Pool, p.Field, p.Message)
}

// Options adjust [Compile].
type Options struct {
	// RelaxSizeRules makes it a warning for a subnet with a nodeMaskSize to
	// have too few addresses or too many blocks.
	RelaxSizeRules bool
}
