package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// IPPool says which pods get which addresses. It matches a pod if all the
// conditions in its spec do. Of the pools that match a pod, those with the highest
// priority win.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ipp
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name != 'default'",message="the name default is reserved for each node's podCIDRs; choose another"
// +kubebuilder:printcolumn:name="Priority",type=integer,JSONPath=".spec.priority"
// +kubebuilder:printcolumn:name="First Subnet",type=string,JSONPath=".spec.subnets[0].cidr"
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=".status.matchingNodes"
// +kubebuilder:printcolumn:name="Used",type=integer,JSONPath=".status.addressesUsed"
// +kubebuilder:printcolumn:name="Total",type=integer,JSONPath=".status.addressesTotal"
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=".status.conditions[?(@.type=='Available')].reason"
// +kubebuilder:printcolumn:name="Blocks Used",type=integer,JSONPath=".status.blocksUsed",priority=1
// +kubebuilder:printcolumn:name="Blocks Total",type=integer,JSONPath=".status.blocksTotal",priority=1
// +kubebuilder:printcolumn:name="Valid",type=string,JSONPath=".status.conditions[?(@.type=='Valid')].status",priority=1
// +kubebuilder:printcolumn:name="Selector",type=string,JSONPath=".spec.nodeSelector",priority=1
// +kubebuilder:printcolumn:name="Namespace Selector",type=string,JSONPath=".spec.namespaceSelector",priority=1
// +kubebuilder:printcolumn:name="Pod Selector",type=string,JSONPath=".spec.podSelector",priority=1
// +kubebuilder:printcolumn:name="Retain",type=string,JSONPath=".spec.retain",priority=1
// +kubebuilder:printcolumn:name="When Full",type=string,JSONPath=".spec.whenFull",priority=1
// +kubebuilder:printcolumn:name="Disabled",type=boolean,JSONPath=".spec.disabled",priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type IPPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec IPPoolSpec `json:"spec"`
	// +optional
	Status IPPoolStatus `json:"status,omitzero"`
}

