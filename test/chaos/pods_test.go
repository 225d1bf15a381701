//go:build e2e

package chaos_test

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sync/errgroup"

	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// A pod is a sandbox that the runtime has made and not yet destroyed.
type pod struct {
	cnitest.Pod
	*network
	// name and uid are its Pod's, if it is in the namespace of the pool with retain.
	name, uid string
	// addrs is what the kernel last showed on its interfaces.
	addrs []netip.Addr
	// ending says that its DEL has begun. Its containers have stopped by then, and
	// ptp frees the addresses before it takes them off the interface.
	ending bool

	podHistory
}

func (p *pod) String() string { return p.ID + " on " + p.m.name }

func (n *network) newPod() *pod {
	w := n.m.w
	n.m.awaitBackoff()
	w.podsMade++
	id := fmt.Sprint("pod", w.podsMade)
	netns, err := nstest.CreateNetNS(id)
	w.must(err)
	p := &pod{Pod: cnitest.Pod{ID: id, NetNS: netns}.Named("default", id, w.uuid()), network: n}
	n.m.pods = append(n.m.pods, p)
	w.must(netns.Do(skipDAD))
	return p
}

// awaitBackoff waits as a kubelet does between two tries, if the machine is
// healthy again but may still be backing off from the refusals of an outage.
func (m *machine) awaitBackoff() {
	const missesBeforeBackoff, kubeletRetry = 5, 10 * time.Second
	switch wait := time.Until(m.lastBlindADD.Add(kubeletRetry)); {
	case m.refusedADDs < missesBeforeBackoff || !m.isConnected() || !m.hasOwnToken() || wait <= 0:
	case m.w.retains:
		// A round with retain has too many refusals to wait after each. Its last checks show that they end.
		m.slowUntil = time.Now().Add(3 * kubeletRetry)
	default:
		time.Sleep(wait)
	}
}

// skipDAD spares each ADD the second that ptp waits for IPv6 to detect duplicates.
func skipDAD() error {
	return os.WriteFile("/proc/sys/net/ipv6/conf/default/accept_dad", []byte("0"), 0)
}

func (m *machine) anyPod() *pod { return pick(m.w.rand, m.pods...) }

// start makes the pods' ADDs at the same time, and reports whether all succeeded.
func (w *world) start(pods ...*pod) bool {
	outcomes := make([]outcome, len(pods))
	var calls sync.WaitGroup
	for i, p := range pods {
		calls.Go(func() { outcomes[i] = p.call("ADD", never) })
	}
	calls.Wait()
	for i, p := range pods {
		p.finishAdd(outcomes[i])
	}
	return !slices.ContainsFunc(outcomes, func(o outcome) bool { return o.err != nil })
}

func (p *pod) startAndKill() { p.finishAdd(p.call("ADD", p.m.w.killTime("ADD"))) }

// finishAdd deletes a pod that was refused, as a runtime does. One whose ADD
// was killed stays, with whatever it got, until a later step deletes it.
func (p *pod) finishAdd(o outcome) {
	w := p.m.w
	p.observe()
	p.noteAdd(o)
	p.checkAdd(o)
	if o.err != nil {
		p.m.refusedADDs++
	}
	if !p.m.isConnected() || !p.m.hasOwnToken() || o.err != nil && strings.Contains(o.err.Error(), snapshot.ErrUnavailable.Error()) {
		p.m.lastBlindADD = time.Now()
	}
	switch {
	case o.err == nil:
		w.podsStarted++
		w.lastTook["ADD"] = o.took
		w.note("%s gets %v", p, p.addrs)
	case errors.Is(o.err, errKilled):
		w.note("%s is killed after %v, with %v", p, o.took.Round(time.Millisecond), p.addrs)
	default:
		w.note("%s gets code %d: %.150v", p, cnitest.Code(o.err), o.err)
		p.del(never)
		p.m.destroy(p)
	}
}

// burst starts two pods on each machine, so that claims race.
func (w *world) burst() {
	var pods []*pod
	for _, m := range w.machines {
		pods = append(pods, m.main.newPod(), m.main.newPod())
	}
	w.start(pods...)
}

// fill starts pods until one is refused, or they would fill a pool.
func (m *machine) fill() {
	for range 10 {
		if !m.w.start(m.main.newPod()) {
			return
		}
	}
}

func (p *pod) delete() {
	p.m.w.note("%s", p.ID)
	p.del(never)
	p.m.destroy(p)
}

// deleteAndKill leaves the pod for a later step to delete again.
func (p *pod) deleteAndKill() {
	p.m.w.note("%s", p.ID)
	p.del(p.m.w.killTime("DEL"))
}

func (p *pod) del(killAfter time.Duration) {
	p.ending = true
	p.m.noteCall()
	switch o := p.call("DEL", killAfter); {
	case o.err == nil:
		p.m.w.lastTook["DEL"] = o.took
	case !errors.Is(o.err, errKilled):
		p.m.w.report(errRefused, "DEL of %s: %v", p, o.err)
	}
}

func (m *machine) drain() {
	for _, p := range m.pods {
		p.del(never)
	}
	m.destroy(m.pods...)
}

func (p *pod) lose() {
	p.m.w.note("%s", p.ID)
	p.m.missedDEL = true
	p.m.destroy(p)
}

// destroy returns once the kernel has torn the pods' namespaces down.
func (m *machine) destroy(pods ...*pod) {
	var teardown errgroup.Group
	for _, p := range pods {
		teardown.Go(p.NetNS.Destroy)
	}
	m.pods = slices.DeleteFunc(slices.Clone(m.pods), func(p *pod) bool { return slices.Contains(pods, p) })
	m.w.must(teardown.Wait())
}

// observe asks the kernel for the pod's addresses.
func (p *pod) observe() {
	p.addrs = nil
	p.m.w.must(p.NetNS.Do(func() error {
		found, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
		for errors.Is(err, netlink.ErrDumpInterrupted) {
			found, err = netlink.AddrList(nil, netlink.FAMILY_ALL)
		}
		for _, a := range found {
			if addr, _ := netipx.FromStdIP(a.IP); addr.IsGlobalUnicast() {
				p.addrs = append(p.addrs, addr)
			}
		}
		return err
	}))
}
