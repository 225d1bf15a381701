//go:build e2e

package chaos_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// A cluster is what outlasts a world: the API server with conf/deploy applied,
// and the LAN and the proxy by which machines reach it.
type cluster struct {
	*controlplane.ControlPlane
	admin                *kube.Client
	proxyURL             string
	controllerKubeconfig string
	apiAddr              netip.Addr
	// lan has no members yet. Each world joins a copy, and so gets the same addresses.
	lan nstest.LAN

	// The proxy's faults.
	hiddenPaths   sync.Map // a machine's netip.Addr to the prefix of the paths that get a 404
	expiredTokens sync.Map // a set of strings
}

var machineNames = []string{"a", "b", "c"}

var shared *cluster

// sharedCluster starts the cluster on first use. Worlds take turns with it.
func sharedCluster(t *testing.T) *cluster {
	t.Helper()
	nstest.Require(t)
	if shared == nil {
		shared = startCluster(nstest.Lasting(t))
	}
	return shared
}

func startCluster(t testing.TB) *cluster {
	lan := nstest.NewLAN(t)
	c := &cluster{lan: *lan, apiAddr: lan.Sandbox.IPv4}
	c.ControlPlane = controlplane.StartAt(t, netip.AddrPortFrom(c.apiAddr, 0))
	c.Kubectl.ApplySource(t, "conf/deploy")
	admin, err := kube.NewClient(c.AdminConfig(t))
	if err != nil {
		t.Fatal(err)
	}
	c.admin = admin.Patient()
	proxy := c.StartProxy(t)
	proxy.InjectAll(c.serve)
	c.proxyURL = proxy.URL

	c.controllerKubeconfig = c.UserKubeconfig(t, "system:serviceaccount:kube-system:ippool-ipam-controller")
	c.Kubectl.Run(t, "create", "namespace", retainNamespace)
	c.Kubectl.Run(t, "create", "serviceaccount", "default", "--namespace", retainNamespace)

	var agents strings.Builder
	for _, name := range machineNames {
		fmt.Fprintf(&agents, `---
apiVersion: v1
kind: Pod
metadata: {namespace: kube-system, name: agent-%[1]s}
spec: {nodeName: %[1]s, serviceAccountName: ippool-ipam-agent, hostNetwork: true, containers: [{name: agent, image: none}]}
`, name)
	}
	c.Kubectl.Apply(t, agents.String())
	return c
}

// serve handles a machine's request at the proxy.
func (c *cluster) serve(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
	if prefix, ok := c.hiddenPaths.Load(netip.MustParseAddrPort(r.RemoteAddr).Addr()); ok && strings.HasPrefix(r.URL.Path, prefix.(string)) {
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprint(w, "<html><body><h1>404 Not Found</h1></body></html>")
		return
	}
	// The API server remembers a token as good for 10 s after its Node is gone.
	// Spoiling the token gets the server's own 401 without that wait.
	if _, ok := c.expiredTokens.Load(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")); ok {
		r.Header.Set("Authorization", "Bearer spoiled")
	}
	apiserver.ServeHTTP(w, r)
}

// write makes a request as the administrator. It returns once the API server's
// cache, which the plugin reads, shows the change.
func (w *world) write(r kube.Request) {
	w.t.Helper()
	w.must(w.admin.Do(context.Background(), r, nil))
	await.Until(w.t, "the cache of "+r.Resource.String(), func() error {
		if cached, latest := w.versions(r.Resource, kube.Cached), w.versions(r.Resource, kube.Consistent); !slices.Equal(cached, latest) {
			return fmt.Errorf("it has the versions %v, not %v", cached, latest)
		}
		return nil
	})
}

func (w *world) versions(r kube.Resource, consistency kube.Consistency) (versions []string) {
	objects, err := kube.List[metav1.PartialObjectMetadata](context.Background(), w.admin, r, "", consistency)
	w.must(err)
	for _, o := range objects {
		versions = append(versions, o.ResourceVersion)
	}
	slices.Sort(versions)
	return versions
}

