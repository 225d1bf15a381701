package v1alpha1

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IPBlock records that one node holds a part of a pool's subnet, or that one pod
// holds an address of a pool with retain. It is named after its CIDR, so that
// the API server lets only one claim to it succeed.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ipb
// +kubebuilder:validation:XValidation:rule="self.metadata.name == (self.spec.cidr.startsWith(':') ? '0' + self.spec.cidr : self.spec.cidr).replace('.', '-').replace(':', '-').replace('/', '-')",message="the name must be spec.cidr with a dash for each dot, colon and slash, such as 192-168-32-0-26"
// +kubebuilder:selectablefield:JSONPath=".spec.node"
// +kubebuilder:selectablefield:JSONPath=".spec.pool"
// +kubebuilder:selectablefield:JSONPath=".status.attachment.node"
// +kubebuilder:printcolumn:name="CIDR",type=string,JSONPath=".spec.cidr"
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=".spec.node"
// +kubebuilder:printcolumn:name="Pool",type=string,JSONPath=".spec.pool"
// +kubebuilder:printcolumn:name="Holder",type=string,JSONPath=".spec.holder.pod"
// +kubebuilder:printcolumn:name="Attached To",type=string,JSONPath=".status.attachment.node"
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=".status.expires"
// +kubebuilder:printcolumn:name="Network",type=string,JSONPath=".spec.holder.network",priority=1
// +kubebuilder:printcolumn:name="Interface",type=string,JSONPath=".spec.holder.interface",priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type IPBlock struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a block cannot be changed, only deleted"
	Spec IPBlockSpec `json:"spec"`
	// +optional
	Status IPBlockStatus `json:"status,omitzero"`
}

// IPBlockSpec says who holds which addresses.
//
// +kubebuilder:validation:XValidation:rule="has(self.holder) == (self.node == '(retained)')",message="a block has a holder if, and only if, its node is (retained)"
// +kubebuilder:validation:XValidation:rule="!has(self.holder) || self.cidr.endsWith(self.cidr.contains(':') ? '/128' : '/32')",message="a block with a holder must be a single address"
type IPBlockSpec struct {
	// CIDR is the block, in canonical form and without host bits.
	// +kubebuilder:validation:MaxLength=43
	// +kubebuilder:validation:XValidation:rule="isCIDR(self) && self == string(cidr(self).masked())",message="must be a CIDR in canonical form without host bits, such as 192.168.32.0/26"
	CIDR string `json:"cidr"`

	// Node is the name of the Node that holds the block. It is "(retained)" for an
	// address of a pool with retain, whose node is in status.attachment.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Node string `json:"node"`

	// Pool is the name of the pool that the block was cut from.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Pool string `json:"pool"`

	// Holder is set if the block is an address of a pool with retain.
	Holder *Holder `json:"holder,omitempty"`
}

// IPBlockList is a list of IPBlocks.
//
// +kubebuilder:object:root=true
type IPBlockList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []IPBlock `json:"items"`
}

// BlockName returns the name of the IPBlock for cidr: 192-168-32-0-26 for
// 192.168.32.0/26, and fd00-50---64 for fd00:50::/64. No two blocks share one.
func BlockName(cidr netip.Prefix) string {
	name := strings.NewReplacer(".", "-", ":", "-", "/", "-").Replace(cidr.Masked().String())
	if strings.HasPrefix(name, "-") {
		return "0" + name // a DNS name cannot start with a dash
	}
	return name
}

// LabelNode is the label by which a node's IPBlocks are listed. Its value is
// [NodeLabelValue] of spec.node.
const LabelNode = Group + "/node"

// LabelPodCIDR is "true" on an IPBlock that is its node's podCIDR. Such a block
// lasts as long as the Node, and the node itself never touches it.
const LabelPodCIDR = Group + "/pod-cidr"

// NodeLabelValue returns the value of [LabelNode] for a node: its name or, if
// that is too long for a label, the start of the name and a hash of all of it.
func NodeLabelValue(node string) string {
	const maxLen = 63
	if len(node) <= maxLen {
		return node
	}
	sum := sha256.Sum256([]byte(node))
	// No node name has an underscore, so the result is never another node's.
	suffix := "_" + hex.EncodeToString(sum[:8])
	return node[:maxLen-len(suffix)] + suffix
}
