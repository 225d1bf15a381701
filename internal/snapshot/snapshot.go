// Package snapshot reads a node's view of the cluster, from the API server or
// from manifests, and keeps the last good one on disk.
package snapshot

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

var (
	// ErrUnavailable is wrapped by errors that may pass with no change to the
	// configuration.
	ErrUnavailable = errors.New("cannot read the Node and its pools")
	// ErrManifests is wrapped by errors in reading manifests.
	ErrManifests = errors.New("ipam.manifests")
)

// A Snapshot is what one node needs to know of the cluster.
type Snapshot struct {
	Node cluster.Node `json:"node"`
	// Pools leaves out those that can make no difference to the node.
	Pools []selector.Pool `json:"pools,omitempty"`
	// Blocks are the node's extra blocks, as the source lists them.
	Blocks []cluster.Block `json:"blocks,omitempty"`
	// BlocksKnown says that the source was asked for the blocks, now or for an earlier
	// snapshot. The first release does not always ask.
	BlocksKnown bool `json:"blocksKnown,omitempty"`
	// HostList is passed on from one snapshot to the next.
	HostList HostList `json:"hostList,omitzero"`
	// Directory has the Pods and Namespaces of manifests.
	Directory Directory `json:"directory,omitempty"`
	// KnowsLabels is false if the first release made the snapshot, which drops
	// namespaceSelector and podSelector from pools.
	KnowsLabels bool `json:"knowsLabels,omitempty"`
	// Taken is when the reading began.
	Taken alloc.Instant `json:"taken"`
	// Revoked says that the node's token has been refused since. If that is
	// because the Node was deleted, its blocks may be another node's by now.
	Revoked bool `json:"revoked,omitempty"`
	// Fresh says that asking again now would be of no use: the reading began
	// after the caller asked.
	Fresh bool `json:"-"`
	// Outage is why a snapshot that was due for a refresh did not get one.
	Outage error `json:"-"`
}

// Unreachable reports that a call has just waited for the API server for as
// long as it could, and has heard nothing.
func (s Snapshot) Unreachable() bool {
	failure, ok := errors.AsType[*RefreshError](s.Outage)
	return ok && failure.Hung && failure.Patient
}

// NewSnapshot keeps what concerns node.
func NewSnapshot(node cluster.Node, pools []selector.Pool, blocks []cluster.Block, taken alloc.Instant) Snapshot {
	return Snapshot{
		Node:  node,
		Pools: selector.Relevant(selector.Node{Name: node.Name, Labels: node.Labels}, pools),
		Blocks: slices.DeleteFunc(slices.Clone(blocks), func(b cluster.Block) bool {
			return b.Node != node.Name || b.PodCIDR
		}),
		KnowsLabels: true,
		BlocksKnown: true,
		Taken:       taken,
		Fresh:       true,
	}
}

// A Source gives snapshots.
type Source interface {
	// Read returns a snapshot that is recent enough to serve an ADD.
	Read(ctx context.Context) (Snapshot, error)
	// Refresh is like Read but does not accept a recent one, unless the
	// source is down.
	Refresh(ctx context.Context) (Snapshot, error)
	// Await is for a call that has no use for an old snapshot. It accepts one
	// that is younger than maxAge, and otherwise waits as long as ctx allows.
	Await(ctx context.Context, maxAge time.Duration) (Snapshot, error)
	// Fetch asks the source itself and leaves the cache alone.
	Fetch(ctx context.Context) (Snapshot, error)
	// Cached returns what the cache holds, however old.
	Cached() Record
	// PodSource returns the source of one pod's metadata, for an ADD that has a snapshot.
	PodSource(Snapshot, alloc.Pod) PodSource
}

// New returns the source of a network that uses Kubernetes.
func New(conf *netconf.Config, now func() alloc.Instant, log *slog.Logger) Source {
	if conf.Kubeconfig != "" {
		return NewAPI(conf, now, log)
	}
	return &manifests{conf: conf, now: now, cache: cacheOf(conf)}
}