// IPPoolSpec says whom a pool serves, and with which addresses.
//
// +kubebuilder:validation:XValidation:rule="has(self.retain) == has(oldSelf.retain)",message="cannot be added to a pool or taken off it; create another pool",fieldPath=".retain"
// +kubebuilder:validation:XValidation:rule="!has(self.retain) || self.subnets.all(s, !has(s.nodeMaskSize))",message="a pool with retain gives single addresses, not blocks; remove nodeMaskSize",fieldPath=".subnets"
// +kubebuilder:validation:XValidation:rule="!has(self.retain) || self.subnets.all(s, !isCIDR(s.cidr) || cidr(s.cidr).prefixLength() <= (s.cidr.contains(':') ? 126 : 30))",message="a subnet needs room for a gateway and a pod; use a /30 or larger, or for IPv6 a /126",fieldPath=".subnets"
// +kubebuilder:validation:XValidation:rule="has(self.retain) || self.subnets.all(s, !has(s.gateway) || has(s.nodeMaskSize))",message="a gateway needs nodeMaskSize or retain; without them pods use the gateway of the node's podCIDR",fieldPath=".subnets"
type IPPoolSpec struct {
	// NodeSelector is a label selector, as for kubectl get nodes -l. An empty
	// one matches every node.
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:XValidation:rule=`self.trim() == '' || (self + ',').matches(r'^(\s*(!\s*[-\w./]+|[-\w./]+(\s*(==?|!=|<|>)\s*[-\w.]*|\s+(in|notin)\s*\([-\w.,\s]*\))?)\s*,)+$')`,message="must be a label selector, such as app=video,tier in (a,b),!spot"
	NodeSelector string `json:"nodeSelector,omitempty"`

	// Priority ranks the pools that match a pod: the highest wins, and tied
	// pools are joined. The node's own podCIDRs have priority 0.
	// +kubebuilder:default=0
	Priority int32 `json:"priority,omitempty"`

	// Subnets hold the pool's addresses, and are used in this order.
	// +required
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Subnets []Subnet `json:"subnets,omitempty"`

	// Routes are added inside each pod, beside those of the network.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Routes []Route `json:"routes,omitempty"`

	// Namespaces, if set, confines the pool to the pods of these namespaces,
	// and keeps its addresses from all other pods.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +listType=set
	Namespaces []string `json:"namespaces,omitempty"`

	// NamespaceSelector, if set, confines the pool to the pods of the namespaces
	// whose labels it matches, and keeps its addresses from all other pods.
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:XValidation:rule=`self.trim() == '' || (self + ',').matches(r'^(\s*(!\s*[-\w./]+|[-\w./]+(\s*(==?|!=|<|>)\s*[-\w.]*|\s+(in|notin)\s*\([-\w.,\s]*\))?)\s*,)+$')`,message="must be a label selector, such as tier=pci,team in (a,b),!sandbox"
	NamespaceSelector string `json:"namespaceSelector,omitempty"`

	// PodSelector, if set, confines the pool to the pods whose labels it matches,
	// and keeps its addresses from all other pods. Whoever may create a pod may
	// label it, so pair this with namespaces or namespaceSelector for a firewall.
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:XValidation:rule=`self.trim() == '' || (self + ',').matches(r'^(\s*(!\s*[-\w./]+|[-\w./]+(\s*(==?|!=|<|>)\s*[-\w.]*|\s+(in|notin)\s*\([-\w.,\s]*\))?)\s*,)+$')`,message="must be a label selector, such as app=db,role in (a,b),!canary"
	PodSelector string `json:"podSelector,omitempty"`

	// Networks, if set, confines the pool to the CNI networks of these names.
	// A network that any pool names uses only the pools that name it.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^[a-zA-Z0-9][-a-zA-Z0-9_.]*$`
	// +listType=set
	Networks []string `json:"networks,omitempty"`

	// Retain, if set, makes the pool give single addresses that belong to no node.
	// It is how long a StatefulSet pod's address is kept for it after the pod ends:
	// a period such as 168h or 0s, or "forever". Its value may change, but it
	// cannot be added to a pool or taken off it.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^(forever|([0-9]{1,6}(\.[0-9]+)?(h|m|s))+)$')`,message="must be hours, minutes or seconds, such as 168h for a week or 0s, or forever"
	Retain string `json:"retain,omitempty"`

	// Masquerade says whether traffic from the pool's subnets takes the node's
	// address when it leaves the cluster. If unset, the network's own setting
	// holds. The agent carries this out.
	Masquerade *bool `json:"masquerade,omitempty"`

	// WhenFull says what becomes of a pod for which the pool has no address. With
	// Fail the pod waits. With NextPriority it goes on to the pools below, if every
	// pool that ties with this one says so too.
	// +kubebuilder:default=Fail
	WhenFull WhenFull `json:"whenFull,omitempty"`

	// Disabled makes the pool behave as if it were full. Running pods keep
	// their addresses.
	Disabled bool `json:"disabled,omitempty"`
}

// WhenFull is a pool's answer to running out of addresses. Empty means Fail.
// +kubebuilder:validation:Enum=Fail;NextPriority
type WhenFull string

const (
	// WhenFullFail leaves the pod without an address.
	WhenFullFail WhenFull = "Fail"
	// WhenFullNextPriority tries the pools of the next lower priority,
	// provided that every pool tied with this one says so too.
	WhenFullNextPriority WhenFull = "NextPriority"
)

