package cluster

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// Block is a part of a pool's subnet that one node holds, or a retained address.
type Block struct {
	Name string       `json:"name"`
	UID  string       `json:"uid,omitempty"`
	CIDR netip.Prefix `json:"cidr"`
	Node string       `json:"node"`
	// NodeUID tells the Node that claimed the block from a later one of the
	// same name. It is empty if that Node is not among the block's owners.
	NodeUID string `json:"nodeUID,omitempty"`
	Pool    string `json:"pool"`
	// PodCIDR tells a block that the controller assigned from an extra one.
	PodCIDR bool `json:"podCIDR,omitempty"`
	// Deleting says that only finalizers keep the block. It may vanish at any moment.
	Deleting bool `json:"deleting,omitempty"`
	// Retained is set if the block is an address of a pool with retain. Node is
	// then [v1alpha1.NodeRetained], wherever the address is attached.
	Retained *Retained `json:"retained,omitempty"`
}

// BlockOf parses b.
func BlockOf(b v1alpha1.IPBlock) (Block, error) {
	cidr, err := podsubnet.ParseCIDR(b.Spec.CIDR)
	switch {
	case err != nil:
		return Block{}, fmt.Errorf("block %q: spec.cidr: %w", b.Name, err)
	case b.Spec.Node == "":
		return Block{}, fmt.Errorf("block %q: spec.node is empty; name the node that holds the block", b.Name)
	case b.Spec.Pool == "":
		return Block{}, fmt.Errorf("block %q: spec.pool is empty; name the pool that the block is part of", b.Name)
	}
	block := Block{Name: b.Name, UID: string(b.UID), CIDR: cidr, Node: b.Spec.Node, Pool: b.Spec.Pool, Retained: retainedOf(b, cidr)}
	block.PodCIDR = b.Labels[v1alpha1.LabelPodCIDR] == "true"
	block.Deleting = b.DeletionTimestamp != nil
	for _, owner := range b.OwnerReferences {
		if owner.Kind == "Node" && owner.Name == b.Spec.Node {
			block.NodeUID = string(owner.UID)
		}
	}
	return block, nil
}

// AnnotationConfirmed marks a podCIDR block that the controller may write to its Node.
const AnnotationConfirmed = v1alpha1.Group + "/confirmed"

// A BlockRecord is a Block as the API server has it at one resourceVersion.
type BlockRecord struct {
	Block
	Version   string
	Created   time.Time
	Confirmed bool
	// WrongLabels has the keys of the prefix labels that are missing, false or surplus.
	WrongLabels []string
	// Err is why Block is empty. A bad block must not hide the others in a watch.
	Err error
}

// BlockRecordOf parses b.
func BlockRecordOf(b v1alpha1.IPBlock) BlockRecord {
	block, err := BlockOf(b)
	record := BlockRecord{Block: block, Version: b.ResourceVersion, Created: b.CreationTimestamp.Time, Confirmed: b.Annotations[AnnotationConfirmed] == "true", Err: err}
	if err == nil {
		record.WrongLabels = wrongLabels(b.Labels, v1alpha1.PrefixLabels(block.CIDR))
	}
	return record
}

func wrongLabels(labels, want map[string]string) (keys []string) {
	for key, value := range want {
		if labels[key] != value {
			keys = append(keys, key)
		}
	}
	for key := range labels {
		if v1alpha1.IsPrefixLabel(key) && want[key] == "" {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// HasBlocks reports whether some subnet of a pool is cut into blocks.
func HasBlocks(p selector.Pool) bool {
	return slices.ContainsFunc(p.Spec.Subnets, func(s v1alpha1.Subnet) bool { return s.NodeMaskSize != 0 })
}
