package cluster

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// reuseDelay is how long the block of an address that is kept for nobody stays
// after its release. ADDs take such an address only when they find no other.
const reuseDelay = 5 * time.Minute

// Retains reports whether a pool gives single addresses that belong to no node.
func Retains(p selector.Pool) bool { return strings.TrimSpace(p.Spec.Retain) != "" }

// A Holder is whom a retained address follows. A pod's UID is no part of it.
type Holder struct {
	// Namespace is empty, and Name is a container's ID, if the runtime named no pod.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Network   string `json:"network"`
	Interface string `json:"interface"`
}

// Pod returns NAMESPACE/NAME.
func (h Holder) Pod() string { return Metadata{Namespace: h.Namespace, Name: h.Name}.Key() }

// Label returns the value of [v1alpha1.LabelHolder].
func (h Holder) Label() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", h.Pod(), h.Network, h.Interface))
	return hex.EncodeToString(sum[:16])
}

// Retained is an address of a pool with retain, as the API server had it at one
// resourceVersion. It is in one of three states:
//
//   - attached: one sandbox may be using it. It never expires, and is routed to
//     Attachment.Node unless its subnet is flat.
//   - kept: it is detached, and only its holder may have it.
//   - expired: it is detached and free. Its block stays, so that it is reused last.
type Retained struct {
	IP      netip.Addr `json:"ip"`
	Pool    string     `json:"pool"`
	Holder  Holder     `json:"holder"`
	Version string     `json:"-"`
	// Deleting is as in [Block].
	Deleting bool `json:"-"`

	// Attachment is zero while the address is detached.
	Attachment v1alpha1.Attachment `json:"attachment,omitzero"`
	// KeptFor is empty if the address expires as soon as it is detached.
	KeptFor string `json:"keptFor,omitempty"`
	// Released is zero while the address is attached.
	Released time.Time `json:"released,omitzero"`
	// Verified is explained at [v1alpha1.IPBlockStatus].
	Verified bool `json:"verified,omitempty"`
}

// retainedOf returns nil for a node's block.
func retainedOf(b v1alpha1.IPBlock, cidr netip.Prefix) *Retained {
	holder := b.Spec.Holder
	if holder == nil {
		return nil
	}
	r := &Retained{
		IP: cidr.Addr(), Pool: b.Spec.Pool, Version: b.ResourceVersion, KeptFor: b.Status.KeptFor, Verified: b.Status.Verified,
		Holder: Holder{Name: holder.Pod, Network: holder.Network, Interface: holder.Interface}, Deleting: b.DeletionTimestamp != nil,
	}
	if namespace, name, ok := strings.Cut(holder.Pod, "/"); ok {
		r.Holder.Namespace, r.Holder.Name = namespace, name
	}
	switch {
	case b.Status.Attachment != nil:
		r.Attachment = *b.Status.Attachment
	case b.Status.Released != nil:
		r.Released = b.Status.Released.UTC()
	default:
		r.Released = b.CreationTimestamp.UTC() // It was made by hand, or restored without its status.
	}
	return r
}

// RetainedIn returns the retained addresses among blocks.
func RetainedIn(blocks []Block) (addresses []Retained) {
	for _, b := range blocks {
		if b.Retained != nil {
			addresses = append(addresses, *b.Retained)
		}
	}
	return addresses
}

// CIDR returns the address as a block.
func (r Retained) CIDR() netip.Prefix { return netip.PrefixFrom(r.IP, r.IP.BitLen()) }

// IsAttached reports whether a sandbox may be using the address.
func (r Retained) IsAttached() bool { return r.Attachment.Node != "" }

// IsAttachedTo reports whether the sandbox is on this Node. A machine that has
// registered again without a reboot has another UID, and still runs its pods.
func (r Retained) IsAttachedTo(node Node) bool {
	a := r.Attachment
	return r.IsAttached() && a.Node == node.Name && (a.NodeUID == node.UID || a.BootID != "" && a.BootID == node.BootID)
}

// Under returns r with KeptFor set to its pool's current retain. If the pool is
// missing, or its retain cannot be read, the last known value stands.
func (r Retained) Under(pools []selector.Pool) Retained {
	i := slices.IndexFunc(pools, func(p selector.Pool) bool { return p.Name == r.Pool })
	if i < 0 || r.KeptFor == "" {
		return r
	}
	if _, err := selector.ParseRetain(pools[i].Spec.Retain); err == nil {
		r.KeptFor = strings.TrimSpace(pools[i].Spec.Retain)
	}
	return r
}

// Expiry returns when the address stops being kept, and false if it is attached
// or kept for ever. A change of a pool's retain applies to the addresses that
// are kept already, so this is worked out from pools each time.
func (r Retained) Expiry(pools []selector.Pool) (time.Time, bool) {
	if r.IsAttached() {
		return time.Time{}, false
	}
	if r.KeptFor == "" {
		return r.Released, true
	}
	period, err := selector.ParseRetain(r.Under(pools).KeptFor)
	if err != nil || period == selector.Forever {
		return time.Time{}, false
	}
	return r.Released.Add(period), true
}

// IsExpired reports whether another holder may have the address.
func (r Retained) IsExpired(pools []selector.Pool, now time.Time) bool {
	expiry, expires := r.Expiry(pools)
	// One that is not kept at all is free whatever the clocks say.
	return expires && (expiry.Equal(r.Released) || !now.Before(expiry))
}

// DeleteAt returns when the controller deletes the block, if ever.
func (r Retained) DeleteAt(pools []selector.Pool) (time.Time, bool) {
	expiry, expires := r.Expiry(pools)
	if expires && r.KeptFor == "" {
		expiry = expiry.Add(reuseDelay)
	}
	return expiry, expires
}

// Detached returns r as it is once released.
func (r Retained) Detached(now time.Time) Retained {
	r.Attachment, r.Released = v1alpha1.Attachment{}, now.UTC().Truncate(time.Second)
	return r
}

// Status returns what the API server is to store of r's state.
func (r Retained) Status() v1alpha1.IPBlockStatus {
	status := v1alpha1.IPBlockStatus{KeptFor: r.KeptFor, Verified: r.Verified}
	if r.IsAttached() {
		status.Attachment = &r.Attachment
		return status
	}
	status.Released, status.Expires = &metav1.Time{Time: r.Released}, "never"
	if expiry, expires := r.Expiry(nil); expires {
		status.Expires = expiry.Format(time.RFC3339)
	}
	return status
}
