package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	taskTimeout = 30 * time.Second
	// taskRest lets a burst of changes cause one run of a task.
	taskRest = 50 * time.Millisecond
)

var errNotRun = errors.New("it has not run yet")

// A task is work that the agent repeats.
type task struct {
	name string
	run  func(context.Context) error
	// every is the time between runs, as is afterFailure if set and the last failed.
	every, afterFailure time.Duration
	// wake, if set, brings the next run forward.
	wake signal
	// vital says that the agent is not ready while the task fails.
	vital bool
}

// A signal wakes one task. Signals that it has not yet seen count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// tasks runs tasks, and knows how each is doing.
type tasks struct {
	log    *slog.Logger
	mu     sync.Mutex
	states map[string]taskState
}

type taskState struct {
	vital   bool
	err     error
	started time.Time // of the run in progress, if there is one
}

func newTasks(log *slog.Logger) *tasks { return &tasks{log: log, states: map[string]taskState{}} }

// start runs t until the context ends. It counts as not yet working from now on.
func (ts *tasks) start(ctx context.Context, running *sync.WaitGroup, t task) {
	ts.set(t.name, taskState{vital: t.vital, err: errNotRun})
	running.Go(func() {
		defer ts.forget(t.name)
		ts.repeat(ctx, t)
	})
}

func (ts *tasks) repeat(ctx context.Context, t task) {
	for last := errNotRun; ; {
		ts.set(t.name, taskState{vital: t.vital, err: last, started: time.Now()})
		bounded, cancel := context.WithTimeout(ctx, taskTimeout)
		err := t.run(bounded)
		cancel()
		if ctx.Err() != nil {
			return
		}
		ts.set(t.name, taskState{vital: t.vital, err: err})
		ts.logChange(t.name, last, err)
		last = err

		pause := t.every
		if err != nil {
			pause = cmp.Or(t.afterFailure, pause)
		}
		select {
		case <-ctx.Done():
			return
		case <-t.wake:
			time.Sleep(taskRest)
		case <-time.After(pause):
		}
	}
}

// logChange logs a failure when it begins, changes and ends, rather than each time.
func (ts *tasks) logChange(name string, last, err error) {
	switch {
	case isFailure(err) && (last == nil || err.Error() != last.Error()):
		ts.log.Warn("a task fails", slog.String("task", name), slog.String("error", err.Error()))
	case err == nil && isFailure(last):
		ts.log.Info("a task works again", slog.String("task", name))
	}
}

// isFailure is false for a task that is only waiting to begin.
func isFailure(err error) bool { return err != nil && !errors.Is(err, errNotRun) }

func (ts *tasks) set(name string, state taskState) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.states[name] = state
}

func (ts *tasks) forget(name string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.states, name)
}

func (ts *tasks) current() map[string]taskState {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return maps.Clone(ts.states)
}

// failing returns why vital tasks do.
func (ts *tasks) failing() error {
	return ts.complaints(func(s taskState) error {
		if !s.vital {
			return nil
		}
		return s.err
	})
}

// stuck reports the tasks that have run far past their deadline, which only a
// restart may mend.
func (ts *tasks) stuck() error {
	return ts.complaints(func(s taskState) error {
		if s.started.IsZero() || time.Since(s.started) < 4*taskTimeout {
			return nil
		}
		return fmt.Errorf("stuck since %s", s.started.Format(time.RFC3339))
	})
}

func (ts *tasks) complaints(judge func(taskState) error) error {
	var all []error
	states := ts.current()
	for _, name := range slices.Sorted(maps.Keys(states)) {
		if err := judge(states[name]); err != nil {
			all = append(all, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(all...)
}
