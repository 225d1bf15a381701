//go:build e2e

package apiserver_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/containernetworking/cni/pkg/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

// A retainBed is one case's share of a cluster: a name for its network and its
// namespace, and a proxy. Cases run side by side, each with subnets of its own.
type retainBed struct {
	testbed
	name string
	// Its subnets lie in 10.N.0.0/16 and fd00:N::/32.
	n int
}

func TestRetain(t *testing.T) {
	cp := controlplane.Start(t)
	cp.Kubectl.ApplySource(t, "conf/crds")
	cp.Kubectl.ApplySource(t, "conf/rbac")
	admin, err := kube.NewClient(cp.AdminConfig(t))
	must(t, err)
	var namespaces strings.Builder
	for _, c := range retainCases {
		namespaces.WriteString(namespaceManifest(c.name, ""))
	}
	cp.Kubectl.Apply(t, namespaces.String())
	for i, c := range retainCases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.run(t, retainBed{testbed{cp, cp.StartProxy(t), admin}, c.name, 100 + i})
		})
	}
}

// expand puts the bed's number for each N in an address.
func (b retainBed) expand(text string) string {
	return strings.NewReplacer("10.N.", fmt.Sprintf("10.%d.", b.n), "fd00:N:", fmt.Sprintf("fd00:%d:", b.n)).Replace(text)
}

// pool applies the pool NAME-suffix for the bed's network, and waits until nodes see it.
func (b retainBed) pool(t *testing.T, suffix, spec string) {
	t.Helper()
	name := b.name + "-" + suffix
	b.Kubectl.Apply(t, poolManifest(name, fmt.Sprintf("networks: [%s], %s", b.name, b.expand(spec))))
	var want v1alpha1.IPPool
	must(t, b.admin.Do(t.Context(), kube.Request{Verb: "get", Resource: kube.Pools, Name: name}, &want))
	await.Until(t, "the pool to be cached", func() error {
		cached, err := kube.List[v1alpha1.IPPool](t.Context(), b.admin, kube.Pools, "", kube.Cached)
		if !slices.ContainsFunc(cached, func(p v1alpha1.IPPool) bool { return p.ResourceVersion == want.ResourceVersion }) {
			return fmt.Errorf("it is not listed: %w", err)
		}
		return nil
	})
}

// newNode registers the Node NAME-suffix, and returns its plugin.
func (b retainBed) newNode(t *testing.T, suffix string, keys ...string) *claimant {
	t.Helper()
	b.register(t, b.name+"-"+suffix, "")
	return b.pluginOf(t, b.name+"-"+suffix, keys...)
}

func (b retainBed) register(t *testing.T, name, bootID string) {
	t.Helper()
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	node.Status.NodeInfo.BootID = bootID
	must(t, b.admin.Do(t.Context(), kube.Request{Verb: "create", Resource: kube.Nodes, Body: node}, nil))
}

// pluginOf returns a node's plugin on the bed's network, with a new data directory.
func (b retainBed) pluginOf(t *testing.T, node string, keys ...string) *claimant {
	t.Helper()
	if len(keys) == 0 {
		keys = alwaysFresh
	}
	c := b.claimant(t, node, keys...)
	c.Plugin = c.With("name", b.name)
	return c
}

// statefulPod makes the StatefulSet's Pod db-0 on a node, in place of any of that name.
func (b retainBed) statefulPod(t *testing.T, on *claimant) cnitest.Pod {
	t.Helper()
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", UID: "1"}
	return b.createPod(t, on, metav1.ObjectMeta{Name: "db-0", OwnerReferences: []metav1.OwnerReference{owner}})
}

func (b retainBed) createPod(t *testing.T, on *claimant, meta metav1.ObjectMeta) cnitest.Pod {
	t.Helper()
	pods := kube.Resource{APIVersion: "v1", Plural: "pods", Namespace: b.name}
	if err := b.admin.Do(t.Context(), kube.Request{Verb: "delete", Resource: pods, Name: meta.Name, Body: metav1.NewDeleteOptions(0)}, nil); !kube.IsNotFound(err) {
		must(t, err)
	}
	pod := corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{NodeName: on.name, Containers: []corev1.Container{{Name: "main", Image: "none"}}}}
	must(t, b.admin.Do(t.Context(), kube.Request{Verb: "create", Resource: pods, Body: pod}, &pod))
	kubelet := admissionClient(t, b.KubeletKubeconfig(t, on.name))
	await.Until(t, "the node to be allowed to read its Pod", func() error {
		_, err := kubelet.Pod(t.Context(), b.name, meta.Name)
		return err
	})
	return cnitest.Pod{ID: rand.Text()}.Named(b.name, meta.Name, string(pod.UID))
}

// sandbox returns a new sandbox of a pod that no StatefulSet owns.
func (b retainBed) sandbox(name string) cnitest.Pod {
	return cnitest.Pod{ID: rand.Text()}.Named(b.name, name, "")
}

// again returns another sandbox of the same pod.
func again(pod cnitest.Pod) cnitest.Pod {
	pod.ID = rand.Text()
	return pod
}

