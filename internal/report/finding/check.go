package finding

// A Check names a kind of finding. Programs match on it, so a name never
// changes. The manual sends its readers here, so each has a description.
type Check string

// Checks of settings and files.
const (
	Unreadable     Check = "unreadable"      // a file cannot be parsed
	Unchecked      Check = "unchecked"       // something could not be looked at
	PodSubnet      Check = "pod-subnet"      // the pod subnet is unknown, or breaks kubeadm's rules
	NodeCapacity   Check = "node-capacity"   // it has room for one node only, for too few, or for no pod
	ClusterConfig  Check = "cluster-config"  // kubeadm, kind or the controller-manager would refuse a setting
	ServiceOverlap Check = "service-overlap" // addresses for pods overlap the service subnet
	NetworkConfig  Check = "network-config"  // an ipam object is invalid or contradicts the cluster, or its dataDir is relative
	DataDirs       Check = "data-dirs"       // two networks draw on one podCIDR and have different dataDirs
	PodAnnotations Check = "pod-annotations" // a network lacks the pod-annotations capability, or flannel would log them
)

// Checks of pools, blocks and nodes.
const (
	PoolSpec       Check = "pool-spec"       // a pool has a bad field
	PoolUnmatched  Check = "pool-unmatched"  // a pool matches no node
	PoolIgnored    Check = "pool-ignored"    // a CCE pool is in a namespace that the nodes do not read
	PoolNeverWins  Check = "pool-never-wins" // a pool is outranked on every node that it matches
	PoolUnusable   Check = "pool-unusable"   // a pool, or one of its subnets, gives fewer addresses than it seems to, or none
	PoolFull       Check = "pool-full"       // StatefulSets hold every address of a pool with retain
	PoolOverlap    Check = "pool-overlap"    // a subnet for one group of nodes lies inside that of another
	NodeOverlap    Check = "node-overlap"    // a pool, podCIDR or block has an address of a Node or the API server
	PodCIDRMissing Check = "podcidr-missing" // a node has no podCIDR
	PodCIDROutside Check = "podcidr-outside" // a podCIDR is outside the pod subnet
	Overlap        Check = "overlap"         // podCIDRs, blocks or retained addresses overlap, or a pod is in another node's block
	BlockOrphaned  Check = "block-orphaned"  // the node or pool of a block or retained address is gone
	BlockOversized Check = "block-oversized" // a block that its pool does not give takes the room of several
	BlockShortage  Check = "block-shortage"  // more nodes need a block than there are free ones
	BridgeConflict Check = "bridge-conflict" // the node's gateway bridge cannot take a pool's addresses
	BlockRouting   Check = "block-routing"   // routed blocks may need something of a cloud's router or of kube-proxy
	NoAddress      Check = "no-address"      // the next ADD fails
	NodeBehind     Check = "node-behind"     // a node's release does not know a field that a pool uses
	FamilyLost     Check = "family-lost"     // a change would leave a node's new pods without IPv4 or IPv6
)

// Checks of one pod or address.
const (
	StillAttached Check = "still-attached" // the pod's retained address is attached to another node
	OtherPool     Check = "other-pool"     // a running pod is not in the pool that wins today
	NoPod         Check = "no-pod"         // a sandbox has the address, but no Pod shows it
	NoHistory     Check = "no-history"     // a node's log cannot say who had the address
)

// Checks of a node's own state.
const (
	Source           Check = "source"            // the API server or the manifests cannot be read
	Store            Check = "store"             // the store is locked, unwritable, damaged or on a full disk
	Shadowed         Check = "shadowed"          // the runtime takes another network's file first, or Multus has an outdated copy
	BlockMissing     Check = "block-missing"     // a live pod's address is in no podCIDR or IPBlock of its node
	AddressDetached  Check = "address-detached"  // a live pod has a retained address that is no longer attached to it
	ReleasePending   Check = "release-pending"   // a retained address has no pod here, and the API server has yet to be told
	DuplicateAddress Check = "duplicate-address" // several pods have one address
	NearlyFull       Check = "nearly-full"       // 90% of a family's addresses are in use, and no block is left to claim
	DeadLeases       Check = "dead-leases"       // some leases are proven dead
	RecoveredLeases  Check = "recovered-leases"  // pods were found with addresses that were on no record
	RetiredLeases    Check = "retired-leases"    // some leases are in a pool or range that serves no new pods
	FailedCall       Check = "failed-call"       // a recent call for a pod failed, and the pod has not started since
)
