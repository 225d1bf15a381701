package whois

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
)

const (
	agentContainer = "agent"
	// logsAtOnce bounds the load on the API server, through which every log passes.
	logsAtOnce = 16
)

var agentPods = kube.Pods.In(metav1.NamespaceSystem)

// These failures are reported once, and not for each node.
var (
	errForbidden = errors.New(`history needs the permissions to list pods and to get pods/log in the namespace kube-system`)
	errTimeout   = errors.New("time ran out before every log was read; raise --request-timeout")
)

func isShared(err error) bool { return errors.Is(err, errForbidden) || errors.Is(err, errTimeout) }

// An agentPod has only the fields that are needed, as there may be 5,000 agents.
type agentPod struct {
	Metadata struct{ Name string }
	Spec     struct{ NodeName string }
	Status   struct {
		ContainerStatuses []struct {
			Name  string
			State corev1.ContainerState
		}
	}
}

func (p agentPod) isRunning() bool {
	for _, c := range p.Status.ContainerStatuses {
		if c.Name == agentContainer {
			return c.State.Running != nil
		}
	}
	return false
}

// ask reads the logs of some nodes.
func (in *inquiry) ask(ctx context.Context, nodes ...string) {
	// One refusal speaks for all the nodes.
	ctx, refused := context.WithCancelCause(ctx)
	defer refused(nil)
	agents, listErr := in.agents(ctx, nodes)
	logs := make([]nodeLog, len(nodes))
	var reading errgroup.Group
	var done atomic.Int64
	reading.SetLimit(logsAtOnce)
	for i, node := range nodes {
		reading.Go(func() error {
			l := nodeLog{node: node, err: listErr}
			if listErr == nil {
				l = in.readAgent(ctx, node, agents[node])
			}
			if kube.HasStatus(l.err, http.StatusForbidden) {
				refused(errForbidden)
			}
			switch cause := context.Cause(ctx); {
			case l.err != nil && errors.Is(cause, context.DeadlineExceeded) && len(nodes) > 1:
				l.err = errTimeout
			case l.err != nil && errors.Is(cause, errForbidden):
				l.err = errForbidden
			}
			l.extend(in.now, slices.DeleteFunc(slices.Clone(in.pods), func(p livePod) bool { return p.Node != node }))
			logs[i] = l
			in.Progress("Reading the logs: %d of %d nodes so far", done.Add(1), len(nodes))
			return nil
		})
	}
	_ = reading.Wait() // Each log has its own error.
	in.logs = append(in.logs, logs...)
}

// askTheRest reads the logs of the other nodes that can have run the plugin then.
func (in *inquiry) askTheRest(ctx context.Context) error {
	resource := kube.Nodes
	resource.MetadataOnly = true
	var names []string
	young := map[string]bool{}
	err := kube.Each(ctx, in.Cluster.Client, resource, nil, func(node metav1.PartialObjectMetadata) {
		if node.Name != in.place.Node && cmp.Or(node.Labels[corev1.LabelOSStable], "linux") == "linux" {
			names, young[node.Name] = append(names, node.Name), node.CreationTimestamp.After(in.At)
		}
	})
	if err != nil {
		return err
	}
	in.ask(ctx, names...)
	// A Node that was created later may be an old machine that has registered again.
	// Unless its log shows that, it cannot have had the address.
	in.logs = slices.DeleteFunc(in.logs, func(l nodeLog) bool {
		return young[l.node] && len(l.holds) == 0 && !isShared(l.err) && !l.reachesBackTo(in.At)
	})
	return nil
}

// agents returns the agents' pods by node. During a rollout a node may have two.
func (in *inquiry) agents(ctx context.Context, nodes []string) (map[string]agentPod, error) {
	query := url.Values{"labelSelector": {kube.AgentLabels}}
	if len(nodes) == 1 {
		query.Set("fieldSelector", "spec.nodeName="+nodes[0])
	}
	byNode := map[string]agentPod{}
	err := kube.Each(ctx, in.Cluster.Client, agentPods, query, func(pod agentPod) {
		if !byNode[pod.Spec.NodeName].isRunning() {
			byNode[pod.Spec.NodeName] = pod
		}
	})
	return byNode, err
}

func (in *inquiry) readAgent(ctx context.Context, node string, pod agentPod) nodeLog {
	name := pod.Metadata.Name
	if name == "" {
		return nodeLog{node: node, err: errors.New("it has no agent pod in kube-system to read its log from; that log is on the node, in ipam.logFile")}
	}
	output, err := in.Cluster.Client.Stream(ctx, kube.Request{
		Verb: "get", Resource: agentPods, Name: name, Subresource: "log", Query: url.Values{"container": {agentContainer}},
	})
	if err != nil {
		return nodeLog{node: node, err: fmt.Errorf(`its log cannot be read; check the node, and try "kubectl -n kube-system logs %s": %w`, name, err)}
	}
	defer output.Close()
	l := readLog(node, output, in.Address)
	if l.err == nil && !pod.isRunning() {
		l.err = fmt.Errorf(`its agent is not running, so the latest changes are missing; see "kubectl -n kube-system describe pod %s"`, name)
	}
	return l
}