// addresses returns those of the bed's network.
func (b retainBed) addresses(t *testing.T) []cluster.Retained {
	t.Helper()
	all, err := b.admin.Retained(t.Context(), kube.RetainedFields)
	must(t, err)
	return slices.DeleteFunc(all, func(r cluster.Retained) bool { return r.Holder.Network != b.name })
}

// checkAttached compares the addresses that are attached to a node with want.
func (b retainBed) checkAttached(t *testing.T, to *claimant, want ...netip.Addr) error {
	t.Helper()
	var got []netip.Addr
	for _, r := range b.addresses(t) {
		if r.Attachment.Node == to.name {
			got = append(got, r.IP)
		}
	}
	slices.SortFunc(got, netip.Addr.Compare)
	if want = slices.SortedFunc(slices.Values(want), netip.Addr.Compare); !slices.Equal(got, want) {
		return fmt.Errorf("%v are attached to %s, want %v", got, to.name, want)
	}
	return nil
}

func (b retainBed) wantAttached(t *testing.T, to *claimant, want ...netip.Addr) {
	t.Helper()
	must(t, b.checkAttached(t, to, want...))
}

// awaitAttached repeats a call that releases. Each gives the API server only a moment.
func (b retainBed) awaitAttached(t *testing.T, to *claimant, call func() error, want ...netip.Addr) {
	t.Helper()
	await.Until(t, "addresses to be released", func() error {
		must(t, call())
		return b.checkAttached(t, to, want...)
	})
}

// del deletes a sandbox, again if need be, until its addresses are released.
func (b retainBed) del(t *testing.T, on *claimant, pod cnitest.Pod) {
	t.Helper()
	await.Until(t, "a DEL to release", func() error {
		must(t, on.Del(pod))
		if slices.ContainsFunc(b.addresses(t), func(r cluster.Retained) bool { return r.Attachment.ContainerID == pod.ID }) {
			return errors.New("an address is still attached")
		}
		return nil
	})
}

// blockRequests counts the proxy's latest requests about blocks, less those of a refresh.
func (b retainBed) blockRequests() (n int) {
	for _, r := range b.proxy.TakeRequests() {
		if isAboutAddresses(r) {
			n++
		}
	}
	return n
}

func isAboutAddresses(r controlplane.Request) bool {
	return strings.Contains(r.Path, "/ipblocks") && !strings.HasPrefix(r.Query.Get("labelSelector"), v1alpha1.LabelNode+"=")
}

// An adder is a plugin or a network.
type adder interface {
	Add(cnitest.Pod) (cnitest.Result, error)
}

func addrsOf(t *testing.T, on adder, pod cnitest.Pod) []netip.Addr {
	t.Helper()
	result, err := on.Add(pod)
	must(t, err)
	return result.Addrs()
}

func wantAddrs(t *testing.T, on adder, pod cnitest.Pod, want ...netip.Addr) {
	t.Helper()
	if got := addrsOf(t, on, pod); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func wantFailure(t *testing.T, on adder, pod cnitest.Pod, code uint, mentions ...string) {
	t.Helper()
	_, err := on.Add(pod)
	cnitest.WantError(t, err, code, mentions...)
}

func wantWait(t *testing.T, on adder, pod cnitest.Pod, mentions ...string) {
	t.Helper()
	wantFailure(t, on, pod, types.ErrTryAgainLater, mentions...)
}

var retainCases = []struct {
	name string
	run  func(*testing.T, retainBed)
}{
	{"fill", retainFillsASubnetExactly},
	{"kills", retainSurvivesAKillAtEachRequest},
	{"agent", retainAgentReleasesAndReportsStrays},
	{"backoff", retainEndsABackoffForAllWaitingPods},
	{"follows", retainFollowsAPod},
	{"same-node", retainWaitsForASandboxOnTheSameNode},
	{"reuse", retainReusesFreedAddressesLast},
	{"expiry", retainExpiresByThePoolsCurrentValue},
	{"priorities", retainObeysPrioritiesAndTies},
	{"families", retainGivesBothFamiliesOrNone},
	{"requests", retainServesRequests},
	{"unusable", retainSaysWhyASubnetGivesNothing},
	{"cached", retainRenewsACachedSnapshot},
	{"overlap", retainKeepsOffBlocksAndHosts},
	{"outage", retainFinishesADELThatMetAnOutage},
	{"delayed", retainOutlivesADelayedRelease},
	{"stale", retainSurvivesACacheThatIsBehind},
	{"race", retainGivesAHolderToOneNode},
	{"wipe", retainReleasesNothingLiveAfterAWipe},
	{"reboot", retainTellsARebootFromAClone},
	{"detached", retainNoticesAnAddressThatWasTakenAway},
	{"credentials", retainConfinesANode},
	{"terminating", retainAttachesNothingThatIsBeingDeleted},
	{"finalizer", retainPassesOverAnExpiredAddressWithAFinalizer},
	{"one-subnet", retainFallsBackWithinOneSubnet},
	{"gateways", retainKeepsOffOtherPoolsGateways},
	{"repeat", retainRepeatsNoDetachedAddress},
	{"power-cut", retainRevivesNoLeaseAfterAPowerCut},
	{"link", retainKnowsADataDirByAnotherPath},
	{"agent-wipe", retainAgentReleasesAfterAWipe},
	{"agent-boot", retainAgentReleasesUnderAnotherBootID},
}
