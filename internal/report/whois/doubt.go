package whois

import (
	"fmt"
	"slices"
	"time"
)

// doubt says why the log cannot rule out a holder at a time. It is empty if it can.
func (l *nodeLog) doubt(at time.Time) string {
	const restart = "delete the agent's pod, so that the next one prints the whole log"
	stamp := func(t time.Time) string { return t.Local().Format(time.RFC3339) }
	switch {
	case l.err != nil:
		return l.err.Error()
	case l.from.IsZero():
		return "its agent's output has nothing of the plugin's log; upgrade an agent of the first release, or else " + restart
	case at.Before(l.from) && l.cut:
		return fmt.Sprintf("its log reaches back only to %s, as the kubelet has rotated the agent's output; %s", stamp(l.from), restart)
	case at.Before(l.from):
		return fmt.Sprintf("its log reaches back only to %s; the cluster's log store may have older output of its agent", stamp(l.from))
	}
	if i := slices.IndexFunc(l.holds, func(h hold) bool { return h.possible.has(at) && !h.sure.has(at) }); i >= 0 {
		h := l.holds[i]
		if at.Before(h.sure.from) {
			return fmt.Sprintf("%s had the address by %s, and the log does not say since when", h.Who(), stamp(h.sure.from))
		}
		return fmt.Sprintf("%s had the address at %s, and the log does not say until when", h.Who(), stamp(h.sure.until))
	}
	if at.Before(l.gapless) {
		return fmt.Sprintf("its log shows no holder then, but may have gaps before %s, as from a time on host-local; search the cluster's log store for the address", stamp(l.gapless))
	}
	return ""
}
