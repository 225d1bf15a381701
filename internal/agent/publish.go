package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/watch"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// maxEventLag allows for events that are still on their way. Without it a
// snapshot could claim to be newer than a block that it does not list yet.
const maxEventLag = 500 * time.Millisecond

// listRetry is the least wait after a failed list of all Nodes, which is a costly request.
const listRetry = 10 * time.Second

var errSilent = errors.New("the API server has gone silent, so the plugin's copy of the pools is growing old; check this node's connection to it")

// A publisher writes the snapshot that the plugin reads. It dates the snapshot
// by when the API server was last heard, never by the time of writing.
//
// It does not pass its own failures on. They would make the plugin skip a
// refresh which, with the plugin's credentials, might well succeed.
type publisher struct {
	*runner
	view   nodeView
	labels *labelKeeper
	// maxSilence is how long a silence may last before it is reported.
	maxSilence time.Duration
	// outdated says that the view has changed since snapshot was made of it.
	outdated atomic.Bool

	snapshot snapshot.Snapshot
	failure  error         // why there is no snapshot, if there is none
	written  time.Duration // the uptime at which the snapshot on disk was current
	boot     string        // the boot ID of the snapshot on disk

	// listFailure is why the last list of Nodes failed. There is no retry before nextList.
	listFailure error
	nextList    time.Time
}

func (p *publisher) publish(ctx context.Context) error {
	current, watchErr := watch.Status(p.view.Group)
	if current == 0 {
		return watchErr
	}
	changed := p.outdated.Swap(false)
	if changed {
		p.rebuild()
	}
	if changed || current > p.written {
		if err := p.write(ctx, current, changed); err != nil {
			p.outdated.Store(true)
			return err
		}
	}
	if changed {
		p.tasks.trigger(taskBlocks)
		p.labels.setPools(p.snapshot.Pools)
	}
	if watchErr == nil && p.host.Uptime()-current > p.maxSilence {
		watchErr = errSilent
	}
	return cmp.Or(watchErr, p.failure)
}

func (p *publisher) rebuild() {
	uid := p.snapshot.Node.UID
	if p.snapshot, p.failure = p.view.snapshot(); p.failure == nil && p.snapshot.Node.UID != uid {
		p.tasks.trigger(taskToken)
	}
}

func (p *publisher) write(ctx context.Context, current time.Duration, changed bool) error {
	if p.failure != nil && !errors.Is(p.failure, kube.ErrNoNode) {
		return nil
	}
	if p.failure == nil && time.Now().Before(p.nextList) {
		return p.listFailure
	}
	api := p.api()
	cached := api.Cached().Snapshot
	if cached != nil && p.written != 0 {
		// The file is from this boot, since the agent has written it. On a node that
		// is a container, the plugin may have put another boot ID in it, which is kept.
		p.boot = cached.Taken.Boot
	}
	p.snapshot.Taken = alloc.Instant{Boot: cmp.Or(p.boot, p.host.Boot), Uptime: current - p.eventLag()}
	if cached != nil && !changed {
		if newerBy, sameBoot := cached.Taken.Since(p.snapshot.Taken); sameBoot && newerBy > 0 {
			return nil // The plugin has fetched a newer one.
		}
	}
	switch err := api.Publish(ctx, p.snapshot, p.failure); {
	case errors.Is(err, snapshot.ErrHostList):
		p.listFailure, p.nextList = err, time.Now().Add(wait.Jitter(listRetry, 1))
		return err
	case err != nil:
		return fmt.Errorf("%w; ipam.dataDir must be writable, and in a pod mounted at the host's own path", err)
	}
	p.written = current
	return nil
}

func (p *publisher) eventLag() time.Duration { return min(maxEventLag, p.conf.ResyncPeriod/8) }
