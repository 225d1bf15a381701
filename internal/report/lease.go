package report

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/retain"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// A Lease is who holds some addresses.
type Lease struct {
	Addresses   []Address `json:"addresses"`
	Network     string    `json:"network"`
	ContainerID string    `json:"containerID"`
	IfName      string    `json:"ifName"`
	Pod         Pod       `json:"pod,omitzero"`
	Netns       string    `json:"netns,omitempty"`
	State       State     `json:"state"`
	// Attached says that its interface provably exists.
	Attached bool `json:"attached"`
	// Retired says that a new pod like its holder could not get its addresses:
	// their pool no longer wins, or their range is gone.
	Retired bool `json:"retired,omitempty"`
	// Recovered says that a pod was found with the address, and no record of it.
	// Its container and interface are then unknown.
	Recovered bool `json:"recovered,omitempty"`
	// AgeSeconds is absent for a lease from an earlier boot, or from host-local.
	AgeSeconds *int64 `json:"ageSeconds,omitempty"`

	Record   alloc.Lease `json:"-"`
	ReadFrom Network     `json:"-"`
}

// An Address is one address of a lease.
type Address struct {
	IP      netip.Addr   `json:"ip"`
	Subnet  netip.Prefix `json:"subnet,omitzero"`
	Gateway netip.Addr   `json:"gateway,omitzero"`
	Pool    string       `json:"pool,omitempty"`
	Since   time.Time    `json:"since,omitzero"` // when it was given, by the wall clock
}

// Pod is the holder of a lease, as the runtime named it.
type Pod struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	UID       string `json:"uid,omitempty"`
}

// A State says whether a lease may be taken from its holder.
type State string

// The states.
const (
	Live State = "live" // not proven dead
	Dead State = "dead" // from an earlier boot, or its network namespace is gone
)

// Describe returns leases as of a transaction.
func (n Network) Describe(tx *lease.Tx, records []alloc.Lease) []Lease {
	leases := make([]Lease, len(records))
	for i, record := range records {
		l := Lease{Network: record.Network, ContainerID: record.ContainerID, IfName: record.IfName, Pod: Pod(record.Pod), Netns: record.Netns.Path, State: Dead, ReadFrom: n}
		l.setRecord(record)
		if l.Recovered = lease.Recovered(record); l.Recovered {
			l.IfName = ""
		}
		if !tx.Dead(record) {
			l.State, l.Attached = Live, tx.Attached(record)
		}
		adopted := slices.ContainsFunc(record.Addresses, func(a alloc.Address) bool { return !a.Subnet.IsValid() })
		if age, sameBoot := tx.Now().Since(record.Bound); sameBoot && !adopted {
			l.AgeSeconds = new(int64(age.Seconds()))
		}
		leases[i] = l
	}
	return leases
}

func (l *Lease) setRecord(record alloc.Lease) {
	l.Record, l.Addresses = record, nil
	for _, a := range record.Addresses {
		l.Addresses = append(l.Addresses, Address(a))
	}
}

// Unique drops the repeats that come from networks that share their leases. It
// never returns nil, so that its JSON is a list.
func Unique(leases []Lease) []Lease {
	type key struct {
		dataDir string
		alloc.Attachment
	}
	return distinct(leases, func(l Lease) key { return key{l.ReadFrom.Base().DataDir, l.Record.Attachment} })
}

// distinct returns the first item with each key, and never nil.
func distinct[T any, K comparable](items []T, key func(T) K) []T {
	kept, seen := make([]T, 0, len(items)), make(map[K]bool, len(items))
	for _, item := range items {
		if k := key(item); !seen[k] {
			kept, seen[k] = append(kept, item), true
		}
	}
	return kept
}

// ReadLeases sets Leases, Addresses, Damage and Unscanned.
func (s *NodeState) ReadLeases(ctx context.Context) error {
	var policy alloc.Policy
	if s.Conf != nil {
		policy.Cooldown = s.Conf.Cooldown
	}
	err := s.View(ctx, func(tx *lease.Tx) error {
		s.Unscanned = tx.Recover(s.subnets()...)
		s.Leases, s.Addresses, s.Damage = s.Describe(tx, tx.Leases()), alloc.NewOccupancy(tx.States(policy)), tx.Damage()
		return nil
	})
	if run := s.DryRun(); run != nil {
		s.markRetired(run)
	}
	s.placeInPodCIDRs()
	return err
}

// placeInPodCIDRs completes the addresses from host-local that no plan has a range for.
func (s *NodeState) placeInPodCIDRs() {
	self, _ := s.Self.Parse() // The dry run reports an unreadable podCIDR.
	for _, l := range s.Leases {
		for i, a := range l.Addresses {
			j := slices.IndexFunc(self.PodCIDRs, func(p netip.Prefix) bool { return p.Contains(a.IP) })
			if j >= 0 && !a.Subnet.IsValid() {
				l.Addresses[i].Subnet, l.Addresses[i].Pool = self.PodCIDRs[j], selector.DefaultPool
			}
		}
	}
}

// HasRoom is the node's [DryRun.HasRoom], once its leases have been read.
func (s *NodeState) HasRoom(need plan.Need) bool {
	u := s.Addresses.Usage(alloc.Want{Ranges: need.Ranges}.Spans())
	return u.Free+u.Cooling > 0 || u.Dead > 0 && s.Conf.Reclaim
}

// subnets returns those in which the next ADD would look for pods without a lease.
func (s *NodeState) subnets() []netip.Prefix {
	if s.Conf == nil {
		return nil
	}
	self, _ := s.Self.Parse() // The dry run reports an unreadable podCIDR.
	subnets := self.PodCIDRs
	for _, r := range slices.Concat(s.Conf.RangeSets...) {
		subnets = append(subnets, r.Subnet)
	}
	for _, b := range s.Objects.Blocks {
		if b.Node == s.Self.Name && !block.IsAnothers(s.Conf.DataDir, b) {
			subnets = append(subnets, b.CIDR)
		}
	}
	for _, r := range s.AttachedHere() {
		if retain.NamesDataDir(r, s.Conf.DataDir) {
			subnets = append(subnets, r.CIDR())
		}
	}
	return subnets
}

func (s *NodeState) markRetired(run *DryRun) {
	plans, here := map[selector.Workload]plan.Plan{}, run.on(s.Self)
	labelled := slices.DeleteFunc(slices.Clone(s.Objects.Pools), func(p selector.Pool) bool { return !cluster.UsesLabels(p) })
	for i := range s.Leases {
		l := &s.Leases[i]
		for _, pod := range possibleHolders(l.Record, labelled) {
			pod.Namespace, pod.Network = l.Pod.Namespace, l.Network
			if _, ok := plans[pod]; !ok {
				plans[pod] = here.outcome(pod, (*selector.Match).SelectBriefly).Plan
			}
			if p := plans[pod]; len(p.Steps) > 0 {
				described, current := p.Describe(l.Record)
				l.setRecord(described)
				if l.Retired = !current && !l.Recovered; current { // A recovered pod's namespace is not known.
					break
				}
			}
		}
	}
}

// possibleHolders returns the labels with which a pod could have got a lease,
// which does not record them: none, or those of a pool that has its addresses.
func possibleHolders(l alloc.Lease, labelled []selector.Pool) []selector.Workload {
	pods := []selector.Workload{{}}
	for _, pool := range labelled {
		if slices.ContainsFunc(cluster.SubnetsOf(pool), func(s netip.Prefix) bool { return slices.ContainsFunc(l.IPs(), s.Contains) }) {
			pods = append(pods, plan.LabelledFor(pool.Spec))
		}
	}
	return pods
}
