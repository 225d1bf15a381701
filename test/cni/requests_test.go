package cni_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/containernetworking/cni/pkg/types"

	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
)

func TestFirstRequestPresentWins(t *testing.T) {
	n := newNode(t, nodeManifest("", podCIDR4))
	conflist := func(args string) string {
		return fmt.Sprintf(`{"cniVersion": "1.1.0", "name": "pods", "plugins": [{"type": "ippool-ipam", "args": %s, "ipam": %s,
			"capabilities": {"ips": true, "io.kubernetes.cri.pod-annotations": true}}]}`, args, n.ipam())
	}
	network := cnitest.NewNetwork(t, conflist(`{"cni": {"ips": ["10.244.1.3"]}}`))
	annotations := map[string]string{v1alpha1.AnnotationIPs: "10.244.1.5", v1alpha1.AnnotationOffset: "6"}
	pod := cnitest.Pod{
		ID:           "a",
		Args:         [][2]string{{"IP", "10.244.1.4"}},
		Capabilities: map[string]any{"ips": []string{"10.244.1.2/24"}, "io.kubernetes.cri.pod-annotations": annotations},
	}.Named("kube-system", "dns", "1")
	want := func(address string) {
		t.Helper()
		wantAdd(t, network, pod, address)
		must(t, network.Del(pod))
	}

	want("10.244.1.2/24")
	delete(pod.Capabilities, "ips")
	want("10.244.1.3/24")
	network = network.Edited(t, conflist("{}"))
	want("10.244.1.4/24")
	pod.Args = pod.Args[:len(pod.Args)-1]
	want("10.244.1.5/24")
	delete(annotations, v1alpha1.AnnotationIPs)
	want("10.244.1.6/24")
	delete(annotations, v1alpha1.AnnotationOffset)
	want("10.244.1.17/24")
}

func TestRequestsInDualStack(t *testing.T) {
	plugin := newNode(t, nodeManifest("", podCIDR4, podCIDR6)).plugin(t)
	wantAdd(t, askingFor(plugin, "10.244.1.200"), podID("a"), "10.244.1.200/24 fd00:244:0:1::101/64")
	wantAdd(t, askingFor(plugin, "FD00:244:0:1:ffff:ffff:ffff:ffff"), podID("b"), "10.244.1.17/24 fd00:244:0:1:ffff:ffff:ffff:ffff/64")
	wantAdd(t, annotated(plugin, v1alpha1.AnnotationIPs, " fd00:244:0:1::9, 10.244.1.9/32\n"), podIn("kube-system", "c"), "10.244.1.9/24 fd00:244:0:1::9/64")
	wantAdd(t, annotated(plugin, v1alpha1.AnnotationOffset, "10"), podIn("kube-system", "d"), "10.244.1.10/24 fd00:244:0:1::a/64")
}

func TestRequestMayNameACoolingAddress(t *testing.T) {
	plugin := newNode(t, nodeManifest("", podCIDR4)).plugin(t, `"cooldown": "1h"`)
	wantAdd(t, plugin, podID("a"), "10.244.1.17/24")
	must(t, plugin.Del(podID("a")))
	wantAdd(t, askingFor(plugin, "10.244.1.17"), podID("b"), "10.244.1.17/24")
}

func TestRequestsThatCannotBeMet(t *testing.T) {
	n := newNode(t, nodeManifest("", podCIDR4), poolManifest("p", "subnets: [{cidr: 10.244.0.0/16, exclude: [10.244.1.50]}]"))
	plugin := n.plugin(t)
	for _, c := range []struct {
		ips     []string
		mention string
	}{
		{[]string{"10.244.1.0"}, "ask for one in 10.244.1.2-10.244.1.49, 10.244.1.51-10.244.1.254"},
		{[]string{"10.244.1.1"}, "is the gateway"},
		{[]string{"10.244.1.255"}, "ask for one in"},
		{[]string{"10.244.1.50"}, "ask for one in"},
		{[]string{"10.244.2.5"}, "ask for one in"},
		{[]string{"fd00::5"}, "of a family"},
		{[]string{"10.244.1.5", "10.244.1.6"}, "keep one"},
	} {
		wantRefusal(t, askingFor(plugin, c.ips...), podID("a"), errcode.Unavailable, "runtimeConfig.ips", c.ips[0], c.mention)
	}
	n.wantHeld(t)
}

