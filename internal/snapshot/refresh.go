package snapshot

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/filelock"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

const (
	// briefWait is the longest wait for a refresh when an old snapshot would do.
	briefWait = 1900 * time.Millisecond
	// hungBackoff is how long calls that an old snapshot serves leave a hung API server alone.
	hungBackoff = 30 * time.Second
)

// A demand is what a caller wants of a snapshot.
type demand struct {
	asked  alloc.Instant
	maxAge time.Duration
	// patient says that the caller would rather wait than have an old one.
	patient bool
}

// Read implements Source.
func (a *API) Read(ctx context.Context) (Snapshot, error) {
	return a.read(ctx, demand{asked: a.now(), maxAge: a.conf.ResyncPeriod})
}

// Refresh implements Source.
func (a *API) Refresh(ctx context.Context) (Snapshot, error) {
	return a.read(ctx, demand{asked: a.now()})
}

// Await implements Source.
func (a *API) Await(ctx context.Context, maxAge time.Duration) (Snapshot, error) {
	return a.read(ctx, demand{asked: a.now(), maxAge: maxAge, patient: true})
}

// Publish stores the outcome of a reading made elsewhere, as by a watch, just
// as a refresh would have: a snapshot, a failure, or that the Node is gone.
func (a *API) Publish(ctx context.Context, snapshot Snapshot, failure error) (err error) {
	if failure == nil {
		if snapshot, err = a.withHostList(ctx, snapshot, hostListPeriod); err != nil {
			return err
		}
	}
	lock, err := a.cache.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Release()
	return a.store(snapshot, failure, false)
}

func (a *API) read(ctx context.Context, d demand) (Snapshot, error) {
	record := a.cache.read()
	if snapshot, ok := a.serve(record, d); ok {
		return snapshot, nil
	}

	d.patient = d.patient || a.fallback(record) == nil
	lockCtx, cancel := context.WithTimeout(ctx, budget(ctx, d.patient))
	defer cancel()
	if !d.patient && record.Failure != nil && record.Failure.Hung {
		lockCtx = filelock.WithoutWaiting(ctx) // One call is enough to see whether it still hangs.
	}
	lock, cacheErr := a.cache.lock(lockCtx)
	defer lock.Release()
	if filelock.IsBusy(cacheErr) {
		return a.serveStale(fmt.Errorf("another call is still waiting for the API server: %w", context.DeadlineExceeded))
	}
	if snapshot, ok := a.serve(a.cache.read(), d); ok {
		return snapshot, nil
	}

	// The wait for the lock was not the server's silence, so the server's time starts now.
	wait := budget(ctx, d.patient)
	ctx, cancel = context.WithTimeout(ctx, wait)
	defer cancel()
	snapshot, err := a.fetch(ctx, d.patient)
	rushed := errors.Is(err, context.DeadlineExceeded) && wait < min(briefWait, a.conf.Timeout/3)
	if cacheErr == nil && !rushed {
		cacheErr = a.store(snapshot, err, d.patient)
	}
	if cacheErr != nil {
		a.log.Warn("cannot cache the snapshot", slog.String("error", cacheErr.Error()))
	}
	switch {
	case err == nil:
		return snapshot, nil
	case errors.Is(err, kube.ErrNoNode):
		return Snapshot{}, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	a.log.Warn("cannot refresh the snapshot", slog.String("error", err.Error()))
	return a.serveStale(err)
}

// serve returns the cached snapshot if it is young enough, or if asking the
// API server has only just failed.
func (a *API) serve(record Record, d demand) (Snapshot, bool) {
	if record.Snapshot == nil {
		return Snapshot{}, false
	}
	snapshot, failure := *record.Snapshot, record.Failure
	if age, sameBoot := d.asked.Since(snapshot.Taken); sameBoot && age < d.maxAge && !snapshot.Revoked {
		snapshot.Fresh = age < 0
		return snapshot, true
	}
	if failure == nil || a.fallback(record) == nil {
		return Snapshot{}, false
	}
	pause := d.maxAge
	switch {
	case failure.Hung && !d.patient:
		pause = hungBackoff
	case failure.Hung && !failure.Patient:
		return Snapshot{}, false // The server may only be slow.
	}
	snapshot.Outage = failure
	age, _ := d.asked.Since(failure.At)
	return snapshot, age < pause && failure.Credential == a.credential()
}

func (a *API) fallback(record Record) *Snapshot { return record.Fallback(a.now(), a.conf.MaxStale) }

func (a *API) serveStale(cause error) (Snapshot, error) {
	record := a.cache.read()
	snapshot := a.fallback(record)
	switch {
	// Waiting does not end a refusal, so the snapshot's age would only distract from its fix.
	case record.Snapshot == nil, snapshot == nil && isRefusal(cause):
		return Snapshot{}, fmt.Errorf("%w: %w", ErrUnavailable, cause)
	case record.Snapshot.Taken.Boot != a.now().Boot:
		return Snapshot{}, fmt.Errorf("%w, and this boot has no snapshot: %w", ErrUnavailable, cause)
	case snapshot == nil:
		return Snapshot{}, fmt.Errorf("%w, and the snapshot is older than maxStale (%v): %w", ErrUnavailable, a.conf.MaxStale, cause)
	}
	snapshot.Outage, snapshot.Revoked = cause, snapshot.Revoked || errors.Is(cause, ErrRevoked)
	return *snapshot, nil
}

func (a *API) store(snapshot Snapshot, failure error, patient bool) error {
	switch {
	case failure == nil:
		return a.cache.write(Record{Snapshot: &snapshot})
	case errors.Is(failure, kube.ErrNoNode):
		return a.cache.remove()
	}
	record := a.cache.read()
	record.Failure = &RefreshError{
		At:         a.now(),
		Message:    failure.Error(),
		Gist:       Gist(failure),
		Hung:       errors.Is(failure, context.DeadlineExceeded),
		Patient:    patient,
		Credential: a.credential(),
	}
	if record.Snapshot != nil && errors.Is(failure, ErrRevoked) {
		record.Snapshot.Revoked = true // It stays so through any later outage.
		return a.cache.write(record)
	}
	// Not cache.write: if this fails, the snapshot is still the last good one.
	return a.cache.save(record)
}

// budget leaves the rest of the call some of its time.
func budget(ctx context.Context, patient bool) time.Duration {
	left := time.Minute
	if deadline, ok := ctx.Deadline(); ok {
		left = time.Until(deadline)
	}
	if patient {
		return left * 9 / 10
	}
	return min(briefWait, left/2)
}
