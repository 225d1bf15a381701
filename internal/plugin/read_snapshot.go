package plugin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
)

// snapshotQuestion begins the backoff's name for "is there any snapshot to be had?".
const snapshotQuestion = "snapshot-"

// readSnapshot reads the source, unless the node has no usable snapshot and
// asking for one has kept failing. It then lets one call in a period ask.
func (a *addition) readSnapshot(ctx context.Context) (snapshot.Snapshot, error) {
	api, ok := a.source.(*snapshot.API)
	if !ok {
		return a.source.Read(ctx)
	}
	// A new credential makes it a new question. Loading one is slow, so an ordinary ADD never names the question.
	backoff, question := a.backoff(), func() string { return snapshotQuestion + api.Fingerprint() }
	missed := backoff.hasMissed(snapshotQuestion)
	if missed && !api.CanServe() {
		permit := backoff.admit(ctx, question())
		defer permit.Release()
		if permit.refused {
			return snapshot.Snapshot{}, fmt.Errorf("%w%s", snapshot.ErrUnavailable, permit.denial)
		}
	}
	snap, err := api.Read(ctx)
	switch {
	case errors.Is(err, snapshot.ErrUnavailable):
		backoff.miss(ctx, question(), strings.TrimPrefix(err.Error(), snapshot.ErrUnavailable.Error()))
	case missed:
		backoff.hit(ctx, question())
	}
	return snap, err
}
