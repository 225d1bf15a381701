// Package taint sets and removes the taint of a Node that has no address left.
// It is apart from kube, as the plugin must not link k8s.io/api.
package taint

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

// IsExhausted reports whether a taint is ours.
func IsExhausted(t corev1.Taint) bool { return cluster.IsExhaustedTaint(t.Key, string(t.Effect)) }

// A node is a Node as far as its taints go, both as read and as a patch.
// The patch replaces the whole list, so its resourceVersion is what keeps it
// from undoing another writer's change.
type node struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Spec struct {
		Taints []corev1.Taint `json:"taints"`
	} `json:"spec"`
}

// Set gives a Node the taint, or takes it off, and reports whether that changed
// the Node. It fails with a conflict if another writer came first.
func Set(ctx context.Context, client *kube.Client, name string, wanted bool) (changed bool, err error) {
	var n node
	if err := client.Do(ctx, kube.Request{Verb: "get", Resource: kube.Nodes, Name: name}, &n); err != nil {
		return false, err
	}
	if slices.ContainsFunc(n.Spec.Taints, IsExhausted) == wanted {
		return false, nil
	}
	if n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, IsExhausted); wanted {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: v1alpha1.TaintExhausted, Effect: corev1.TaintEffectNoSchedule, TimeAdded: new(metav1.Now())})
	}
	err = client.Do(ctx, kube.Request{Verb: "patch", Resource: kube.Nodes, Name: name, Body: n}, nil)
	return err == nil, err
}
