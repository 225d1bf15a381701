// Package teardown is what the Helm chart runs before it is deleted. It puts
// every node back on host-local, in two steps.
//
// For [Check], the chart starts a DaemonSet that makes a dry run of uninstall.
// Unless that passes on every node, nothing changes and the agents go on. If it
// does, Check deletes the agents' DaemonSet, which would install any node that
// joined or rebooted from then on, and the controller, which would taint again.
//
// For [Switch], the chart starts a DaemonSet that uninstalls. Only when that is
// done on every node does Helm delete the roles that the plugin works by.
//
// Either step can be repeated.
package teardown

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/taint"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

// orRollBack names the revision, because by default helm goes back one further.
const orRollBack = "or keep ippool-ipam with helm rollback to the last revision in helm history"

var (
	daemonSets  = kube.Resource{APIVersion: "apps/v1", Plural: "daemonsets", Namespace: metav1.NamespaceSystem}
	deployments = kube.Resource{APIVersion: "apps/v1", Plural: "deployments", Namespace: metav1.NamespaceSystem}
	pods        = kube.Pods.In(metav1.NamespaceSystem)
)

// Check waits for every node's dry run, and then stops the agents and the controller.
func Check(ctx context.Context, client *kube.Client, out io.Writer) error {
	nodes, err := awaitNodes(ctx, client, "uninstall-check")
	if err != nil {
		return fmt.Errorf("%w\nno node was switched back; fix or delete these nodes and uninstall again, %s", err, orRollBack)
	}
	for name, resource := range map[string]kube.Resource{"ippool-ipam": daemonSets, "ippool-ipam-controller": deployments} {
		if err := client.Do(ctx, kube.Request{Verb: "delete", Resource: resource, Name: name}, nil); err != nil && !kube.IsNotFound(err) {
			return fmt.Errorf("%w\nuninstall again, %s", err, orRollBack)
		}
	}
	if err := awaitStopped(ctx, client); err != nil {
		return fmt.Errorf("%w\nuninstall again, %s", err, orRollBack)
	}
	_, err = fmt.Fprintf(out, "%s can switch back to host-local\n", finding.Count(nodes, "node"))
	return err
}

// Switch waits until every node is uninstalled, and removes the controller's taints.
func Switch(ctx context.Context, client *kube.Client, out io.Writer) error {
	nodes, err := awaitNodes(ctx, client, "uninstall-switch")
	if err != nil {
		return fmt.Errorf("%w\nthese nodes keep the plugin, but have no agent; fix them and uninstall again, %s", err, orRollBack)
	}
	if err := poll(ctx, func() error { return removeTaints(ctx, client) }); err != nil {
		return fmt.Errorf("removing the taint %s: %w", v1alpha1.TaintExhausted, err)
	}
	blocks, err := kube.List[struct{}](ctx, client, kube.Blocks, "!"+v1alpha1.LabelPodCIDR, kube.Consistent)
	if err != nil && !kube.IsNotFound(err) {
		return err
	}
	summary := finding.Count(nodes, "node") + " switched back to host-local\n"
	if len(blocks) > 0 {
		summary += fmt.Sprintf("warning: pods in the %s that kubectl get ipblocks shows are routed only until a node reboots; recreate those pods\n",
			finding.Count(len(blocks), "extra block"))
	}
	_, err = io.WriteString(out, summary)
	return err
}

// awaitStopped waits until the agents and the controller have no pods left.
func awaitStopped(ctx context.Context, client *kube.Client) error {
	return poll(ctx, func() error {
		left, err := podsOf(ctx, client, "agent,controller")
		if err == nil && len(left) > 0 {
			err = fmt.Errorf("pod %s on node %s has not stopped", left[0].Metadata.Name, left[0].Spec.NodeName)
		}
		return err
	})
}

func removeTaints(ctx context.Context, client *kube.Client) error {
	nodes, err := client.Nodes(ctx)
	if err != nil {
		return err
	}
	for _, node := range slices.DeleteFunc(nodes, func(n cluster.Node) bool { return !n.Exhausted }) {
		if _, err := taint.Set(ctx, client, node.Name, false); err != nil {
			return err
		}
	}
	return nil
}

// poll tries until there is no error, or the context ends. Slow tries are spaced
// out, to spare the API server of a large cluster.
func poll(ctx context.Context, try func() error) (last error) {
	for {
		start := time.Now()
		switch err := try(); {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return cmp.Or(last, err) // An earlier error says more than that time ran out.
		default:
			last = err
		}
		select {
		case <-ctx.Done():
			return last
		case <-time.After(max(500*time.Millisecond, 4*time.Since(start))):
		}
	}
}
