package report

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// sourceTimeout bounds the wait for the source when the snapshot can stand in.
const sourceTimeout = 5 * time.Second

// A NodeState is the cluster and the leases as one network on this machine sees them.
type NodeState struct {
	Network
	// Conf has any ranges that are added at run time. It is nil if the
	// configuration is broken.
	Conf *netconf.Config
	// Known is false if neither the source nor a snapshot could be read. A
	// network that has only ranges needs neither, and its Self has no name.
	Known bool
	// Outdated says that only a snapshot could be read, and that no ADD would use it.
	Outdated bool
	// Outage is why the source could not be read. No block can be claimed then.
	Outage  error
	Self    cluster.Node
	Objects cluster.Objects
	// AllBlocks says that Objects has every block, and not only the snapshot's.
	AllBlocks bool
	Local     plan.Local
	// Cached is the plugin's cache, as it was found.
	Cached   snapshot.Record
	Findings finding.List

	Leases []Lease
	// Addresses has those that are not free.
	Addresses alloc.Occupancy
	// Damage is why the lease store must be rebuilt.
	Damage error
	// Unscanned is why pods may have addresses that are not in Leases.
	Unscanned error
}

// A Block is an extra block of a node. Only the node itself knows its phase.
type Block struct {
	CIDR  netip.Prefix `json:"cidr"`
	Pool  string       `json:"pool"`
	Phase block.Phase  `json:"phase,omitempty"`
}

// ReadState reads the network's source or, failing that, the plugin's snapshot.
// [NodeState.ReadLeases] is a separate step, so that the store is never locked
// while the cluster is being read.
func (n Network) ReadState(ctx context.Context) *NodeState {
	s := &NodeState{Network: n, Findings: CheckConfig(n.Found)}
	if len(s.Findings) > 0 {
		return s
	}
	conf, notes := n.effective(ctx)
	s.Conf, s.Known = conf, true
	var snap snapshot.Snapshot
	if conf.UsesKubernetes() {
		snap = s.readSource(ctx)
	}
	var err error
	if s.Local, err = block.Local(conf, snap); err != nil && conf.UsesKubernetes() {
		s.Findings.Add(finding.Error, finding.Store, s.Subject(), "cannot read the node's record of its blocks: %v", err)
	}
	s.Findings = append(s.Findings, notes...)
	return s
}

// Subject names the network in a finding.
func (s *NodeState) Subject() string { return "network/" + s.Base().Name }

// DryRun returns nil if there is no telling what an ADD would try.
func (s *NodeState) DryRun() *DryRun {
	if !s.Known || !s.Conf.UsesKubernetes() && len(s.Conf.RangeSets) == 0 {
		return nil
	}
	return NewDryRun(s.Conf, s.Objects, s)
}

func (s *NodeState) readSource(ctx context.Context) snapshot.Snapshot {
	src := snapshot.New(s.Conf, s.Host.Now, slog.New(slog.DiscardHandler))
	s.Cached = src.Cached()
	limit := s.Conf.Timeout
	serves := s.Conf.Kubeconfig != "" && s.Cached.Fallback(s.Host.Now(), s.Conf.MaxStale) != nil
	if serves {
		limit = min(limit, sourceTimeout)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	snap, err := src.Fetch(ctx)
	if s.Outage = err; err != nil {
		s.Findings = append(s.Findings, outage(s.Conf, err, serves))
		if s.Known = s.Cached.Snapshot != nil && !errors.Is(err, kube.ErrNoNode); !s.Known {
			return snapshot.Snapshot{}
		}
		snap, s.Outdated = *s.Cached.Snapshot, !serves
		snap.Revoked = snap.Revoked || errors.Is(err, snapshot.ErrRevoked)
	}
	s.checkMachine(snap)
	s.Self = snap.Node
	s.Objects = cluster.Objects{Nodes: []cluster.Node{s.Self}, Pools: snap.Pools, Blocks: snap.Blocks}
	if err == nil {
		s.readAllPools(ctx)
	}
	return snap
}

func (s *NodeState) checkMachine(snap snapshot.Snapshot) {
	err := snap.CheckMachine(s.Host.Boot)
	if err == nil || s.Conf.Kubeconfig == "" {
		return
	}
	f := finding.Finding{Severity: finding.Error, Check: finding.Source, Subject: s.Subject(), Message: err.Error(), Code: errcode.Of(err)}
	if last := s.Cached.Snapshot; last != nil && last.Taken.Boot == snap.Node.BootID {
		// On a node that is itself a container, a pod sees another boot ID than the plugin.
		f.Severity = finding.Warning
		f.Message = fmt.Sprintf("Node %q reports another boot ID, which is harmless after a reboot or in a container; "+
			"if the disk was cloned, run \"ippoolctl install --node-name NAME\" with this machine's credentials", snap.Node.Name)
	}
	s.Findings = append(s.Findings, f)
}

// readAllPools adds what a snapshot leaves out: the pools that make no difference to
// the node, and other nodes' blocks.
func (s *NodeState) readAllPools(ctx context.Context) {
	c, err := ClusterOf(s.Conf)
	var objects cluster.Objects
	if err == nil {
		objects, err = c.Read(ctx, s.Self.Name)
	}
	if err != nil {
		s.Findings.Add(finding.Note, finding.Unchecked, s.Subject(), "only this node's own pools and blocks were read: %v", err)
		return
	}
	s.Objects, s.AllBlocks = objects, true
}

func outage(conf *netconf.Config, err error, snapshotServes bool) finding.Finding {
	failure := err
	if conf.Manifests == "" {
		failure = fmt.Errorf("%w: %w", snapshot.ErrUnavailable, err)
	}
	f := finding.Finding{Severity: finding.Error, Check: finding.Source, Subject: "network/" + conf.Name, Message: failure.Error(), Code: errcode.Of(failure)}
	switch {
	case !snapshotServes || errors.Is(err, kube.ErrNoNode):
	case errors.Is(err, snapshot.ErrRevoked):
		f.Message = fmt.Sprintf("other nodes may take this node's extra blocks: %v", err)
	default:
		f.Severity, f.Code = finding.Warning, 0
		f.Message = fmt.Sprintf("a snapshot serves pods until maxStale (%v): %v", conf.MaxStale, err)
	}
	return f
}
