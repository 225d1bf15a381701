//go:build e2e

package apiserver_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

var keepsForAnHour = poolManifest("db", `retain: 1h, subnets: [{cidr: 10.60.0.0/24}, {cidr: "fd00:60::/64"}]`)

// keptFor returns an address of the pool db that a StatefulSet's pod released some time ago.
func keptFor(pod, ip string, ago time.Duration) cluster.Retained {
	r := cluster.Retained{IP: netip.MustParseAddr(ip), Pool: "db", KeptFor: "1h"}
	r.Holder = cluster.Holder{Namespace: "default", Name: pod, Network: "pods", Interface: "eth0"}
	return r.Detached(time.Now().Add(-ago))
}

func attachedOn(node cluster.Node, pod, ip string) cluster.Retained {
	r := keptFor(pod, ip, 0)
	r.Attachment = v1alpha1.Attachment{Node: node.Name, NodeUID: node.UID, BootID: node.BootID, ContainerID: "sandbox-of-" + pod}
	return r
}

// storeRetained creates addresses in states that ADDs would take hours to reach.
func (s testbed) storeRetained(t *testing.T, addresses ...cluster.Retained) {
	t.Helper()
	for _, r := range addresses {
		b := kube.NewBlock(r.CIDR(), v1alpha1.NodeRetained, r.Pool)
		b.Labels[v1alpha1.LabelHolder] = r.Holder.Label()
		b.Spec.Holder, b.Status = &v1alpha1.Holder{Pod: r.Holder.Pod(), Network: r.Holder.Network, Interface: r.Holder.Interface}, r.Status()
		must(t, s.admin.Do(t.Context(), kube.Request{Verb: "create", Resource: kube.Blocks, Body: b}, nil))
	}
}

// haveRetainedStates compares each retained address's pod, and its node or for how long it is kept.
func (s testbed) haveRetainedStates(t *testing.T, want ...string) error {
	t.Helper()
	var got []string
	for _, r := range cluster.RetainedIn(s.blocks(t)) {
		if r.IsAttached() {
			got = append(got, r.Holder.Name+" on "+r.Attachment.Node)
		} else {
			got = append(got, strings.TrimSpace(r.Holder.Name+" "+r.KeptFor))
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		return errors.New("retained addresses (-want +got):\n" + diff)
	}
	return nil
}

func (s testbed) awaitRetainedStates(t *testing.T, want ...string) {
	t.Helper()
	await.Until(t, "the controller", func() error { return s.haveRetainedStates(t, want...) })
}

func (s testbed) awaitBlockEvents(t *testing.T, mentions ...string) {
	t.Helper()
	for _, mention := range mentions {
		s.awaitOutput(t, mention, "get", "events", "--field-selector=involvedObject.kind=IPBlock")
	}
}

func TestControllerDetachesAndFreesRetainedAddresses(t *testing.T) {
	s := newTestbed(t, keepsForAnHour+poolManifest("archive", `retain: forever, subnets: [{cidr: 10.61.0.0/24}]`)+
		poolManifest("blocks", `subnets: [{cidr: 10.62.0.0/24, nodeMaskSize: 28}]`)+
		nodeManifest("well", "")+nodeManifest("tainted", "")+nodeManifest("deleted", "")+nodeManifest("replaced", "")+nodeManifest("rejoined", ""))
	var booted corev1.Node
	booted.Status.NodeInfo.BootID = "same-boot"
	must(t, s.admin.Do(t.Context(), kube.Request{Verb: "patch", Resource: kube.Nodes, Name: "rejoined", Subresource: "status", Body: booted}, nil))
	changed := func(r cluster.Retained, change func(*cluster.Retained)) cluster.Retained { change(&r); return r }
	const long = 2 * time.Hour
	s.storeRetained(t,
		changed(attachedOn(s.node(t, "well"), "running", "10.60.0.2"), func(r *cluster.Retained) { r.Pool, r.Holder.Namespace = "gone", "gone" }),
		attachedOn(s.node(t, "tainted"), "of-tainted", "10.60.0.3"),
		attachedOn(s.node(t, "deleted"), "of-deleted", "fd00:60::4"),
		attachedOn(cluster.Node{Name: "replaced", UID: "earlier"}, "of-replaced", "10.60.0.5"),
		attachedOn(cluster.Node{Name: "rejoined", UID: "earlier", BootID: "same-boot"}, "of-rejoined", "10.60.0.6"),
		keptFor("recent", "10.60.0.7", time.Minute),
		keptFor("expired", "10.60.0.8", long),
		changed(keptFor("raised", "10.61.0.9", long), func(r *cluster.Retained) { r.Pool = "archive" }),
		changed(keptFor("no-namespace", "10.60.0.10", 0), func(r *cluster.Retained) { r.Holder.Namespace = "gone" }),
		changed(keptFor("no-pool", "10.60.0.11", 0), func(r *cluster.Retained) { r.Pool = "gone" }),
		changed(keptFor("no-retain", "10.62.0.12", 0), func(r *cluster.Retained) { r.Pool = "blocks" }),
		keptFor("no-subnet", "10.63.0.13", 0),
		changed(keptFor("reused-last", "10.60.0.14", -time.Hour), func(r *cluster.Retained) { r.KeptFor = "" }),
		changed(keptFor("never-kept", "10.60.0.15", long), func(r *cluster.Retained) { r.KeptFor = "" }),
		keptFor("finalized", "10.60.0.16", long),
	)
	setFinalizers := func(list string) {
		s.Kubectl.Run(t, "patch", "ipblock", "10-60-0-16-32", "--type=merge", `-p={"metadata": {"finalizers": `+list+`}}`)
	}
	setFinalizers(`["example.com/audit"]`)
	defer setFinalizers("null")
	first, second := s.startController(t, "--status-only"), s.startController(t, "--status-only")
	steady := []string{"finalized 1h", "running on well", "of-replaced 1h", "of-rejoined on rejoined", "recent 1h", "raised forever", "reused-last"}
	s.awaitRetainedStates(t, append(steady, "of-tainted on tainted", "of-deleted on deleted")...)

	s.Kubectl.Run(t, "taint", "node", "well", "node.kubernetes.io/unreachable:NoExecute")
	s.Kubectl.Run(t, "taint", "node", "tainted", cluster.TaintOutOfService+"=nodeshutdown:NoExecute")
	s.Kubectl.Run(t, "delete", "node", "deleted")
	s.awaitRetainedStates(t, append(steady, "of-tainted 1h", "of-deleted 1h")...)
	s.awaitBlockEvents(t,
		`detached 10.60.0.3 of pod "default/of-tainted", because Node "tainted" has the taint`, `Node "deleted" has been deleted`, `Node "replaced" has been replaced`,
		`10.60.0.8 is no longer kept for pod "default/expired"`, `namespace "gone" does not exist`, `there is no pool "gone"`)

	if events := s.Kubectl.Run(t, "get", "events", "--field-selector=involvedObject.name=10-60-0-16-32,reason=AddressFreed", "-o", "name"); strings.TrimSpace(events) != "" {
		t.Fatalf("an address that a finalizer keeps was reported as freed:\n%s", events)
	}
	await.Until(t, "a warning of the finalizer", func() error {
		if !strings.Contains(first.Log(t)+second.Log(t), "example.com/audit") {
			return errors.New("neither replica has logged one")
		}
		return nil
	})
}

// The caches here never show the Node, the pool or the namespace.
func TestControllerTakesNoCachesWordThatSomethingIsGone(t *testing.T) {
	s := newTestbed(t, keepsForAnHour+nodeManifest("a", ""))
	s.storeRetained(t, attachedOn(s.node(t, "a"), "running", "10.60.0.2"), keptFor("kept", "10.60.0.3", 0))
	asked := map[string]chan struct{}{"/nodes/a": nil, "/ippools": nil, "/namespaces/default": nil}
	for path := range asked {
		asked[path] = make(chan struct{}, 1<<10)
	}
	s.proxy.Inject(func(r controlplane.Request) controlplane.Fault {
		// Of the lists, only a cache's has pages of 500 or takes any version.
		if !strings.HasSuffix(r.Path, "/ipblocks") && (r.Query.Has("watch") || r.Query.Get("limit") == "500" || r.Query.Get("resourceVersion") == "0") {
			return func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
				query := r.URL.Query()
				query.Set("labelSelector", "hidden")
				r.URL.RawQuery = query.Encode()
				apiserver.ServeHTTP(w, r)
			}
		}
		for path, times := range asked {
			if strings.HasSuffix(r.Path, path) {
				times <- struct{}{}
			}
		}
		return nil
	})
	s.startController(t, "--status-only")
	// A second question shows that the reconcile which asked the first has ended.
	for round := range 2 {
		await.Until(t, "the controller to ask", func() error {
			for path, times := range asked {
				if len(times) <= round {
					return fmt.Errorf("it has asked for %s %d times", path, len(times))
				}
			}
			return nil
		})
		s.claimFor(t, "a", "other", netip.MustParsePrefix(fmt.Sprintf("10.70.%d.0/24", round)))
	}
	must(t, s.haveRetainedStates(t, "running on a", "kept 1h"))
}

