//go:build e2e

package apiserver_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
)

const admissionAgentPod = `
apiVersion: v1
kind: Pod
metadata: {name: agent-on-a, namespace: kube-system}
spec: {nodeName: a, serviceAccountName: ippool-ipam-agent, containers: [{name: agent, image: agent}]}
`

func TestAdmissionConfinesANodeToItsOwnBlocks(t *testing.T) {
	long := strings.Repeat("long-name.", 7) + "example"
	s := newTestbed(t, nodeManifest("a", "")+nodeManifest("b", "")+nodeManifest(long, ""))
	s.Kubectl.Apply(t, admissionAgentPod)
	t.Cleanup(func() { s.Kubectl.Run(t, "-n", "kube-system", "delete", "pod", "agent-on-a", "--force") })
	agentToken := func(flags ...string) string {
		return s.TokenKubeconfig(t, s.Kubectl.Run(t, append([]string{"-n", "kube-system", "create", "token", "ippool-ipam-agent"}, flags...)...))
	}

	s.claimFor(t, "b", "p", netip.MustParsePrefix("10.50.1.0/24"))
	must(t, s.admin.CreateBlock(t.Context(), cluster.Block{CIDR: netip.MustParsePrefix("10.50.2.0/24"), Pool: "p", Node: "a", NodeUID: s.node(t, "a").UID, PodCIDR: true}))
	others, podCIDR := s.blocks(t)[0], s.blocks(t)[1]

	for name, kubeconfig := range map[string]string{
		"kubelet": s.KubeletKubeconfig(t, "a"),
		"agent":   agentToken("--bound-object-kind=Pod", "--bound-object-name=agent-on-a"),
	} {
		t.Run(name, func(t *testing.T) {
			client := admissionClient(t, kubeconfig)
			await.Until(t, "the policy to take effect", func() error {
				if !kube.HasStatus(s.tryBlock(t, client, "b", func(*v1alpha1.IPBlock) {}), http.StatusForbidden) {
					return errors.New("another node's block is let through")
				}
				return nil
			})
			for want, spoil := range map[string]func(*v1alpha1.IPBlock){
				"a block of node b":         func(b *v1alpha1.IPBlock) { b.Spec.Node = "b" },
				"must name the node itself": func(b *v1alpha1.IPBlock) { b.Labels[v1alpha1.LabelNode] = "b" },
				"label ippool-ipam.io/node": func(b *v1alpha1.IPBlock) { b.Labels = nil },
				"belongs to the controller": func(b *v1alpha1.IPBlock) { b.Labels[v1alpha1.LabelPodCIDR] = "true" },
				"one owner":                 func(b *v1alpha1.IPBlock) { b.OwnerReferences = nil },
				"its Node":                  func(b *v1alpha1.IPBlock) { b.OwnerReferences[0].Name = "b" },
				"larger than a /16":         func(b *v1alpha1.IPBlock) { b.Name, b.Spec.CIDR = "0-0-0-0-0", "0.0.0.0/0" },
				"larger than a /48":         func(b *v1alpha1.IPBlock) { b.Name, b.Spec.CIDR = "fd00---47", "fd00::/47" },
				"no finalizers":             func(b *v1alpha1.IPBlock) { b.Finalizers = []string{"example.com/keep"} },
			} {
				wantForbidden(t, s.tryBlock(t, client, "a", spoil), want)
			}
			// The pool "p" does not exist, as when a node claims again a block whose pods outlived it.
			must(t, s.tryBlock(t, client, "a", func(b *v1alpha1.IPBlock) { b.Name, b.Spec.CIDR = "10-51-0-0-16", "10.51.0.0/16" }))
			must(t, s.tryBlock(t, client, "a", func(b *v1alpha1.IPBlock) { b.Name, b.Spec.CIDR = "fd00---48", "fd00::/48" }))
			wantForbidden(t, client.DeleteBlock(t.Context(), others), "a block of node b")
			wantForbidden(t, client.DeleteBlock(t.Context(), podCIDR), "belongs to the controller")
			wantForbidden(t, client.Do(t.Context(), kube.Request{Verb: "delete", Resource: kube.Blocks}, nil), "deletecollection")
			relabel := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1alpha1.LabelNode: "a"}}}
			wantForbidden(t, client.Do(t.Context(), kube.Request{Verb: "patch", Resource: kube.Blocks, Name: others.Name, Body: relabel}, nil), "not change them")

			must(t, client.CreateBlock(t.Context(), cluster.Block{CIDR: netip.MustParsePrefix("10.50.0.0/24"), Pool: "p", Node: "a", NodeUID: s.node(t, "a").UID}))
			must(t, client.DeleteBlock(t.Context(), s.blocks(t)[0]))
			s.wantBlocks(t, "a", podCIDR.CIDR)
			s.wantBlocks(t, "b", others.CIDR)
		})
	}
	t.Run("token of no pod", func(t *testing.T) {
		wantForbidden(t, s.tryBlock(t, admissionClient(t, agentToken()), "a", func(*v1alpha1.IPBlock) {}), "names no node")
	})
	t.Run("name too long for a label", func(t *testing.T) {
		client := admissionClient(t, s.KubeletKubeconfig(t, long))
		must(t, s.tryBlock(t, client, long, func(*v1alpha1.IPBlock) {}))
		wantForbidden(t, s.tryBlock(t, client, long, func(b *v1alpha1.IPBlock) { b.Labels[v1alpha1.LabelNode] = "b" }), "must name the node itself")
	})
}

func admissionClient(t testing.TB, kubeconfig string) *kube.Client {
	t.Helper()
	config, err := kube.LoadKubeconfig(kubeconfig)
	must(t, err)
	client, err := kube.NewClient(config)
	must(t, err)
	return client
}

// tryBlock makes a dry run of creating a block of node, after an edit.
func (s testbed) tryBlock(t *testing.T, client *kube.Client, node string, edit func(*v1alpha1.IPBlock)) error {
	t.Helper()
	block := v1alpha1.IPBlock{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindIPBlock},
		ObjectMeta: metav1.ObjectMeta{
			Name:            "10-50-0-0-24",
			Labels:          map[string]string{v1alpha1.LabelNode: v1alpha1.NodeLabelValue(node)},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node, UID: types.UID(s.node(t, node).UID)}},
		},
		Spec: v1alpha1.IPBlockSpec{CIDR: "10.50.0.0/24", Node: node, Pool: "p"},
	}
	edit(&block)
	return client.Do(t.Context(), kube.Request{Verb: "create", Resource: kube.Blocks, Query: url.Values{"dryRun": {"All"}}, Body: block}, nil)
}

func wantForbidden(t *testing.T, err error, mention string) {
	t.Helper()
	if !kube.HasStatus(err, http.StatusForbidden) || !strings.Contains(fmt.Sprint(err), mention) {
		t.Errorf("got %v, want 403 with %q", err, mention)
	} else if len(err.Error()) >= 240 {
		t.Errorf("the message takes three lines or more: %v", err)
	}
}
