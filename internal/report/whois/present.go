package whois

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/report/usage"
)

// present is what the API server knows of the address.
type present struct {
	now   time.Time
	place Place
	pods  []livePod
}

// A livePod is a Pod that shows the address.
type livePod struct {
	Holder
	created time.Time
}

func (q Question) readPresent(ctx context.Context) (p present, err error) {
	in, err := usage.ReadAllButPods(ctx, q.Cluster)
	if err != nil {
		return p, err
	}
	p.now, p.place = in.Now, locate(in, q.Address)
	if p.place.Since, err = q.readSince(ctx, p.place); err != nil || p.place.isApart() {
		return p, err
	}

	// Unless a node has the address, any Pod might: one whose block is lost, say.
	in.Pods, err = usage.ReadPods(ctx, q.Cluster.Client, p.place.Node, func(n int) { q.Progress("Reading the cluster: %d pods so far", n) })
	if err != nil {
		return p, err
	}
	in.Pods = slices.DeleteFunc(in.Pods, func(pod usage.Pod) bool { return !slices.Contains(pod.Addresses, q.Address) })
	for _, pod := range in.Pods {
		holder, err := q.readPod(ctx, pod)
		if err != nil && !kube.IsNotFound(err) {
			return p, err
		}
		holder.Pool = usage.PoolOf(in, pod, q.Address)
		p.pods = append(p.pods, holder)
	}
	return p, nil
}

// readSince returns a time by which the place's node had its podCIDR or block.
func (q Question) readSince(ctx context.Context, place Place) (time.Time, error) {
	if !place.Range.IsValid() {
		return time.Time{}, nil
	}
	resource, name := kube.Nodes, place.Node
	if place.Block != "" {
		resource, name = kube.Blocks, place.Block
	}
	switch object, err := q.readMetadata(ctx, resource, name); {
	case kube.IsNotFound(err):
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, err
	default:
		return object.CreationTimestamp.Add(time.Second), nil // The API server rounds it down.
	}
}

// readPod adds a Pod's age and network, which [usage.Pod] does not keep.
func (q Question) readPod(ctx context.Context, pod usage.Pod) (livePod, error) {
	object, err := q.readMetadata(ctx, kube.PodMetadata.In(pod.Namespace), pod.Name)
	live := livePod{Holder{Namespace: pod.Namespace, Pod: pod.Name, Node: pod.Node}, object.CreationTimestamp.Time}
	live.Network, live.Interface = usage.NetworkOf(object.Annotations, q.Address)
	return live, err
}

func (q Question) readMetadata(ctx context.Context, resource kube.Resource, name string) (object metav1.PartialObjectMetadata, err error) {
	resource.MetadataOnly = true
	err = q.Cluster.Client.Do(ctx, kube.Request{Verb: "get", Resource: resource, Name: name}, &object)
	return object, err
}
