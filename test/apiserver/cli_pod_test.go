//go:build e2e

package apiserver_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report/explain"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

// A kubeletStandIn writes what kubelets and the scheduler would, as the control plane has neither.
type kubeletStandIn struct{ client *kube.Client }

// newKubeletStandIn also makes the namespace "store". Its Pods go when the test ends.
func newKubeletStandIn(t *testing.T, cp *controlplane.ControlPlane) kubeletStandIn {
	t.Helper()
	cp.Kubectl.Apply(t, namespaceManifest("store", "")+namespaceManifest("kube-system", ""))
	t.Cleanup(func() { cp.Kubectl.Run(t, "delete", "pods", "-A", "-l", "stand-in", "--force", "--wait=false") })
	client, err := kube.NewClient(cp.AdminConfig(t))
	must(t, err)
	return kubeletStandIn{client}
}

func (k kubeletStandIn) send(t *testing.T, r kube.Request, body string) (uid string) {
	t.Helper()
	text, err := yaml.YAMLToJSON([]byte(body))
	must(t, err)
	var stored cluster.WireMetadata
	r.Body = json.RawMessage(text)
	must(t, k.client.Do(t.Context(), r, &stored))
	return stored.Metadata.UID
}

// A podSketch has the insides of YAML objects.
type podSketch struct{ namespace, name, labels, annotations, spec, status string }

func (k kubeletStandIn) addPod(t *testing.T, p podSketch) (uid string) {
	t.Helper()
	pods := kube.Resource{APIVersion: "v1", Plural: "pods", Namespace: p.namespace}
	k.send(t, kube.Request{Verb: "create", Resource: pods}, fmt.Sprintf(
		"{metadata: {name: %s, labels: {stand-in: '', %s}, annotations: {%s}}, spec: {containers: [{name: agent, image: none}], %s}}", p.name, p.labels, p.annotations, p.spec))
	return k.send(t, kube.Request{Verb: "patch", Resource: pods, Name: p.name, Subresource: "status"}, "{status: {"+p.status+"}}")
}

// retain stores an address of the pool "db" for a pod. It is attached to node, or else kept.
func (k kubeletStandIn) retain(t *testing.T, cidr, pod, node string) {
	t.Helper()
	block := kube.NewBlock(netip.MustParsePrefix(cidr), v1alpha1.NodeRetained, "db")
	block.Spec.Holder = &v1alpha1.Holder{Pod: pod, Network: "pods", Interface: "eth0"}
	if block.Status.KeptFor = "168h"; node != "" {
		block.Status.Attachment = &v1alpha1.Attachment{Node: node, ContainerID: "c0ffee"}
	}
	must(t, k.client.Do(t.Context(), kube.Request{Verb: "create", Resource: kube.Blocks, Body: block}, nil))
}

// wantText runs a command, and matches all that it prints against a pattern.
func (o operator) wantText(t *testing.T, status int, pattern string, args ...string) {
	t.Helper()
	stdout, stderr, got := o.run("", args...)
	if out := string(stdout) + stderr; got != status || !regexp.MustCompile("(?s)"+pattern).MatchString(out) {
		t.Errorf("%q: want status %d and %s, got status %d:\n%s", args, status, pattern, got, out)
	}
}

