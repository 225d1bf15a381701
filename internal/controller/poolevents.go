package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report/usage"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

// A poolMemory is what the status job knows of a pool from its earlier runs.
type poolMemory struct {
	uid     types.UID
	inUse   bool
	written time.Time
}

// remember returns the memory of a pool, which is new if the pool is.
func (c *Controller) remember(p cluster.WirePool) *poolMemory {
	if m := c.memory[p.Name]; m == nil || m.uid != p.UID {
		c.memory[p.Name] = &poolMemory{uid: p.UID}
	}
	return c.memory[p.Name]
}

// postPoolEvents tells of the pools that cannot serve, and of those that were
// deleted while in use.
func (c *Controller) postPoolEvents(ctx context.Context, report usage.Report) error {
	var errs []error
	for _, p := range report.Pools {
		m := c.memory[p.Name]
		switch p.State {
		case usage.Broken, usage.Unusable, usage.Full, usage.FullOnNodes:
			if m != nil { // The default pool and CCE's have no IPPool to post on.
				errs = append(errs, c.postOnPool(ctx, p.Name, p.State, p.Message))
			}
		case usage.Available, usage.Disabled, usage.NoNodes:
		case usage.Deleted:
			if p.Pods > 0 || m != nil && m.inUse {
				errs = append(errs, c.postOnPool(ctx, p.Name, p.State, fmt.Sprintf("%s; see ippoolctl pools %s", p.Message, p.Name)))
			}
		}
		if m != nil {
			m.inUse = len(p.Holders) > 0
		}
	}
	// A deleted pool that had no blocks is missing from the report.
	for name, m := range c.memory {
		if _, known := report.Pool(name); known {
			continue
		}
		if m.inUse {
			const message = "the pool was deleted while in use; its pods keep their addresses, and new pods get theirs from other pools"
			if err := c.postOnPool(ctx, name, usage.Deleted, message); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		delete(c.memory, name)
	}
	return errors.Join(errs...)
}

// postOnPool posts an Event whose reason is "Pool" and the state. A message that
// differs only in its numbers is no news, so the state is the topic.
func (c *Controller) postOnPool(ctx context.Context, name string, state usage.State, message string) error {
	object := corev1.ObjectReference{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindIPPool, Name: name}
	if m := c.memory[name]; m != nil {
		object.UID = m.uid
	}
	return c.events.postOnce(ctx, object, "Pool"+string(state), message, string(state))
}
