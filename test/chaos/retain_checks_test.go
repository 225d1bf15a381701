//go:build e2e

package chaos_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/containernetworking/cni/pkg/types"

	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
)

// retainHistory is what the test knows of the pool with retain.
type retainHistory struct {
	// retains says that the round has such a pool, though it may be deleted for now.
	retains, hasRetainPool bool
	// latest has the sandbox of each member's present Pod, which may have been destroyed.
	latest map[string]*pod
	// promised has the addresses that each member must get again.
	promised map[string][]netip.Addr
}

// mayUse reports whether the pod's pools have an address.
func (p *pod) mayUse(addr netip.Addr) bool {
	switch m := p.m; {
	case p.name != "" && retainSubnets.contains(addr):
		return true
	case p.name != "" && m.w.hasRetainPool && m.asksAPIServer() && m.hasOwnToken() && !m.release.old:
		return false
	}
	return slices.ContainsFunc(p.mayServe, func(d dualStack) bool { return d.contains(addr) })
}

// mayWait reports whether a healthy machine may tell the pod to try again. That
// no such refusal lasts is checked when the round ends.
func (p *pod) mayWait(code uint) bool {
	return code == types.ErrTryAgainLater && p.name != "" && (p.hadToWait || p.m.outOfService)
}

// checkPromise follows an ADD that has succeeded.
func (p *pod) checkPromise() {
	w := p.m.w
	if !slices.Contains(members, p.name) || !slices.ContainsFunc(p.addrs, retainSubnets.contains) {
		return
	}
	if promised, ok := w.promised[p.name]; ok && !slices.Equal(promised, p.addrs) {
		w.report(errNotKept, "%s had %v, but %s got %v", p.name, promised, p, p.addrs)
	}
	w.promised[p.name] = p.addrs
}

// checkAttachments requires each retained address that is live to be attached to
// its machine or, once an operator has declared its pod gone, to be reported.
func (m *machine) checkAttachments(blocks []block) {
	status := sync.OnceValue(m.status)
	for _, p := range m.pods {
		for _, addr := range p.addrs {
			i := slices.IndexFunc(blocks, func(b block) bool { return b.cidr.Contains(addr) })
			switch {
			case !retainSubnets.contains(addr) || p.ending || p.exposed:
			case i >= 0 && blocks[i].attachment != nil && blocks[i].attachment.Node == m.name:
			case !p.declaredGone:
				m.w.report(errDetached, "%s has %s", p, addr)
			case i < 0 && !m.w.hasRetainPool && (m.wiped || m.tornStore):
				// Nothing is left to say that a pool gave it, and no node can give it now.
			case !slices.ContainsFunc(status(), func(f finding) bool { return m.reportsStranded(f, addr) }):
				m.w.report(errUnreported, "%s has %s, which is not attached to it, but status finds %q", p, addr, status())
			}
		}
	}
}

// checkRetainedComeFree ends a round with retain. Once the cluster is restored, each member
// must get its address back. After those expire, other pods must be able to fill the pool.
// Deleting the pool must then delete every address.
func (w *world) checkRetainedComeFree() error {
	w.steps = append(w.steps, step{move: "restore the cluster"})
	if !w.hasRetainPool {
		w.createRetainPool()
	}
	for _, m := range w.machines {
		m.restore()
	}
	w.runController()
	w.checkNoneStaysAttached()

	w.steps = append(w.steps, step{move: "start the members"})
	for i, name := range members {
		if _, ok := w.promised[name]; ok {
			w.insist(func() *pod { return w.machines[i].newMember(name) })
			w.machines[i].drain()
		}
	}
	w.checkNoneStaysAttached()

	w.steps = append(w.steps, step{move: "fill the retain pool"})
	for _, name := range members {
		w.expire(name)
	}
	for i := range retainRoom {
		w.insist(w.machines[i%len(w.machines)].newReplica)
	}
	w.check()
	for _, m := range w.machines {
		m.drain()
	}
	w.checkNoneStaysAttached()
	w.deleteRetainPool()
	w.runController()
	return errors.Join(w.broken...)
}

// checkNoneStaysAttached starts and deletes pods, since without the agent only an
// ADD finishes a release. An ADD takes five minutes to notice an address that the
// node has no record of, so it also runs gc.
func (w *world) checkNoneStaysAttached() {
	for _, m := range w.machines {
		w.keepTrying(func() error {
			if !m.hasAttachment() {
				return nil
			}
			w.start(m.newReplica())
			m.drain()
			if m.hasAttachment() {
				m.gc()
			}
			if left := m.attachments(); len(left) > 0 {
				return fmt.Errorf("%w: %s has no pod, but still has %v", errLost, m.name, left)
			}
			return nil
		})
	}
}

// insist starts a pod as a kubelet does, which tries again after a refusal.
func (w *world) insist(newPod func() *pod) {
	w.keepTrying(func() error {
		p := newPod()
		o := p.call("ADD", never)
		p.hadToWait = true
		if p.finishAdd(o); cnitest.Code(o.err) == errcode.Exhausted {
			return fmt.Errorf("%w: %w", errLost, o.err)
		}
		return o.err
	})
}

// keepTrying retries for longer than any backoff. It stops once a promise is broken, as more pods would clutter the logs.
func (w *world) keepTrying(try func() error) {
	await.Until(w.t, "the retained addresses", func() error {
		if len(w.broken) > 0 {
			return nil
		}
		return try()
	})
}
