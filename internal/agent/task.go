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

	"k8s.io/client-go/util/workqueue"

	"github.com/ippool-ipam/ippool-ipam/internal/kube/watch"
)

const (
	taskTimeout = 30 * time.Second
	// debounce lets a burst of changes cause one run of a task.
	debounce = 50 * time.Millisecond
)

// The tasks that something may trigger before their time.
const (
	taskSnapshot   = "snapshot"
	taskBlocks     = "blocks"
	taskToken      = "token"
	taskRoutes     = "routes"
	taskMasquerade = "masquerade"
	taskLabels     = "labels"
)

var errNotRun = errors.New("it has not run yet")

// A task is work that the agent repeats.
type task struct {
	name string
	run  func(context.Context) error
	// every is the time between runs. If afterFailure is set, it applies after a failed run.
	every, afterFailure time.Duration
	// gatesReadiness says that the agent is not ready while the task fails.
	gatesReadiness bool

	// Each task has a queue of its own, so that none can hold up another.
	queue   workqueue.TypedDelayingInterface[string]
	err     error
	started time.Time // of the run in progress, if there is one
}

// tasks runs tasks, and knows how each is doing.
type tasks struct {
	log    *slog.Logger
	mu     sync.Mutex
	byName map[string]task
}

func newTasks(log *slog.Logger) *tasks { return &tasks{log: log, byName: map[string]task{}} }

// start runs t until the context ends. The task counts as failing until its first run.
func (ts *tasks) start(ctx context.Context, running *sync.WaitGroup, t task) {
	t.queue, t.err = workqueue.NewTypedDelayingQueue[string](), errNotRun
	t.queue.Add(t.name)
	context.AfterFunc(ctx, t.queue.ShutDown)
	ts.set(t)
	running.Go(func() {
		defer ts.forget(t.name)
		for ts.runNext(ctx, &t) {
		}
	})
}

// trigger brings forward the next run of a task, if there is one of that name.
func (ts *tasks) trigger(name string) { ts.triggerAfter(name, debounce) }

func (ts *tasks) triggerAfter(name string, delay time.Duration) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t, ok := ts.byName[name]; ok {
		t.queue.AddAfter(name, delay)
	}
}

func (ts *tasks) runNext(ctx context.Context, t *task) bool {
	if _, shutdown := t.queue.Get(); shutdown {
		return false
	}
	defer t.queue.Done(t.name)
	t.started = time.Now()
	ts.set(*t)
	bounded, cancel := context.WithTimeout(ctx, taskTimeout)
	defer cancel()
	err := t.run(bounded)
	if ctx.Err() != nil {
		return false
	}
	ts.logChange(t.name, t.err, err)
	t.started, t.err = time.Time{}, err
	ts.set(*t)

	delay := t.every
	if err != nil {
		delay = cmp.Or(t.afterFailure, delay)
	}
	t.queue.AddAfter(t.name, delay)
	return true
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
func isFailure(err error) bool {
	return err != nil && !errors.Is(err, errNotRun) && !errors.Is(err, watch.ErrNotSynced)
}

func (ts *tasks) set(t task) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.byName[t.name] = t
}

func (ts *tasks) forget(name string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.byName, name)
}

func (ts *tasks) current() map[string]task {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return maps.Clone(ts.byName)
}

// failing returns the errors of the tasks that gate readiness.
func (ts *tasks) failing() error {
	return ts.collect(func(s task) error {
		if !s.gatesReadiness {
			return nil
		}
		return s.err
	})
}

// stuck reports the tasks that have run far past their deadline, which only a
// restart may fix.
func (ts *tasks) stuck() error {
	return ts.collect(func(s task) error {
		if s.started.IsZero() || time.Since(s.started) < 4*taskTimeout {
			return nil
		}
		return fmt.Errorf("stuck since %s", s.started.Format(time.RFC3339))
	})
}

func (ts *tasks) collect(check func(task) error) error {
	var all []error
	states := ts.current()
	for _, name := range slices.Sorted(maps.Keys(states)) {
		if err := check(states[name]); err != nil {
			all = append(all, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(all...)
}
