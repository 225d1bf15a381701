package kube

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

// Blocks is the resource of IPBlocks.
var Blocks = Resource{APIVersion: v1alpha1.APIVersion, Plural: v1alpha1.ResourceIPBlocks}

// Blocks reads the blocks of all nodes.
func (c *Client) Blocks(ctx context.Context, consistency Consistency) ([]cluster.Block, error) {
	return blocksOf(List[v1alpha1.IPBlock](ctx, c, Blocks, "", consistency))
}

// NodeBlocks reads the blocks of one node. A cluster without the CRD has none.
func (c *Client) NodeBlocks(ctx context.Context, node string) ([]cluster.Block, error) {
	return blocksOf(listIfServed[v1alpha1.IPBlock](ctx, c, Blocks, v1alpha1.LabelNode+"="+v1alpha1.NodeLabelValue(node)))
}

// Block reads the block of exactly this CIDR, consistently. It does so by a list,
// as nodes may list blocks but not get them.
func (c *Client) Block(ctx context.Context, cidr netip.Prefix) (b cluster.Block, found bool, err error) {
	blocks, err := c.blocksByFields(ctx, "metadata.name="+v1alpha1.BlockName(cidr))
	if len(blocks) == 0 {
		return cluster.Block{}, false, err
	}
	return blocks[0], true, nil
}

// blocksByFields asks for no pages, which would have the server go through etcd in many steps.
func (c *Client) blocksByFields(ctx context.Context, fields string) ([]cluster.Block, error) {
	var objects []v1alpha1.IPBlock
	_, err := ListPage(ctx, c, Blocks, url.Values{"fieldSelector": {fields}}, func(b v1alpha1.IPBlock) { objects = append(objects, b) })
	return blocksOf(objects, err)
}

func blocksOf(objects []v1alpha1.IPBlock, err error) ([]cluster.Block, error) {
	if err != nil {
		return nil, err
	}
	blocks := make([]cluster.Block, len(objects))
	for i, object := range objects {
		if blocks[i], err = cluster.BlockOf(object); err != nil {
			return nil, err
		}
	}
	return blocks, nil
}

// CreateBlock asks for a node's block to be recorded. That one of its name exists
// is no error: only [Client.Overlapping] can say who has the addresses.
func (c *Client) CreateBlock(ctx context.Context, b cluster.Block) error {
	_, err := c.createBlock(ctx, b)
	return err
}

// ClaimBlock is CreateBlock, and then returns the blocks that overlap b,
// itself included. Among them is any that was created earlier.
func (c *Client) ClaimBlock(ctx context.Context, b cluster.Block) ([]cluster.Block, error) {
	version, err := c.createBlock(ctx, b)
	if err != nil {
		return nil, err
	}
	return c.Overlapping(ctx, b.CIDR, NotOlderThan(version))
}

// createBlock returns no version if a block of that name exists.
func (c *Client) createBlock(ctx context.Context, b cluster.Block) (version string, err error) {
	object := NewBlock(b.CIDR, b.Node, b.Pool)
	object.Labels[v1alpha1.LabelNode] = v1alpha1.NodeLabelValue(b.Node)
	object.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: b.Node, UID: types.UID(b.NodeUID)}}
	if b.PodCIDR {
		object.Labels[v1alpha1.LabelPodCIDR] = "true"
	}
	var created v1alpha1.IPBlock
	err = c.Do(ctx, Request{Verb: "create", Resource: Blocks, Body: object}, &created)
	if HasStatus(err, http.StatusConflict) {
		return "", nil
	}
	return created.ResourceVersion, err
}

// NewBlock returns an IPBlock with its name, spec and prefix labels.
func NewBlock(cidr netip.Prefix, node, pool string) v1alpha1.IPBlock {
	return v1alpha1.IPBlock{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindIPBlock},
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.BlockName(cidr), Labels: v1alpha1.PrefixLabels(cidr)},
		Spec:       v1alpha1.IPBlockSpec{CIDR: cidr.String(), Node: node, Pool: pool},
	}
}

// DeleteBlock deletes the block with that very UID, so that a late request
// cannot hit a later claim. If it succeeds, only finalizers can keep that block.
func (c *Client) DeleteBlock(ctx context.Context, b cluster.Block) error {
	err := c.Do(ctx, Request{Verb: "delete", Resource: Blocks, Name: v1alpha1.BlockName(b.CIDR), Body: metav1.NewPreconditionDeleteOptions(b.UID)}, nil)
	if IsNotFound(err) {
		return nil
	}
	return err
}
