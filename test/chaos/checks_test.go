//go:build e2e

package chaos_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
)

// The promises that can be broken.
var (
	errDoubled      = errors.New("an address is live twice")
	errOutsidePools = errors.New("a pod has an address from outside its pools")
	errImpostor     = errors.New("a clone gave an address")
	errRefused      = errors.New("a call failed without cause")
	errDetached     = errors.New("a live pod's address was taken from its node")
	errNotKept      = errors.New("a StatefulSet's pod did not get its address back")
	errUnreported   = errors.New("ippoolctl status is silent about a limit")
	errLost         = errors.New("an address or block does not come free")
)

func (w *world) report(promise error, format string, args ...any) {
	w.broken = append(w.broken, fmt.Errorf("%w: %s", promise, fmt.Sprintf(format, args...)))
}

// checkAdd judges the addresses that the kernel shows after an ADD, or its refusal.
func (p *pod) checkAdd(o outcome) {
	m, w := p.m, p.m.w
	if m.clonedFrom != nil {
		if len(p.addrs) > 0 && !m.release.old {
			w.report(errImpostor, "%s got %v in the name of %s", p, p.addrs, m.clonedFrom.name)
		}
		return
	}
	for _, addr := range p.addrs {
		if !p.mayUse(addr) {
			w.report(errOutsidePools, "%s got %s, but may use only %v", p, addr, p.mayServe)
		}
	}
	healthy := m.isConnected() && m.hasOwnToken() && !m.isSlow()
	switch code := cnitest.Code(o.err); {
	case o.err == nil && len(p.addrs) != 2:
		w.report(errRefused, "%s got %v, not one address of each family", p, p.addrs)
	case o.err == nil:
		p.checkPromise()
	case errors.Is(o.err, errKilled), code == errcode.Exhausted, code == errcode.NoPool, p.mayWait(code):
	case healthy, code == 0:
		w.report(errRefused, "ADD of %s: %v", p, o.err)
	}
}

// check runs after every step.
func (w *world) check() {
	blocks := w.blocks()
	holders := map[netip.Addr][]*pod{}
	for _, m := range w.machines {
		for _, p := range m.pods {
			if p.ending {
				continue
			}
			p.observe()
			p.noteBlocks(blocks)
			for _, addr := range p.addrs {
				for _, q := range holders[addr] {
					w.checkDouble(addr, q, p)
				}
				holders[addr] = append(holders[addr], p)
			}
		}
		m.checkStrandedAreReported(blocks)
		m.checkAttachments(blocks)
	}
}

func (w *world) checkDouble(addr netip.Addr, p, q *pod) {
	double := fmt.Sprintf("%s and %s both have %s", p, q, addr)
	why := cmp.Or(p.limitFor(q, addr), q.limitFor(p, addr))
	if why == noLimit {
		w.report(errDoubled, "%s", double)
		return
	}
	if _, seen := w.excused[double]; seen {
		return
	}
	w.excused[double] = why
	w.note("%s: %s", double, why)
	if p.m == q.m {
		status := p.m.status()
		if !slices.ContainsFunc(status, func(f finding) bool { return f.Check == "duplicate-address" && f.names(addr) }) {
			w.report(errUnreported, "%s, but status finds %q", double, status)
		}
	}
	// Status judges by the latest pools, and the pod may have come from a cached snapshot.
	if why == sharedPodCIDR && slices.Contains(p.m.entitlement(), p.m.podCIDRs) {
		status := p.m.status()
		if !slices.ContainsFunc(status, func(f finding) bool { return f.Check == "data-dirs" }) {
			w.report(errUnreported, "%s, but status finds %q", double, status)
		}
	}
}

// checkStrandedAreReported requires a finding as soon as a pod's address is in no
// IPBlock of its node, even if no other pod has been given the address yet.
func (m *machine) checkStrandedAreReported(blocks []block) {
	status := sync.OnceValue(m.status)
	for _, p := range m.pods {
		for _, addr := range p.stranded {
			kept := slices.ContainsFunc(blocks, func(b block) bool { return b.node == m.name && b.cidr.Contains(addr) })
			if kept || p.ending || p.exposed || m.cannotRecognize(addr, blocks) {
				continue
			}
			if !slices.ContainsFunc(status(), func(f finding) bool { return m.reportsStranded(f, addr) }) {
				m.w.report(errUnreported, "%s has %s in no block of its node, but status finds %q", p, addr, status())
				return
			}
		}
	}
}

func (m *machine) reportsStranded(f finding, addr netip.Addr) bool {
	switch f.Check {
	case "overlap", "block-missing", "address-detached":
		return f.names(addr)
	case "source", "no-address":
		return m.isCutOff() || !m.hasOwnToken() // A machine that cannot read the cluster can say only that.
	}
	return false
}

type finding struct{ Severity, Check, Message string }

// names reports whether the message has the address, or a CIDR that contains it.
func (f finding) names(addr netip.Addr) bool {
	return slices.ContainsFunc(strings.Fields(f.Message), func(word string) bool {
		word = strings.TrimRight(word, ",;:")
		cidr, err := netip.ParsePrefix(word)
		return word == addr.String() || err == nil && cidr.Contains(addr)
	})
}

// status returns the warnings and errors of today's ippoolctl status.
func (m *machine) status() []finding {
	out, exit := m.ctl(m.w.today, "status", "-o", "json")
	var status struct{ Findings []finding }
	if err := json.Unmarshal(out, &status); err != nil {
		m.w.must(errors.Join(exit, err))
	}
	return slices.DeleteFunc(status.Findings, func(f finding) bool { return f.Severity == "note" })
}