// Subnet is one range of a pool's addresses.
//
// +kubebuilder:validation:XValidation:rule="!has(self.nodeMaskSize) || !isCIDR(self.cidr) || self.nodeMaskSize >= cidr(self.cidr).prefixLength()",message="a block cannot be larger than cidr; raise nodeMaskSize to its prefix length or more",fieldPath=".nodeMaskSize"
// +kubebuilder:validation:XValidation:rule="!has(self.nodeMaskSize) || !isCIDR(self.cidr) || self.nodeMaskSize <= cidr(self.cidr).prefixLength() + 16",message="must be at most 16 more than the prefix length of cidr; lower it or use a smaller cidr",fieldPath=".nodeMaskSize"
// +kubebuilder:validation:XValidation:rule="!has(self.nodeMaskSize) || self.nodeMaskSize <= (self.cidr.contains(':') ? 128 : 32) - (has(self.gateway) ? 0 : 2)",message="must be at most 30 for IPv4 and 126 for IPv6, or 32 and 128 with a gateway",fieldPath=".nodeMaskSize"
// +kubebuilder:validation:XValidation:rule="!has(self.nodeMaskSize) || !isCIDR(self.cidr) || cidr(self.cidr).prefixLength() <= (self.cidr.contains(':') ? 124 : 28)",message="a subnet with nodeMaskSize needs at least 14 addresses; use a /28 or larger, or for IPv6 a /124",fieldPath=".cidr"
// +kubebuilder:validation:XValidation:rule="!has(self.gateway) || !isIP(self.gateway) || !isCIDR(self.cidr) || (cidr(self.cidr).containsIP(self.gateway) && self.gateway != string(cidr(self.cidr).masked().ip()))",message="must be a host address inside cidr",fieldPath=".gateway"
// +kubebuilder:validation:XValidation:rule="!has(self.exclude) || self.exclude.all(e, e.contains(':') == self.cidr.contains(':'))",message="must be of the same IP family as cidr",fieldPath=".exclude"
type Subnet struct {
	// CIDR is the subnet, such as 10.50.0.0/16. Host bits are ignored.
	// +kubebuilder:validation:MaxLength=49
	// +kubebuilder:validation:XValidation:rule="isCIDR(self)",message="must be a CIDR, such as 10.50.0.0/16 or fd00:50::/56"
	CIDR string `json:"cidr"`

	// NodeMaskSize, if set, cuts the subnet into blocks of this prefix length,
	// each held by one node. Without it, or the pool's retain, a node uses only
	// the part of the subnet that lies inside its own podCIDR.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=128
	NodeMaskSize int32 `json:"nodeMaskSize,omitempty"`

	// Zone, if set, confines the subnet to nodes whose
	// topology.kubernetes.io/zone label has this value.
	// +kubebuilder:validation:MaxLength=63
	Zone string `json:"zone,omitempty"`

	// Exclude lists what is never handed out: addresses, CIDRs, and ranges
	// such as 10.50.1.10-10.50.1.20. It also binds the pools that tie with this
	// one, and those that a pod goes on to when this one is full.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=91
	// +kubebuilder:validation:items:XValidation:rule="isIP(self) || isCIDR(self) || (self.contains('-') && self.split('-', 2).all(end, isIP(end)))",message="must be an address, a CIDR, or a range such as 10.50.1.10-10.50.1.20"
	// +listType=atomic
	Exclude []string `json:"exclude,omitempty"`

	// Gateway, if set, makes the subnet one flat segment: pods get the
	// subnet's prefix length and this gateway. It needs nodeMaskSize or retain.
	// +kubebuilder:validation:MaxLength=45
	// +kubebuilder:validation:XValidation:rule="isIP(self)",message="must be an IP address"
	Gateway string `json:"gateway,omitempty"`
}

// Route is a route inside the pod.
//
// +kubebuilder:validation:XValidation:rule="!has(self.gw) || self.gw.contains(':') == self.dst.contains(':')",message="must be of the same IP family as dst",fieldPath=".gw"
type Route struct {
	// Dst is the destination, such as 10.60.0.0/16.
	// +kubebuilder:validation:MaxLength=49
	// +kubebuilder:validation:XValidation:rule="isCIDR(self)",message="must be a CIDR, such as 10.60.0.0/16"
	Dst string `json:"dst"`

	// GW is the next hop. Without it the route uses the pod's gateway.
	// +kubebuilder:validation:MaxLength=45
	// +kubebuilder:validation:XValidation:rule="isIP(self)",message="must be an IP address"
	GW string `json:"gw,omitempty"`
}

