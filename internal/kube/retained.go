package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

// ErrChanged is wrapped by the error of a write to a retained address that has
// been changed, deleted or created since it was read. Nothing was written.
var ErrChanged = errors.New("the address has changed since it was read")

// ErrFinalizers is wrapped by the error of an IPBlock that stays after its deletion.
var ErrFinalizers = errors.New("waits for its finalizers")

// RetainedFields is the field selector of all retained addresses.
const RetainedFields = "spec.node=" + v1alpha1.NodeRetained

// AttachedFields returns the field selector of the addresses that are attached
// to a node or, if node is empty, to none. The first release's CRD refuses it.
func AttachedFields(node string) string { return RetainedFields + ",status.attachment.node=" + node }

// Retained reads, consistently, the retained addresses that a field selector matches.
func (c *Client) Retained(ctx context.Context, fields string) ([]cluster.Retained, error) {
	blocks, err := c.blocksByFields(ctx, fields)
	return cluster.RetainedIn(blocks), err
}

// RetainedBy reads, consistently, the addresses of a holder.
func (c *Client) RetainedBy(ctx context.Context, holder cluster.Holder) ([]cluster.Retained, error) {
	return c.RetainedByLabel(ctx, holder.Label(), Consistent)
}

// RetainedByLabel is [Client.RetainedBy] for a caller that has only [cluster.Holder.Label].
func (c *Client) RetainedByLabel(ctx context.Context, label string, consistency Consistency) ([]cluster.Retained, error) {
	blocks, err := blocksOf(List[v1alpha1.IPBlock](ctx, c, Blocks, v1alpha1.LabelHolder+"="+label, consistency))
	// Admission cannot check a hash.
	return slices.DeleteFunc(cluster.RetainedIn(blocks), func(r cluster.Retained) bool { return r.Holder.Label() != label }), err
}

// CreateRetained creates the block of r, and returns r with its version.
func (c *Client) CreateRetained(ctx context.Context, r cluster.Retained) (cluster.Retained, error) {
	object := NewBlock(r.CIDR(), v1alpha1.NodeRetained, r.Pool)
	object.Labels[v1alpha1.LabelHolder] = r.Holder.Label()
	object.Spec.Holder = &v1alpha1.Holder{Pod: r.Holder.Pod(), Network: r.Holder.Network, Interface: r.Holder.Interface}
	object.Status = r.Status()
	return c.writeRetained(ctx, Request{Verb: "create", Resource: Blocks, Body: object}, r)
}

// UpdateRetained stores the state of r, as in UpdateRetained(ctx, r.Detached(now)),
// provided that the block still has r.Version. It returns r with its new version.
func (c *Client) UpdateRetained(ctx context.Context, r cluster.Retained) (cluster.Retained, error) {
	// A merge patch leaves what it omits, so this type omits nothing.
	type status struct {
		Attachment *v1alpha1.Attachment `json:"attachment"`
		KeptFor    string               `json:"keptFor"`
		Released   *metav1.Time         `json:"released"`
		Expires    string               `json:"expires"`
		Verified   bool                 `json:"verified"`
	}
	patch := struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   status            `json:"status"`
	}{metav1.ObjectMeta{ResourceVersion: r.Version}, status(r.Status())}
	return c.writeRetained(ctx, Request{Verb: "patch", Resource: Blocks, Name: v1alpha1.BlockName(r.CIDR()), Body: patch}, r)
}

// DeleteRetained deletes the block of r, provided that it still has r.Version.
// Finalizers may keep the block afterwards.
func (c *Client) DeleteRetained(ctx context.Context, r cluster.Retained) error {
	if err := c.FreeRetained(ctx, r); !errors.Is(err, ErrFinalizers) {
		return err
	}
	return nil
}

// FreeRetained is [Client.DeleteRetained] for a caller that will create a block
// of the same name. If it succeeds, the old block is gone.
func (c *Client) FreeRetained(ctx context.Context, r cluster.Retained) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &r.Version}}
	var left metav1.PartialObjectMetadata
	if err := c.Do(ctx, Request{Verb: "delete", Resource: Blocks, Name: v1alpha1.BlockName(r.CIDR()), Body: options}, &left); err != nil {
		return asChanged(err)
	}
	if len(left.Finalizers) > 0 {
		return fmt.Errorf("IPBlock %q is being deleted, and %w %q; if that lasts, remove them", left.Name, ErrFinalizers, left.Finalizers)
	}
	return nil
}

func (c *Client) writeRetained(ctx context.Context, request Request, r cluster.Retained) (cluster.Retained, error) {
	var stored v1alpha1.IPBlock
	err := c.Do(ctx, request, &stored)
	r.Version = stored.ResourceVersion
	return r, asChanged(err)
}

func asChanged(err error) error {
	if HasStatus(err, http.StatusConflict) || IsNotFound(err) {
		return fmt.Errorf("%w: %w", ErrChanged, err)
	}
	return err
}
