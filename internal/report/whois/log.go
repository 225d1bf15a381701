package whois

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/lease"
)

// maxLine is as large as a node's log gets before it is rotated, if every byte is escaped.
const maxLine = 32 << 20

// lineStart begins each line of the plugin's log. No name can imitate it, as
// the quotes in a name are escaped.
const lineStart = `{"time":"`

// signsOfGaps are the messages that bear on every address. The changes among
// them show that addresses were given or freed without the plugin logging it.
var signsOfGaps = []string{lease.Repeating, string(lease.Adopted), string(lease.Dropped), string(lease.Found)}

// A line is what matters here of a line of the plugin's log.
type line struct {
	Time       time.Time
	Msg        string
	Incomplete string
	Lease      struct{ Network, ContainerID, IfName, PodNamespace, PodName, IPs, Pools string }
}

// A nodeLog is what the output of a node's agent says of one address.
type nodeLog struct {
	node  string
	holds []hold // the oldest first
	// from is how far back the output reaches. It is zero if leases are not logged.
	from time.Time
	// gapless is the time since which no line can be missing. A log does not show
	// that the plugin was once switched off or silenced, so this is no earlier than
	// the agent's start. It is zero if the kubelet has dropped that start.
	gapless time.Time
	// cut says that the kubelet has dropped the beginning of the output.
	cut bool
	// err is why the latest changes may be missing.
	err error
}

// A hold is a Holder, and how far the log vouches for it.
type hold struct {
	Holder
	// It certainly had the address during sure, and may have during possible.
	sure, possible period
	// carriedOver says that it had the address when the log began.
	carriedOver bool
}

// A period includes its ends. A zero end is an open one.
type period struct{ from, until time.Time }

func (p period) has(t time.Time) bool {
	return !t.Before(p.from) && (p.until.IsZero() || !t.After(p.until))
}

// meets is like has, but takes a time without a fraction for that whole second,
// as it comes from a log or a table that has cut the fraction off.
func (p period) meets(t time.Time) bool {
	return p.has(t) || t.Nanosecond() == 0 && p.from.Truncate(time.Second).Equal(t)
}

func (h hold) isOpen() bool { return h.possible.until.IsZero() }

// readLog reads an agent's output. What it has read counts even if it fails.
func readLog(node string, output io.Reader, addr netip.Addr) nodeLog {
	l := nodeLog{node: node, cut: true}
	keywords, seen := append([]string{addr.String()}, signsOfGaps...), map[string]bool{}
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		// A full disk leaves half a line, which the next one is appended to.
		text := lines.Bytes()
		start := bytes.LastIndex(text, []byte(lineStart))
		matters := l.from.IsZero() || slices.ContainsFunc(keywords, func(word string) bool { return bytes.Contains(text, []byte(word)) })
		var next line
		if start < 0 || !matters || json.Unmarshal(text[start:], &next) != nil {
			continue
		}
		// The agent repeats a log again if ipam.logFile is changed and changed back.
		if key := string(text[start:]); !seen[key] && l.add(next, addr) {
			seen[key] = true
		}
	}
	if err := lines.Err(); err != nil {
		l.err = fmt.Errorf("its log broke off; try again: %w", err)
	}
	for i, h := range l.holds {
		if h.carriedOver && !l.from.IsZero() && l.from.Before(h.sure.from) {
			l.holds[i].sure.from = l.from
		}
	}
	return l
}

