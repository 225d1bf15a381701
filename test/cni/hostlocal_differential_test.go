package cni_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
)

// TestHostLocalGivesTheSameAnswers sends both programs the same random calls.
// It steers clear of the differences that docs/migration.md lists.
func TestHostLocalGivesTheSameAnswers(t *testing.T) {
	const seeds, steps = 12, 40
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			twins := newTwins(t, seed)
			for range steps {
				twins.step(t)
			}
			if twins.added == 0 {
				t.Errorf("no ADD succeeded, so nothing was compared:\n%s", strings.Join(twins.trace, "\n"))
			}
		})
	}
}

type twinRange struct {
	Subnet     netip.Prefix `json:"subnet,omitzero"`
	RangeStart netip.Addr   `json:"rangeStart,omitzero"`
	RangeEnd   netip.Addr   `json:"rangeEnd,omitzero"`
	Gateway    netip.Addr   `json:"gateway,omitzero"`
}

type twinConfig struct {
	CNIVersion string `json:"cniVersion"`
	Name       string `json:"name"`
	IPAM       struct {
		twinRange
		Ranges     [][]twinRange     `json:"ranges,omitempty"`
		Routes     []json.RawMessage `json:"routes,omitempty"`
		ResolvConf string            `json:"resolvConf,omitempty"`
		DataDir    string            `json:"dataDir"`
		StaticBand int               `json:"staticBand"`
		Cooldown   string            `json:"cooldown"`
	} `json:"ipam"`
	RuntimeConfig struct {
		IPRanges [][]twinRange `json:"ipRanges,omitempty"`
		IPs      []string      `json:"ips,omitempty"`
	} `json:"runtimeConfig"`
	Args struct {
		CNI struct {
			IPs []string `json:"ips,omitempty"`
		} `json:"cni"`
	} `json:"args"`
}

// twins are one random network, kept by each program in a directory of its own.
type twins struct {
	*rand.Rand
	config       twinConfig
	sets         [][]twinRange
	ours, theirs node

	live  []cnitest.Pod
	added int
	trace []string
}

const twinResolvConf = `# made by a DHCP client
nameserver 192.0.2.53 trailing words
  nameserver	2001:db8::53
; nameserver 192.0.2.54
domain example.org
search a.example.org b.example.org
search c.example.org
options ndots:5 rotate
sortlist 192.0.2.0
nameserver
`

func newTwins(t *testing.T, seed uint64) *twins {
	w := &twins{Rand: rand.New(rand.NewPCG(seed, 0)), ours: newNode(t), theirs: newNode(t)}
	c := &w.config
	versions := []string{"1.1.0", "1.0.0", "1.1.0", "0.4.0", "0.3.1", "0.2.0"}
	c.CNIVersion, c.Name, c.IPAM.Cooldown = versions[seed%uint64(len(versions))], "pods", "0s"
	for i := range 1 + w.IntN(3) {
		if c.CNIVersion == "0.2.0" && i == 2 {
			break // Its result has room for one address of each family.
		}
		set := w.rangeSet(i, (i+int(seed))%2 == 0)
		switch w.IntN(4) {
		case 0:
			c.RuntimeConfig.IPRanges = append(c.RuntimeConfig.IPRanges, set)
		case 1:
			if !c.IPAM.Subnet.IsValid() {
				set, c.IPAM.twinRange = set[:1], set[0]
				break
			}
			fallthrough
		default:
			c.IPAM.Ranges = append(c.IPAM.Ranges, set)
		}
		w.sets = append(w.sets, set)
	}
	for _, route := range []string{
		`{"dst": "0.0.0.0/0"}`, `{"dst": "::/0"}`, `{"dst": "2001:DB8::/32", "gw": "fd00::1"}`, `{"dst": "198.51.100.7/24"}`,
		`{"dst": "192.0.2.0/24", "gw": "10.0.0.9", "mtu": 1400, "advmss": 1360, "priority": 5, "table": 7, "scope": 0}`,
	} {
		if w.IntN(2) == 0 {
			c.IPAM.Routes = append(c.IPAM.Routes, json.RawMessage(route))
		}
	}
	if w.IntN(2) == 0 {
		c.IPAM.ResolvConf = filepath.Join(t.TempDir(), "resolv.conf")
		must(t, os.WriteFile(c.IPAM.ResolvConf, []byte(twinResolvConf), 0o600))
	}
	config, err := json.Marshal(c)
	must(t, err)
	w.trace = []string{string(config)}
	return w
}

// rangeSet returns small ranges in no particular order, so that they fill and wrap.
func (w *twins) rangeSet(index int, ipv4 bool) []twinRange {
	var set []twinRange
	for _, i := range w.Perm(1 + w.IntN(3)) {
		r := twinRange{Subnet: netip.MustParsePrefix(fmt.Sprintf("fd00:%d:%d::/125", index, i))}
		if ipv4 {
			r.Subnet = netip.MustParsePrefix(fmt.Sprintf("10.%d.%d.0/29", index, i))
		}
		if w.IntN(2) == 0 {
			r.RangeStart = w.hostIn(r, 1, 3)
		}
		if w.IntN(2) == 0 {
			r.RangeEnd = w.hostIn(r, 4, 6)
		}
		if w.IntN(2) == 0 {
			r.Gateway = w.hostIn(r, 1, 6)
		}
		set = append(set, r)
	}
	return set
}

