package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// freeDelay can be long, as an ADD takes an expired address without waiting for this.
const freeDelay = 2 * time.Second

func (c *Controller) freeAll(ctx context.Context, v view) error {
	return errors.Join(c.expireAll(ctx, v), c.freeWithoutNamespace(ctx, v))
}

// expireAll deletes the detached addresses that have expired or lost their pool,
// and keeps the expiry that the others show in step with their pool's retain.
func (c *Controller) expireAll(ctx context.Context, v view) error {
	var pools []selector.Pool
	for _, p := range c.pools.Objects() {
		pools = append(pools, p.Pool())
	}
	due := slices.DeleteFunc(slices.Clone(v.retained), func(b cluster.Block) bool {
		r := *b.Retained
		return b.Deleting || r.IsAttached() || whyOver(r, pools, time.Now()) == "" && r.Under(pools) == r
	})
	if len(due) == 0 {
		return nil
	}
	// The cache may not show that a pool has been created, or its retain raised.
	pools, err := c.client.LatestPools(ctx, kube.CCE{})
	if err != nil {
		return err
	}
	return each(due[:min(len(due), batchSize)], func(b cluster.Block) (err error) {
		r := *b.Retained
		if why := whyOver(r, pools, time.Now()); why != "" {
			return c.free(ctx, b, why)
		}
		if current := r.Under(pools); current != r {
			_, err = c.client.UpdateRetained(ctx, current)
		}
		return ignoreChanged(err)
	})
}

// whyOver says why a detached address is to be deleted. It returns "" for one that is kept.
func whyOver(r cluster.Retained, pools []selector.Pool, now time.Time) string {
	if lost := r.WhyPoolless(pools); lost != "" {
		return lost
	}
	if at, ever := r.DeleteAt(pools); ever && !now.Before(at) {
		return fmt.Sprintf("it was released at %s, and pool %q retains it for %s", r.Released.Format(time.RFC3339), r.Pool, r.Under(pools).KeptFor)
	}
	return ""
}

// freeWithoutNamespace deletes the addresses that are kept for pods of deleted
// namespaces. Namespaces are listed, not watched, so that only a cluster that
// keeps addresses pays for them.
func (c *Controller) freeWithoutNamespace(ctx context.Context, v view) error {
	kept := slices.DeleteFunc(slices.Clone(v.retained), func(b cluster.Block) bool {
		return b.Deleting || b.Retained.IsAttached() || b.Retained.KeptFor == "" || b.Retained.Holder.Namespace == ""
	})
	if len(kept) == 0 {
		return nil
	}
	listed, err := c.namespaces.get(ctx)
	if err != nil {
		return err
	}
	unlisted := slices.DeleteFunc(kept, func(b cluster.Block) bool { return listed[b.Retained.Holder.Namespace] })
	return each(unlisted, func(b cluster.Block) error {
		name := b.Retained.Holder.Namespace
		if _, err := c.client.Namespace(ctx, name); !kube.IsNotFound(err) {
			return err // If it exists, it was created after the list.
		}
		return c.free(ctx, b, fmt.Sprintf("namespace %q does not exist", name))
	})
}

func (c *Controller) listNamespaces(ctx context.Context) (map[string]bool, error) {
	namespaces, err := kube.List[cluster.WireMetadata](ctx, c.client, kube.Namespaces, "", kube.Cached)
	names := map[string]bool{}
	for _, n := range namespaces {
		names[n.Metadata.Name] = true
	}
	return names, err
}

// free deletes a detached address. That is worth an Event only if it was kept for a pod.
func (c *Controller) free(ctx context.Context, b cluster.Block, why string) error {
	r := *b.Retained
	switch err := c.client.FreeRetained(ctx, r); {
	case errors.Is(err, kube.ErrFinalizers):
		c.log.Warn("cannot free an address yet", slog.String("ip", r.IP.String()), slog.String("reason", why), slog.String("error", err.Error()))
		return nil
	case err != nil || r.KeptFor == "":
		return ignoreChanged(err)
	}
	return c.events.postOnBlock(ctx, b, corev1.EventTypeNormal, reasonFreed, fmt.Sprintf("%s is no longer kept for pod %q, because %s", r.IP, r.Holder.Pod(), why))
}
