// Package whois says which pod has an address, or had it at some time.
//
// The present comes from the API server's Pods, Nodes and blocks. The past comes
// from the plugin's log, which each node's agent repeats on its standard output.
// An address counts as unused only for a time in which the log is known to have
// no gap. For any other time a finding says that the holder is unknown.
package whois

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
)

// A Question is about one address in the cluster of an API server.
type Question struct {
	Cluster report.Cluster
	Address netip.Addr
	// At is zero for now.
	At time.Time
	// Progress is told what is being read, perhaps by several goroutines at once.
	Progress func(format string, args ...any)
}

// A Report answers a Question.
type Report struct {
	Address netip.Addr `json:"address"`
	At      time.Time  `json:"at,omitzero"`
	// Place is as it is now, whatever At says.
	Place Place `json:"place"`
	// Holders have the address, or had it at At. If there is none, it was free
	// unless Findings have an error.
	Holders []Holder `json:"holders"`
	// History has every holder in the logs that were read, the oldest first.
	History []Holder `json:"history"`
	// Asked names the nodes whose logs were wanted.
	Asked    []string     `json:"askedNodes"`
	Findings finding.List `json:"findings"`
}

// A Holder is one sandbox's time with the address.
type Holder struct {
	// Namespace and Pod are empty if the plugin was never told them.
	Namespace   string `json:"namespace,omitempty"`
	Pod         string `json:"pod,omitempty"`
	Node        string `json:"node"`
	Pool        string `json:"pool,omitempty"`
	Network     string `json:"network,omitempty"`
	Interface   string `json:"interface,omitempty"`
	ContainerID string `json:"containerID,omitempty"`
	// From and Until are zero unless a log has them.
	From  time.Time    `json:"from,omitzero"`
	Until time.Time    `json:"until,omitzero"`
	Ended lease.Change `json:"ended,omitempty"`
}

// Who names the holder as well as it is known.
func (h Holder) Who() string {
	const shortID = 13
	switch {
	case h.Pod != "":
		return "pod " + h.Namespace + "/" + h.Pod
	case h.ContainerID != "":
		return "container " + h.ContainerID[:min(len(h.ContainerID), shortID)]
	}
	return "an unknown sandbox"
}

// An inquiry is a Question while it is being answered.
type inquiry struct {
	Question
	present
	logs  []nodeLog
	found finding.List
}

// Answer fails if the present cannot be read. A log that cannot be is a finding.
func (q Question) Answer(ctx context.Context) (rep Report, err error) {
	in := inquiry{Question: q}
	if in.present, err = q.readPresent(ctx); err != nil {
		return Report{}, err
	}
	rep = Report{Address: q.Address, At: q.At, Place: in.place, Asked: []string{}}
	if q.At.IsZero() {
		rep.Holders = in.holdersNow(ctx)
	} else if rep.Holders, err = in.holdersThen(ctx); err != nil {
		return Report{}, err
	}
	for _, l := range in.logs {
		rep.Asked = append(rep.Asked, l.node)
	}
	slices.Sort(rep.Asked)
	rep.History, rep.Findings = in.holders(func(hold) bool { return true }), in.found.Sorted()
	return rep, nil
}

// holdersNow reads a log only if no Pod shows the address, as a sandbox may still have it.
func (in *inquiry) holdersNow(ctx context.Context) []Holder {
	holders := []Holder{}
	for _, pod := range in.pods {
		holders = append(holders, pod.Holder)
	}
	if len(holders) > 1 {
		in.found.Add(finding.Error, finding.DuplicateAddress, "", "%d Pods show this address; if more than one of them runs, delete all but one", len(holders))
	}
	if len(holders) > 0 || in.place.Node == "" || in.place.Role != ForPods && in.place.Role != Retained {
		return holders
	}
	in.ask(ctx, in.place.Node)
	in.doubtLogs(finding.Warning, in.now)
	if holders = in.holders(hold.isOpen); len(holders) == 0 && in.place.Retained != nil {
		holders = append(holders, in.place.Retained.holder)
	}
	if len(holders) > 0 {
		in.found.Add(finding.Note, finding.NoPod, "node/"+in.place.Node,
			`no Pod shows the address, so its sandbox is starting, stopping or left behind; to see which, run "ippoolctl leases --address %s" on the node`, in.Address)
	}
	return holders
}

// holdersThen asks the node that has the address now, and the others only if it
// may have been elsewhere.
func (in *inquiry) holdersThen(ctx context.Context) ([]Holder, error) {
	if in.place.isApart() {
		in.found.Add(finding.Note, finding.Unchecked, "", "no log was read, as the address is in no pool, and only pods' addresses have a history")
		return []Holder{}, nil
	}
	hadIt := func(h hold) bool { return h.sure.meets(in.At) }
	if in.place.Node != "" {
		in.ask(ctx, in.place.Node)
	}
	everywhere := len(in.holders(hadIt)) == 0 && (in.place.Since.IsZero() || in.At.Before(in.place.Since))
	if everywhere {
		if err := in.askTheRest(ctx); err != nil {
			return nil, err
		}
	}

	holders := in.holders(hadIt)
	switch {
	case len(holders) > 1:
		in.found.Add(finding.Warning, finding.DuplicateAddress, "",
			"%d leases had the address then; compare their times, as a lease outlasts its pod if the node goes down, and clocks may differ", len(holders))
	case len(holders) == 1:
		// One line is enough, as no other pod can have had it too.
		if silent := slices.DeleteFunc(slices.Clone(in.logs), func(l nodeLog) bool { return l.err == nil }); everywhere && len(silent) > 0 {
			in.found.Add(finding.Note, finding.Unchecked, "", "the history may lack holders on %s, such as %s: %v", finding.Count(len(silent), "node"), silent[0].node, silent[0].err)
		}
	default:
		in.doubtLogs(finding.Error, in.At)
		if everywhere {
			in.found.Add(finding.Note, finding.Unchecked, "", "the logs of nodes that have left the cluster cannot be read; the cluster's log store may still have their agents' output")
		}
	}
	return holders, nil
}

// holders returns those in the logs that match, the oldest first.
func (in *inquiry) holders(match func(hold) bool) []Holder {
	var holds []hold
	for _, l := range in.logs {
		holds = append(holds, l.holds...)
	}
	slices.SortStableFunc(holds, func(a, b hold) int { return a.sure.from.Compare(b.sure.from) })
	holders := []Holder{}
	for _, h := range holds {
		if match(h) {
			holders = append(holders, h.Holder)
		}
	}
	return holders
}

// doubtLogs reports each log that cannot rule out a holder at a time.
func (in *inquiry) doubtLogs(severity finding.Severity, at time.Time) {
	for _, l := range in.logs {
		subject := "node/" + l.node
		if isShared(l.err) {
			subject = ""
		}
		if doubt := l.doubt(at); doubt != "" {
			in.found.Add(severity, finding.NoHistory, subject, "%s", doubt)
		}
	}
}