// A block is an IPBlock.
type block struct {
	name, node, nodeUID string
	cidr                netip.Prefix

	// The rest is for a retained address.
	holder     string // the name of a Pod
	attachment *v1alpha1.Attachment
	released   time.Time
}

func (b block) String() string { return fmt.Sprintf("%s of %s", b.cidr, cmp.Or(b.holder, b.node)) }

func (w *world) blocks() (blocks []block) {
	objects, err := kube.List[v1alpha1.IPBlock](context.Background(), w.admin, kube.Blocks, "", kube.Consistent)
	w.must(err)
	for _, o := range objects {
		b := block{name: o.Name, node: o.Spec.Node, cidr: netip.MustParsePrefix(o.Spec.CIDR)}
		for _, owner := range o.OwnerReferences {
			b.nodeUID = string(owner.UID)
		}
		if b.attachment = o.Status.Attachment; o.Spec.Holder != nil {
			b.holder = strings.TrimPrefix(o.Spec.Holder.Pod, retainNamespace+"/")
		}
		if o.Status.Released != nil {
			b.released = o.Status.Released.Time
		}
		blocks = append(blocks, b)
	}
	return blocks
}

// collectGarbage does the work of kube-controller-manager, at a moment that the seed picks.
func (w *world) collectGarbage() {
	for _, b := range w.blocks() {
		if b.nodeUID != "" && !slices.ContainsFunc(w.machines, func(m *machine) bool { return m.nodeUID == b.nodeUID }) {
			w.write(kube.Request{Verb: "delete", Resource: kube.Blocks, Name: b.name})
			w.note("%s", b)
		}
	}
}

// register creates the machine's Node, with the podCIDRs that it always has.
func (m *machine) register() {
	node := corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: m.name, Labels: map[string]string{groupLabel: m.group}},
		Spec:       corev1.NodeSpec{PodCIDRs: []string{m.podCIDRs[0].String(), m.podCIDRs[1].String()}},
	}
	m.w.must(m.w.admin.Do(context.Background(), kube.Request{Verb: "create", Resource: kube.Nodes, Body: node}, &node))
	m.nodeUID = string(node.UID)
	m.postStatus()
}

// postStatus does what the kubelet does whenever it can reach its Node.
func (m *machine) postStatus() {
	if !m.isRegistered() || m.isCutOff() {
		return
	}
	m.postedBootID = m.bootID
	var node corev1.Node
	node.Status.NodeInfo = corev1.NodeSystemInfo{BootID: m.bootID, MachineID: m.machineID, SystemUUID: m.systemUUID}
	for _, addr := range []netip.Addr{m.addrs.IPv4, m.addrs.IPv6} {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: addr.String()})
	}
	m.w.write(kube.Request{Verb: "patch", Resource: kube.Nodes, Name: m.name, Subresource: "status", Body: node})
}

func (m *machine) deleteNode() {
	m.w.write(kube.Request{Verb: "delete", Resource: kube.Nodes, Name: m.name})
	m.nodeUID, m.outOfService = "", false
	m.noteNodeDeleted()
}

func (m *machine) relabel() {
	m.group = map[string]string{"red": "blue", "blue": "red"}[m.group]
	node := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{groupLabel: m.group}}}
	m.w.write(kube.Request{Verb: "patch", Resource: kube.Nodes, Name: m.name, Body: node})
	m.w.note("%s=%s", groupLabel, m.group)
}

// podToken returns the token that the kubelet would give the agent's pod.
func (m *machine) podToken() string {
	var request authenticationv1.TokenRequest
	request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: "agent-" + m.name}
	accounts := kube.Resource{APIVersion: "v1", Plural: "serviceaccounts", Namespace: "kube-system"}
	m.w.must(m.w.admin.Do(context.Background(),
		kube.Request{Verb: "create", Resource: accounts, Name: "ippool-ipam-agent", Subresource: "token", Body: request}, &request))
	return request.Status.Token
}
