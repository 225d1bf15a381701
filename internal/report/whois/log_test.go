package whois

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

// minute returns a time on the day of the tests.
func minute(n int) time.Time { return time.Date(2026, 3, 1, 0, n, 0, 0, time.UTC) }

func change(at int, msg, pod, ips string) string {
	return fmt.Sprintf(`{"time":%q,"level":"INFO","msg":%q,"lease":{"network":"pods","containerID":%q,"ifName":"eth0","podNamespace":"ns","podName":%q,"ips":%q,"pools":"four,six"}}`+"\n",
		minute(at).Format(time.RFC3339), msg, "id-"+pod, pod, ips)
}

func repeating(at int, incomplete string) string {
	return fmt.Sprintf(`{"time":%q,"level":"INFO","msg":"repeating the plugin's log","incomplete":%q}`+"\n", minute(at).Format(time.RFC3339), incomplete)
}

func TestWhatALogVouchesFor(t *testing.T) {
	const ours, other = "10.0.0.2,fd00::2", "10.0.0.22,fd00::22"
	// The log begins at minute 10. The agent starts then, or else only at minute 50.
	first, upToDate := change(10, "allocated", "other", other), repeating(50, "")
	start := first + repeating(10, "")
	held := change(20, "allocated", "a", ours) + change(30, "released", "a", ours)
	running := []livePod{{Holder{Namespace: "ns", Pod: "running", Pool: "six"}, minute(5)}}
	for name, c := range map[string]struct {
		output string
		pods   []livePod
		// want has, by minute, the holder, or part of the doubt, or "nobody".
		want map[int]string
	}{
		"one after another": {start + held + change(40, "allocated", "b", ours), nil,
			map[int]string{5: "reaches back only", 15: "nobody", 20: "ns/a", 25: "ns/a", 35: "nobody", 55: "ns/b"}},
		"from before the agent": {first + held + upToDate, nil,
			map[int]string{5: "reaches back only", 15: "may have gaps", 25: "ns/a", 35: "may have gaps", 55: "nobody"}},
		"host-local gave another address": {start + held + change(40, "adopted", "", other), nil,
			map[int]string{25: "ns/a", 35: "may have gaps", 45: "nobody"}},
		"host-local freed another address": {start + change(40, "dropped", "other", other), nil, map[int]string{35: "may have gaps", 45: "nobody"}},
		"the record was lost":              {start + change(40, "recovered", "", other), nil, map[int]string{35: "may have gaps", 45: "nobody"}},
		"freed by host-local": {start + change(20, "allocated", "a", ours) + change(40, "dropped", "a", ours), nil,
			map[int]string{20: "ns/a", 30: "does not say until when", 45: "nobody"}},
		"freed by host-local, from before the log": {start + change(40, "dropped", "a", ours), nil,
			map[int]string{30: "does not say since when", 45: "nobody"}},
		"from before the log": {start + change(30, "reclaimed", "a", ours), nil,
			map[int]string{5: "reaches back only", 15: "ns/a", 35: "nobody"}},
		"held all along": {first + upToDate, running, map[int]string{7: "reaches back only", 15: "ns/running"}},
		"an idle node":   {upToDate, nil, map[int]string{45: "reaches back only", 55: "nobody"}},
		"from host-local": {start + change(20, "adopted", "", ours) + upToDate, running,
			map[int]string{15: "does not say since when", 25: "ns/running"}},
		"a lost release": {start + change(20, "allocated", "a", ours) + change(40, "allocated", "b", ours) + upToDate, nil,
			map[int]string{25: "does not say until when", 45: "ns/b"}},
		"a lost allocation": {start + held + change(45, "released", "b", ours), nil,
			map[int]string{15: "nobody", 40: "does not say since when"}},
		"a Pod that the log lags behind": {start + held + upToDate, running, map[int]string{25: "ns/a", 55: "does not say since when"}},
		"a Pod whose status lags":        {start + held + upToDate, []livePod{{Holder: Holder{Namespace: "ns", Pod: "a"}}}, map[int]string{55: "nobody"}},
		"rotated by the kubelet":         {held, nil, map[int]string{15: "delete the agent's pod", 25: "ns/a"}},
		"the first release":              {"time=2026-03-01T00:00:00Z level=INFO msg=serving\n", nil, map[int]string{55: "upgrade"}},
		"leases are not logged":          {held + repeating(50, "logLevel"), nil, map[int]string{25: "ns/a", 35: "logLevel"}},
		"leases are logged again":        {start + repeating(20, "logLevel") + upToDate, nil, map[int]string{35: "reaches back only", 55: "nobody"}},
		"torn and repeated": {start + `{"time":"2026-03-01T00:1` + held + first + held, nil,
			map[int]string{25: "ns/a", 35: "nobody"}},
		"a name that looks like a line": {start + change(20, "failed", "\n"+change(20, "allocated", "a", ours), ""), nil,
			map[int]string{25: "nobody"}},
	} {
		t.Run(name, func(t *testing.T) {
			in := inquiry{logs: []nodeLog{readLog("n", strings.NewReader(c.output), netip.MustParseAddr("fd00::2"))}}
			in.logs[0].extend(minute(59), c.pods)
			for at, want := range c.want {
				got := in.logs[0].doubt(minute(at))
				switch holders := in.holders(func(h hold) bool { return h.sure.has(minute(at)) }); {
				case len(holders) == 1 && holders[0].Pool == "six":
					got = "held by " + holders[0].Who()
				case len(holders) > 0:
					t.Fatalf("at minute %d the holders are %+v", at, holders)
				case got == "":
					got = "nobody"
				}
				if strings.HasPrefix(want, "ns/") {
					want = "held by pod " + want
				}
				if !strings.Contains(got, want) {
					t.Errorf("at minute %d: got %q, want %q", at, got, want)
				}
			}
		})
	}
}

func TestALogThatBreaksOffVouchesForNothingLater(t *testing.T) {
	output := io.MultiReader(strings.NewReader(change(20, "allocated", "a", "10.0.0.2")), iotest.ErrReader(errors.New("reset")))
	l := readLog("n", output, netip.MustParseAddr("10.0.0.2"))
	l.extend(minute(59), nil)
	if doubt := l.doubt(minute(30)); l.holds[0].sure.has(minute(30)) || !strings.Contains(doubt, "broke off") {
		t.Errorf("it has %+v, and the doubt %q", l.holds, doubt)
	}
}

func TestAWholeSecondMeetsAHoldThatBeganInIt(t *testing.T) {
	brief := period{minute(1).Add(300 * time.Millisecond), minute(1).Add(600 * time.Millisecond)}
	for after, want := range map[time.Duration]bool{-time.Second: false, 0: true, 100 * time.Millisecond: false, time.Second: false} {
		if got := brief.meets(minute(1).Add(after)); got != want {
			t.Errorf("%v after the minute: got %t", after, got)
		}
	}
}
