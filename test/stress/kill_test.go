//go:build stress

package stress_test

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/containernetworking/cni/pkg/types"
	types100 "github.com/containernetworking/cni/pkg/types/100"
	"golang.org/x/sync/errgroup"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/setting"
)

const (
	podsPerWorker = 40 // in one round
	livePerWorker = 5
)

func TestKilledCallsNeitherDoubleNorLoseAnAddress(t *testing.T) {
	got := campaign{program: binaries.Plugin, kills: setting.StressCalls(t), withGC: true}.run(t)
	if got.duplicates > 0 || got.lost > 0 {
		t.Error("want 0 duplicates and 0 lost")
	}
}

// containerd sends no GC, so nothing frees what a killed call loses. host-local's
// figures are only logged, for comparison.
func TestKilledCallsWithoutGCBesideHostLocal(t *testing.T) {
	kills := setting.StressCalls(t) / 5
	if got := (campaign{program: binaries.Plugin, kills: kills}).run(t); got.duplicates > 0 || got.lost > 0 {
		t.Error("want 0 duplicates and 0 lost")
	}
	campaign{program: "host-local", kills: kills}.run(t)
}

// A campaign plays rounds until enough calls have been killed.
type campaign struct {
	program string
	kills   int
	withGC  bool
}

type harm struct{ duplicates, lost int }

func (c campaign) run(t *testing.T) harm {
	program, random := binaries.Path(t, c.program), newRand(t)
	killers := make([]*killer, workers)
	for i := range killers {
		killers[i] = newKiller(fork(random))
	}
	var total harm
	for n := 0; sum(killers).killed() < c.kills; n++ {
		// On a disk most kills land in a sync. In memory they spread over the other steps.
		dataDir := t.TempDir()
		if n%2 == 0 {
			mountTmpfs(t, dataDir)
		}
		r := newRound(program, dataDir, c.withGC)
		var group errgroup.Group
		for i, k := range killers {
			pods := r.pods[i*podsPerWorker:][:podsPerWorker]
			group.Go(func() error { return r.work(k, pods) })
		}
		if err := group.Wait(); err != nil {
			t.Fatal(err)
		}
		if err := r.audit(); err != nil {
			t.Fatal(err)
		}
		total.duplicates += r.duplicates
		total.lost += r.lost
	}
	all := sum(killers)
	t.Logf("%s: %d calls, %d killed %v, %d of them holding the lock: %d duplicates, %d lost",
		c.program, all.calls, all.killed(), all.kills, all.underLock, total.duplicates, total.lost)
	if all.underLock < all.killed()/20 {
		t.Error("too few kills landed under the lock to show anything")
	}
	return total
}

func sum(killers []*killer) *killer {
	all := newKiller(nil)
	for _, k := range killers {
		all.calls += k.calls
		all.underLock += k.underLock
		for verb, n := range k.kills {
			all.kills[verb] += n
		}
	}
	return all
}

func (k *killer) killed() int { return k.kills["ADD"] + k.kills["DEL"] + k.kills["GC"] }

// A round is a runtime's view of one node, from an empty data directory on.
// Its pods have no namespaces, so reclaiming cannot make up for a loss.
type round struct {
	plugin  cnitest.Plugin
	dataDir string
	withGC  bool
	pods    []cnitest.Pod

	mu   sync.Mutex
	live map[netip.Addr]string // from a pod's result until its first DEL starts
	// abandoned pods get no DEL. GC is told that every other pod is valid, even
	// a deleted one, so it cannot make up for a loss either.
	abandoned map[string]bool
	harm
}

func newRound(program, dataDir string, withGC bool) *round {
	r := &round{
		plugin:  cnitest.Plugin{Path: program, Config: config(dataDir, dualStack...)},
		dataDir: dataDir, withGC: withGC,
		live: map[netip.Addr]string{}, abandoned: map[string]bool{},
	}
	for i := range workers * podsPerWorker {
		r.pods = append(r.pods, cnitest.Pod{ID: fmt.Sprintf("pod-%03d", i)})
	}
	return r
}

func (r *round) work(k *killer, pods []cnitest.Pod) error {
	var running []cnitest.Pod
	for _, pod := range pods {
		out, err := k.call(r.plugin, "ADD", pod)
		switch {
		case errors.Is(err, errKilled), isFull(err):
			err = r.retire(k, pod)
		case err == nil:
			running = append(running, pod)
			err = r.started(pod, out)
		}
		if err == nil && len(running) > livePerWorker {
			i := k.rand.IntN(len(running))
			err = r.retire(k, running[i])
			running = slices.Delete(running, i, i+1)
		}
		if err != nil {
			return fmt.Errorf("at %s: %w", pod.ID, err)
		}
	}
	return nil
}

func (r *round) started(pod cnitest.Pod, printed []byte) error {
	result, err := types100.NewResult(printed)
	if err != nil {
		return err
	}
	r.hold(pod.ID, cnitest.Result{Result: result.(*types100.Result)}.Addrs())
	return nil
}

func (r *round) hold(id string, addrs []netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, addr := range addrs {
		if _, taken := r.live[addr]; taken {
			r.duplicates++
		}
		r.live[addr] = id
	}
}

// retire ends a pod by DEL or, now and then, leaves it to GC.
func (r *round) retire(k *killer, pod cnitest.Pod) error {
	abandon := r.withGC && k.rand.IntN(5) == 0
	r.mu.Lock()
	maps.DeleteFunc(r.live, func(_ netip.Addr, id string) bool { return id == pod.ID })
	r.abandoned[pod.ID] = abandon
	r.mu.Unlock()
	if abandon {
		return k.insist(r.collector(), "GC", cnitest.Pod{})
	}
	return k.insist(r.plugin, "DEL", pod)
}

func (r *round) collector() cnitest.Plugin {
	r.mu.Lock()
	defer r.mu.Unlock()
	var valid []types.GCAttachment
	for _, pod := range r.pods {
		if !r.abandoned[pod.ID] {
			valid = append(valid, types.GCAttachment{ContainerID: pod.ID, IfName: "eth0"})
		}
	}
	return r.plugin.With("cni.dev/valid-attachments", valid)
}

// audit takes every free address. Those and the live ones must be all addresses, each once.
func (r *round) audit() error {
	for addr, id := range r.live {
		content, err := os.ReadFile(filepath.Join(r.dataDir, "net", addr.String()))
		if string(content) != id+"\r\neth0" {
			return errors.Join(fmt.Errorf("%s holds %s, but its file says %q", id, addr, content), err)
		}
	}
	files, _ := filepath.Glob(filepath.Join(r.dataDir, "net", "[1f]*")) // by the subnets' first digits
	stray, usable := len(files)-len(r.live), 0
	for _, s := range dualStack {
		rest, err := drain(r.plugin.Path, r.dataDir, s)
		if err != nil {
			return err
		}
		r.hold("probe", rest)
		usable += s.usable
	}
	// Even if the store has an address free, host-local would not give it while its file remains.
	r.lost = max(usable-len(r.live), stray)
	return nil
}
