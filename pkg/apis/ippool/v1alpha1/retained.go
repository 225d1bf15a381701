package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RetainForever is the value of a pool's retain under which no address expires.
const RetainForever = "forever"

// NodeRetained is the spec.node of a retained address, which is an IPBlock of one
// address from a pool with retain. No Node can have this name, and the block has no
// owner, no [LabelNode] and no [LabelPodCIDR]. So a version of ippool-ipam from
// before retain neither gives out the address nor deletes the block.
const NodeRetained = "(retained)"

// LabelHolder is the label by which a holder's addresses are listed. Its value
// is a hash of spec.holder.
const LabelHolder = Group + "/holder"

// Holder names the pod and interface that a retained address follows from node to node.
type Holder struct {
	// Pod is NAMESPACE/NAME, or the container's ID if the runtime named no pod.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Pod string `json:"pod"`

	// Network is the name of the CNI network.
	// +kubebuilder:validation:MaxLength=255
	Network string `json:"network"`

	// Interface is the name of the interface inside the pod.
	// +kubebuilder:validation:MaxLength=15
	Interface string `json:"interface"`
}

// IPBlockStatus says where a retained address is in use, or when it was released.
// A node's block has no status. It is not a subresource, so that an address can be
// created and attached in one write.
type IPBlockStatus struct {
	// Attachment names the one pod sandbox that may use the address. It is unset
	// after a release.
	Attachment *Attachment `json:"attachment,omitempty"`

	// KeptFor is how long the address is kept for its holder after a release. Only a
	// StatefulSet's pod has it. It is a copy of the pool's retain, and the pool's
	// current value is the one that counts.
	// +kubebuilder:validation:MaxLength=32
	KeptFor string `json:"keptFor,omitempty"`

	// Released is when the address was detached.
	Released *metav1.Time `json:"released,omitempty"`

	// Expires is released plus keptFor, or "never". It is only for display.
	// +kubebuilder:validation:MaxLength=32
	Expires string `json:"expires,omitempty"`

	// Verified says that the address was found to overlap no other block. Until
	// it is set, each node that attaches the address checks that for itself.
	Verified bool `json:"verified,omitempty"`
}

// Attachment names a pod sandbox, and the machine on which it runs.
type Attachment struct {
	// Node is the name of the Node on which the sandbox runs.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Node string `json:"node"`

	// NodeUID tells that Node from a later one of the same name.
	// +kubebuilder:validation:MaxLength=64
	NodeUID string `json:"nodeUID,omitempty"`

	// BootID tells the machine from a copy of its disk, and from its next boot.
	// +kubebuilder:validation:MaxLength=64
	BootID string `json:"bootID,omitempty"`

	// DataDir is the ipam.dataDir that has the sandbox's lease.
	// +kubebuilder:validation:MaxLength=4096
	DataDir string `json:"dataDir,omitempty"`

	// ContainerID is the sandbox's ID.
	// +kubebuilder:validation:MaxLength=1024
	ContainerID string `json:"containerID,omitempty"`

	// Token is new for each ADD. It changes the block's resourceVersion, so that
	// a release that was sent before that ADD cannot succeed after it.
	// +kubebuilder:validation:MaxLength=64
	Token string `json:"token,omitempty"`
}
