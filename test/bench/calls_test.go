//go:build e2e

package bench

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

const (
	warm        = "1h" // a resyncPeriod that outlasts the run
	burstSize   = 110
	burstRounds = 11
	// firstFree numbers pods that hold no lease yet.
	firstFree = 1 << 20
)

// BenchmarkCalls times single calls and bursts. One iteration is a round, in
// which every subject gets one ADD and DEL in a random order.
func BenchmarkCalls(b *testing.B) {
	cp := controlplane.Start(b)
	cp.Kubectl.ApplySource(b, "conf/crds")
	cp.Kubectl.ApplySource(b, "conf/rbac")
	node := func(name, zone, podCIDR string) string {
		cp.Kubectl.Apply(b, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Node",
			"metadata": {"name": %q, "labels": {"topology.kubernetes.io/zone": %q}}, "spec": {"podCIDRs": [%q]}}`, name, zone, podCIDR))
		return cp.KubeletKubeconfig(b, name)
	}
	const smallCIDR, largeCIDR = "10.1.0.0/24", "10.2.0.0/18"
	small, large, ipv6 := node("small", "ipv4", smallCIDR), node("large", "ipv4", largeCIDR), node("ipv6", "ipv6", "fd00::/64")
	createPools(b, cp, 0, 1)

	subjects := map[string]subject{
		"0":               ours(b, small, warm, 0),
		"110":             ours(b, small, warm, 110),
		"250":             ours(b, large, warm, 250),
		"1100":            ours(b, large, warm, 1100),
		"11000":           ours(b, large, warm, 11_000),
		"0 in large":      ours(b, large, warm, 0),
		"ipv6":            ours(b, ipv6, warm, 110),
		"first release":   firstRelease(b, small, 110),
		"host-local 0":    hostLocal(b, smallCIDR, 0),
		"host-local 110":  hostLocal(b, smallCIDR, 110),
		"host-local 250":  hostLocal(b, largeCIDR, 250),
		"host-local 1100": hostLocal(b, largeCIDR, 1100),
	}
	for _, floor := range []string{"empty", "skel", "clientgo"} {
		subjects[floor] = newSubject(b, helper(b, floor), `"subnet": "10.0.0.0/24"`)
	}
	var fresh, freshInMemory [burstRounds]subject
	for i := range burstRounds {
		fresh[i], freshInMemory[i] = ours(b, small, warm, 0), ours(b, small, warm, 0).inMemory()
	}
	pod := kubePod(firstFree, nstest.NewNetNS(b))

	refreshing := ours(b, small, "0s", 110)
	var cold, cached series
	for range 100 {
		cold.add(refreshing.cycle(pod))
		cached.add(subjects["110"].cycle(pod))
	}
	peakCold := peakMemory(refreshing, pod)

	createPools(b, cp, 1, 1000)
	subjects["1000 pools"] = ours(b, small, warm, 110)
	cp.StopAPIServer(b) // It would compete for the processors.

	times := map[string]series{}
	order := slices.Sorted(maps.Keys(subjects))
	for round := 0; b.Loop(); round++ {
		rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		for _, name := range order {
			s := times[name]
			s.add(subjects[name].cycle(kubePod(firstFree+round, pod.NetNS)))
			times[name] = s
		}
	}
	var empty, churned, unsynced, idle, base burstTimes
	pods := make([]cnitest.Pod, burstSize)
	for i := range pods {
		pods[i] = kubePod(firstFree+i, nstest.NewNetNS(b))
	}
	// Two bursts leave the /24 cooling, so that each later ADD must look at all of it.
	churning := subjects["0"]
	new(burstTimes).run(churning, pods)
	new(burstTimes).run(churning, pods)
	for i := range burstRounds {
		empty.run(fresh[i], pods)
		base.run(hostLocal(b, smallCIDR, 0), pods)
		churned.run(churning, pods)
		unsynced.run(freshInMemory[i], pods)
		idle.run(subjects["clientgo"], pods)
	}

	r := newTable(comparisonHeader...)
	r.ratio("110 leases held, against host-local", times["110"], times["host-local 110"], 1)
	r.ratio("250 held, against host-local", times["250"], times["host-local 250"], 0.8)
	r.ratio("1,100 held, against host-local", times["1100"], times["host-local 1100"], 0.35)
	r.ratio("110 held, against the first release", times["110"], times["first release"], 1)
	r.ratio("1,100 held, against none", times["1100"], times["0 in large"], 1.15)
	r.ratio("11,000 held, against none", times["11000"], times["0 in large"], 1.5)
	r.ratio("110 ADDs at once, wall time, against host-local", empty.wall, base.wall, 1)
	r.ratio("110 ADDs at once, p99, against host-local", empty.p99, base.p99, 1)
	r.ratio("110 ADDs at once into a range that is all cooling, against host-local", churned.wall, base.wall, 1)
	r.ratio("IPv6 /64, against IPv4 /24", times["ipv6"], times["110"], 1.05)
	r.ratio("1,000 pools, against one", times["1000 pools"], times["110"], 1.5)
	r.size("Peak memory of an ADD", peakMemory(subjects["11000"], pod), 20)
	r.size("Peak memory of an ADD that refreshes", peakCold, 20)
	r.size("Binary", fileSize(b, binaries.Path(b, binaries.Plugin)), 15)
	r.ratio("None held, against host-local", times["0"], times["host-local 0"], noTarget)
	r.ratio("With a refresh from the API server, against without", cold, cached, noTarget)
	r.print()

	floors := newTable(comparisonHeader...)
	floors.ratio("Two calls of an empty Go program", times["empty"], times["host-local 110"], noTarget)
	floors.ratio("Two calls of a plugin that does nothing", times["skel"], times["host-local 110"], noTarget)
	floors.ratio("The same, linked with client-go", times["clientgo"], times["host-local 110"], noTarget)
	floors.ratio("110 calls at once of that plugin", idle.wall, base.wall, noTarget)
	floors.ratio("110 ADDs at once of ippool-ipam, with its state in memory", unsynced.wall, base.wall, noTarget)
	floors.print()
}

// createPools makes pools that all match every node, the first outranking the rest.
func createPools(b *testing.B, cp *controlplane.ControlPlane, from, to int) {
	var pools strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&pools, `{"apiVersion": "ippool-ipam.io/v1alpha1", "kind": "IPPool", "metadata": {"name": "pool-%d"},
			"spec": {"priority": %d, "subnets": [{"cidr": "10.0.0.0/14", "zone": "ipv4"}, {"cidr": "fd00::/48", "zone": "ipv6"}]}}`, i, 2000-i)
	}
	cp.Kubectl.Apply(b, pools.String())
}

// burstTimes are the wall times and 99th percentiles of ADDs started together.
type burstTimes struct{ wall, p99 series }

func (t *burstTimes) run(s subject, pods []cnitest.Pod) {
	each := make(series, len(pods))
	var wg sync.WaitGroup
	start := time.Now()
	for i, pod := range pods {
		wg.Go(func() {
			s.call("ADD", pod)
			each[i] = time.Since(start).Seconds() * 1000
		})
	}
	wg.Wait()
	t.wall.add(time.Since(start))
	t.p99 = append(t.p99, each.quantile(0.99))
	for _, pod := range pods {
		s.call("DEL", pod)
	}
}

func peakMemory(s subject, pod cnitest.Pod) int64 {
	call := s.Command("ADD", pod)
	peak := exec.Command(helper(s.b, "peak"), call.Path)
	peak.Env, peak.Stdin = call.Env, call.Stdin
	out, err := peak.CombinedOutput()
	kib, parseErr := strconv.ParseInt(string(out), 10, 64)
	if err != nil || parseErr != nil {
		s.b.Fatalf("%v: %s", err, out)
	}
	s.call("DEL", pod)
	return kib << 10
}

func fileSize(b *testing.B, path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		b.Fatal(err)
	}
	return info.Size()
}