func (w *twins) hostIn(r twinRange, first, last uint64) netip.Addr {
	addr, _ := alloc.Offset(r.Subnet.Addr(), first+w.Uint64N(last-first+1))
	return addr
}

func (w *twins) step(t *testing.T) {
	pod := cnitest.Pod{ID: fmt.Sprint("pod-", w.IntN(12)), IfName: fmt.Sprint("eth", w.IntN(2))}
	roll := w.IntN(20)
	if roll < 5 && len(w.live) > 0 {
		pod = w.live[w.IntN(len(w.live))]
	}
	same := func(other cnitest.Pod) bool { return other.ID == pod.ID && other.IfName == pod.IfName }
	switch {
	case roll == 19:
		if w.config.CNIVersion == "1.1.0" {
			w.live = slices.DeleteFunc(w.live, func(cnitest.Pod) bool { return w.IntN(2) == 0 })
			w.compare(t, w.config, "GC", func(p cnitest.Plugin) ([]byte, error) { return nil, p.GC(w.live...) })
		}
	case roll%10 == 0:
		w.call(t, w.config, "CHECK", pod)
	case roll < 6 || slices.ContainsFunc(w.live, same):
		w.call(t, w.config, "DEL", pod)
		w.live = slices.DeleteFunc(w.live, same)
	default:
		w.add(t, pod)
	}
}

func (w *twins) add(t *testing.T, pod cnitest.Pod) {
	config := w.config
	switch wishes := w.wishes(); w.IntN(7) {
	case 0:
		config.RuntimeConfig.IPs = wishes
	case 1:
		config.Args.CNI.IPs = wishes
	case 2:
		pod.Args = [][2]string{{"IP", wishes[0]}}
	}
	cursors := make([][]byte, len(w.sets))
	cursorFile := func(i int) string { return fmt.Sprint("last_reserved_ip.", i) }
	for i := range cursors {
		cursors[i], _ = os.ReadFile(w.theirs.networkFile(cursorFile(i))) // Missing is the same as empty.
	}
	if w.call(t, config, "ADD", pod) {
		w.live, w.added = append(w.live, pod), w.added+1
		return
	}
	// Only in host-local does a failed ADD move the round-robin.
	for i, cursor := range cursors {
		w.theirs.writeNetworkFile(t, cursorFile(i), string(cursor))
	}
}

// wishes may be taken, be a gateway, lie outside the bounds or share a set.
func (w *twins) wishes() []string {
	var wishes []string
	for range 1 + w.IntN(2) {
		set := w.sets[w.IntN(len(w.sets))]
		r := set[w.IntN(len(set))]
		wishes = append(wishes, w.hostIn(r, 1, 6).String()+[]string{"", "/24"}[w.IntN(2)])
	}
	return wishes
}

func (w *twins) call(t *testing.T, config twinConfig, verb string, pod cnitest.Pod) bool {
	what := fmt.Sprint(verb, " ", pod.ID, "/", pod.IfName, pod.Args, config.RuntimeConfig.IPs, config.Args.CNI.IPs)
	return w.compare(t, config, what, func(p cnitest.Plugin) ([]byte, error) { return p.Call(verb, pod) })
}

// compare wants the same bytes printed, or two refusals, and the same files.
func (w *twins) compare(t *testing.T, config twinConfig, what string, call func(cnitest.Plugin) ([]byte, error)) bool {
	answer := func(program string, n node) (string, error) {
		must(t, os.MkdirAll(n.networkFile(""), 0o755))
		config.IPAM.DataDir = n.dataDir
		text, err := json.Marshal(config)
		must(t, err)
		out, err := call(cnitest.NewPlugin(t, program, string(text)))
		if err != nil && cnitest.Code(err) == 0 {
			t.Fatal(err)
		}
		return string(out), err
	}
	got, gotErr := answer(binaries.Plugin, w.ours)
	want, wantErr := answer("host-local", w.theirs)
	gotFiles, wantFiles := w.ours.addressFiles(t), w.theirs.addressFiles(t)
	w.trace = append(w.trace, fmt.Sprint(what, ": ", cmp.Or(wantErr, gotErr)))
	if got != want || (gotErr == nil) != (wantErr == nil) || !maps.Equal(gotFiles, wantFiles) {
		t.Fatalf("after\n%s\nthe plugin: %s %v %q\nhost-local: %s %v %q", strings.Join(w.trace, "\n"), got, gotErr, gotFiles, want, wantErr, wantFiles)
	}
	return gotErr == nil
}
