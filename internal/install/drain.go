package install

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/internal/retain"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// notePodsInBlocks names the pods whose routes will not be restored once the agent is gone.
func notePodsInBlocks(j *job, network netconf.Base, leases []alloc.Lease) {
	state, _ := block.ReadState(network.DataDir) // An unreadable record must not stop an uninstall.
	inRoutedBlock := func(a alloc.Address) bool {
		return slices.ContainsFunc(state.Entries, func(e block.Entry) bool { return e.CIDR == a.Subnet })
	}
	j.noteList("these pods are in extra blocks, and will be cut off from any node that reboots without the agent; recreate them, or drain this node",
		podsWith(leases, inRoutedBlock))
}

// noteRetainedPods names the pods whose addresses host-local cannot release.
func noteRetainedPods(j *job, network netconf.Base, leases []alloc.Lease) {
	recorded := retain.Recorded(network.DataDir)
	isRetained := func(a alloc.Address) bool { return slices.Contains(recorded, a.IP) }
	j.noteList(`these pods have retained addresses, which host-local will not release; drain this node before the uninstall, or run "ippoolctl release --force" for each address once its pod has stopped`,
		podsWith(leases, isRetained))
}

// podsWith names the holders of the matching addresses, each with those addresses.
func podsWith(leases []alloc.Lease, matches func(alloc.Address) bool) (pods []string) {
	for _, l := range leases {
		var ips []netip.Addr
		for _, a := range l.Addresses {
			if matches(a) {
				ips = append(ips, a.IP)
			}
		}
		switch {
		case len(ips) == 0:
		case l.Pod.Name == "":
			pods = append(pods, fmt.Sprintf("%s has %s", l.Holder(), finding.Join(ips)))
		default:
			pods = append(pods, fmt.Sprintf("%q has %s", l.Pod.Namespace+"/"+l.Pod.Name, finding.Join(ips)))
		}
	}
	return pods
}
