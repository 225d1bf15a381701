package agent

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/watch"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// confirmTimeout is short, as an ADD that comes first asks for itself.
const confirmTimeout = time.Second

// A labelKeeper gives the plugin the labels of the node's pods and of their
// namespaces. It watches nothing while no pool of the node selects by them.
type labelKeeper struct {
	*runner
	server *watch.Server
	node   string
	wanted atomic.Pointer[labelNeeds]

	needs   labelNeeds
	view    *labelView // nil while nothing is needed
	written snapshot.WatchedPods
}

type labelNeeds struct{ pods, namespaces bool }

// A labelView is the watches for some labelNeeds.
type labelView struct {
	*watch.Group
	stop              context.CancelFunc
	starting, running *watch.Cache[cluster.Metadata]
	namespaces        *watch.Cache[cluster.Metadata] // nil unless needed
	arrivals          map[string]*arrival            // of the starting pods, by UID
}

// An arrival records when a pod was first seen, and what a request for its namespace
// returned after that. Pods and Namespaces come by different watches, so the watch
// alone could miss a label that was set just before the pod was created.
type arrival struct {
	seen      time.Time
	asked     bool
	namespace *cluster.Metadata
}

func (r *runner) startLabelKeeper(view nodeView) *labelKeeper {
	k := &labelKeeper{runner: r, server: view.Server, node: view.name}
	k.wanted.Store(&labelNeeds{})
	r.start(task{name: taskLabels, every: r.SweepInterval, afterFailure: time.Second, run: k.sync})
	return k
}

// setPools tells the keeper which pools the node has, and so which labels it needs.
func (k *labelKeeper) setPools(pools []selector.Pool) {
	needs := labelNeeds{slices.ContainsFunc(pools, cluster.UsesLabels), slices.ContainsFunc(pools, cluster.SelectsNamespaces)}
	if *k.wanted.Swap(&needs) != needs {
		k.tasks.trigger(taskLabels)
	}
}

func (k *labelKeeper) sync(ctx context.Context) error {
	if needs := *k.wanted.Load(); needs != k.needs {
		k.rewatch(needs)
	}
	if k.view == nil {
		return nil
	}
	current, watchErr := watch.Status(k.view.Group)
	if current == 0 {
		return watchErr
	}
	// A change is passed on before any request can hold it up.
	if err := k.publish(watchErr == nil); err != nil || watchErr != nil {
		return errors.Join(err, watchErr)
	}
	return errors.Join(k.confirmNamespaces(ctx), k.publish(true))
}

func (k *labelKeeper) rewatch(needs labelNeeds) {
	if k.view != nil {
		k.view.stop()
	}
	if k.needs, k.view = needs, nil; !needs.pods {
		return
	}
	v := &labelView{Group: &watch.Group{Server: k.server, Changed: func() { k.tasks.triggerAfter(taskLabels, 0) }}}
	inPhase := func(phase string) *watch.Cache[cluster.Metadata] {
		query := watch.Query{Resource: kube.PodMetadata, Fields: "spec.nodeName=" + k.node + ",status.phase=" + phase}
		return watch.NewCache(v.Group, query, cluster.WireMetadata.Pod)
	}
	v.starting, v.running = inPhase("Pending"), inPhase("Running")
	if needs.namespaces {
		v.namespaces = watch.NewCache(v.Group, watch.Query{Resource: kube.Namespaces}, cluster.WireMetadata.Namespace)
	}
	ctx, stop := context.WithCancel(k.life)
	k.view, v.stop = v, stop
	k.running.Go(func() { v.Run(ctx) })
}

// publish writes the labels for the plugin. It leaves out the starting pods while
// the watches are down, so that their ADDs ask the API server.
func (k *labelKeeper) publish(watching bool) error {
	v, pods, arrivals := k.view, snapshot.NewWatchedPods(), map[string]*arrival{}
	for _, pod := range v.starting.Objects() {
		a := v.arrivals[pod.UID]
		if a == nil {
			a = &arrival{seen: time.Now()}
		}
		arrivals[pod.UID] = a
		// If the watch and the request disagree, there is no telling which is newer.
		namespace := v.namespaceOf(pod)
		if namespace != nil && (a.namespace == nil || !maps.Equal(namespace.Labels, a.namespace.Labels)) {
			namespace = nil
		}
		if watching {
			pods.AddStarting(pod, namespace, a.seen)
		}
	}
	v.arrivals = arrivals
	for _, pod := range v.running.Objects() {
		pods.AddRunning(pod, v.namespaceOf(pod))
	}
	if reflect.DeepEqual(pods, k.written) {
		return nil
	}
	k.written = snapshot.WatchedPods{}
	if err := k.api().PublishPods(pods); err != nil {
		return err
	}
	k.written = pods
	return nil
}

func (v *labelView) namespaceOf(pod cluster.Metadata) *cluster.Metadata {
	if v.namespaces == nil {
		return nil
	}
	if namespace, ok := v.namespaces.Get(pod.Namespace); ok {
		return &namespace
	}
	return nil
}

// confirmNamespaces reads the namespaces of the pods that have just arrived, each once.
func (k *labelKeeper) confirmNamespaces(ctx context.Context) error {
	if k.view.namespaces == nil {
		return nil
	}
	waiting := map[string][]*arrival{}
	for _, pod := range k.view.starting.Objects() {
		if a := k.view.arrivals[pod.UID]; a != nil && !a.asked {
			a.asked, waiting[pod.Namespace] = true, append(waiting[pod.Namespace], a)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	for name, arrivals := range waiting {
		client, err := k.server.Client()
		if err != nil {
			return err
		}
		namespace, err := client.Namespace(ctx, name)
		if err != nil {
			return err
		}
		for _, a := range arrivals {
			a.namespace = &namespace
		}
	}
	return nil
}
