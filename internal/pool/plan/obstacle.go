package plan

import (
	"fmt"
	"net/netip"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// An Obstacle is why a subnet gives a node no address, or no more. Its JSON is
// part of the output of ippoolctl explain.
type Obstacle struct {
	Kind   ObstacleKind `json:"-"`
	Pool   string       `json:"pool"`
	Subnet netip.Prefix `json:"subnet"`
	// Text completes the sentence "the subnet ...". It ends with the fix, unless the subnet is just full.
	Text string `json:"reason"`
}

// An ObstacleKind is what an obstacle means for the outcome of an ADD.
type ObstacleKind int

// The kinds of obstacle.
const (
	Unusable       ObstacleKind = iota // the subnet has nothing, or nothing more, for this node
	Exhausted                          // it is full, or behaves so
	BridgeConflict                     // a block of it cannot work under the network's bridge
	Outage                             // it may have room, but the API server did not give any
)

func (o Obstacle) String() string {
	if o.Pool == "" {
		return fmt.Sprintf("subnet %s %s", o.Subnet, o.Text)
	}
	return fmt.Sprintf("subnet %s of pool %q %s", o.Subnet, o.Pool, o.Text)
}

func (o Obstacle) isExhausted() bool { return o.Kind == Exhausted }

// NewObstacle returns an obstacle in a subnet.
func NewObstacle(kind ObstacleKind, s selector.Subnet, text string) Obstacle {
	return Obstacle{Kind: kind, Pool: s.Pool, Subnet: s.CIDR, Text: text}
}

// NoFreeBlock returns the obstacle of a subnet whose blocks are all taken.
func NoFreeBlock(s selector.Subnet) Obstacle {
	return NewObstacle(Exhausted, s, fmt.Sprintf("has no free /%d block", s.NodeMaskSize))
}

func dropped(s selector.Subnet) Obstacle {
	text := "is " + string(s.Dropped)
	switch s.Dropped {
	case selector.PoolDisabled:
		return NewObstacle(Exhausted, s, text)
	case selector.OutsidePodCIDR:
		return NewObstacle(Unusable, s, text+"; set one")
	default:
		return NewObstacle(Unusable, s, text+"; add another subnet")
	}
}

// empty returns the obstacle of a part of s that has no address for a pod.
func empty(s selector.Subnet, part netip.Prefix) Obstacle {
	return NewObstacle(Unusable, s, fmt.Sprintf("has no address for a pod in %s; widen it, or check what is excluded, in use or in ipam.serviceSubnet", part))
}

// claimObstacle reports whether the network's settings forbid every claim in s, and why.
func claimObstacle(conf *netconf.Config, s selector.Subnet) (Obstacle, bool) {
	claims, underManifests := "extra blocks", "gives only the IPBlocks listed for this node in the manifests; add one"
	if s.Retained {
		claims = "retained addresses"
		underManifests = "gives no address under ipam.manifests, as retain needs the API server; set ipam.kubeconfig instead"
	}
	var text string
	switch {
	case conf.Manifests != "":
		text = underManifests
	case len(conf.PodSubnet) == 0 && !conf.NoPodSubnet:
		text = "gives " + claims + ` only once ipam.podSubnet is set, to the cluster's pod subnet or "none"`
	case Within(s.CIDR, conf.PodSubnet...):
		text = "gives no " + claims + ", as it is inside ipam.podSubnet; add a subnet outside that"
	case Within(s.CIDR, conf.ServiceSubnet...):
		text = "gives no " + claims + ", as it is inside ipam.serviceSubnet; add a subnet outside that"
	}
	return NewObstacle(Unusable, s, text), text != ""
}
