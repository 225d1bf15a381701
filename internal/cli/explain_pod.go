package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/report/explain"
)

// readPod reads the Pod of --pod. Only kubectl's cluster is likely to show it.
func (f *explainFlags) readPod(ctx context.Context) error {
	namespace, name, err := f.podName()
	if err != nil {
		return err
	}
	f.live = true
	live, err := f.kubectlCluster(nil)
	if err != nil {
		return err
	}
	return f.question.ReadPod(ctx, live.Client, namespace, name)
}

// podName takes NAMESPACE/NAME, or else NAME or pod/NAME as kubectl does.
func (f *explainFlags) podName() (namespace, name string, err error) {
	given := f.question.Pod.Namespace
	namespace, name, qualified := strings.Cut(strings.TrimPrefix(strings.TrimSpace(f.pod), "pod/"), "/")
	if !qualified {
		namespace, name = f.defaultNamespace(), namespace
	}
	switch {
	case len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0:
		return "", "", usagef("--pod: %q in namespace %q is not the name of a pod; write NAMESPACE/NAME", name, namespace)
	case given != "" && given != namespace:
		return "", "", usagef("--pod names the namespace %q, and --namespace %q; leave one out", namespace, given)
	}
	return namespace, name, nil
}

func (f *explainFlags) defaultNamespace() string {
	ofContext, _, _ := f.kube.loader().Namespace() // Reading the cluster reports a bad kubeconfig.
	return cmp.Or(f.question.Pod.Namespace, ofContext, "default")
}

func printPod(p *terminal.Printer, pod explain.Pod) {
	name := terminal.Bold.Of("Pod %s/%s ", pod.Namespace, pod.Name)
	switch pod.State {
	case explain.HostNetwork:
		p.Line(name, terminal.Plain.Of("is on the host's network. It uses its node's addresses, and gets none from a pool."))
	case explain.Finished:
		p.Line(name, terminal.Plain.Of("has finished or is being deleted, and needs no address."))
	case explain.Unscheduled:
		p.Line(name, terminal.Plain.Of("has no node yet, and its pool depends on its node."))
		if pod.Scheduler != "" {
			p.Linef("The scheduler says: %s", pod.Scheduler)
		}
	case explain.Waiting:
		p.Line(name, terminal.Plain.Of("is on node %s, and shows no address yet.", pod.Node))
	case explain.HasAddress:
		p.Line(name, terminal.Plain.Of("is on node %s, and has:", pod.Node))
	}
	for _, a := range pod.Addresses {
		origin := "from pool " + a.Pool
		if a.Pool == "" {
			origin = "from no pool"
		}
		if a.Secondary {
			origin += ", on a secondary network"
		}
		p.Linef("  %s %s", a.IP, origin)
	}
	for _, r := range pod.Retained {
		where := "and it is attached to no node"
		if r.IsAttached() {
			where = fmt.Sprintf("and it is attached to node %s", r.Attachment.Node)
		}
		if !slices.ContainsFunc(pod.Addresses, func(a explain.PodAddress) bool { return a.IP == r.IP }) {
			p.Linef("Pool %s retains %s for it, %s.", r.Pool, r.IP, where)
		}
	}
}