// add reports whether the line is about the address.
func (l *nodeLog) add(next line, addr netip.Addr) bool {
	switch {
	case next.Msg == lease.Repeating && next.Incomplete != "":
		l.cut, l.from, l.err = false, time.Time{}, errors.New(next.Incomplete)
	case next.Msg == lease.Repeating:
		l.cut, l.from, l.err = false, cmp.Or(l.from, next.Time), nil
	case next.Lease.IPs != "" && l.err == nil:
		l.from = cmp.Or(l.from, next.Time)
	}
	if slices.Contains(signsOfGaps, next.Msg) {
		l.gapless = latest(l.gapless, next.Time)
	}
	ips := strings.Split(next.Lease.IPs, ",")
	i := slices.Index(ips, addr.String())
	if i < 0 {
		return false
	}
	h := Holder{Namespace: next.Lease.PodNamespace, Pod: next.Lease.PodName, Node: l.node, Pool: next.Lease.Pools,
		Network: next.Lease.Network, Interface: next.Lease.IfName, ContainerID: next.Lease.ContainerID}
	if pools := strings.Split(h.Pool, ","); len(pools) == len(ips) {
		h.Pool = pools[i]
	}
	l.change(lease.Change(next.Msg), h, next.Time)
	return true
}

func (l *nodeLog) change(change lease.Change, who Holder, at time.Time) {
	i := slices.IndexFunc(l.holds, func(h hold) bool {
		return h.isOpen() && h.Network == who.Network && h.ContainerID == who.ContainerID && h.Interface == who.Interface
	})
	if i < 0 || change == lease.Allocated {
		i = l.begin(change, who, at)
	}
	h := &l.holds[i]
	h.Namespace, h.Pod, h.Pool = cmp.Or(h.Namespace, who.Namespace), cmp.Or(h.Pod, who.Pod), cmp.Or(h.Pool, who.Pool)
	// A lease is dropped some time after host-local has freed its address.
	if change != lease.Dropped {
		h.sure.until = at
	}
	switch change {
	case lease.Released, lease.Collected, lease.Reclaimed, lease.Dropped:
		h.Until, h.Ended, h.possible.until = at, change, at
	case lease.Allocated, lease.Rebound, lease.Adopted, lease.Found:
	}
}

// begin adds a hold that is first seen with a change, and returns its index.
func (l *nodeLog) begin(change lease.Change, who Holder, at time.Time) int {
	h := hold{Holder: who, sure: period{at, at}, possible: period{from: l.lastChange()}}
	switch change {
	case lease.Allocated:
		h.From, h.possible.from = at, at
		for i, other := range l.holds {
			if other.isOpen() && other.Network == who.Network {
				l.holds[i].possible.until = at // The line of its end is lost.
			}
		}
	case lease.Adopted, lease.Dropped, lease.Found: // The plugin did not see all of its time.
	default:
		h.carriedOver = len(l.holds) == 0
	}
	l.holds = append(l.holds, h)
	return len(l.holds) - 1
}

func (l *nodeLog) lastChange() time.Time {
	if len(l.holds) == 0 {
		return time.Time{}
	}
	return l.holds[len(l.holds)-1].sure.until
}

// extend brings the log up to now. pods are those on the node that show the
// address. They may have got it before the log began.
func (l *nodeLog) extend(now time.Time, pods []livePod) {
	for _, pod := range pods {
		last := len(l.holds) - 1
		switch {
		case last >= 0 && l.holds[last].Namespace == pod.Namespace && l.holds[last].Pod == pod.Pod:
			// If the hold has ended, the Pod's status is behind.
		case last >= 0 && l.holds[last].isOpen() && l.holds[last].Pod == "":
			l.holds[last].Namespace, l.holds[last].Pod, l.holds[last].Pool = pod.Namespace, pod.Pod, pod.Pool
		default:
			h := hold{Holder: pod.Holder, sure: period{now, now}, possible: period{from: latest(l.lastChange(), pod.created)}}
			if last < 0 && l.isCurrent() && pod.Pool != "" { // Without a pool, it may be from another plugin.
				h.sure.from = latest(l.from, pod.created)
			}
			l.holds = append(l.holds, h)
		}
	}
	for i, h := range l.holds {
		if h.isOpen() && l.isCurrent() {
			l.holds[i].sure.until = time.Time{}
		}
	}
}

// isCurrent reports whether the log runs from some time until now.
func (l *nodeLog) isCurrent() bool { return l.err == nil && !l.from.IsZero() }

func (l *nodeLog) reachesBackTo(t time.Time) bool { return l.isCurrent() && !t.Before(l.from) }

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