func TestOffsetCountsFromThePodCIDRWhicheverPoolWins(t *testing.T) {
	plugin := newNode(t, nodeManifest("", podCIDR4),
		poolManifest("top", "priority: 9, subnets: [{cidr: 10.244.1.128/25, exclude: [10.244.1.130]}]"),
		poolManifest("kept", "namespaces: [other], subnets: [{cidr: 10.244.1.64/28}]")).plugin(t)
	at := func(offset string) cnitest.Plugin { return annotated(plugin, v1alpha1.AnnotationOffset, offset) }

	wantAdd(t, at("5"), podIn("kube-system", "a"), "10.244.1.5/24")
	for offset, mention := range map[string]string{
		"5": `"kube-system/a"`, "1": "gateway", "130": "ask for one in", "65": "ask for one in", "256": "smaller offset", "18446744073709551615": "smaller offset",
	} {
		wantRefusal(t, at(offset), podIn("kube-system", "b"), errcode.Unavailable, v1alpha1.AnnotationOffset, mention)
	}
	for _, offset := range []string{"0", "-1", "010", "1.5", "ten"} {
		wantRefusal(t, at(offset), podIn("kube-system", "b"), types.ErrInvalidNetworkConfig, v1alpha1.AnnotationOffset, "whole number")
	}
}

func TestOnlyRequestNamespacesMayAnnotate(t *testing.T) {
	n := newNode(t, nodeManifest("", podCIDR4))
	for key, value := range map[string]string{v1alpha1.AnnotationIPs: "10.244.1.5", v1alpha1.AnnotationOffset: "5"} {
		allowing := func(list string) cnitest.Plugin {
			return annotated(n.plugin(t, `"requestNamespaces": `+list), key, value)
		}

		wantRefusal(t, annotated(n.plugin(t), key, value), podIn("web", "a"), errcode.Unavailable, key, `"web"`, "ipam.requestNamespaces")
		wantRefusal(t, allowing(`[""]`), podID("a"), errcode.Unavailable, key)
		wantRefusal(t, allowing(`[]`), podIn("kube-system", "a"), errcode.Unavailable, key)
		wantRefusal(t, allowing(`["web"]`), podIn("kube-system", "a"), errcode.Unavailable, key)
		wantAdd(t, allowing(`["web"]`), podIn("web", "a"), "10.244.1.5/24")
		must(t, n.plugin(t).Del(podID("a")))
	}
	// These come from the runtime, not from the pod's author.
	wantAdd(t, n.plugin(t).With("args", json.RawMessage(`{"cni": {"ips": ["10.244.1.6"]}}`)), podIn("web", "b"), "10.244.1.6/24")
}

// A pool with retain may let the pod ask, so its author must not be told to remove the annotation.
func TestAnnotationIsNotJudgedWithoutThePools(t *testing.T) {
	plugin := newNode(t).plugin(t, fmt.Sprintf(`"kubeconfig": %q`, filepath.Join(t.TempDir(), "missing")))
	wantRefusal(t, annotated(plugin, v1alpha1.AnnotationIPs, "10.60.0.5"), podIn("shop", "db-0"), types.ErrTryAgainLater, "kubeconfig")
}

func TestStaticBandSetting(t *testing.T) {
	for band, first := range map[string]string{`"auto"`: "10.244.1.17/24", `0`: "10.244.1.2/24", `100`: "10.244.1.101/24", `"40"`: "10.244.1.41/24", `999`: "10.244.1.2/24"} {
		wantAdd(t, newNode(t, nodeManifest("", podCIDR4)).plugin(t, `"staticBand": `+band), podID("a"), first)
	}
}
