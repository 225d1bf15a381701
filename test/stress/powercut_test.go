//go:build stress

package stress_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/setting"
)

func TestPowerCutsCostNoAddress(t *testing.T) {
	program, random := binaries.Path(t, binaries.Plugin), newRand(t)
	outages := make([]*outage, max(3, setting.StressCalls(t)/250))
	for i := range outages {
		o := &outage{disk: newDisk(t), program: program, announced: map[string][]netip.Addr{}}
		if err := errors.Join(o.runUntilCut(random), o.unmount()); err != nil {
			t.Fatal(err)
		}
		outages[i] = o
	}

	var leases, emptied, missing int
	if err := afterReboot(t, func() error {
		for i, o := range outages {
			if err := o.mount(); err != nil {
				return err
			}
			e, m := o.harmedFiles()
			leases, emptied, missing = leases+len(o.announced), emptied+e, missing+m
			if err := errors.Join(o.checkStore(), o.checkCapacity(), o.unmount()); err != nil {
				t.Errorf("cut %d: %v", i, err)
			}
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	t.Logf("%d cuts with %d live leases, of whose address files %d came back empty and %d not at all", len(outages), leases, emptied, missing)
	if emptied+missing == 0 {
		t.Error("the cuts lost no unsynced data, and so show nothing")
	}
}

// An outage is one node's calls up to a power cut, and the addresses that they gave.
type outage struct {
	disk
	program string

	callsLeft atomic.Int64
	isCut     atomic.Bool
	mu        sync.Mutex
	announced map[string][]netip.Addr // results, until the pod's DEL starts
}

// runUntilCut has one worker cut the power while the others are in mid-call.
func (o *outage) runUntilCut(random *rand.Rand) error {
	o.callsLeft.Store(1 + random.Int64N(80))
	var group errgroup.Group
	for worker := range workers {
		r := fork(random)
		group.Go(func() error {
			var running []cnitest.Pod
			for i := 0; !o.isCut.Load(); i++ {
				var err error
				switch {
				case o.callsLeft.Add(-1) == -1:
					o.isCut.Store(true)
					return o.cutPower()
				case r.IntN(12) == 0:
					err = o.syncOtherFile()
				case len(running) > r.IntN(livePerWorker):
					err, running = o.del(running[0]), running[1:]
				default:
					pod := cnitest.Pod{ID: fmt.Sprintf("pod-%d-%d", worker, i)}
					err, running = o.add(pod), append(running, pod)
				}
				if err != nil && !o.isCut.Load() {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (o *outage) plugin() cnitest.Plugin {
	return cnitest.Plugin{Path: o.program, Config: config(o.dataDir(), dualStack...)}
}

func (o *outage) add(pod cnitest.Pod) error {
	result, err := o.plugin().Add(pod)
	o.mu.Lock()
	defer o.mu.Unlock()
	// After a real cut, nobody would have heard the answer.
	if err == nil && !o.isCut.Load() {
		o.announced[pod.ID] = result.Addrs()
	}
	return err
}

func (o *outage) del(pod cnitest.Pod) error {
	o.mu.Lock()
	delete(o.announced, pod.ID)
	o.mu.Unlock()
	return o.plugin().Del(pod)
}

func (o *outage) harmedFiles() (emptied, missing int) {
	for _, addrs := range o.announced {
		for _, addr := range addrs {
			if info, err := os.Stat(filepath.Join(o.dataDir(), "net", addr.String())); err != nil {
				missing++
			} else if info.Size() == 0 {
				emptied++
			}
		}
	}
	return emptied, missing
}

// checkStore reads the store itself, as the plugin would quietly rebuild it.
func (o *outage) checkStore() error {
	store := alloc.Store{Dir: netconf.NodeDir(o.dataDir()), Now: liveness.Here().Now}
	return store.View(context.Background(), func(tx *alloc.Tx) error {
		tx.Leases() // reads every page
		if err := tx.Damage(); err != nil {
			return err
		}
		for id, addrs := range o.announced {
			lease, _ := tx.Lease(alloc.Attachment{Network: "net", ContainerID: id, IfName: "eth0"})
			if !slices.Equal(lease.IPs(), addrs) {
				return fmt.Errorf("%s was given %v, but the store has %v", id, addrs, lease.IPs())
			}
		}
		return nil
	})
}

func (o *outage) checkCapacity() error {
	for _, s := range dualStack {
		given, err := drain(o.program, o.dataDir(), s)
		if err != nil {
			return err
		}
		slices.SortFunc(given, netip.Addr.Compare)
		if len(given) != s.usable || len(slices.Compact(slices.Clone(given))) != s.usable {
			return fmt.Errorf("%s has %d addresses, but gave %v", s.cidr, s.usable, given)
		}
	}
	return nil
}
