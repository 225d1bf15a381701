package controller

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/kube/taint"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

const untaintDelay = time.Second

// removeTaints is the job of a controller that is to set none. It needs no Pods.
func (c *Controller) removeTaints(ctx context.Context, v view) error { return c.taint(ctx, v, nil) }

// taint leaves the taint on exactly the exhausted nodes, which are sorted.
func (c *Controller) taint(ctx context.Context, v view, exhausted []string) error {
	wrong := slices.DeleteFunc(slices.Clone(v.nodes), func(n cluster.Node) bool {
		_, wanted := slices.BinarySearch(exhausted, n.Name)
		return n.Exhausted == wanted
	})
	return each(wrong, func(n cluster.Node) error {
		switch err := c.setTaint(ctx, n, !n.Exhausted); {
		case lostRace(err):
			c.enqueueAll() // The watch does not tell of a change to other taints.
		case err != nil:
			return fmt.Errorf("changing the taint %s of Node %q: %w", v1alpha1.TaintExhausted, n.Name, err)
		}
		return nil
	})
}

func (c *Controller) setTaint(ctx context.Context, n cluster.Node, wanted bool) error {
	if changed, err := taint.Set(ctx, c.client, n.Name, wanted); !changed {
		return err
	}
	if !wanted {
		c.log.Info("removed the taint "+v1alpha1.TaintExhausted, slog.String("node", n.Name))
		return nil
	}
	return c.events.postOnNode(ctx, warning{n, reasonExhausted, "the node has no address for an ordinary pod, and is tainted " +
		v1alpha1.TaintExhausted + ":NoSchedule until it has one; see ippoolctl pools"})
}

// leftoverTaint names a Node that still has a taint that is no longer wanted.
func (c *Controller) leftoverTaint() error {
	if c.options.Taint {
		return nil
	}
	for _, n := range c.nodes.Objects() {
		if n.Exhausted {
			return fmt.Errorf("the taint %s is still on Node %q", v1alpha1.TaintExhausted, n.Name)
		}
	}
	return nil
}