// The types of a pool's conditions.
const (
	// ConditionAvailable is True while the pool has an address for its next pod on
	// every node. Its reason is otherwise Broken, Disabled, NoNodes, Unusable, Full,
	// FullOnNodes or, while Pods cannot be read, UsageUnknown.
	ConditionAvailable = "Available"
	// ConditionValid is False while the pool's spec is broken.
	ConditionValid = "Valid"
	// ConditionOverlapsNodes is True while a subnet has an address of a Node or
	// of the API server. Its observedGeneration is also that of nodeAddresses.
	ConditionOverlapsNodes = "OverlapsNodes"
	// ConditionOverlapsPool is True while a subnet lies inside or around that of
	// a pool for other nodes.
	ConditionOverlapsPool = "OverlapsPool"
	// ConditionPodSubnetKnown is False while nodes claim nothing because they lack
	// ipam.podSubnet. Only a pool with a nodeMaskSize or retain has it.
	ConditionPodSubnetKnown = "PodSubnetKnown"
)

// TaintExhausted is the key of the NoSchedule taint that the controller, if asked
// to, keeps on a Node that has no address for an ordinary pod.
const TaintExhausted = Group + "/exhausted"

// IPPoolStatus is kept by the controller, if one runs. Allocation reads only
// nodeAddresses, and whether it is current.
type IPPoolStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// MatchingNodes counts the nodes that nodeSelector matches.
	// +optional
	MatchingNodes int32 `json:"matchingNodes"`

	// AddressesUsed counts the addresses that pods have, or that are retained for
	// them. A pod needs one of each IP family, so this and addressesTotal are those
	// of the family that has the fewest left.
	// +optional
	AddressesUsed *int64 `json:"addressesUsed,omitempty"`

	// AddressesTotal is addressesUsed plus the free addresses, including those of
	// the blocks that no node has claimed yet.
	// +optional
	AddressesTotal *int64 `json:"addressesTotal,omitempty"`

	// Families counts the used and total addresses in each IP family of the pool.
	// +optional
	// +listType=atomic
	Families []FamilyUsage `json:"families,omitempty"`

	// Pods counts the pods that have an address of the pool.
	// +optional
	Pods *int64 `json:"pods,omitempty"`

	// BlocksUsed counts the pool's blocks that any IPBlock or podCIDR overlaps,
	// even another pool's, so the pool is full when it equals blocksTotal.
	// +optional
	BlocksUsed int64 `json:"blocksUsed"`

	// BlocksTotal counts the blocks that the pool's subnets are cut into, less
	// those that exclusions or nodeAddresses leave unusable.
	// +optional
	BlocksTotal int64 `json:"blocksTotal"`

	// NodeAddresses are the addresses of Nodes and of the API server that lie in
	// the pool's subnets. No pod gets one, and no routed block covers one.
	// +optional
	// +listType=atomic
	NodeAddresses []string `json:"nodeAddresses"`

	// NodeAddressesTime is when the controller last confirmed nodeAddresses. It
	// does so every 5 minutes if there are any, and the pool has a nodeMaskSize or
	// retain. Once it is 15 minutes old, nodes list the Nodes for themselves.
	// +optional
	NodeAddressesTime *metav1.Time `json:"nodeAddressesTime,omitempty"`

	// Conditions say what is wrong with the pool, if anything. Available, Valid and
	// PodSubnetKnown should be True. OverlapsNodes and OverlapsPool are True if a
	// subnet overlaps a machine's address or the subnet of a pool for other nodes.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// FamilyUsage counts a pool's addresses of one IP family.
type FamilyUsage struct {
	// Family is IPv4 or IPv6.
	Family string `json:"family"`

	// Used counts the addresses that pods have, or that are retained for them.
	Used int64 `json:"used"`

	// Total counts the used and the free addresses, up to 2^53. An IPv6 block counts
	// as 65,536 at most, as the rest of it is given only on request.
	Total int64 `json:"total"`
}

// IPPoolList is a list of IPPools.
//
// +kubebuilder:object:root=true
type IPPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []IPPool `json:"items"`
}
