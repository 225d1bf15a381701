// Package status says how full this node is, and whether its next pod will get
// an address. It creates and changes nothing.
package status

import (
	"context"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/counters"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// A Report is the health of a node's networks.
type Report struct {
	Networks []Network    `json:"networks"`
	Findings finding.List `json:"findings"`
}

// A Network is the state of one.
type Network struct {
	Name    string `json:"name"`
	Conf    string `json:"conf"`
	DataDir string `json:"dataDir"`
	LogFile string `json:"logFile"`
	Node    string `json:"node,omitempty"`
	// Source is absent if the configuration is broken.
	Source *Source        `json:"source,omitempty"`
	Ranges []Range        `json:"ranges"`
	Blocks []report.Block `json:"blocks"`
	// Failures are the latest of each pod or container that has not succeeded since.
	Failures []counters.Failure `json:"recentFailures"`
}

// A Source is where a network's addresses come from.
type Source struct {
	// Kind is "kubeconfig", "manifests" or "ranges".
	Kind string `json:"kind"`
	Path string `json:"path,omitempty"`
	// Snapshot is the plugin's cache of the source.
	Snapshot *Moment `json:"snapshot,omitempty"`
	// LastError is why the plugin's or agent's last refresh failed, if it did.
	LastError *RefreshError `json:"lastRefreshError,omitempty"`
}

// A Moment is a time in the past.
type Moment struct {
	// AgeSeconds is absent if the moment is in an earlier boot.
	AgeSeconds *int64 `json:"ageSeconds,omitempty"`
}

// A RefreshError is a refresh that failed.
type RefreshError struct {
	Moment
	Message string `json:"message"`
}

// A checker looks at the state of one network, and adds to its findings.
type checker struct {
	*report.NodeState
	// began is a moment before the cluster was read.
	began alloc.Instant
	// inKernel may lack pods that the caller cannot look into.
	inKernel holders
}

// Read reports on the networks that were found at a path. Whatever goes wrong
// is a finding.
func Read(ctx context.Context, path string, networks []report.Network) Report {
	var r Report
	if first, ok := conflist.Shadow(path); ok {
		r.Findings.Add(finding.Warning, finding.Shadowed, first,
			"it sorts first and does not use ippool-ipam, so the runtime starts pods without the plugin; remove it, or rename %s to sort before it", networks[0].Path)
	}
	var (
		confs    []*netconf.Config
		objects  cluster.Objects
		leases   []report.Lease
		inKernel holders
	)
	for _, network := range networks {
		if first, ok := conflist.StaleCopy(path, network.Base().Name); ok {
			r.Findings.Add(finding.Warning, finding.Shadowed, first,
				"Multus's copy of %s does not use ippool-ipam, so pods start without the plugin; restart Multus's pod on this node", network.Path)
		}
		began := network.Host.Now()
		state := network.ReadState(ctx)
		// In this order, a pod that starts or ends meanwhile is on a lease or in a block.
		inKernel = network.Host.Scan().Holders
		c := checker{state, began, inKernel}
		c.checkStore(ctx, c.ReadLeases(ctx))
		leases = append(leases, c.Leases...)
		r.Networks = append(r.Networks, c.status(networks))
		r.Findings = append(r.Findings, c.Findings...)
		if confs = append(confs, c.Conf); len(objects.Nodes) == 0 {
			objects = c.Objects
		}
	}
	r.Findings = append(r.Findings, report.CheckDataDirs(confs, objects)...)
	r.Findings = append(r.Findings, inKernel.checkDuplicates(leases)...)
	r.Findings = r.Findings.Sorted()
	return r
}

func (c checker) status(all []report.Network) Network {
	base := c.Base()
	n := Network{
		Name: base.Name, Conf: c.Path, DataDir: base.DataDir, LogFile: base.LogFile, Node: c.Self.Name,
		Ranges: []Range{}, Blocks: []report.Block{}, Failures: []counters.Failure{},
	}
	for _, f := range counters.In(netconf.NodeDir(base.DataDir)).RecentFailures() {
		if c.Covers(f.Network, all) && !c.gotAddressSince(f) {
			n.Failures = append(n.Failures, f)
		}
	}
	c.checkFailures(n.Failures)
	leases := slices.DeleteFunc(slices.Clone(c.Leases), func(l report.Lease) bool { return !c.Covers(l.Network, all) })
	c.checkLeases(leases)
	if c.Conf != nil {
		n.Source, n.Blocks = c.source(), c.blocks()
	}
	run := c.DryRun()
	if run == nil {
		return n
	}
	run.HasRoom = c.HasRoom
	table := rangeTable{checker: c, run: run, rows: n.Ranges, listed: map[poolSubnet]*iprange.Union{}}
	for _, outcome := range run.Outcomes(c.Self) {
		if !c.Covers(outcome.Pod.Network, all) {
			continue
		}
		if !c.Outdated {
			c.checkOutcome(run, outcome, n.Failures)
		}
		table.add(outcome)
	}
	n.Ranges = table.withRetired(leases)
	return n
}

// gotAddressSince reports whether a later ADD for the same pod has succeeded.
func (c checker) gotAddressSince(f counters.Failure) bool {
	return slices.ContainsFunc(c.Leases, func(l report.Lease) bool {
		age, _ := c.Host.Now().Since(l.Record.Bound)
		return l.AgeSeconds != nil && age < time.Since(f.Time) && f.Is(counters.CallerOf(l.Record.Attachment, l.Record.Pod))
	})
}

func (c checker) source() *Source {
	s := &Source{Kind: "ranges"}
	switch {
	case c.Conf.Kubeconfig != "":
		s.Kind, s.Path = "kubeconfig", c.Conf.Kubeconfig
	case c.Conf.Manifests != "":
		s.Kind, s.Path = "manifests", c.Conf.Manifests
	}
	if snapshot := c.Cached.Snapshot; snapshot != nil {
		s.Snapshot = new(c.moment(snapshot.Taken))
	}
	if failure := c.Cached.Failure; failure != nil {
		s.LastError = &RefreshError{c.moment(failure.At), failure.Message}
	}
	return s
}

func (c checker) moment(then alloc.Instant) Moment {
	if age, sameBoot := c.Host.Now().Since(then); sameBoot {
		return Moment{new(int64(age.Seconds()))}
	}
	return Moment{}
}
