//go:build e2e

package chaos_test

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
)

// checkAllComesFree ends a round. It restores the cluster and deletes the pods and
// pools. Every block must then be returned, and every address must be given again.
func (w *world) checkAllComesFree() error {
	w.steps = append(w.steps, step{move: "end the round"})
	for name := range w.pools {
		w.deletePool(name)
	}
	for _, m := range w.machines {
		m.restore()
	}
	w.collectGarbage()
	w.checkBlocksAreReturned()
	for family := range podSubnet {
		if len(w.broken) == 0 { // After a failure, more ADDs would only clutter the logs.
			w.checkEveryAddressIsGiven(family)
		}
	}
	return errors.Join(w.broken...)
}

// restore leaves the machine connected, installed and without pods. It touches no
// state, and reboots only where a limit says so.
func (m *machine) restore() {
	m.drain()
	m.reconnect()
	if !m.isRegistered() {
		m.register()
	}
	if m.outOfService {
		m.setOutOfService(false)
	}
	if m.needsInstall() || m.caches {
		m.caches = false
		m.w.must(m.install(m.w.today))
	}
	if m.needsReboot() {
		m.w.note("%s needs a reboot", m.name)
		m.gc() // This rebuilds the store, which must happen before the reboot.
		m.reboot()
	}
}

// checkBlocksAreReturned starts and deletes pods, since without the agent only an ADD returns blocks.
func (w *world) checkBlocksAreReturned() {
	const tries = 3 // An ADD spends little time on returning blocks, and may first have to adopt one.
	for try := 0; try == 0 || len(w.blocks()) > 0; try++ {
		if try == tries {
			w.report(errLost, "no pod or pool is left, but these blocks are: %v", w.blocks())
			return
		}
		for _, m := range w.machines {
			for _, n := range m.networks() {
				w.start(n.newPod())
				m.drain()
			}
		}
	}
}

// checkEveryAddressIsGiven offers all subnets of one family, and has each machine take all that it can.
func (w *world) checkEveryAddressIsGiven(family int) {
	const hostBits = 3 // A podCIDR has as many.
	spec := pool{Priority: 10, WhenFull: v1alpha1.WhenFullFail, Subnets: []v1alpha1.Subnet{{CIDR: podSubnet[family].String()}}}
	wanted := map[netip.Addr]bool{}
	for _, name := range poolNames {
		spec.Subnets = append(spec.Subnets, poolSubnets[name].cutInto(hostBits)[family])
		addPodAddresses(wanted, poolSubnets[name][family], hostBits)
	}
	for _, m := range w.machines {
		addPodAddresses(wanted, m.podCIDRs[family], hostBits)
	}
	w.applyPool("all", spec)

	for _, m := range w.machines {
		for {
			addrs, err := m.addWithoutNamespace(fmt.Sprintf("probe-%d-%d", family, len(wanted)))
			if err != nil {
				if cnitest.Code(err) != errcode.Exhausted {
					w.report(errRefused, "ADD on %s: %v", m.name, err)
				}
				break
			}
			if len(addrs) != 1 || !wanted[addrs[0]] {
				w.report(errDoubled, "%s gave %v, which is taken or not on offer", m.name, addrs)
				break
			}
			delete(wanted, addrs[0])
		}
	}
	if len(wanted) > 0 {
		w.report(errLost, "no machine gives %v", slices.SortedFunc(maps.Keys(wanted), netip.Addr.Compare))
	}
}

// addPodAddresses adds all but each block's network address, gateway and IPv4 broadcast address.
func addPodAddresses(set map[netip.Addr]bool, subnet netip.Prefix, hostBits int) {
	for addr := subnet.Addr(); subnet.Contains(addr); addr = addr.Next() {
		block := netipx.RangeOfPrefix(netip.PrefixFrom(addr, addr.BitLen()-hostBits).Masked())
		if block.From().Next().Less(addr) && (addr.Is6() || addr != block.To()) {
			set[addr] = true
		}
	}
}
