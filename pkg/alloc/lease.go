package alloc

import (
	"fmt"
	"net/netip"
	"time"
)

// An Attachment is one interface of one container on one network: the owner
// of a lease.
type Attachment struct {
	Network     string
	ContainerID string
	IfName      string
}

// A Lease is the addresses that an attachment holds, and what is known about it.
type Lease struct {
	Attachment
	// Space names an address space. Leases in different spaces never conflict.
	Space     string
	Addresses []Address
	Pod       Pod
	Netns     Netns
	// Bound is when the lease was last tied to Netns.
	Bound Instant
}

// An Address is one address of a lease.
type Address struct {
	IP netip.Addr
	// Subnet and Gateway are those of the range that IP came from. They are
	// zero in a lease that was made elsewhere and only recorded here.
	Subnet  netip.Prefix
	Gateway netip.Addr
	Pool    string
	// Since is the wall-clock time of allocation. No age is taken from it.
	Since time.Time
}

// Pod describes the holder of a lease to people. It never identifies one.
type Pod struct {
	Namespace string
	Name      string
	UID       string
}

// Netns identifies a network namespace within one boot. Any field may be
// unknown, which is its zero value.
type Netns struct {
	Path   string
	Inode  uint64
	Cookie uint64
	// ID is the nsid by which the namespace with HostCookie knows this one.
	// It means nothing when HostCookie is zero.
	ID         int32
	HostCookie uint64
}

// An Instant is a reading of the boot-time clock, which no clock step moves.
type Instant struct {
	Boot   string
	Uptime time.Duration
}

// Since returns the time from earlier to t, and false if they are from different boots.
func (t Instant) Since(earlier Instant) (time.Duration, bool) {
	return t.Uptime - earlier.Uptime, t.Boot == earlier.Boot
}

// Holder describes who holds the lease, with every name quoted.
func (l Lease) Holder() string {
	if l.ContainerID == "" {
		return fmt.Sprintf("an unknown owner on network %q", l.Network)
	}
	holder := fmt.Sprintf("container %q interface %q on network %q", shortID(l.ContainerID), l.IfName, l.Network)
	if l.Pod.Name == "" {
		return holder
	}
	return fmt.Sprintf("pod %q (%s)", l.Pod.Namespace+"/"+l.Pod.Name, holder)
}

// shortID cuts a runtime's container ID to what crictl shows. Any other ID may be
// a name that a person chose, and stays whole.
func shortID(id string) string {
	const runtimeID, shown = 64, 13
	if len(id) == runtimeID {
		return id[:shown]
	}
	return id
}

// IPs returns the lease's addresses alone.
func (l Lease) IPs() []netip.Addr {
	ips := make([]netip.Addr, len(l.Addresses))
	for i, a := range l.Addresses {
		ips[i] = a.IP
	}
	return ips
}
