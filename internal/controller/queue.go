package controller

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ippool-ipam/ippool-ipam/internal/kube/watch"
)

const (
	// resync bounds the wait after a change that no watch covers.
	resync = 30 * time.Second
	// minBackoff and maxBackoff bound the wait after a failure, which may concern one Node only.
	minBackoff = 200 * time.Millisecond
	maxBackoff = 5 * time.Second
	// reconcileTimeout keeps a hung request from stopping a job for good.
	reconcileTimeout = time.Minute
	// parallelism bounds the writes in flight.
	parallelism = 16
)

// A job is a key of the work queue. It reconciles the whole cluster rather than
// one object, so that many Nodes can share one view.
type job struct {
	name string
	// delay gathers changes into batches.
	delay     time.Duration
	reconcile func(context.Context, view) error
}

func (c *Controller) enqueueAll() {
	for _, j := range c.jobs {
		c.queue.AddAfter(j, j.delay)
	}
}

// processNext returns false once the queue has been shut down.
func (c *Controller) processNext(ctx context.Context) bool {
	j, shutdown := c.queue.Get()
	if shutdown {
		return false
	}
	defer c.queue.Done(j)
	switch err := c.reconcile(ctx, j); {
	case ctx.Err() != nil:
	case errors.Is(err, watch.ErrNotSynced):
		c.queue.AddAfter(j, minBackoff)
	case err != nil:
		c.log.Error("cannot "+j.name, slog.String("error", err.Error()))
		c.queue.AddRateLimited(j)
	default:
		c.queue.Forget(j)
		c.queue.AddAfter(j, resync)
	}
	return true
}

func (c *Controller) reconcile(ctx context.Context, j *job) error {
	if err := c.outage(); err != nil {
		return err
	}
	v, err := newView(c.nodes.Objects(), c.blocks.Objects())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	return j.reconcile(ctx, v)
}

// each calls fn for every item, in parallel, and returns the first error.
func each[T any](items []T, fn func(T) error) error {
	var group errgroup.Group
	group.SetLimit(parallelism)
	for _, item := range items {
		group.Go(func() error { return fn(item) })
	}
	return group.Wait()
}
