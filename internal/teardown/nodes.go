package teardown

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
)

// maxNamed is how many nodes an error gives the reason for.
const maxNamed = 10

type daemonSet struct {
	Metadata metav1.ObjectMeta
	Status   struct {
		ObservedGeneration     int64
		DesiredNumberScheduled int
	}
}

type pod struct {
	Metadata struct {
		Name              string
		OwnerReferences   []metav1.OwnerReference
		DeletionTimestamp *metav1.Time
	}
	Spec   struct{ NodeName string }
	Status struct{ InitContainerStatuses []corev1.ContainerStatus }
}

// podsOf lists the pods of some of the chart's components, given as a comma-separated list.
func podsOf(ctx context.Context, client *kube.Client, components string) ([]pod, error) {
	return kube.List[pod](ctx, client, pods, "app.kubernetes.io/name=ippool-ipam,app.kubernetes.io/component in ("+components+")", kube.Consistent)
}

// awaitNodes waits until the init container of a component's DaemonSet has
// ended on every node, and returns how many there are.
func awaitNodes(ctx context.Context, client *kube.Client, component string) (int, error) {
	var p progress
	err := poll(ctx, func() error {
		var d daemonSet
		if err := client.Do(ctx, kube.Request{Verb: "get", Resource: daemonSets, Name: "ippool-ipam-" + component}, &d); err != nil {
			return err
		}
		all, err := podsOf(ctx, client, component)
		if err != nil {
			return err
		}
		p = progressOf(d, all)
		if d.Status.ObservedGeneration < d.Metadata.Generation || len(p.late) > 0 || p.done+len(p.failed) < p.nodes {
			return p.shortfall()
		}
		return nil
	})
	if err == nil && len(p.failed) > 0 {
		err = p.shortfall()
	}
	return p.nodes, err
}

// A progress says how far a DaemonSet is. Each of failed and late is a node with its reason.
type progress struct {
	nodes, done  int
	failed, late []string
}

func progressOf(d daemonSet, pods []pod) progress {
	p := progress{nodes: d.Status.DesiredNumberScheduled}
	for _, pod := range pods {
		// An earlier attempt's pods may still be there.
		owned := slices.ContainsFunc(pod.Metadata.OwnerReferences, func(o metav1.OwnerReference) bool { return o.UID == d.Metadata.UID })
		if !owned || pod.Metadata.DeletionTimestamp != nil {
			continue
		}
		var status corev1.ContainerStatus
		if len(pod.Status.InitContainerStatuses) > 0 {
			status = pod.Status.InitContainerStatuses[0]
		}
		node := "node " + pod.Spec.NodeName
		switch end := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); {
		case end != nil && end.ExitCode == 0:
			p.done++
		case end != nil:
			p.failed = append(p.failed, node+": "+cmp.Or(strings.Join(strings.Fields(end.Message), " "), end.Reason))
		case pod.Spec.NodeName == "":
			p.late = append(p.late, "pod "+pod.Metadata.Name+" is not scheduled")
		case status.State.Waiting != nil:
			p.late = append(p.late, node+": its pod is in "+status.State.Waiting.Reason)
		default:
			p.late = append(p.late, node+": its pod has not finished; the node may be down")
		}
	}
	return p
}

func (p progress) shortfall() error {
	reasons := slices.Concat(p.failed, p.late)
	if len(reasons) == 0 {
		return errors.New("some nodes got no pod; kubectl -n kube-system get events says why")
	}
	if more := len(reasons) - maxNamed; more > 0 {
		reasons = append(reasons[:maxNamed], fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("%d of %s cannot switch back to host-local:\n%s",
		len(p.failed)+len(p.late), finding.Count(p.nodes, "node"), strings.Join(reasons, "\n"))
}