func TestControllerLeavesAnAddressThatWasAttachedMeanwhile(t *testing.T) {
	for verb, before := range map[string]cluster.Retained{
		"patch":  attachedOn(cluster.Node{Name: "deleted"}, "db-0", "10.60.0.2"),
		"delete": keptFor("db-0", "10.60.0.2", 2*time.Hour),
	} {
		t.Run(verb, func(t *testing.T) {
			s := newTestbed(t, keepsForAnHour+nodeManifest("a", ""))
			s.storeRetained(t, before)
			s.overtake(t, verb, func() {
				after := attachedOn(s.node(t, "a"), "db-0", "10.60.0.2")
				after.Version = s.blocks(t)[0].Retained.Version
				_, err := s.admin.UpdateRetained(t.Context(), after)
				must(t, err)
			})
			must(t, s.haveRetainedStates(t, "db-0 on a"))
		})
	}
}

func TestControllerKeepsPodCIDRsApartFromRetainedAddresses(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "")+poolManifest("db", `priority: 10, retain: 1h, subnets: [{cidr: 10.60.0.0/23}, {cidr: 10.60.3.0/28}]`)+
		poolManifest("base", `subnets: [{cidr: 10.60.0.0/22, nodeMaskSize: 24}]`))
	s.startController(t)
	wantInside(t, s.awaitPodCIDRs(t, "a")[0], "10.60.2.0/24", 24)
	for _, r := range s.proxy.TakeRequests() {
		if r.Path == "/api/v1/namespaces" {
			t.Errorf("no address is kept, but the controller asked for %s", r)
		}
	}

	s.storeRetained(t, keptFor("db-0", "10.60.1.2", 0))
	s.Kubectl.Apply(t, nodeManifest("intruder", "", "10.60.1.0/24"))
	s.awaitEvent(t, "intruder", `covers 10.60.1.2, which pool "db" retains for pod "default/db-0"`)
}