func TestCLIExplainsAPod(t *testing.T) {
	cp := sharedCluster(t)
	cp.Kubectl.Apply(t, nodeManifest("a", "group: web", "10.244.1.0/24")+nodeManifest("b", "", "10.244.2.0/24", "fd00:2::/64")+
		poolManifest("web", "nodeSelector: group=web, priority: 10, subnets: [{cidr: 10.244.1.8/32}]")+
		poolManifest("egress", "podSelector: role=egress, priority: 20, subnets: [{cidr: 10.244.1.16/28}]"))
	for node, other := range map[string]string{"a": "PreferNoSchedule", "b": "NoSchedule"} {
		cp.Kubectl.Run(t, "patch", "node", node, "--type=merge", "-p", fmt.Sprintf(
			`{"spec": {"taints": [{"key": %q, "effect": "NoSchedule"}, {"key": "gpu", "effect": %q}]}}`, v1alpha1.TaintExhausted, other))
	}
	k, admin := newKubeletStandIn(t, cp), newOperator(t, cp.AdminKubeconfig(t))
	awaitPools(t, cp, 2)
	admin.wantText(t, 0, "New pods get IPv4 from web", "explain", "a")
	cp.Kubectl.Apply(t, poolManifest("db", "podSelector: app=db, priority: 30, retain: 168h, subnets: [{cidr: 10.60.0.0/30}]"))
	awaitPools(t, cp, 3)

	const heldBack = "conditions: [{type: PodScheduled, status: 'False', message: 0/2 nodes are available}]"
	uids := map[string]string{}
	for _, p := range []podSketch{
		{name: "lucky", spec: "nodeName: a", status: "podIPs: [{ip: 10.244.1.8}]"},
		{name: "early", spec: "nodeName: a", status: "podIPs: [{ip: 10.244.1.99}]"},
		{name: "unlucky", spec: "nodeName: a"},
		{name: "pulling", spec: "nodeName: a"},
		{name: "egress", labels: "role: egress", spec: "nodeName: a"},
		{name: "refused", spec: "nodeName: b"},
		{name: "db-0", labels: "app: db", spec: "nodeName: b"},
		{name: "db-1", labels: "app: db", spec: "nodeName: b"},
		{name: "orphan", spec: "nodeName: c"},
		{name: "host", spec: "nodeName: a, hostNetwork: true"},
		{name: "job", spec: "nodeName: a", status: "phase: Succeeded, podIPs: [{ip: 10.244.1.8}]"},
		{name: "held-back", status: heldBack},
		{name: "needs-toleration", labels: "role: egress", status: heldBack},
		{name: "elsewhere", spec: "nodeSelector: {group: other}", status: heldBack},
		{name: "tolerant", spec: "tolerations: [{operator: Exists}]", status: heldBack},
	} {
		p.namespace = "store"
		uids[p.name] = k.addPod(t, p)
	}
	k.retain(t, "10.60.0.2/32", "store/db-0", "a")
	for i, e := range [][2]string{{"refused", "FailedCreatePodSandBox"}, {"pulling", "FailedCreatePodSandBox"}, {"pulling", "Pulling"}} {
		k.send(t, kube.Request{Verb: "create", Resource: kube.Resource{APIVersion: "v1", Plural: "events", Namespace: "store"}}, fmt.Sprintf(
			`{metadata: {generateName: e}, involvedObject: {namespace: store, uid: %q}, reason: %s, message: "plugin type=bridge failed (add): no room on\nnet1", lastTimestamp: %q}`,
			uids[e[0]], e[1], time.Now().Add(time.Duration(i-3)*time.Second).Format(time.RFC3339)))
	}

	for _, c := range []struct {
		pod     string
		status  int
		pattern string
	}{
		{"lucky", 0, `10.244.1.8 from pool web\n.*\nweb +10 +group=web +wins`},
		{"early", 0, `10.244.1.99 from pool default.*would not serve it today`},
		{"unlucky", 1, `shows no address yet.*pool "web" .* has no free IPv4 address.*code 100`},
		{"pulling", 0, `its sandbox has started`},
		{"egress", 0, `get IPv4 from egress`},
		{"refused", 1, `get IPv4 and IPv6 from default.*error: pod/store/refused: no room on\\nnet1.*last failed \S+ ago`},
		{"db-0", 1, `address is still attached to node "a".*release --force 10.60.0.2`},
		{"db-1", 1, `pool "db" .* has no free IPv4 address.*code 100`},
		{"orphan", 1, `pod store/orphan is on node "c", which is not in the cluster`},
		{"host", 0, `on the host's network`},
		{"job", 0, `has finished`},
		{"held-back", 1, `0/2 nodes are available.*pool "web" .* has no free.*keeps it off 1 node \(a\).*add room`},
		{"needs-toleration", 1, `would get an address on a, so give it a toleration`},
		{"elsewhere", 0, `has no node yet.*available\n$`},
		{"tolerant", 0, `has no node yet.*available\n$`},
		{"unlukcy", 1, `did you mean "store/unlucky"`},
	} {
		admin.wantText(t, c.status, c.pattern, "explain", "--pod", "store/"+c.pod)
	}
	type podReport struct {
		Pod      explain.Pod
		Node     struct{ Result explain.Result }
		Findings finding.List
	}
	// The pool is full, but not for the pod that has its address.
	wantFindings(t, reportOf[podReport](t, admin, 1, "", "explain", "--pod", "pod/db-0", "-n", "store").Findings, "error still-attached pod/store/db-0 11")
	admin.wantText(t, 1, `error: node/a: pool "web" .* has no free IPv4 address`, "explain", "a")
	more := poolManifest("more", "nodeSelector: group=web, priority: 10, subnets: [{cidr: 10.244.1.128/25}]")
	if got := reportOf[podReport](t, admin, 0, more, "explain", "--pod", "store/unlucky", "-f", "-"); got.Pod.State != explain.Waiting || len(got.Node.Result.Pools) != 2 {
		t.Errorf("with another pool, the pod is %+v and gets %+v", got.Pod, got.Node.Result)
	}

	admin.wantText(t, 0, "\nstore/\n", "__complete", "explain", "--pod", "")
	admin.wantText(t, 0, "\nstore/unlucky\n", "__complete", "explain", "--pod", "store/")
	admin.wantText(t, 0, "\nunlucky\n", "__complete", "explain", "-n", "store", "--pod", "")
}
