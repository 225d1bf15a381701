package snapshot

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// ErrNoLabels is wrapped by the error of an ADD that needs labels and cannot have them.
var ErrNoLabels = errors.New("cannot read the labels")

// A PodSource gives one ADD what the runtime does not tell it of its pod.
type PodSource interface {
	// Pod and Namespace never guess: they fail if the object cannot be had.
	Pod(ctx context.Context) (cluster.Metadata, error)
	Namespace(ctx context.Context) (cluster.Metadata, error)
	// Annotations is for an ADD that can do without, and so hardly waits.
	Annotations(ctx context.Context) (map[string]string, error)
	// Remember keeps what was read, for the pod's next ADD in an outage. granted
	// says whether this one succeeded, and holders returns the pods with leases.
	Remember(granted bool, holders func() ([]alloc.Pod, error)) error
}

// An apiPod takes the agent's word for a pod that has only just come to the
// node, and otherwise asks the API server, at most once for each object.
type apiPod struct {
	api *API
	pod alloc.Pod
	// down says that the API server has just failed to give a snapshot.
	down bool

	known  podRecord // what is current
	before podRecord // what held when the pod last had an address here
	outage error
}

// PodSource implements Source.
func (a *API) PodSource(s Snapshot, pod alloc.Pod) PodSource {
	p := &apiPod{api: a, pod: pod, down: s.Outage != nil}
	if pod.UID == "" {
		return p // A record could be that of an earlier pod of the same name.
	}
	watched, _ := a.cache.watchedPods().Read() // Without these files, the API server is asked.
	p.before, _ = a.cache.remembered(pod).Read()
	key := podKey(pod)
	if record := watched.Starting[key]; record.isRecent() {
		p.known = record
	}
	if record, ok := watched.Running[key]; ok && watched.Written.After(p.before.Seen) {
		p.before = record.over(p.before)
	} else {
		p.before = p.before.over(record)
	}
	return p
}

func (p *apiPod) Pod(ctx context.Context) (cluster.Metadata, error) {
	return p.get(ctx, &p.known.Pod, p.before.Pod, true, p.fetchPod)
}

func (p *apiPod) Namespace(ctx context.Context) (cluster.Metadata, error) {
	return p.get(ctx, &p.known.Namespace, p.before.Namespace, true, func(ctx context.Context, c *kube.Client) (cluster.Metadata, error) {
		return c.Namespace(ctx, p.pod.Namespace)
	})
}

func (p *apiPod) Annotations(ctx context.Context) (map[string]string, error) {
	pod, err := p.get(ctx, &p.known.Pod, p.before.Pod, false, p.fetchPod)
	return pod.Annotations, err
}

var (
	errOtherPod = errors.New("it is another pod of the same name; this passes once the kubelet has caught up")
	errDown     = errors.New("the API server does not answer")
)

func (p *apiPod) fetchPod(ctx context.Context, c *kube.Client) (cluster.Metadata, error) {
	pod, err := c.Pod(ctx, p.pod.Namespace, p.pod.Name)
	if err == nil {
		err = checkUID(pod, p.pod)
	}
	return pod, err
}

func checkUID(found cluster.Metadata, wanted alloc.Pod) error {
	if found.UID == "" || wanted.UID == "" || found.UID == wanted.UID {
		return nil
	}
	return errOtherPod
}

type fetchFunc func(context.Context, *kube.Client) (cluster.Metadata, error)

// get fills in *known, or falls back on before if the API server gives no answer.
func (p *apiPod) get(ctx context.Context, known **cluster.Metadata, before *cluster.Metadata, needed bool, fetch fetchFunc) (cluster.Metadata, error) {
	if *known != nil {
		return **known, nil
	}
	patient, err := needed && before == nil, p.outage
	switch {
	case p.down && !needed:
		err = errDown
	case patient || err == nil:
		var object cluster.Metadata
		if object, err = p.ask(ctx, patient, fetch); err == nil {
			*known = &object
			return object, nil
		}
		// A kubelet's credential gets 403 for a Pod that is gone.
		if kube.IsNotFound(err) || kube.HasStatus(err, http.StatusForbidden) || errors.Is(err, errOtherPod) {
			return cluster.Metadata{}, err
		}
		p.outage = err
	}
	if before == nil {
		return cluster.Metadata{}, err
	}
	p.api.log.Warn("cannot read the pod's labels and annotations, so those of its last ADD are used", slog.String("error", err.Error()))
	return *before, nil
}

func (p *apiPod) ask(ctx context.Context, patient bool, fetch fetchFunc) (cluster.Metadata, error) {
	client, err := p.api.Client()
	if err != nil {
		return cluster.Metadata{}, err
	}
	if patient {
		client = client.Patient()
	}
	ctx, cancel := context.WithTimeout(ctx, budget(ctx, patient))
	defer cancel()
	return fetch(ctx, client)
}

func (p *apiPod) Remember(granted bool, holders func() ([]alloc.Pod, error)) error {
	// Even a failed ADD outdates what was remembered.
	if p.pod.UID == "" || p.known.isEmpty() || !granted && p.before.isEmpty() {
		return nil
	}
	record := p.known.over(p.before)
	record.Seen = time.Now()
	return p.api.cache.remember(p.pod, record, holders)
}
