package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
)

// detachDelay is short because pods are waiting for these addresses.
const detachDelay = 500 * time.Millisecond

// detachAll detaches the retained addresses of the nodes that an operator has
// declared off. Neither time nor a Node that is not ready does that.
func (c *Controller) detachAll(ctx context.Context, v view) error {
	suspects := map[string][]cluster.Block{}
	for _, b := range v.retained {
		r := b.Retained
		if name := r.Attachment.Node; r.WhyAbandoned(v.byName[name]) != "" {
			suspects[name] = append(suspects[name], b)
		}
	}
	return each(slices.Collect(maps.Keys(suspects)), func(name string) error { return c.detachFrom(ctx, name, suspects[name]) })
}

// detachFrom reads the Node afresh, as the cache may be behind. If the node has
// attached an address again since the view was made, the write to that block fails.
func (c *Controller) detachFrom(ctx context.Context, name string, blocks []cluster.Block) error {
	node, err := c.client.Node(ctx, name)
	if err != nil && !errors.Is(err, kube.ErrNoNode) {
		return err
	}
	var failures []error
	for _, b := range blocks {
		if why := b.Retained.WhyAbandoned(node); why != "" {
			failures = append(failures, c.detach(ctx, b, why))
		}
	}
	return errors.Join(failures...)
}

func (c *Controller) detach(ctx context.Context, b cluster.Block, why string) error {
	r := *b.Retained
	if _, err := c.client.UpdateRetained(ctx, r.Detached(time.Now())); err != nil {
		return ignoreChanged(err)
	}
	return c.events.postOnBlock(ctx, b, corev1.EventTypeWarning, reasonDetached, fmt.Sprintf(
		"detached %s of pod %q, because %s; if that machine still runs the pod, two pods may have the address", r.IP, r.Holder.Pod(), why))
}

// ignoreChanged takes a lost race for success, since the watch will cause another reconcile.
func ignoreChanged(err error) error {
	if errors.Is(err, kube.ErrChanged) {
		return nil
	}
	return err
}
