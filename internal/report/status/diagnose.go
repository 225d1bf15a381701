package status

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"strings"

	"github.com/containernetworking/cni/pkg/types"
	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/internal/lease/counters"
	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// nearlyFullPercent is the use from which a node is worth a warning.
const nearlyFullPercent = 90

func (c checker) checkStore(ctx context.Context, err error) {
	store, broken := c.Store(slog.New(slog.DiscardHandler))
	if broken != nil {
		return // The configuration's own finding says so.
	}
	if err == nil {
		err = store.Probe(ctx)
	}
	var disk unix.Statfs_t
	switch dir := c.Base().DataDir; {
	case errors.Is(err, fs.ErrPermission):
		c.Findings.Add(finding.Error, finding.Store, c.Subject(), "%v; run this as root", err)
	case err != nil:
		c.Findings = append(c.Findings, finding.Finding{Severity: finding.Error, Check: finding.Store, Subject: c.Subject(), Message: err.Error(), Code: errcode.Of(err)})
	case unix.Statfs(dir, &disk) == nil && (disk.Blocks > 0 && disk.Bfree == 0 || disk.Files > 0 && disk.Ffree == 0):
		c.Findings = append(c.Findings, finding.Finding{Severity: finding.Error, Check: finding.Store, Subject: c.Subject(),
			Message: "the disk that holds " + dir + " is out of space or inodes; free some", Code: types.ErrIOFailure})
	case c.Damage != nil:
		c.Findings.Add(finding.Warning, finding.Store, c.Subject(), "%v; the next ADD or DEL rebuilds the store from the address files, but check the disk", c.Damage)
	}
}

func (c checker) checkLeases(leases []report.Lease) {
	var dead, retired, recovered int
	for _, l := range leases {
		switch {
		case l.State == report.Dead:
			dead++
		case l.Recovered:
			recovered++
		case l.Retired:
			retired++
		}
	}
	if recovered > 0 {
		c.Findings.Add(finding.Warning, finding.RecoveredLeases, c.Subject(),
			`%s recovered from running pods that were on no record, as happens when ipam.dataDir is deleted; "ippoolctl leases" lists them, and they end with their pods`,
			finding.Count(recovered, "lease"))
	}
	if c.Unscanned != nil {
		c.Findings.Add(finding.Note, finding.Unchecked, c.Subject(),
			"no block is returned until an ADD has compared the leases with the running pods, which this command cannot do: %v", c.Unscanned)
	}
	switch {
	case dead > 0 && c.Base().Reclaim:
		c.Findings.Add(finding.Note, finding.DeadLeases, c.Subject(), `%s, which ADD takes back when it needs to; "ippoolctl gc" does so now`, finding.Count(dead, "dead lease"))
	case dead > 0:
		c.Findings.Add(finding.Warning, finding.DeadLeases, c.Subject(), `%s, and ipam.reclaim is off; run "ippoolctl gc"`, finding.Count(dead, "dead lease"))
	}
	if retired > 0 {
		c.Findings.Add(finding.Note, finding.RetiredLeases, c.Subject(),
			`%s in a pool or range that no longer serves new pods; "ippoolctl leases --retired" lists the pods, which keep their addresses until they are deleted`, finding.Count(retired, "lease"))
	}
}

// checkFailures warns of recent failures, except those that the dry run would
// report itself if their cause were still there.
func (c checker) checkFailures(failures []counters.Failure) {
	foreseen := []uint{types.ErrUnsupportedField, types.ErrInvalidNetworkConfig, types.ErrTryAgainLater, types.ErrPluginNotAvailable, errcode.Exhausted, errcode.NoPool}
	for _, f := range failures {
		// Another network's settings may be in a NetworkAttachmentDefinition, out of sight.
		unseen := f.Network != c.Base().Name && f.Code != errcode.Exhausted
		if unseen || !slices.Contains(foreseen, f.Code) || strings.HasPrefix(f.Message, snapshot.ErrNoLabels.Error()) {
			c.Findings = append(c.Findings, finding.Finding{Severity: finding.Warning, Check: finding.FailedCall, Subject: f.Subject(), Message: f.Message, Code: f.Code})
		}
	}
}

func (c checker) checkOutcome(run *report.DryRun, o report.Outcome, failures []counters.Failure) {
	found := run.Health(c.Self, o)
	// A full pool is a fault, whoever fills it, once a pod has been turned away.
	if slices.ContainsFunc(failures, func(f counters.Failure) bool { return f.Code == errcode.Exhausted && f.Network == o.Pod.Network }) {
		found = o.Findings()
	}
	c.Findings = append(c.Findings, found...)
	if o.Err == nil {
		c.checkRoom(o)
	}
	if o.Err == nil && o.Pod.Network == c.Conf.Name {
		c.checkBridge(o)
	}
	for _, problem := range o.Plan.Decision.Warnings {
		c.Findings = append(c.Findings, report.ProblemFinding(problem, finding.Note)) // It does this node no harm.
	}
}

// checkRoom warns when all that a pod can draw on is nearly used up.
func (c checker) checkRoom(o report.Outcome) {
	for _, first := range o.Serving[0].Needs {
		var ranges []alloc.Range
		grows := false
		for i, need := range o.Needs() {
			if need.IPv4 == first.IPv4 && len(o.Plan.Steps[i].Broken) == 0 {
				ranges, grows = append(ranges, need.Ranges...), grows || len(need.Claimable)+len(need.Retained) > 0
			}
		}
		if u := c.usageOf(ranges); !grows && u.Used*100 >= u.Total*nearlyFullPercent {
			c.Findings.Add(finding.Warning, finding.NearlyFull, "network/"+o.Pod.Network, "%d of %d %s addresses are in use; add a pool, subnet or range before they run out", u.Used, u.Total, first.Family())
		}
	}
}

// checkBridge foresees an error of the bridge plugin's own, which it gives
// after this plugin has succeeded.
func (c checker) checkBridge(o report.Outcome) {
	if c.Conf.GatewayBridge == "" || c.Main.ForceAddress {
		return
	}
	holds := c.Local.Bridge()
	for _, need := range o.Serving[0].Needs {
		fits := func(usable alloc.Range) bool { return usable.Subnet == holds[0] || o.Plan.IsExtraBlock(usable.Subnet) }
		if need.IPv4 && len(need.Ranges) > 0 && len(holds) > 0 && !o.Plan.GivesWay(holds[0]) && !slices.ContainsFunc(need.Ranges, fits) {
			c.Findings.Add(finding.Error, finding.BridgeConflict, c.Subject(),
				"bridge %q is the gateway of %s, and will refuse new pods, which get addresses in %s; drain the node and delete the bridge", c.Conf.GatewayBridge, holds[0], need.Ranges[0].Subnet)
		}
	}
}
